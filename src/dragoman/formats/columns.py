"""Finds the source and target columns of a table, or fields of a record, and extracts the pairs from table rows."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import pycld2

from dragoman.console import log_message
from dragoman.errors import DragomanError
from dragoman.formats.lines import InvalidRow, Row, format_cell
from dragoman.params.data import DataParams, Source
from dragoman.params.languages import get_base_language, get_registry_entry

HEAD_ROWS = 1000  # a table's layout is inferred from this many rows
MAX_HEADER_ROW = 20
SOURCE_COLUMN_NAMES = {"source", "src", "source text", "original"}
TARGET_COLUMN_NAMES = {"target", "tgt", "trg", "target text", "translation"}
IDENTIFIER_NAMES = {"id", "idx", "key", "no", "nr", "num", "row", "sid"}  # each is also a language code
IDENTIFIER = re.compile(r"\S*\d\S*")
NATIVE_NAMES = {
    "deutsch": "de", "englisch": "en", "français": "fr", "anglais": "en", "español": "es", "inglés": "en",
    "italiano": "it", "português": "pt", "nederlands": "nl", "русский": "ru", "中文": "zh", "日本語": "ja",
    "हिन्दी": "hi", "हिंदी": "hi",
}  # fmt: skip

NumberedRow = tuple[int, list[str]]  # a row's line number and its cells
ColumnIndices = tuple[int, int]  # the source's and the target's


class MissingHeaderError(DragomanError):
    """No header or field names identify the source and the target."""


class TableLayout(NamedTuple):
    """Where a table's pairs are."""

    source_index: int
    target_index: int
    column_count: int  # of a valid row
    first_line: int  # of the pairs, below any title and header


def extract_pairs(
    file: object, rows: Iterator[NumberedRow], source: Source, data: DataParams, cells_can_shift: bool
) -> Iterator[Row]:
    """Yield the pair in each row. With cells_can_shift, a row with an unexpected number of cells may be invalid."""
    rows = (row for row in rows if any(map(str.strip, row[1])))
    head = list(itertools.islice(rows, HEAD_ROWS))
    if not head:
        return
    source_index, target_index, column_count, first_line = find_layout(file, head, source, data)
    required_count = max(source_index, target_index) + 1
    width_counts = Counter(len(cells) for _, cells in head)

    def is_unshifted(cells: list[str]) -> bool:
        """Return whether a row of another width is usable. An extra or missing separator may have moved its text."""
        is_common_width = width_counts[len(cells)] >= max(2, len(head) / 10)
        if len(cells) > column_count:
            first_extra_index = column_count if is_common_width else required_count
            return not any(map(str.strip, cells[first_extra_index:]))
        return is_common_width or required_count == 2 or len(cells) < required_count

    head_rows = [(line, cells) for line, cells in head if line >= first_line]
    for line, cells in itertools.chain(head_rows, rows):
        if len(cells) == column_count:
            yield line, cells[source_index], cells[target_index]
        elif not cells_can_shift or is_unshifted(cells):
            yield line, get_cell(cells, source_index), get_cell(cells, target_index)
        elif source.skip_bad_rows:
            yield InvalidRow(line, " | ".join(cells))
        else:
            raise DragomanError(
                f"{file}, line {line:,}, has {len(cells)} cells where others have {column_count}: "
                f"{format_preview(cells)}. "
                "If a sentence contains the separator, fix the line, or set `skip_bad_rows: true` to drop such lines. "
                "If the extra cells are notes, list the columns with null for each of those in `columns`."
            )


def find_layout(file: object, head: list[NumberedRow], source: Source, data: DataParams) -> TableLayout:
    """Infer a table's layout from `head`, its first non-empty rows."""
    indices = find_columns_by_position(source, data)
    if indices:
        header = find_header_for_indices(file, head, indices, source, data)
    elif header_match := find_header(head, source, data):
        header, indices = header_match
    else:
        widest_row = max((cells for _, cells in head[:5]), key=len)
        raise build_missing_header_error(file, widest_row, source, data)

    top_line, top_cells = head[0]
    required_count = max(indices) + 1
    wide_rows = [(line, cells) for line, cells in head if len(cells) >= required_count]
    if not wide_rows:
        raise DragomanError(
            f"{file} has no column {required_count}: line {top_line} is {format_preview(top_cells)}. "
            "Fix `columns` or `separator` in its source."
        )
    if header:
        start_line, header_cells = header
        first_pair_line = start_line + 1
        column_count = len(header_cells)
    else:
        start_line = first_pair_line = wide_rows[0][0]
        pair_rows = filter_complete_rows(head, indices) or wide_rows
        column_count = min(len(cells) for _, cells in pair_rows)
    if start_line > top_line:
        log_message(f"{file}: the table starts on line {start_line}, so the lines above it count as a title")
    listed_count = len(source.columns) if isinstance(source.columns, list) else 0
    return TableLayout(*indices, max(column_count, listed_count, required_count), first_pair_line)


def find_header(head: list[NumberedRow], source: Source, data: DataParams) -> tuple[NumberedRow, ColumnIndices] | None:
    """Return the first row that names both columns, and their indices."""
    if source.header is False:
        return None
    for row_index, row in enumerate(head[:MAX_HEADER_ROW]):
        names = []
        for column_index, name in enumerate(row[1]):
            values = (get_cell(cells, column_index) for _, cells in head[row_index + 1 :])
            names.append("" if is_identifier_column(name, values) else name)
        if indices := find_columns_by_name(names, source, data):
            return row, indices
    return None


