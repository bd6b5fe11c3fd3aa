"""`dragoman translate` and `dragoman score`: one line out for each line in."""

import io
import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from dragoman.console import Progress, log_message
from dragoman.decoding.lines import Translation, build_json_record
from dragoman.decoding.translator import Translator
from dragoman.documents.files import collect_input_ids, names_directory, validate_no_finished_work, validate_output
from dragoman.errors import DragomanError
from dragoman.files import replace_atomically, write_lines
from dragoman.formats.lines import split_lines
lazy from dragoman.reports.pages import render_attention_page

MAX_HEAT_MAPS = 100
# Whatever `str.splitlines` splits at, because the next program may use it.
LINE_BREAK = re.compile(r"\r\n|[\n-\r\x1c-\x1e\x85\u2028\u2029]")
LINE_BREAK_OR_TAB = re.compile(rf"{LINE_BREAK.pattern}|\t")
# An argument that matches but does not exist is probably a mistyped path, and not a sentence.
PATH_PATTERN = re.compile(r"^(?!\w+://)(?:\S*/\S*|\S*\.[A-Za-z]\w{0,4}|.*\.(?:txt|tsv|gz))$")


def translate_input(
    translator: Translator,
    line_input: LineInput,
    options: dict[str, Any],
    as_json: bool,
    attention_page: Path | None = None,
    output: BinaryIO | None = None,
) -> None:
    """Write the translations of each block of lines as soon as it is read, by default to standard output."""
    loaders = {"glossary": translator.load_glossary, "memory": translator.load_memory}
    options = options | {name: load(options[name]) for name, load in loaders.items() if name in options}
    if not as_json:  # a model's default `n_best` must not put tabs into plain output
        options = {"n_best": 1} | options
    # Calls without lines raise for invalid options before reading the input can block.
    translator.n_best([], **options)
    if attention_page:
        translator.attention([])

    has_columns = options.get("n_best", 1) > 1
    line_count = reused_count = flagged_count = 0
    heat_map_lines: list[str] = []
    with Progress("translate") as progress:
        for lines in line_input:
            n_best_lists = translator.n_best(lines, first_line=line_count, **options)
            pairs = zip(lines, n_best_lists, strict=True)
            write_output((format_translations(*pair, as_json, has_columns) for pair in pairs), output)
            reused_count += sum(translations[0].reused for translations in n_best_lists)
            flagged_count += sum(bool(translations[0].flags) for translations in n_best_lists)
            line_count += len(lines)
            heat_map_lines += lines[: MAX_HEAT_MAPS - len(heat_map_lines)]
            if output or not sys.stdout.isatty():
                progress.update(line_input.fraction_read, f"{line_count:,} lines")
    if attention_page:
        search_options = {name: value for name, value in options.items() if name != "memory"}
        write_heat_maps(translator, heat_map_lines, search_options, attention_page)
    if output or "memory" in options:
        log_message(f"{reused_count:,} reused, {line_count - reused_count:,} translated, {flagged_count:,} flagged")


@contextmanager
def open_output(
    output: str | None, inputs: list[Path | str], options: dict[str, Any], overwrite: bool, languages: tuple[str, str]
) -> Iterator[BinaryIO | None]:
    """Yield a stream whose content replaces the file only if the block succeeds, or None without `output`."""
    if output is None:
        yield None
        return
    path, files = Path(output).expanduser(), [item for item in inputs if isinstance(item, Path)]
    if names_directory(output):
        if len(inputs) > 1 or not files:
            raise DragomanError(f"The output {output} is a directory, but this input needs one file. Name a file.")
        path /= files[0].name
    validate_output(path, collect_input_ids(files, options), overwrite)
    validate_no_finished_work(path, None, languages)
    with replace_atomically(path.resolve()) as temporary_path, temporary_path.open("wb") as stream:
        yield stream


