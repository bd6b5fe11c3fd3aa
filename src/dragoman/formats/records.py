"""Reads JSON, JSON Lines and Parquet: records with named fields, flat or nested as in Hugging Face's `translation`."""

import functools
import io
import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

lazy import pyarrow as pa
lazy import pyarrow.parquet as pq

from dragoman.errors import DragomanError
from dragoman.formats.archives import InputFile, open_seekable
from dragoman.formats.columns import (
    build_missing_header_error,
    find_columns_by_name,
    find_columns_by_position,
    find_columns_by_role,
    is_identifier_column,
)
from dragoman.formats.lines import MAX_LINE_CHARACTERS, InvalidRow, Row, format_cell, read_lines
from dragoman.params.data import DataParams, Source

HEAD_RECORDS = 100  # the fields are inferred from this many records
MAX_JSON_CHARACTERS = 500_000_000  # of a file that is one value, which is parsed in memory
MAX_NESTING = 20
MULTILINE_VALUE_START = re.compile(r"\s*(\[\s*\{|\{\s*\n)")  # otherwise, JSON Lines with a broken first line

Record = tuple[int, Any]  # a line or record number, and the parsed value
Names = tuple[str, ...]
FieldSelector = Callable[[Names], Names]


def read_jsonl(file: InputFile, source: Source, data: DataParams) -> Iterator[Row]:
    """Return the pairs of a JSON Lines file, or of a file that is one JSON value."""

    def parse_lines() -> Iterator[Record]:
        for number, line in enumerate(read_lines(file, source.encoding), start=1):
            try:
                if line.strip():
                    yield number, json.loads(line, strict=False)
            except ValueError, RecursionError:
                yield number, line

    array = read_json_array(file, source)
    records = parse_lines() if array is None else enumerate(array, start=1)
    return extract_record_pairs(file, records, source, data)


def read_json_array(file: InputFile, source: Source) -> list[Any] | None:
    """Return the records of a file that is one JSON value, or None if it has a value on each line."""
    # After these errors the caller reads the file by lines, which reports the problem with a line number.
    with file.open() as binary_stream, suppress(UnicodeError, RecursionError):
        stream = io.TextIOWrapper(binary_stream, source.encoding)
        text = stream.read(MAX_LINE_CHARACTERS).removeprefix("\ufeff")
        with suppress(ValueError):
            first_value_end = json.JSONDecoder(strict=False).raw_decode(text.lstrip())[1]
            if text.lstrip()[first_value_end:].strip():
                return None
        if not text.lstrip().startswith(("[", "{")):
            return None
        text += stream.read(MAX_JSON_CHARACTERS)
        if stream.read(1):
            raise DragomanError(
                f"{file} is one JSON value of over {MAX_JSON_CHARACTERS:,} characters. Save it as JSON Lines."
            )
        try:
            return find_record_list(file, json.loads(text, strict=False))
        except json.JSONDecodeError as error:
            if MULTILINE_VALUE_START.match(text):
                raise DragomanError(f"{file}, line {error.lineno:,}, is not valid JSON: {error.msg}.") from None
    return None


def find_record_list(file: InputFile, value: object) -> list[Any]:
    """Return the longest list of records at any depth, or else the value as the one record."""
    lists = {
        path: nested
        for path, nested in iterate_leaves(value)
        if isinstance(nested, list) and nested and isinstance(nested[0], dict)
    }
    longest: list[Any] = max(lists.values(), key=len, default=[value])
    similar_names = [".".join(path) for path, records in lists.items() if records[0].keys() == longest[0].keys()]
    if len(similar_names) > 1:
        raise DragomanError(f"{file} contains several lists of pairs, {similar_names}. Save each in a separate file.")
    return longest


def iterate_leaves(value: object, path: Names = ()) -> Iterator[tuple[Names, Any]]:
    """Yield the key path and the value of everything that is not a dict. A list counts as a leaf."""
    if isinstance(value, dict) and len(path) < MAX_NESTING:
        for key, nested in value.items():
            yield from iterate_leaves(nested, (*path, str(key)))
    else:
        yield path, value


def read_parquet(file: InputFile, source: Source, data: DataParams) -> Iterator[Row]:
    def read_records() -> Iterator[Any]:
        with open_seekable(file) as stream:
            try:
                parquet_file = pq.ParquetFile(stream)
                row_groups = map(parquet_file.metadata.row_group, range(parquet_file.num_row_groups))
                expanded_size = sum(row_group.total_byte_size for row_group in row_groups)
                file.validate_expansion(expanded_size, file.path.stat().st_size)
                read_count = 0
                for batch in parquet_file.iter_batches(batch_size=1000):
                    yield from batch.to_pylist(maps_as_pydicts="lossy")
                    read_count += len(batch)
                    file.on_read(read_count / parquet_file.metadata.num_rows)
            except (pa.ArrowException, OSError, UnicodeError) as error:
                raise DragomanError(f"{file} is not a valid Parquet file ({error}). Get it again.") from error

    return extract_record_pairs(file, enumerate(read_records(), start=1), source, data)


