"""Decodes a file that states its own encoding, by a byte order mark or in a header."""

import codecs
import re
from contextlib import suppress

from dragoman.errors import DragomanError

ENCODING_BY_BYTE_ORDER_MARK = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def detect_encoding(content: bytes, declaration: re.Pattern[bytes] | None = None) -> str:
    """Return the encoding of the byte order mark, or the one that `declaration` captures, or else UTF-8."""
    for byte_order_mark, encoding in ENCODING_BY_BYTE_ORDER_MARK.items():
        if content.startswith(byte_order_mark):
            return encoding
    if declaration and (match := declaration.search(content)):
        with suppress(LookupError, UnicodeError):  # a template declares "CHARSET"
            # A declaration that matched as ASCII cannot be in an encoding such as UTF-16.
            if match[0].decode(match[1].decode(), "replace") == match[0].decode(errors="replace"):
                return codecs.lookup(match[1].decode()).name
    return "utf-8"


def decode_text(content: bytes, encoding: str, name: object) -> str:
    """Return the text without its byte order mark."""
    try:
        text = content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise DragomanError(
            f"{name}, line {line:,}, is not {encoding} text. Save it in that encoding. For a file from Western "
            f"European Windows, run: iconv -f cp1252 -t {encoding}"
        ) from None
    if "\0" in text:
        raise DragomanError(
            f"{name} has null bytes, so it is binary or UTF-16 without a byte order mark. Save it as UTF-8."
        )
    return text
