"""Markup inside a sentence, such as a link or a variable. A model sees it as numbered tags: <x1>, </x1> and <x2/>."""

import itertools
import re
from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from typing import Any, Literal, NamedTuple

from dragoman.text.nesting import match_tags

# A line break, a tab or a space, as a code's type or in the markup of HTML, Word or RTF. It affects the split.
SEPARATING_CODE = re.compile(
    r"^(?:x-)?(?:lb|br|tab|linebreak) |</?(?:\w+:)?(?:br|tab|line-break|p|div|li|td)\b"
    r"|\\(?:line|par|tab|n|t)\b|&nbsp;|[\n\t]",
    re.I,
)
TAG = re.compile(r"(</?x\d+/?>)")

Role = Literal["start", "end", "standalone"]


class InlineCode(NamedTuple):
    """One piece of markup."""

    markup: Any  # what its format needs to write it again
    role: Role = "standalone"
    key: Hashable = None  # the same for a start and its end, and for their counterparts in a translation
    plain_text: str = ""  # what replaces it in text without markup
    is_boundary: bool = False  # whether no sentence crosses it, as for a line break or a template statement


Content = list[str | InlineCode]


class TextWithCodes(str):
    """A text without its inline codes, which the filters and the split use. Training uses `tagged`."""

    tagged: str


def match_pairs(content: Content) -> dict[int, int]:
    """Map the index of each start code to that of its end code, for the pairs that are well nested."""
    codes = ((index, code) for index, code in enumerate(content) if not isinstance(code, str))
    return match_tags((index, code.key, code.role == "start") for index, code in codes if code.role != "standalone")


def replace_codes_with_tags(content: Content) -> list[str]:
    """Return the content with a tag for each code. A code without a partner becomes a standalone tag."""
    end_indices = match_pairs(content)
    end_tags: dict[int, str] = {}
    numbers = itertools.count(1)
    pieces = []
    for index, piece in enumerate(content):
        if isinstance(piece, str):
            pieces.append(piece)
        elif index in end_tags:
            pieces.append(end_tags[index])
        elif index in end_indices:
            number = next(numbers)
            pieces.append(f"<x{number}>")
            end_tags[end_indices[index]] = f"</x{number}>"
        else:
            pieces.append(f"<x{next(numbers)}/>")
    return pieces


def build_text_pair(source: Content, target: Content) -> tuple[str, str]:
    """Return both sides as plain text. If they have the same codes, each is a TextWithCodes."""
    plain_source, plain_target = join_plain_text(source), join_plain_text(target)
    if len(source) == 1 and isinstance(source[0], str):
        return plain_source, plain_target
    source_pieces = replace_codes_with_tags(source)
    tags: dict[Hashable, deque[str]] = defaultdict(deque)
    for code, tag in zip(source, source_pieces, strict=True):
        if isinstance(code, InlineCode):
            tags[code.role, code.key].append(tag)
    target_keys = Counter((code.role, code.key) for code in target if isinstance(code, InlineCode))
    # A code on one side only would teach a model to drop or to invent markup.
    if not tags or target_keys != {key: len(queue) for key, queue in tags.items()}:
        return plain_source, plain_target
    source_text, target_text = TextWithCodes(plain_source), TextWithCodes(plain_target)
    source_text.tagged = "".join(source_pieces)
    target_text.tagged = "".join(
        piece if isinstance(piece, str) else tags[piece.role, piece.key].popleft() for piece in target
    )
    return source_text, target_text


def join_plain_text(content: Content) -> str:
    return "".join([piece if isinstance(piece, str) else piece.plain_text for piece in content])
