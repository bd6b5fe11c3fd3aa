"""The first pass of cleaning: reads the sources, computes features in parallel, and spools the text to disk."""

import html
import itertools
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import Future
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather

from dragoman.console import Progress, log_message
from dragoman.corpus.filters import FILTER_STATUSES, compute_pair_features
from dragoman.corpus.side import apply_changes, build_sides
from dragoman.corpus.split import compute_part_keys
from dragoman.corpus.validation import validate_languages
from dragoman.errors import DragomanError
from dragoman.formats.accelerators import remove_accelerators
from dragoman.formats.catalogues import CATALOGUE_FORMATS
from dragoman.formats.inline_codes import TextWithCodes
from dragoman.formats.lines import MAX_LINE_CHARACTERS, InvalidRow, Row, build_line_length_error
from dragoman.formats.sources import SourceReader, format_part_name
from dragoman.params.clean import CleanParams
from dragoman.process import count_usable_cores, create_worker_pool
from dragoman.text.normalisation import ENTITY, INNER_NO_BREAK_SPACE, ZERO_WIDTH_SPACE, TextSettings
from dragoman.text.scripts import add_majority_script

CHUNK_CHARACTERS = 3_000_000
SENTENCE_OVERHEAD_CHARACTERS = 10  # so that empty sentences also fill a chunk
ROWS_PER_READ = 100
MAX_WORKERS = 6  # the single reading process cannot keep more busy

FORMATS_WITH_CODES = ("tmx", "xliff")

SAMPLE_PAIRS = 5000
MIN_ESCAPED_FRACTION = 0.9  # of a character's occurrences
MIN_ESCAPE_COUNT = 3
MIN_ENTITIES_PER_PAIR = 0.02  # fewer are residue from web pages, not an escaping convention
MIN_ZERO_WIDTH_SPACE_FRACTION = 0.1  # of the targets
MIN_NO_BREAK_SPACE_FRACTION = 0.01


@dataclass(frozen=True)
class Chunk:
    """Consecutive pairs of one source. The file has their line numbers, raw text and any changed text."""

    source_name: str
    path: Path
    rows: slice  # within the whole corpus

    def read_pairs(self) -> pd.DataFrame:
        frame: pd.DataFrame = pyarrow.feather.read_table(self.path, memory_map=True).to_pandas()
        return frame


class SpooledCorpus(NamedTuple):
    """The result of the first pass."""

    chunks: list[Chunk]
    features: pd.DataFrame  # a row for each pair, from `compute_pair_features`
    part_keys: pd.DataFrame  # from `compute_part_keys`
    settings: TextSettings  # with the target spelling detected in the first chunk


def read_chunks(reader: SourceReader, settings: TextSettings, check_languages: bool) -> Iterator[pd.DataFrame]:
    """Yield a source's rows as frames with the columns line, source, target and is_invalid.

    A source of several files adds the column `file`, and one with inline codes adds tagged_source and tagged_target.
    """
    log_message(f"Reading {reader.name}")
    if reader.ignored_files:
        log_message(
            f"Ignoring {len(reader.ignored_files):,} of its files, such as {reader.ignored_files[0]}, "
            "which are in another format or language"
        )
    rows = reader.read_rows()
    formats = set(reader.list_formats())
    if formats.intersection(CATALOGUE_FORMATS):
        rows = map(remove_row_accelerators, rows)
    part_names = pa.array(map(format_part_name, reader.parts), pa.large_string())
    row_count = 0
    while chunk := read_next_chunk(rows):
        line_numbers, sources, targets, is_invalid = chunk
        part_indices = reader.find_parts_of_rows(np.arange(row_count, row_count + len(sources)))
        columns = {"line": np.array(line_numbers), "is_invalid": np.array(is_invalid)}
        if len(part_names) > 1:
            columns["file"] = part_names.take(part_indices)
        for side, texts in (("source", sources), ("target", targets)):
            longest = max(texts, key=len)
            if len(longest) > MAX_LINE_CHARACTERS:  # not every format is read through `read_lines`, which checks this
                index = texts.index(longest)
                raise build_line_length_error(part_names[part_indices[index]], line_numbers[index])
            columns[side] = pa.array(texts, pa.large_string())
            if formats.intersection(FORMATS_WITH_CODES):
                tagged_texts = [text.tagged if isinstance(text, TextWithCodes) else None for text in texts]
                columns[f"tagged_{side}"] = pa.array(tagged_texts, pa.large_string())
        pairs = pa.table(columns).to_pandas()
        if check_languages and not row_count:
            validate_languages(reader.name, pairs, settings)
        row_count += len(pairs)
        yield pairs
    if reader.skipped_entries:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in sorted(reader.skipped_entries.items()))
        log_message(f"Left out {reader.skipped_entries.total():,} entries of {reader.name}: {counts}")
    if not row_count:
        raise DragomanError(f"{reader.name} contains no {reader.row_noun}. Check that it is the right file.")


