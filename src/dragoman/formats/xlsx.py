"""Reads Excel workbooks."""

import functools
import itertools
import warnings
import zipfile
from collections.abc import Callable, Iterator
from typing import Any

lazy import openpyxl
lazy from openpyxl.utils.escape import unescape

from dragoman.errors import DragomanError
from dragoman.formats.archives import InputFile, open_seekable
from dragoman.formats.columns import NumberedRow, extract_pairs
from dragoman.formats.lines import Row, format_cell
from dragoman.params.data import DataParams, Source

TABLE_DETECTION_ROWS = 20
STRICT_NAMESPACE = b"http://purl.oclc.org/ooxml/"
ERROR_VALUES = {"#N/A", "#VALUE!", "#REF!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}


def read_xlsx(file: InputFile, source: Source, data: DataParams) -> Iterator[Row]:
    """Yield the pairs of the sheet that `sheet` names, or of the only sheet that has a table."""
    with open_seekable(file) as stream:

        @functools.cache
        def load_sheets(use_saved_values: bool) -> dict[str, Any]:
            with warnings.catch_warnings(action="ignore"):  # about styles
                workbook = openpyxl.load_workbook(stream, read_only=True, data_only=use_saved_values)
            for sheet in workbook.worksheets:
                sheet.reset_dimensions()  # some programs record them wrongly, which would hide rows
            return {sheet.title: sheet for sheet in workbook.worksheets}

        try:
            expanded_size = sum(entry.file_size for entry in zipfile.ZipFile(stream).infolist())
            file.validate_expansion(expanded_size, file.path.stat().st_size)
            if STRICT_NAMESPACE in zipfile.ZipFile(stream).read("_rels/.rels"):
                raise DragomanError(f"{file} is a Strict Open XML workbook. Save it as an Excel Workbook (.xlsx).")
            rows_by_title = {title: read_sheet(load_sheets, title) for title in load_sheets(False)}
            title = choose_sheet(file, rows_by_title, source.sheet)
            yield from extract_pairs(file, read_sheet(load_sheets, title), source, data, cells_can_shift=False)
        except (KeyError, ValueError, SyntaxError, OSError, zipfile.BadZipFile) as error:
            raise DragomanError(f"{file} is not a valid xlsx workbook. Open it and save it again.") from error


def read_sheet(load_sheets: Callable[[bool], dict[str, Any]], title: str) -> Iterator[NumberedRow]:
    """Yield the non-empty rows. A formula gives its saved value or, without one, its text."""
    saved_rows = None  # a second pass over the sheet, begun only if it has a formula
    for line, values in enumerate(load_sheets(False)[title].iter_rows(values_only=True), start=1):
        cells = [format_cell(getattr(value, "text", value)) for value in values]  # an array formula is an object
        if any(cell.startswith("=") for cell in cells):
            saved_rows = saved_rows or enumerate(load_sheets(True)[title].iter_rows(values_only=True), start=1)
            saved_row = next(row for number, row in saved_rows if number == line)
            cells = [
                cell if value is None else format_cell(value) for cell, value in zip(cells, saved_row, strict=True)
            ]
        cells = ["" if cell in ERROR_VALUES else cell for cell in cells]
        if any(cells):
            yield line, list(map(unescape, cells))


def choose_sheet(file: InputFile, sheets: dict[str, Iterator[NumberedRow]], requested_title: str | None) -> str:
    """Return the title that matches requested_title, or else that of the only sheet with a table."""
    if requested_title:
        matches = [title for title in sheets if title.casefold() == requested_title.casefold()]
    else:
        matches = [title for title, rows in sheets.items() if has_table(rows)] or list(sheets)[:1]
    if len(matches) != 1:
        raise DragomanError(
            f"{file} has the sheets {list(sheets)}. Name one with `sheet`, and list a source for each to use."
        )
    return matches[0]


def has_table(rows: Iterator[NumberedRow]) -> bool:
    """Return whether one of the first rows has at least two non-empty cells."""
    return any(sum(map(bool, cells)) > 1 for _, cells in itertools.islice(rows, TABLE_DETECTION_ROWS))
