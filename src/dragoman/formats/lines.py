"""Reads lines of text and line-aligned files, and defines the rows that every reader yields."""

import codecs
import itertools
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import NamedTuple

from dragoman.errors import DragomanError
lazy from dragoman.formats.archives import InputFile

MAX_LINE_CHARACTERS = 1_000_000
ENCODING_ADVICE = "give its source an `encoding`: cp1252 for Western European Windows, utf-16 for Excel's Unicode Text"
BLOCK_BYTES = 1 << 18  # below the line limit, so only a block's first line can exceed it

Row = tuple[int, str, str]  # the line or record number, the source and the target; a plain tuple for speed


class InvalidRow(NamedTuple):
    """A row that could not be split into two sides, which a reader yields under skip_bad_rows."""

    line: int
    text: str
    target: str = ""


def build_line_length_error(name: object, line: int) -> DragomanError:
    return DragomanError(
        f"{name}, line {line:,}, is longer than the limit of {MAX_LINE_CHARACTERS:,} characters. "
        "Put one sentence, or one pair, on each line."
    )


def format_cell(value: object) -> str:
    """Return a typed cell, such as a number or a date, as a spreadsheet displays it."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, datetime):
        return str(value).removesuffix(" 00:00:00")
    return "" if value is None else str(value)


def read_lines(file: InputFile, encoding: str) -> Iterator[str]:
    """Yield a corpus file's lines, without their line endings."""

    def read_blocks() -> Iterator[list[str]]:
        with file.open() as stream:
            yield from split_lines(stream.read, str(file), encoding, is_corpus=True)

    return itertools.chain.from_iterable(read_blocks())


def split_lines(read: Callable[[int], bytes], name: str, encoding: str, is_corpus: bool) -> Iterator[list[str]]:
    """Yield the complete lines of each call of `read`, so that an interactive stream never blocks.

    Only a line feed ends a line, except in a corpus in which carriage returns far outnumber line feeds.
    """
    decoder = codecs.getincrementaldecoder(encoding)()
    line_count = 0
    incomplete_line = line_ending = ""
    while True:
        block = read(BLOCK_BYTES)
        try:
            text = incomplete_line + decoder.decode(block, final=not block)
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):
                line_count += error.object[: error.start].count(b"\n")
            advice = f", or {ENCODING_ADVICE}" if is_corpus else ""
            raise DragomanError(
                f"{name}, line {line_count + 1:,}, is not {encoding} text. Save it as UTF-8{advice}."
            ) from None
        if not line_ending:
            text = text.removeprefix("\ufeff")
            line_ending = detect_line_ending(text) if is_corpus else "\n"
        if "\r" in text:
            text = text.replace("\r\n", line_ending)
        *lines, incomplete_line = text.split(line_ending)
        if len(lines[0] if lines else incomplete_line) > MAX_LINE_CHARACTERS:
            raise build_line_length_error(name, line_count + 1)
        line_count += len(lines)
        if lines:
            yield lines
        if not block:
            break
    if last_line := incomplete_line.rstrip("\r\n"):
        yield [last_line]


def detect_line_ending(text: str) -> str:
    """Return a carriage return if those far outnumber line feeds in the text, and otherwise a line feed."""
    body = text.rstrip("\r\n")  # an editor may have added a final line feed
    return "\r" if body.count("\r") > 4 * body.count("\n") else "\n"


def read_aligned_files(source_file: InputFile, target_file: InputFile, encoding: str) -> Iterator[Row]:
    """Yield line n of both files as a pair, and raise if their line counts differ."""
    line_pairs = itertools.zip_longest(read_lines(source_file, encoding), read_lines(target_file, encoding))
    for line_number, (source_line, target_line) in enumerate(line_pairs, start=1):
        if source_line is not None and target_line is not None:
            yield line_number, source_line, target_line
        elif (source_line or target_line or "").strip():  # trailing blank lines are harmless
            source_count = sum(1 for _ in read_lines(source_file, encoding))
            target_count = sum(1 for _ in read_lines(target_file, encoding))
            raise DragomanError(
                f"{source_file} has {source_count:,} lines but {target_file} has {target_count:,}. "
                "Line n of one must translate line n of the other: find the first misaligned line, and fix it."
            )


def read_aligned_lines(file: InputFile, expected_count: int, reference_name: str) -> list[str]:
    """Return the lines of a file that must have one for each sentence of reference_name."""
    lines = list(read_lines(file, "utf-8"))
    if len(lines) < expected_count or any(map(str.strip, lines[expected_count:])):  # trailing blank lines are harmless
        raise DragomanError(
            f"{file} has {len(lines):,} lines, but {reference_name} has {expected_count:,}. "
            "It needs one line for each sentence, in the same order, and a blank one where it has no translation."
        )
    return lines[:expected_count]