def remove_row_accelerators(row: Row) -> Row:
    """Return the row as a model sees a catalogue's label when it translates one."""
    line, source, target = row
    labels = remove_accelerators(source, target)
    return row if labels == (source, target) else (line, *labels)


def read_next_chunk(rows: Iterator[Row]) -> tuple[list[int], list[str], list[str], list[bool]] | None:
    """Return the next rows' line numbers, sources, targets and invalid flags, or None after the last row."""
    line_numbers: list[int] = []
    sources: list[str] = []
    targets: list[str] = []
    is_invalid: list[bool] = []
    character_count = 0
    while character_count < CHUNK_CHARACTERS and (block := list(itertools.islice(rows, ROWS_PER_READ))):
        block_line_numbers, block_sources, block_targets = zip(*block, strict=True)
        line_numbers += block_line_numbers
        sources += block_sources
        targets += block_targets
        is_invalid += [type(row) is InvalidRow for row in block]
        sentences = block_sources + block_targets
        character_count += sum(map(len, sentences)) + SENTENCE_OVERHEAD_CHARACTERS * len(sentences)
    return (line_numbers, sources, targets, is_invalid) if line_numbers else None


def process_chunk(
    pairs: pd.DataFrame, first_row: int, path: Path, settings: TextSettings, params: CleanParams, holds_out: bool
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Write a chunk's text to `path`, and return its features and part keys. This runs in a worker process."""
    source, target = build_sides(pairs, settings)
    features = compute_pair_features(source, target, params, holds_out)
    features["status"] = features["status"].mask(pairs["is_invalid"], FILTER_STATUSES["bad_row"])
    columns = {name: pairs[name] for name in ("line", "file") if name in pairs}
    for name, side, normaliser in zip(("source", "target"), (source, target), settings.normalisers, strict=True):
        final_text = side.get_final_text()
        # Only now, so that codes affect neither the filters nor the split. These two options would damage the tags.
        if f"tagged_{name}" in pairs and not (normaliser.remove_punctuation or normaliser.remove_digits):
            final_text = apply_changes(final_text, pairs[f"tagged_{name}"].dropna().map(normaliser).astype("str"))
        columns |= {name: side.raw, f"changed_{name}": final_text.mask(final_text == side.raw)}
    pyarrow.feather.write_feather(pa.table(columns), path, compression="uncompressed")
    part_keys = pd.concat(compute_part_keys(side.text.sentences) for side in (source, target))
    return features, part_keys.assign(row=part_keys["row"] + first_row)


def spool_corpus(
    readers: list[SourceReader], spool_directory: Path, settings: TextSettings, params: CleanParams, holds_out: bool
) -> SpooledCorpus:
    """Write the sources' text to spool_directory in chunks, and return those with the features of all pairs."""
    worker_count = min(count_usable_cores(), MAX_WORKERS)
    chunks: list[Chunk] = []
    pending: deque[Future[tuple[pd.DataFrame, pd.DataFrame]]] = deque()
    features = ColumnBuffer()
    part_keys = ColumnBuffer()
    pair_count = 0
    completed_bytes = 0
    total_bytes = sum(reader.size for reader in readers) or 1

    def collect_result() -> None:
        chunk_features, chunk_part_keys = pending.popleft().result()
        features.append(chunk_features)
        part_keys.append(chunk_part_keys)

    with create_worker_pool(worker_count) as pool, Progress("clean") as progress:
        for reader in readers:
            for pairs in read_chunks(reader, settings, params.language):
                if not chunks:
                    settings = detect_target_spelling(settings, pairs)
                    filter_settings = detect_scripts(settings, pairs)
                path = spool_directory / f"{len(chunks)}.arrow"
                chunks.append(Chunk(reader.name, path, slice(pair_count, pair_count + len(pairs))))
                pending.append(pool.submit(process_chunk, pairs, pair_count, path, filter_settings, params, holds_out))
                pair_count += len(pairs)
                if len(pending) > 2 * worker_count:  # backpressure, or queued chunks would fill the memory
                    collect_result()
                bytes_read = completed_bytes + reader.fraction_read * reader.size
                progress.update(bytes_read / total_bytes, f"{pair_count:,} pairs read")
            completed_bytes += reader.size
        while pending:
            collect_result()
    return SpooledCorpus(chunks, features.to_frame(), part_keys.to_frame(), settings)


class ColumnBuffer:
    """Collects frames in growing buffers. Concatenating them at the end would need twice the memory."""

    def __init__(self) -> None:
        self.buffers: dict[tuple[str, Any], bytearray] = defaultdict(bytearray)

    def append(self, frame: pd.DataFrame) -> None:
        for name, column in frame.items():
            self.buffers[str(name), column.dtype] += column.to_numpy().tobytes()

    def to_frame(self) -> pd.DataFrame:
        columns = {name: np.frombuffer(buffer, dtype) for (name, dtype), buffer in self.buffers.items()}
        return pd.DataFrame(columns, copy=False)


def detect_scripts(settings: TextSettings, pairs: pd.DataFrame) -> TextSettings:
    """Return the settings for the filters, with a script in each language code that needs one."""
    sample = pairs.iloc[:: 1 + len(pairs) // SAMPLE_PAIRS]
    return replace(
        settings,
        source_language=add_majority_script(settings.source_language, "".join(sample["source"])),
        target_language=add_majority_script(settings.target_language, "".join(sample["target"])),
    )


def detect_target_spelling(settings: TextSettings, pairs: pd.DataFrame) -> TextSettings:
    """Return the settings with the targets' escapes and special spaces, so that outputs match the references."""
    targets = pairs["target"].iloc[:: 1 + len(pairs) // SAMPLE_PAIRS].tolist()
    separated_count = sum(ZERO_WIDTH_SPACE in target for target in targets)
    no_break_count = sum(bool(INNER_NO_BREAK_SPACE.search(target)) for target in targets)
    return replace(
        settings,
        target_escapes=detect_escapes(targets),
        keeps_zero_width_spaces=separated_count >= MIN_ZERO_WIDTH_SPACE_FRACTION * len(targets),
        keeps_no_break_spaces=no_break_count >= MIN_NO_BREAK_SPACE_FRACTION * len(targets),
    )


def detect_escapes(sentences: list[str]) -> dict[str, str]:
    """Return the HTML entity of each character that the sentences nearly always escape."""
    text = "\n".join(sentences)
    entity_counts = Counter(match[0] for match in ENTITY.finditer(text))
    if entity_counts.total() < MIN_ENTITIES_PER_PAIR * len(sentences):
        return {}
    text_without_entities = ENTITY.sub("", text)
    escapes = {}
    for entity, escaped_count in entity_counts.items():
        character = html.unescape(entity)
        total_count = escaped_count + text_without_entities.count(character)
        is_convention = escaped_count >= max(MIN_ESCAPE_COUNT, MIN_ESCAPED_FRACTION * total_count)
        if len(character) == 1 and character.isprintable() and is_convention:
            escapes[character] = entity
    return escapes
