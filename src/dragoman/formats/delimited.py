"""Reads TSV and CSV files, and detects their separator and quoting."""

import csv
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from dragoman.errors import DragomanError
from dragoman.formats.archives import InputFile
from dragoman.formats.columns import HEAD_ROWS, NumberedRow, extract_pairs, find_header, format_preview
from dragoman.formats.lines import MAX_LINE_CHARACTERS, Row, read_lines
from dragoman.params.data import DataParams, Source

SEPARATORS = ("\t", ",", ";", "|")
EXCEL_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
QUOTED_CELL = re.compile(r'(?<![^\t\n])"((?:[^"]|"")*+)"(?![^\t\n])')


def read_tsv(file: InputFile, source: Source, data: DataParams) -> Iterator[Row]:
    return read_delimited(file, source, data, default_separator="\t")


def read_csv(file: InputFile, source: Source, data: DataParams) -> Iterator[Row]:
    return read_delimited(file, source, data, default_separator=",")


def read_delimited(file: InputFile, source: Source, data: DataParams, default_separator: str) -> Iterator[Row]:
    """Return the pairs of a delimited file, detecting the separator and the quoting unless `source` sets them."""
    lines = read_lines(file, source.encoding)
    head = list(itertools.islice(lines, HEAD_ROWS))
    separator = source.separator
    if head and (declaration := EXCEL_SEPARATOR_LINE.fullmatch(head[0])):
        separator = separator or declaration[1]
        head[0] = ""  # blanked, not removed, to preserve the line numbers
    separator = separator or find_separator(file, head, source, data, default_separator)
    lines = itertools.chain(head, lines)
    if source.quoted is None and separator == default_separator == "\t":
        rows = split_tabs(file, lines)
    elif source.quoted is False:
        rows = split_unquoted(lines, separator)
    else:
        rows = split_quoted(file, lines, separator)
    return extract_pairs(file, rows, source, data, cells_can_shift=True)


def split_tabs(file: InputFile, lines: Iterator[str]) -> Iterator[NumberedRow]:
    """Yield the lines split at tabs. Quoting is detected from the first line with a quote and the lines after it."""
    for line_number, line in enumerate(lines, start=1):
        if '"' in line:
            sample = [line, *itertools.islice(lines, HEAD_ROWS)]
            remaining = itertools.chain(sample, lines)
            match is_quoted(file, sample, line_number):
                case True:
                    yield from split_quoted(file, remaining, "\t", line_number)
                case False:
                    yield from split_unquoted(remaining, "\t", line_number)
                case None:
                    yield from reject_late_quoting(file, split_unquoted(remaining, "\t", line_number))
            return
        yield line_number, line.split("\t")


def split_unquoted(lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[NumberedRow]:
    return enumerate((line.split(separator) for line in lines), start=first_line)


def split_quoted(file: InputFile, lines: Iterable[str], separator: str, first_line: int = 1) -> Iterator[NumberedRow]:
    """Yield the rows under CSV quoting rules, each with the number of the line on which it starts."""
    csv.field_size_limit(MAX_LINE_CHARACTERS)
    # The csv module would take a lone carriage return for the end of a row.
    terminated_lines = (line.replace("\r", " ").rstrip(" ") + "\n" for line in lines)
    reader = csv.reader(terminated_lines, delimiter=separator, skipinitialspace=separator != " ", strict=True)
    row_start_line = first_line
    try:
        for cells in reader:
            yield row_start_line, cells
            row_start_line = reader.line_num + first_line
    except csv.Error as error:
        raise DragomanError(
            f"{file}, line {row_start_line:,}, has a quote that does not close its cell ({error}). "
            "Double each quote inside a quoted cell or, if quotes are just text here, set `quoted: false`."
        ) from None


def find_separator(file: InputFile, head: list[str], source: Source, data: DataParams, default_separator: str) -> str:
    """Return the separator that reveals a header, or else the one that gives the most rows of equal width."""
    lines = [line.replace("\r", " ") for line in head if line.strip()]
    if not lines or 2 * sum("\t" in line for line in lines) > len(lines):
        return "\t"
    consistent_row_counts: Counter[str] = Counter()
    for separator in SEPARATORS:
        # Line by line, so that a stray quote affects only one row.
        rows = [next(csv.reader([line[:100_000]], delimiter=separator, skipinitialspace=True)) for line in lines]
        if find_header(list(enumerate(rows)), source, data):
            return separator
        width_counts = Counter(len(cells) for cells in rows if len(cells) > 1)
        consistent_row_counts[separator] = max(width_counts.values(), default=0)
    (best, best_count), (second, second_count) = consistent_row_counts.most_common(2)
    if best_count and best_count == second_count:
        raise DragomanError(f"{file} splits equally well at {best!r} and at {second!r}. Set `separator` in its source.")
    # Commas are common in text, so a file that should have tabs needs a majority of its rows to split.
    threshold = 0 if default_separator == "," else len(lines) / 2
    return best if best_count > threshold else default_separator


def is_quoted(file: InputFile, lines: list[str], first_line: int) -> bool | None:
    """Return whether quotes enclose the cells of tab-separated lines, or None if the lines give no evidence."""
    text = "\n".join(lines)
    quoted_cells = QUOTED_CELL.findall(text)
    remainder = QUOTED_CELL.sub("", text)
    if '"' in remainder:
        return False
    # pandas quotes only a cell with a quote or a line break, and a spreadsheet also one with a comma.
    quotes_commas = len(quoted_cells) > 2 and "," not in remainder and all("," in cell for cell in quoted_cells)
    if quotes_commas or any('""' in cell for cell in quoted_cells):
        return True
    unquoted_count = sum(bool(cell.strip()) and not cell.isdigit() for cell in re.split("[\t\n]", remainder))
    quotes_nearly_all = len(quoted_cells) > max(1, 9 * unquoted_count)
    if quotes_nearly_all or any("\t" in cell or "\n" in cell for cell in quoted_cells):
        raise build_ambiguous_quotes_error(file, first_line, lines[0])
    return None


def reject_late_quoting(file: InputFile, rows: Iterator[NumberedRow]) -> Iterator[NumberedRow]:
    """Yield rows that were read with quotes as text, and raise if a doubled quote suggests quoted cells after all."""
    for line_number, cells in rows:
        if any('""' in cell[1:-1] and QUOTED_CELL.fullmatch(cell) for cell in cells):
            raise build_ambiguous_quotes_error(file, line_number, "\t".join(cells))
        yield line_number, cells


def build_ambiguous_quotes_error(file: InputFile, line_number: int, line: str) -> DragomanError:
    return DragomanError(
        f"{file} may have quoted cells: line {line_number:,} has {format_preview(line.split('\t'))}. "
        "In its source, set `quoted: true` if the quotes enclose the cells, "
        "or `quoted: false` if they are part of the text."
    )