def flatten_record(record: object) -> dict[str, Any]:
    """Return the fields at all depths by name, and the nested ones also by their path, such as `text.de`.

    If names collide, a field of `translation` takes precedence, and then a top-level field. Other nested fields whose
    names collide are available only by path.
    """
    if not isinstance(record, dict):
        return {}
    if not any(isinstance(value, dict) for value in record.values()):
        return record
    leaves = dict(iterate_leaves(record))
    nested = {path: value for path, value in leaves.items() if len(path) > 1}
    name_counts = Counter(path[-1] for path in nested)
    fields = {path[0]: value for path, value in leaves.items() if len(path) == 1}
    for (*parents, name), value in nested.items():
        is_name_available = name not in fields or is_identifier_column(name, [fields[name]])
        is_in_translation = len(parents) == 1 and parents[0].lower() == "translation"
        if is_in_translation or (is_name_available and name_counts[name] == 1):
            fields[name] = value
    return fields | {".".join(path): value for path, value in nested.items()}


def build_field_selector(file: InputFile, head: list[Record], source: Source, data: DataParams) -> FieldSelector:
    """Return a function from a record's field names to the two that hold the pair."""
    flat_records = [flatten_record(record) for _, record in head]
    all_names = tuple(dict.fromkeys(itertools.chain.from_iterable(flat_records)))
    identifier_names = set()
    for name in all_names:
        if is_identifier_column(name, (fields.get(name) for fields in flat_records)):
            identifier_names.add(name)

    def select_by_name(names: Names) -> Names:
        candidates = [name for name in names if name not in identifier_names]
        indices = find_columns_by_name(candidates, source, data) or ()
        return tuple(candidates[index] for index in indices)

    selections = (select_by_name(tuple(fields)) for fields in flat_records)
    default_names = next(filter(None, selections), ())
    has_language_names = default_names and not find_columns_by_role([name.lower() for name in default_names])
    listed_indices = find_columns_by_position(source, data)
    if listed_indices and max(listed_indices) < len(all_names) and not has_language_names:
        listed_names = tuple(all_names[index] for index in listed_indices)
        return lambda _: listed_names
    if all_names and not default_names:
        raise build_missing_header_error(file, all_names, source, data)
    # A record that lacks a language is read by the names that the others use.
    return functools.lru_cache(maxsize=1024)(lambda names: select_by_name(names) or default_names)


def extract_record_pairs(file: InputFile, records: Iterator[Record], source: Source, data: DataParams) -> Iterator[Row]:
    """Yield the pair in each record. A record without one is an InvalidRow under skip_bad_rows, and else an error."""
    head = list(itertools.islice(records, HEAD_RECORDS))
    has_pair_fields = any(find_columns_by_name(tuple(flatten_record(record)), source, data) for _, record in head)
    if not has_pair_fields and not find_columns_by_position(source, data):  # each record may contain a list of pairs
        outer_records = itertools.chain(head, records)
        records = ((number, inner) for number, record in outer_records for inner in find_record_list(file, record))
        head = list(itertools.islice(records, HEAD_RECORDS))
    select_fields = build_field_selector(file, head, source, data)
    for number, record in itertools.chain(head, records):
        fields = flatten_record(record)
        values = [fields.get(name) for name in select_fields(tuple(fields))]
        if fields and values and not any(isinstance(value, dict | list | bytes) for value in values):
            yield number, format_json_value(values[0]), format_json_value(values[1])
        elif source.skip_bad_rows:
            yield InvalidRow(number, json.dumps(record, ensure_ascii=True, default=repr) if record else "")
        else:
            raise DragomanError(
                f"{file}, line {number:,}, is not one record with a text for each language, such as "
                f'{{"{data.source}": "…", "{data.target}": "…"}}. '
                "Put one object on each line, or set `skip_bad_rows: true` to drop such lines."
            )


def format_json_value(value: object) -> str:
    """Return the value as text. A lone surrogate, which JSON allows, becomes U+FFFD for the mojibake filter."""
    text = format_cell(value)
    return text if text.isprintable() else re.sub("[\ud800-\udfff]", "\ufffd", text)
