"""Reads a source from params.yaml: one file or many, in any format, compressed or archived."""

import collections
import itertools
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from dragoman.errors import DragomanError
from dragoman.files import hash_file
from dragoman.formats.archives import InputFile
from dragoman.formats.catalogues import CATALOGUE_FORMATS, SkippedEntry, select_catalogues
from dragoman.formats.delimited import read_csv, read_tsv
from dragoman.formats.directories import expand_location, is_file_set
from dragoman.formats.gettext_catalogues import read_mo, read_po
from dragoman.formats.lines import Row, read_aligned_files, read_lines
from dragoman.formats.records import read_jsonl, read_parquet
from dragoman.formats.tmx import read_tmx
from dragoman.formats.xliff import read_xliff
from dragoman.formats.xlsx import read_xlsx
from dragoman.locations import get_download_path, is_url, remove_secrets, resolve_local_path
from dragoman.params.data import DataParams, Source
from dragoman.params.languages import LANGUAGE_CODE, find_label_indices

READERS: dict[str, Callable[[InputFile, Source, DataParams], Iterator[Row]]] = {
    "tsv": read_tsv,
    "csv": read_csv,
    "xlsx": read_xlsx,
    "jsonl": read_jsonl,
    "parquet": read_parquet,
    "tmx": read_tmx,
    "po": read_po,
    "mo": read_mo,
    "xliff": read_xliff,
}
FORMAT_BY_SUFFIX = {f".{name}": name for name in READERS} | {
    ".txt": "tsv",
    ".tab": "tsv",
    ".json": "jsonl",
    ".ndjson": "jsonl",
    ".gmo": "mo",
    ".xlf": "xliff",
}
FORMATS_BY_KEY = {
    "header": ("tsv", "csv", "xlsx", "line-aligned"),
    "separator": ("tsv", "csv"),
    "quoted": ("tsv", "csv"),
    "sheet": ("xlsx",),
}
# Metadata files that archivers, file managers and publishers add to a corpus.
IGNORED_MEMBER = re.compile(
    r"(^|/)(__macosx/|\.[^./]|~\$|_about\b|(readme|licen[cs]e|copying|citation|changelog)(\.\w+)?$)",
    re.IGNORECASE,
)


Part = list[InputFile]  # one table or catalogue, or two line-aligned files


def split_stem_and_language(member: InputFile) -> tuple[str, str]:
    """Return the stem and the language code, or "", of a name such as train.de, train.de.txt or train_de.txt."""
    name = str(member.name.with_suffix("") if member.name.suffix.lower() == ".txt" else member.name)
    for separator in "./_-":
        stem, _, suffix = name.rpartition(separator)
        if LANGUAGE_CODE.fullmatch(suffix) and (len(suffix) <= 3 or (stem and separator == ".")):
            return stem, suffix
    return name, ""


def get_format_by_suffix(file: InputFile) -> str:
    return FORMAT_BY_SUFFIX.get(file.name.suffix.lower(), "")


def format_part_name(part: Part) -> str:
    return " + ".join(map(str, part))


