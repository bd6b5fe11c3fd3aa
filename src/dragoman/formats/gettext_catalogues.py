"""Reads gettext catalogues: PO files, and the MO files that are compiled from them."""

import gettext
import itertools
import re
import struct
import tempfile
from collections.abc import Iterator
from typing import Any, Literal

lazy import polib

from dragoman.errors import DragomanError
from dragoman.formats.catalogues import SkippedEntry, is_reversed, parse_locale, read_catalogue_bytes
from dragoman.formats.encodings import decode_text, detect_encoding
lazy from dragoman.formats.archives import InputFile
lazy from dragoman.formats.lines import Row
lazy from dragoman.params.data import DataParams, Source

CHARSET = re.compile(rb"Content-Type:[^\n]{0,40}?charset=([\w.:-]+)")
PLURAL_FORMS = re.compile(r"nplurals\s*=\s*(\d)\s*;\s*plural\s*=([^;]+)")
SYSTEM_DEPENDENT_COUNT = slice(36, 40)  # in the header of an MO file
TESTED_COUNTS = range(200)  # enough to reach every form of an integer plural rule, except one for millions
# polib would silently drop the last character of such a line.
UNTERMINATED_STRING = re.compile(r'^[ \t]*(?:msg\S+[ \t]+|(?="))(?!"(?:[^"\\\n]|\\.)*+"[ \t]*$)\S', re.MULTILINE)
# polib does not decode the escape for a bell, or for a byte in octal or hexadecimal.
BYTE_ESCAPE = re.compile(r"\\(?:a|([0-7]{1,3})|x([0-9A-Fa-f]+))")
BYTE_ESCAPES = re.compile(rf"\\\\|(?:{BYTE_ESCAPE.pattern})+")


def decode_byte_escapes(match: re.Match[str]) -> str:
    """Return a match of BYTE_ESCAPES as polib reads it, with U+FFFD for a null byte and for invalid UTF-8."""
    escapes = BYTE_ESCAPE.findall(match[0])
    values = bytes((int(digits, 16) if digits else int(octal or "7", 8)) & 0xFF for octal, digits in escapes)
    return polib.escape(values.decode(errors="replace").replace("\0", "\ufffd")) or match[0]


def parse_po(text: str, name: object) -> Any:
    """Return polib's catalogue for a text whose lines end in line feeds."""
    if match := UNTERMINATED_STRING.search(text):
        raise build_syntax_error(name, text.count("\n", 0, match.start()) + 1)
    text = BYTE_ESCAPES.sub(decode_byte_escapes, text)
    # Through a file, because polib also splits a string at U+2028 and at a form feed.
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", newline="") as file:
        file.write(text)
        file.flush()
        try:
            return polib.pofile(file.name, encoding="utf-8")
        except OSError as error:
            if line_match := re.search(r"\(line (\d+)\)", str(error)):
                raise build_syntax_error(name, int(line_match[1])) from None
            raise


def build_syntax_error(name: object, line: int) -> DragomanError:
    return DragomanError(f"{name}, line {line:,}, is not valid PO syntax. Fix that entry; msgfmt -c explains it.")


def find_po_encoding(content: bytes) -> str:
    return detect_encoding(content, CHARSET)


def list_counts_by_form(plural_forms: str) -> list[list[int]] | None:
    """Return the counts that select each form under a Plural-Forms header, or None if the header is not valid."""
    if not (match := PLURAL_FORMS.search(plural_forms)) or match[1] == "0":
        return None
    try:
        forms = list(map(gettext.c2py(match[2].strip()), TESTED_COUNTS))
    except ValueError, SyntaxError, ZeroDivisionError:
        return None
    return [[count for count in TESTED_COUNTS if forms[count] == form] for form in range(int(match[1]))]


def read_po(file: InputFile, source: Source, data: DataParams) -> Iterator[Row]:
    content = read_catalogue_bytes(file)
    text = decode_text(content, source.get_explicit_encoding() or find_po_encoding(content), file)
    return extract_entry_pairs(file, parse_po(re.sub(r"\r\n?", "\n", text), file), data)


def read_mo(file: InputFile, source: Source, data: DataParams) -> Iterator[Row]:
    content = read_catalogue_bytes(file)
    encoding = source.get_explicit_encoding() or find_po_encoding(content)
    invalid_error = DragomanError(f"{file} is not a complete MO file. Compile it again with msgfmt.")
    if not content.endswith(b"\0"):  # polib would read the strings of a truncated file as empty
        raise invalid_error
    try:
        catalogue = polib.mofile(content, encoding=encoding)
    except UnicodeDecodeError as error:
        entry = error.object[:60].decode(encoding, "replace")
        raise DragomanError(f"{file}, entry {entry!r}, is not {encoding} text. Set `encoding`.") from None
    except OSError, struct.error:
        raise invalid_error from None
    yield from extract_entry_pairs(file, catalogue, data)
    # A minor revision adds a table of the strings with a directive such as %<PRIu64>, which polib does not read.
    if catalogue.version & 0xFFFF:
        byte_order: Literal["little", "big"] = "little" if catalogue.magic_number == polib.MOFile.MAGIC else "big"
        string_count = int.from_bytes(content[SYSTEM_DEPENDENT_COUNT], byte_order)
        yield from itertools.repeat(SkippedEntry(0, "system-dependent"), min(string_count, len(content)))


def extract_entry_pairs(file: InputFile, catalogue: Any, data: DataParams) -> Iterator[Row]:
    """Yield a row for each form of each finished entry. An MO file has no lines, so its entries are numbered."""
    is_swapped = is_reversed(file, None, parse_locale(catalogue.metadata.get("Language")), data)
    counts_by_form = list_counts_by_form(catalogue.metadata.get("Plural-Forms", "")) or [[1]]
    singular_form = next((form for form, counts in enumerate(counts_by_form) if 1 in counts), 0)
    for number, entry in enumerate(catalogue, start=1):
        line = getattr(entry, "linenum", None) or number
        forms = entry.msgstr_plural or {singular_form: entry.msgstr}
        if entry.obsolete:
            yield SkippedEntry(line, "obsolete")
        elif not all(forms.values()):
            yield SkippedEntry(line, "unfinished")
        elif "fuzzy" in entry.flags:
            yield SkippedEntry(line, "fuzzy")
        else:
            pairs = [(entry.msgid if form == singular_form else entry.msgid_plural, forms[form]) for form in forms]
            if entry.msgid_plural and list(forms) == [singular_form]:  # as in Chinese
                pairs.append((entry.msgid_plural, forms[singular_form]))
            for original, translation in pairs:
                yield (line, translation, original) if is_swapped else (line, original, translation)