def find_header_for_indices(
    file: object, head: list[NumberedRow], indices: ColumnIndices, source: Source, data: DataParams
) -> NumberedRow | None:
    """Return the header of a table whose columns are given by position, if it has one."""
    first_pair = next(iter(filter_complete_rows(head, indices)), None)
    header_match = find_header(head, source, data)
    if not header_match:
        return first_pair if source.header else None
    (line, cells), header_indices = header_match
    if first_pair and line > first_pair[0] and not has_language_codes(cells, data):
        return None  # below a real pair, "Deutsch, English" is a pair too
    if header_indices != indices and not find_columns_by_role([normalise_name(name) for name in cells]):
        raise DragomanError(
            f"{file}, line {line}, is a header, {format_preview(cells)}, that contradicts `columns`. "
            "Fix `columns`, or remove it to use the header."
        )
    return line, cells


def find_columns_by_position(source: Source, data: DataParams) -> ColumnIndices | None:
    """Return the indices that `columns` specifies, if it is a list of languages or maps both to column numbers."""
    if isinstance(source.columns, list):
        return data.find_language_indices([label or "" for label in source.columns])
    if isinstance(source.columns, dict):
        source_column, target_column = data.order_by_language(source.columns)
        if isinstance(source_column, int) and isinstance(target_column, int):
            return source_column - 1, target_column - 1
    return None


def find_columns_by_name(names: Sequence[str], source: Source, data: DataParams) -> ColumnIndices | None:
    """Return the indices of the source and the target in a header's names, if it has both."""
    names = [normalise_name(name) for name in names]
    if isinstance(source.columns, dict) and any(isinstance(column, str) for column in source.columns.values()):
        indices = []
        for column in data.order_by_language(source.columns):
            if isinstance(column, int):
                indices.append(column - 1)
            elif names.count(normalise_name(column)) == 1:
                indices.append(names.index(normalise_name(column)))
            else:
                return None
        return indices[0], indices[1]
    # "German (Austria)" and "de" both name a language.
    codes_by_name = get_codes_by_name(data.source, data.target)
    codes = [codes_by_name.get(remove_qualifier(name), name) for name in names]
    return data.find_language_indices(codes) or find_columns_by_role(names)


def find_columns_by_role(names: list[str]) -> ColumnIndices | None:
    """Return the indices of names such as "source" and "target", if there is exactly one for each side."""
    source_indices = [index for index, name in enumerate(names) if name in SOURCE_COLUMN_NAMES]
    target_indices = [index for index, name in enumerate(names) if name in TARGET_COLUMN_NAMES]
    if len(source_indices) == len(target_indices) == 1:
        return source_indices[0], target_indices[0]
    return None


@functools.cache
def get_codes_by_name(*corpus_languages: str) -> dict[str, str]:
    """Map the names of the common languages, and every registered name of corpus_languages, to their codes."""
    registered_names = {
        remove_qualifier(normalise_name(name)): get_base_language(code)
        for code in corpus_languages
        for name in get_registry_entry(code).get("Description", [])
    }
    return registered_names | {name.lower(): code for name, code in pycld2.LANGUAGES} | NATIVE_NAMES


def normalise_name(name: str) -> str:
    return " ".join(name.split()).casefold()


def remove_qualifier(name: str) -> str:
    """Return the name without a trailing parenthesis, as in "German (Austria)"."""
    return re.sub(r" ?\(.*\)$", "", name)


def is_identifier_column(name: str, values: Iterable[object]) -> bool:
    """Return whether a column contains row numbers or ids, although its name is a language code, such as `id`."""
    if normalise_name(name) not in IDENTIFIER_NAMES:
        return False
    texts = [format_cell(value).strip() for value in values]
    matches = [bool(IDENTIFIER.fullmatch(text)) for text in texts if text]
    return sum(matches) > len(matches) / 2


def has_language_codes(cells: list[str], data: DataParams) -> bool:
    languages = {get_base_language(data.source), get_base_language(data.target)}
    return languages <= {get_base_language(cell.strip()) for cell in cells}


def filter_complete_rows(rows: list[NumberedRow], indices: ColumnIndices) -> list[NumberedRow]:
    """Return the rows that have text in both columns."""
    return [(line, cells) for line, cells in rows if all(get_cell(cells, index).strip() for index in indices)]


def get_cell(cells: list[str], index: int) -> str:
    return cells[index] if index < len(cells) else ""


def build_missing_header_error(file: object, names: Sequence[str], source: Source, data: DataParams) -> DragomanError:
    expected = f"the columns {list(source.columns.values())}" if isinstance(source.columns, dict) else "its languages"
    return MissingHeaderError(
        f"{file} has no header that names {expected}: it starts with {format_preview(names)}. "
        f"Give its source the columns in order, such as `columns: [{data.source}, {data.target}]` with null for one "
        f"to skip, or by name, as `columns: {{{data.source}: NAME, {data.target}: NAME}}`."
    )


def format_preview(cells: Sequence[str]) -> str:
    """Return the first cells, truncated, for an error message."""
    return repr([cell if len(cell) <= 30 else f"{cell[:29]}…" for cell in cells[:8]])