class SourceReader:
    """Locates the files of one source in params.yaml, and reads its rows."""

    row_noun = "sentence pairs"  # for messages

    def __init__(self, source: Source, data: DataParams, download_directory: Path) -> None:
        self.source = source
        self.data = data
        self.fraction_read = 0.0
        self.skipped_entries: collections.Counter[str] = collections.Counter()  # by reason
        self.part_starts: list[int] = []  # the index in `read_all_rows` of each part's first row
        self.sampled_indices: NDArray[np.intp] | None = None
        locations = data.list_locations(source)
        files_by_location = [
            [self.locate_file(file_location, download_directory) for file_location in expand_location(location)]
            for location in locations
        ]
        files = list(itertools.chain.from_iterable(files_by_location))
        self.parts = self.select_parts(locations, files_by_location)
        used_paths = {file.path for part in self.parts for file in part}
        self.files = [file for file in files if file.path in used_paths]
        self.ignored_files = [file for file in files if file.path not in used_paths]
        if len(self.parts) == 1:
            self.name = format_part_name(self.parts[0])
        else:
            self.name = " + ".join(map(remove_secrets, locations))
        self.size = sum(file.path.stat().st_size for file in self.files)
        self.validate_keys()

    def select_parts(self, locations: list[str], files_by_location: list[list[InputFile]]) -> list[Part]:
        if self.source.files:
            return self.pair_sides(*files_by_location)
        (location,), (files,) = locations, files_by_location
        if is_file_set(location):
            return self.find_parts(location, files)
        return self.find_corpus(files[0]) if files[0].is_archive else [files]

    def get_format(self, part: Part) -> str:
        """Return "line-aligned", a key of READERS, or "" if the format is unknown."""
        if len(part) == 2:
            return "line-aligned"
        return self.source.format or get_format_by_suffix(part[0])

    def list_formats(self) -> list[str]:
        return sorted(set(map(self.get_format, self.parts)))

    def validate_keys(self) -> None:
        """Raise if the source sets a key that all of its formats would ignore."""
        if self.source.member and not any(file.is_archive for file in self.files):
            raise DragomanError(f"{self.name} is not an archive, so `member` has no effect. Remove it from its source.")
        for key, formats in FORMATS_BY_KEY.items():
            if getattr(self.source, key) and not {*formats, ""} & set(self.list_formats()):
                raise DragomanError(
                    f"`{key}` has no effect on {self.name}, whose format is {', '.join(self.list_formats())}. "
                    "Remove that key."
                )

    @staticmethod
    def locate_file(location: str, download_directory: Path) -> InputFile:
        path = download_directory / get_download_path(location) if is_url(location) else resolve_local_path(location)
        return InputFile(path, remove_secrets(location))

    def get_checksums(self) -> list[dict[str, str]]:
        return [{"file": file.location, "sha256": hash_file(file.path)} for file in self.files]

    def read_rows(self) -> Iterator[Row]:
        """Yield the rows that the source's `sample` or `first` selects, in file order."""
        rows = self.read_all_rows()
        if self.source.sample:
            row_count = sum(1 for _ in rows)
            is_sampled = np.zeros(row_count, bool)
            # RandomState, because NumPy guarantees that its stream never changes.
            permutation = np.random.RandomState(self.source.seed).permutation(row_count)
            is_sampled[permutation[: self.source.sample]] = True
            self.sampled_indices = np.flatnonzero(is_sampled)
            yield from itertools.compress(self.read_all_rows(), is_sampled.tobytes())
        else:
            yield from itertools.islice(rows, self.source.first)
            if "line-aligned" in self.list_formats():
                # Read to the end, because files of unequal length may be misaligned from the start.
                collections.deque(rows, maxlen=0)

    def find_parts_of_rows(self, row_indices: NDArray[np.intp]) -> NDArray[np.intp]:
        """Return the index in `parts` for each of these rows of `read_rows`, which must have been yielded."""
        if self.sampled_indices is not None:
            row_indices = self.sampled_indices[row_indices]
        return np.searchsorted(self.part_starts, row_indices, side="right") - 1

    def read_all_rows(self) -> Iterator[Row]:
        self.skipped_entries.clear()
        self.part_starts = [0]
        return self.read_part(0) if len(self.parts) == 1 else self.read_all_parts()

    def read_all_parts(self) -> Iterator[Row]:
        for part_index in range(len(self.parts)):
            next_start = self.part_starts[-1]
            for row in self.read_part(part_index):
                next_start += 1
                yield row
            self.part_starts.append(next_start)

    def track_progress(self, part_index: int) -> InputFile:
        """Return the part's first file, which updates fraction_read as it is read."""

        def update_progress(fraction: float) -> None:
            self.fraction_read = (part_index + fraction) / len(self.parts)

        return replace(self.parts[part_index][0], on_read=update_progress)

    def read_part(self, part_index: int) -> Iterator[Row]:
        part, file = self.parts[part_index], self.track_progress(part_index)
        part_format = self.get_format(part)
        if part_format == "line-aligned":
            rows = read_aligned_files(file, part[1], self.source.encoding)
            return itertools.islice(rows, 1 if self.source.header else 0, None)
        if part_format not in READERS:
            raise DragomanError(
                f"The format of {file} cannot be inferred from its extension. Set `format` in its source to one of "
                f"{', '.join(READERS)}. For two files with one sentence per line, write "
                f"`files: {{{self.data.source}: PATH, {self.data.target}: PATH}}`. Save an xls or ods file as xlsx."
            )
        rows = READERS[part_format](file, self.source, self.data)
        return self.count_skipped_entries(rows) if part_format in CATALOGUE_FORMATS else rows

    def count_skipped_entries(self, rows: Iterator[Row]) -> Iterator[Row]:
        """Yield the rows that are pairs, and count the others."""
        for row in rows:
            if isinstance(row, SkippedEntry):
                self.skipped_entries[row.reason] += 1
            else:
                yield row

    def pair_sides(self, source_files: list[InputFile], target_files: list[InputFile]) -> list[Part]:
        """Return the parts of `files`. The files of two directories or patterns are paired in sorted order."""
        if len(source_files) != len(target_files):
            raise DragomanError(
                f"`files` matches {len(source_files):,} files for {self.data.source}, such as {source_files[0]}, but "
                f"{len(target_files):,} for {self.data.target}. Each file needs one translation."
            )
        return [
            [self.find_side(source_file, self.data.source), self.find_side(target_file, self.data.target)]
            for source_file, target_file in zip(source_files, target_files, strict=True)
        ]

    def find_parts(self, location: str, files: list[InputFile]) -> list[Part]:
        """Return every corpus among the files of a directory or a pattern."""
        files = [file for file in files if not IGNORED_MEMBER.search(file.path.name)]
        if self.source.format:  # it selects files by extension or, if none has its extension, applies to them all
            files = [file for file in files if get_format_by_suffix(file) == self.source.format] or files
        plain_files = [file for file in files if not file.is_archive]
        parts = self.find_aligned_files(plain_files) if self.source.format in (None, "moses") else []
        if self.source.format != "moses":
            aligned_paths = {file.path for part in parts for file in part}
            tables = [file for file in plain_files if self.get_format([file]) and file.path not in aligned_paths]
            tables = [table for table in tables if self.source.format or not self.is_prose(table)]
            parts += [[table] for table in self.remove_other_languages(tables)]
        parts += [part for file in files if file.is_archive for part in self.find_corpus(file)]
        if not parts:
            raise DragomanError(
                f"{location} contains no recognisable corpus of {self.data.source} and {self.data.target}. Its files "
                f"are {[str(file) for file in files[:20]]}. Check the languages, or set `format` in its source."
            )
        return sorted(parts, key=format_part_name)

    def remove_other_languages(self, files: list[InputFile]) -> list[InputFile]:
        """Return the files without the catalogues that translate into another language."""
        catalogues = [file for file in files if self.get_format([file]) in CATALOGUE_FORMATS]
        excluded = set(catalogues) - set(select_catalogues(catalogues, self.data))
        return [file for file in files if file not in excluded]

    def list_candidates(self, archive: InputFile) -> list[InputFile]:
        """Return the members that match `member` or, if that is unset, all except metadata files."""
        members = archive.list_members()
        if not self.source.member:
            return [member for member in members if not IGNORED_MEMBER.search(str(member.member))]
        # `member` is a file name or the common stem of two, with or without its directories.
        requested_name = self.source.member.removeprefix("./")
        matches = []
        for member in members:
            stem, _ = split_stem_and_language(member)
            if any(f"/{name}".endswith(f"/{requested_name}") for name in (member.full_name, member.name, stem)):
                matches.append(member)
        if not matches:
            raise self.build_member_error(archive, members, f"has no member {requested_name!r}")
        return matches

    def find_corpus(self, archive: InputFile) -> list[Part]:
        """Return the archive's one table or one pair of line-aligned files or, if it has neither, its catalogues."""
        members = self.list_candidates(archive)
        corpora = self.find_aligned_files(members)
        if self.source.format != "moses":
            tables = self.find_tables(members, corpora)
            if self.source.format:  # a table format rules out line-aligned files
                corpora = []
            corpora += [[table] for table in tables]
        if len(corpora) > 1:
            catalogues = [part[0] for part in corpora if get_format_by_suffix(part[0]) in CATALOGUE_FORMATS]
            if self.source.format in CATALOGUE_FORMATS or len(catalogues) == len(corpora):
                catalogues = [file for file in catalogues if get_format_by_suffix(file) == self.get_format([file])]
                if selected := select_catalogues(catalogues, self.data):
                    return [[catalogue] for catalogue in selected]
            corpora = [part for part in corpora if part[0] not in catalogues]
        if len(corpora) != 1:
            languages = f"{self.data.source} and {self.data.target}"
            problem = "contains several corpora" if corpora else f"contains no recognisable corpus of {languages}"
            raise self.build_member_error(archive, members, problem)
        return corpora

    def find_aligned_files(self, members: list[InputFile]) -> list[Part]:
        """Return each source file and target file whose names differ only in the language code."""
        files_by_stem = collections.defaultdict(list)
        for member in members:
            stem, _ = split_stem_and_language(member)
            files_by_stem[member.path.parent, stem].append(member)
        file_pairs = []
        for files in files_by_stem.values():
            languages = [split_stem_and_language(file)[1] for file in files]
            if indices := self.data.find_language_indices(languages):
                file_pairs.append([files[index] for index in indices])
        return file_pairs

    def find_tables(self, members: list[InputFile], file_pairs: list[Part]) -> list[InputFile]:
        """Return the members that may be tables, given the line-aligned file_pairs among them."""
        tables = [member for member in members if member.name.suffix.lower() in FORMAT_BY_SUFFIX]
        if not self.source.format:
            aligned_files = list(itertools.chain.from_iterable(file_pairs))
            tables = [table for table in tables if table not in aligned_files]
        if file_pairs or len(tables) > 1:
            tables = [table for table in tables if not self.is_prose(table)]
        if not tables and len(members) == 1:
            return members
        return tables

    def is_prose(self, member: InputFile) -> bool:
        """Return whether the member is a .txt file without tabs, and therefore not a tab-separated corpus."""
        if member.name.suffix.lower() != ".txt":
            return False
        return not any("\t" in line for line in itertools.islice(read_lines(member, "latin-1"), 20))

    def find_side(self, file: InputFile, language: str) -> InputFile:
        """Return the file itself or, if it is an archive, its one member for the language."""
        if not file.is_archive:
            return file
        members = self.list_candidates(file)
        member_languages = [split_stem_and_language(member)[1] for member in members]
        matches = [members[index] for index in find_label_indices(language, member_languages)] or members
        if len(matches) != 1:
            raise self.build_member_error(file, members, f"does not contain exactly one file for {language}")
        return matches[0]

    @staticmethod
    def build_member_error(archive: InputFile, members: list[InputFile], problem: str) -> DragomanError:
        names = [member.member for member in members[:20]]
        return DragomanError(
            f"{archive} {problem}. Its files are {names}. Set `member` in its source to one file's name, "
            "or to the name that two line-aligned files share before their language codes."
        )
