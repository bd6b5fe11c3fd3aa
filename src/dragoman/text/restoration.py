"""Puts a sentence's spans into the model's output, so that each occurs exactly once whatever the model wrote.

The model's placeholders give the positions. Code supplies a position that is missing, and repairs the order of
positional fields and of tags.
"""

import itertools
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import regex

from dragoman.text.addresses import ADDRESS_MASK
from dragoman.text.codes import PLACEHOLDER, PLACEHOLDER_TOKENS, UNNUMBERED_PLACEHOLDER
from dragoman.text.placeholders import KINDS_BETWEEN_WORDS, WORD_CHARACTER, MaskedText, Span, match_pairs
from dragoman.text.segmentation import FINAL_PUNCTUATION, UNSPACED_SCRIPT

# A span may go before or after an item, but never inside one.
ITEM = regex.compile(
    rf"(?V1) |{PLACEHOLDER.pattern}|{UNSPACED_SCRIPT.pattern}\p{{M}}*"
    rf"|[^ {PLACEHOLDER_TOKENS}{ADDRESS_MASK}{UNSPACED_SCRIPT.pattern}]+"
)

Item = str | int  # a word, a space, or the index of a span


def restore_spans(translation: str, source: MaskedText) -> tuple[str, list[Span]]:
    """Return the translation with the source's spans, and those spans whose placeholder the model omitted."""
    if not source.spans and not PLACEHOLDER.search(translation):
        return translation, []
    spans = source.spans
    ending = FINAL_PUNCTUATION.search(translation)
    items = resolve_placeholders(translation[: ending.start()], spans)
    present = set(items)
    # A term with a proxy was translated by the model.
    missing = [
        index for index, span in enumerate(spans) if index not in present and not (span.kind == "term" and span.proxy)
    ]
    for index in missing:
        insert_span(items, index, source)
    sort_spans(items, {index for index, span in enumerate(spans) if span.kind == "positional"})
    repair_tags(items, source)
    text = join_items(items, source) + ending[0]
    return text.strip(" "), [spans[index] for index in missing if spans[index].proxy is None]


def resolve_placeholders(translation: str, spans: Sequence[Span]) -> list[Item]:
    """Split the translation into items, with a span's index for each placeholder. Surplus placeholders are removed."""
    indices = [index for index, span in enumerate(spans) if span.proxy is None]
    pending = {
        token: deque(indices[offset :: len(PLACEHOLDER_TOKENS)]) for offset, token in enumerate(PLACEHOLDER_TOKENS)
    }
    items: list[Item] = []
    for item in ITEM.findall(translation):
        if not PLACEHOLDER.match(item):
            items.append(item)
        elif pending.get(item):
            items.append(pending[item].popleft())
    return items


def insert_span(items: list[Item], index: int, source: MaskedText) -> None:
    """Insert a span between two words, at about the relative position that it has in the source."""
    gaps = source.text[: FINAL_PUNCTUATION.search(source.text).start()].split(UNNUMBERED_PLACEHOLDER)
    lengths = [len(gap.strip()) for gap in gaps]
    fraction = sum(lengths[: index + 1]) / max(1, sum(lengths))
    offsets = [0, *itertools.accumulate(len(item) if isinstance(item, str) else 0 for item in items)]
    is_wrap = source.spans[index].kind == "wrap"
    boundaries = [
        position
        for position in range(1, len(items))
        if items[position] == " " or UNSPACED_SCRIPT.match(str(items[position]))
    ]
    if not (is_wrap and boundaries):  # a line break at an edge would change the edge's whitespace
        boundaries += [0, len(items)]
    position = min(boundaries, key=lambda boundary: abs(offsets[boundary] - fraction * offsets[-1]))
    has_space = " " in items or not any(UNSPACED_SCRIPT.match(str(item)) for item in items)
    items[position:position] = [" ", index, " "] if has_space else [index]


def sort_spans(items: list[Item], indices: set[int]) -> None:
    """Give these spans their order in the source, in the positions that they have."""
    ordered = iter(sorted(indices))
    items[:] = [next(ordered) if item in indices else item for item in items]


def repair_tags(items: list[Item], source: MaskedText) -> None:
    """Keep each tag's parent, and give each pair that enclosed something a content."""
    tags = [index for index, span in enumerate(source.spans) if span.kind == "tag"]
    pairs = match_pairs(source.spans)
    tag_set = set(tags)
    output_order = [item for item in items if isinstance(item, int) and item in tag_set]
    if find_parents(output_order, pairs, source.spans) != find_parents(tags, pairs, source.spans):
        sort_spans(items, tag_set)
    gaps = source.text.split(UNNUMBERED_PLACEHOLDER)
    for opening, closing in pairs.items():
        start, end = items.index(opening), items.index(closing)
        had_content = closing > opening + 1 or gaps[closing].strip()
        if had_content and all(item == " " for item in items[start + 1 : end]):
            enclose_neighbour(items, start, end, tag_set)