def write_heat_maps(translator: Translator, lines: list[str], options: dict[str, Any], page_path: Path) -> None:
    maps = [attention_map._asdict() for attention_map in translator.attention(lines, **options)[:MAX_HEAT_MAPS]]
    write_lines(page_path, [render_attention_page(maps, translator.codec.text.languages)])
    log_message(f"{page_path} shows the attention of {len(maps):,} sentences (the limit is {MAX_HEAT_MAPS})")


def score_files(translator: Translator, source_file: Path, translation_file: Path) -> None:
    """Print the log-probability and the length-normalised score of each line of translation_file."""
    for path in (source_file, translation_file):
        if not path.exists():
            raise DragomanError(f"There is no file {path}.")
    translations = translator.score(read_input_file(source_file), read_input_file(translation_file))
    write_output(f"{translation.log_probability:.4f}\t{translation.score:.4f}" for translation in translations)


def read_input_file(path: Path) -> list[str]:
    return [line for lines in LineInput([str(path)]) for line in lines]


def format_translations(source: str, translations: list[Translation], as_json: bool, has_columns: bool) -> str:
    """Return one line. A line break, or a tab among columns, would shift the later ones, and becomes a space."""
    if as_json:
        return json.dumps(build_json_record(source, translations), ensure_ascii=False)
    separator = LINE_BREAK_OR_TAB if has_columns else LINE_BREAK
    return "\t".join(separator.sub(" ", translation.text) for translation in translations)


def write_output(lines: Iterable[str], stream: BinaryIO | None = None) -> None:
    """Write the lines as UTF-8, by default to standard output."""
    write_bytes("".join(f"{line}\n" for line in lines).encode(), stream or sys.stdout.buffer)


def write_bytes(content: bytes, stream: BinaryIO) -> None:
    unwritten = memoryview(content)
    while unwritten:  # under PYTHONUNBUFFERED the stream is raw, and a write may be partial
        unwritten = unwritten[stream.write(unwritten) :]
    stream.flush()


class LineInput:
    """Iterates over blocks of lines from files, sentences and `-` (standard input), in the order of the arguments."""

    def __init__(self, arguments: list[str], are_text: bool = False) -> None:
        arguments = arguments or ["-"]
        self.inputs = [argument if are_text else parse_input_argument(argument) for argument in arguments]
        self.total_bytes = sum(item.stat().st_size for item in self.inputs if isinstance(item, Path))
        self.bytes_read = 0

    @property
    def fraction_read(self) -> float | None:
        """None if the total size is unknown."""
        return self.bytes_read / self.total_bytes if self.total_bytes and "-" not in self.inputs else None

    def __iter__(self) -> Iterator[list[str]]:
        for item in self.inputs:
            if isinstance(item, Path):
                with io.FileIO(item) as file:
                    yield from self.read_blocks(file, str(item))
            elif item == "-":
                yield from self.read_blocks(io.FileIO(sys.stdin.fileno(), closefd=False), "The input")
            else:
                yield from self.read_blocks(io.BytesIO(os.fsencode(f"{item}\n")), "The argument")

    def read_blocks(self, stream: io.FileIO | io.BytesIO, name: str) -> Iterator[list[str]]:
        """Yield the lines of each read, so that a file is translated in batches and interactive input immediately."""

        def read_block(size: int) -> bytes:
            block = stream.read(size)
            self.bytes_read += len(block)
            return block

        for lines in split_lines(read_block, name, "utf-8", is_corpus=False):
            yield [line.removeprefix("\ufeff") for line in lines]  # concatenated files can each start with a BOM


def parse_input_argument(argument: str) -> Path | str:
    """Return the path of an existing file, or else the argument itself, unless it looks like a path."""
    exists = os.path.exists(argument) and argument != "-"  # noqa: PTH110  (Path raises on a long sentence)
    if exists and not Path(argument).is_dir():
        return Path(argument)
    if exists or PATH_PATTERN.search(argument):
        raise DragomanError(f"There is no file {argument}. To translate it as text, add --text.")
    return argument
