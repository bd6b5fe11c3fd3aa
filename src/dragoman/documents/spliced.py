"""A document whose translations replace ranges of its text, so that every other byte stays as it is."""

import bisect
import itertools
import re
from collections.abc import Callable
from typing import NamedTuple

from dragoman.decoding.lines import Translation
from dragoman.documents.base import SourceText, TaggedText
from dragoman.errors import DragomanError
from dragoman.formats.encodings import decode_text, detect_encoding
from dragoman.formats.inline_codes import Content, InlineCode

LINE_ENDING = re.compile(r"\r\n?|\n")
FILE_LINE_ENDING = re.compile(r"\r?\r?\n|\r")  # with CRLF that was converted twice
MAX_NESTING = 512
DEPTH_CHANGES = {"start": 1, "standalone": 0, "end": -1}

# A replacement is made of new text and of ranges of the original, which may hold translations themselves.
Replacement = list[str | slice]
Renderer = Callable[[Content], Replacement | None]  # returns None for content that the format cannot represent


class Slot(NamedTuple):
    """A translatable range of the text."""

    start: int
    end: int
    tagged_text: TaggedText
    render: Renderer


class SplicedDocument:
    """Implements `Document` for a subclass that calls `add_slot` in its `find_slots`."""

    is_catalogue = False
    splits_siblings = True

    def __init__(self, content: bytes, name: str, languages: tuple[str, str]) -> None:
        self.name = name
        self.encoding = self.find_encoding(content)
        self.text = decode_text(content, self.encoding, name)
        self.byte_order_mark = "\ufeff" if content[:4].decode(self.encoding, "replace").startswith("\ufeff") else ""
        self.newline = match[0] if (match := FILE_LINE_ENDING.search(self.text)) else "\n"
        self.slots: list[Slot] = []
        self.replacements: dict[int, tuple[int, Replacement]] = {}  # the end and the replacement, by start
        self.find_slots()
        self.sources: list[SourceText] = [slot.tagged_text.source for slot in self.slots]

    def find_encoding(self, content: bytes) -> str:
        return detect_encoding(content)

    def find_slots(self) -> None:
        raise NotImplementedError

    def add_slot(self, start: int, end: int, content: Content, render: Renderer, is_verbatim: bool = False) -> None:
        roles = (piece.role for piece in content if isinstance(piece, InlineCode))
        if (
            len(content) > MAX_NESTING
            and max(itertools.accumulate(map(DEPTH_CHANGES.__getitem__, roles), initial=0)) > MAX_NESTING
        ):
            raise self.build_error(start, f"nests markup over {MAX_NESTING} deep. Remove some levels.")
        tagged_text = TaggedText(content, not is_verbatim, self.splits_siblings)
        if tagged_text.has_letters:
            self.slots.append(Slot(start, end, tagged_text, render))

    def build_error(self, offset: int, problem: str) -> DragomanError:
        line = len(FILE_LINE_ENDING.findall(self.text, 0, offset)) + 1
        return DragomanError(f"{self.name}, line {line:,}, {problem}")

    def set_translation(self, index: int, translation: Translation) -> bool:
        slot = self.slots[index]
        if translation.text == slot.tagged_text.source.text:
            return True
        content = slot.tagged_text.parse_translation(translation.text)
        if replacement := content and slot.render(content):
            self.replacements[slot.start] = slot.end, replacement
        return bool(replacement)

    def serialise(self) -> bytes:
        starts = sorted(self.replacements)
        pieces = [self.byte_order_mark]

        def write_range(position: int, end: int, min_start: int) -> None:
            while (index := bisect.bisect_left(starts, max(position, min_start))) < len(starts) and starts[index] < end:
                pieces.append(self.text[position : starts[index]])
                position, replacement = self.replacements[starts[index]]
                for piece in replacement:
                    if isinstance(piece, str):
                        pieces.append(piece)
                    else:
                        write_range(piece.start, piece.stop, starts[index] + 1)
            pieces.append(self.text[position:end])

        write_range(0, len(self.text), 0)
        # Only HTML can have an encoding that lacks a character.
        return "".join(pieces).encode(self.encoding, "xmlcharrefreplace")


class TextDocument(SplicedDocument):
    """Plain text, in which each line is translated separately."""

    def find_slots(self) -> None:
        for line in re.finditer(r"[^\r\n]+", self.text):
            self.add_slot(*line.span(), [line[0]], render_line, is_verbatim=True)


def render_line(content: Content) -> Replacement:
    return [LINE_ENDING.sub(" ", str(piece)) for piece in content]