def find_parents(order: list[int], pairs: dict[int, int], spans: Sequence[Span]) -> dict[int, object]:
    """Map each tag to the pairs that are open at it, and to the number of unpaired tags before it that need a pair."""
    closings = {closing: opening for opening, closing in pairs.items()}
    parents: dict[int, object] = {}
    open_pairs: list[int] = []
    unpaired_count = 0  # their partners are in other sentences
    for index in order:
        parents[index] = (tuple(open_pairs), unpaired_count)
        if index in pairs:
            open_pairs.append(index)
        elif index in closings:
            open_pairs = open_pairs[:-1]
        elif spans[index].opens or spans[index].closes:
            unpaired_count += 1
    return parents


def enclose_neighbour(items: list[Item], start: int, end: int, tags: set[int]) -> None:
    """Move the nearest word into the empty pair of tags at start and end. No tag moves, so they stay nested."""
    words = [position for position, item in enumerate(items) if isinstance(item, str) and item != " "]
    for position in sorted(words, key=lambda word: word - end if word > end else start - word + 0.5):
        low, high = (end, position) if position > end else (position, start)
        if all(item == " " or item in tags for item in items[low + 1 : high]):
            word, items[position] = items[position], " "
            items[start + 1 : end] = [word]
            return


def join_items(items: list[Item], source: MaskedText) -> str:
    """Return the text, with the spaces that each span needs."""
    spacing = Spacing(source)
    parts: list[str] = []
    previous: Item | None = None
    has_space = False
    for item in items:
        if item == " ":
            has_space = True
            continue
        if previous is not None and spacing.needs_space(previous, item, has_space):
            parts.append(" ")
        parts.append(item if isinstance(item, str) else source.spans[item].text)
        previous, has_space = item, False
    return "".join(parts)


class SpanSpacing(NamedTuple):
    """How a span is attached on each side."""

    touches_left: bool = False  # a word or another span in the source, with no space between
    touches_right: bool = False
    binds_left: bool = False  # never has a space on that side
    binds_right: bool = False


class Spacing:
    """Decides on the spaces around spans, from the characters that are next to them in the source."""

    def __init__(self, source: MaskedText) -> None:
        self.spans: list[SpanSpacing] = []
        padded = f" {source.text} "
        offsets = [offset for offset, character in enumerate(padded) if character == UNNUMBERED_PLACEHOLDER]
        pairs = match_pairs(source.spans)
        closings = set(pairs.values())
        # A pair around one or two characters is a subscript or a footnote mark, which stays attached to its word.
        attached = {index for pair in pairs.items() if offsets[pair[1]] - offsets[pair[0]] <= 3 for index in pair}
        for index, (span, offset) in enumerate(zip(source.spans, offsets, strict=True)):
            before, after = padded[offset - 1], padded[offset + 1]
            touches_left, touches_right = bool(WORD_CHARACTER.match(before)), bool(WORD_CHARACTER.match(after))
            if span.kind == "wrap":
                binds_left = binds_right = True
            elif index in pairs:
                binds_left, binds_right = index in attached and touches_left, after != " "
            elif index in closings:
                binds_left, binds_right = before != " ", index in attached and touches_right
            elif span.kind in KINDS_BETWEEN_WORDS:
                binds_left, binds_right = touches_left and not touches_right, before == " " and touches_right
            else:
                binds_left = binds_right = False
            self.spans.append(SpanSpacing(touches_left, touches_right, binds_left, binds_right))

    def needs_space(self, left_item: Item, right_item: Item, has_space: bool) -> bool:
        if isinstance(left_item, str) and isinstance(right_item, str):
            return has_space
        left, right = (self.spans[item] if isinstance(item, int) else SpanSpacing() for item in (left_item, right_item))
        if left.binds_right or right.binds_left:
            return False
        if left.touches_right and right.touches_left:
            return has_space and right_item != int(left_item) + 1
        is_left_word = isinstance(left_item, int) or WORD_CHARACTER.match(left_item[-1])
        is_right_word = isinstance(right_item, int) or WORD_CHARACTER.match(right_item)
        may_touch = left.touches_right or right.touches_left
        return has_space or bool(is_left_word and is_right_word and not may_touch)
