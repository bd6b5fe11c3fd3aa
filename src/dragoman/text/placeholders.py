"""Masks the spans that a model must not translate: each becomes a placeholder, and its text is kept for the output."""

import itertools
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self, cast

import regex

from dragoman.text.addresses import ADDRESS_PREFILTER, COMPACT_ADDRESS, SPACED_ADDRESS
from dragoman.text.codes import (
    BLOCK_TAG_NAME,
    CODE,
    CODE_PREFILTER,
    PLACEHOLDER,
    PLACEHOLDER_TOKENS,
    UNNUMBERED_PLACEHOLDER,
    WHOLE_TAG,
)
from dragoman.text.nesting import match_tags
from dragoman.text.normalisation import normalise_text
from dragoman.text.segmentation import SPACED_LETTER, UNSPACED_SCRIPT

SpanKind = Literal[
    "code",  # takes the position of a word: a URL, a named field or an unknown symbol
    "positional",  # a field that takes its argument by order, such as %s
    "number",
    "name",
    "term",
    "tag",  # stands between words; so do the quotation marks and brackets that are masked
    "pictograph",
    "layout",  # whitespace or a block tag, which no sentence crosses
    "wrap",  # a line break inside a sentence
]
KINDS_BETWEEN_WORDS = ("tag", "pictograph")
WORD_CHARACTER = regex.compile(rf"(?V1){SPACED_LETTER}|[{PLACEHOLDER_TOKENS}]")
# Some writers of Chinese set a code off with spaces. The augmented pairs do not.
OPTIONAL_SPACE = regex.compile(
    rf"(?<={UNSPACED_SCRIPT.pattern}) (?=[{PLACEHOLDER_TOKENS}])"
    rf"|(?<=[{PLACEHOLDER_TOKENS}]) (?={UNSPACED_SCRIPT.pattern})"
)


class Span(NamedTuple):
    """The text that a placeholder stands for."""

    text: str  # as it is written to the output
    kind: SpanKind = "code"
    opens: str = ""  # the name of the pair that this tag opens
    closes: str = ""
    proxy: str | None = None  # what the model reads instead of a placeholder
    is_capitalised: bool = False  # whether a term gets a capital at the start of the output


Mask = tuple[int, int, Span]  # the start and the end of the text to replace, and its span


class MaskedText(NamedTuple):
    """A text with one UNNUMBERED_PLACEHOLDER for each of its spans."""

    text: str
    spans: Sequence[Span] = ()

    def mask(self, masks: Iterable[Mask]) -> Self:
        """Return the text with more spans. The masks are in order, and replace the spans that they cover."""
        earlier_spans = iter(self.spans)
        gaps: list[str] = []
        spans: list[Span] = []
        position = 0
        for start, end, span in masks:
            gaps.append(self.text[position:start])
            spans += [*itertools.islice(earlier_spans, gaps[-1].count(UNNUMBERED_PLACEHOLDER)), span]
            for _ in range(self.text.count(UNNUMBERED_PLACEHOLDER, start, end)):
                next(earlier_spans, None)  # raw text may have the character itself
            position = end
        if not gaps:
            return self
        return type(self)(UNNUMBERED_PLACEHOLDER.join([*gaps, self.text[position:]]), [*spans, *earlier_spans])

    def mask_matches(self, pattern: re.Pattern[str] | regex.Pattern[str]) -> Self:
        """Return the text with a span of the kind `code` for each match."""
        return self.mask((match.start(), match.end(), Span(match[0])) for match in pattern.finditer(self.text))

    def divide(self, parts: Iterable[str]) -> list[Self]:
        """Return consecutive parts of the text, each with its own spans."""
        spans = iter(self.spans)
        return [type(self)(part, list(itertools.islice(spans, part.count(UNNUMBERED_PLACEHOLDER)))) for part in parts]

    def unmask(self) -> str:
        return fill_placeholders(self.text, (span.text for span in self.spans))

    def get_model_input(self) -> str:
        """Return the text with numbered placeholders, which are separate words, and with the spans' proxies."""
        if not self.spans:
            return self.text
        tokens = itertools.cycle(PLACEHOLDER_TOKENS)
        return self.render([next(tokens) if span.proxy is None else span.proxy for span in self.spans])

    def render(self, replacements: Sequence[str]) -> str:
        """Replace the placeholders. A tag's placeholder gets spaces, so that the adjacent words keep their tokens."""
        text, *gaps = self.text.split(UNNUMBERED_PLACEHOLDER)
        for span, replacement, gap in zip(self.spans, replacements, gaps, strict=True):
            if not replacement:
                text = text.rstrip(" ")
            elif span.kind in KINDS_BETWEEN_WORDS and replacement in PLACEHOLDER_TOKENS:
                before, after = (" " if WORD_CHARACTER.match(character) else "" for character in (text[-1:], gap))
                replacement = f"{before}{replacement}{after}"
            text += replacement + gap
        return str(OPTIONAL_SPACE.sub("", text))


@dataclass(frozen=True)
class Segment:
    """A text to translate, with the spans that the model must not translate. Offsets count characters of `text`.

    A document format declares the spans that it knows. Others are detected in the rest of the text.
    """

    text: str
    inline_codes: Sequence[tuple[int, int]] = ()  # start and end; copied to the output
    terms: Sequence[tuple[int, int, str]] = ()  # start, end, and the translation that the output must have

    def mask_codes(self) -> MaskedText:
        """Return the text, not normalised, with its declared and detected spans masked."""
        if not (self.inline_codes or self.terms or CODE_PREFILTER.search(self.text)):
            return MaskedText(self.text)
        masks = [(start, end, classify_inline_code(self.text[start:end])) for start, end in self.inline_codes]
        for start, end, translation in self.terms:
            masks.append((start, end, Span(translation, "term", proxy=normalise_text(self.text[start:end]) or None)))
        all_masks: list[Mask] = []
        position = 0
        for start, end, span in sorted(masks, key=lambda mask: mask[:2]):
            if not position <= start <= end <= len(self.text):
                raise ValueError(f"The span {start}:{end} overlaps another span, or is outside the segment's text.")
            all_masks += [*self.detect_codes(position, start), (start, end, span)]
            position = end
        return MaskedText(self.text).mask([*all_masks, *self.detect_codes(position, len(self.text))])

    def detect_codes(self, start: int, end: int) -> list[Mask]:
        masks = []
        for match in CODE.finditer(self.text, start, end):
            # `end` counts as the end of the text, but a space before a declared span is not trailing whitespace.
            if not (match[0] == " " and match.start() > 0 and match.end() == end < len(self.text)):
                masks.append((match.start(), match.end(), create_span(match)))
        return masks


def create_span(match: regex.Match[str]) -> Span:
    """Return the span for a match of CODE."""
    text, name = match[0], match["name"]
    if not match["tag"]:
        return Span(text, cast(SpanKind, match.lastgroup), proxy=" " if match["wrap"] else None)
    if name and BLOCK_TAG_NAME.fullmatch(name):
        return Span(text, "layout")
    if not name or text.endswith(("/>", "/&gt;")):
        return Span(text, "tag")
    return Span(text, "tag", closes=name.lower()) if match["slash"] else Span(text, "tag", opens=name.lower())


def classify_inline_code(text: str) -> Span:
    match = CODE.fullmatch(text)
    return create_span(match) if match else Span(text, "tag" if WHOLE_TAG.match(text) else "code")


def normalise_masked(masked: MaskedText) -> MaskedText:
    """Normalise the text between the spans, and mask the e-mail addresses, which entities may have hidden."""
    masked = MaskedText(normalise_text(masked.text), masked.spans)
    if re.search(ADDRESS_PREFILTER, masked.text):
        for pattern in (COMPACT_ADDRESS, SPACED_ADDRESS):
            masked = masked.mask_matches(pattern)
    return masked


def mask_pairs(masked: MaskedText, pattern: re.Pattern[str], output_marks: str = "") -> MaskedText:
    """Mask the first and the last character of each match as a pair of tags, from the innermost pair outwards."""
    while match := pattern.search(masked.text):
        opening, closing = tuple(output_marks or match[0][0] + match[0][-1])
        start, end = match.span()
        spans = Span(opening, "tag", opens=opening), Span(closing, "tag", closes=opening)
        masked = masked.mask([(start, start + 1, spans[0]), (end - 1, end, spans[1])])
    return masked


def match_pairs(spans: Sequence[Span]) -> dict[int, int]:
    """Map the index of each opening tag to that of its closing tag, for the pairs that are well nested."""
    tags = ((index, span) for index, span in enumerate(spans) if span.opens or span.closes)
    return match_tags((index, span.opens or span.closes, bool(span.opens)) for index, span in tags)


def fill_placeholders(text: str, replacements: Iterable[str]) -> str:
    """Replace each UNNUMBERED_PLACEHOLDER with the next of `replacements`."""
    remaining = iter(replacements)
    return re.sub(UNNUMBERED_PLACEHOLDER, lambda _: next(remaining), text)


def insert_pair_placeholders(source: str, target: str) -> tuple[str, str]:
    """Replace each span that both normalised sides have with the same numbered placeholder."""
    if not CODE_PREFILTER.search(source):
        return source, target
    masked_source, masked_target = Segment(source).mask_codes(), Segment(target).mask_codes()
    target_indices: dict[str, deque[int]] = defaultdict(deque)
    for index, span in enumerate(masked_target.spans):
        target_indices[span.text].append(index)
    source_texts, target_texts = ([span.text for span in side.spans] for side in (masked_source, masked_target))
    tokens = itertools.cycle(PLACEHOLDER_TOKENS)
    for index, text in enumerate(source_texts):
        if target_indices[text]:
            source_texts[index] = target_texts[target_indices[text].popleft()] = next(tokens)
        elif PLACEHOLDER.match(text):  # a masked address
            source_texts[index] = next(tokens)
    return masked_source.render(source_texts), masked_target.render(target_texts)


def insert_placeholders(sources: list[str], targets: list[str]) -> tuple[list[str], list[str]]:
    """Apply `insert_pair_placeholders` to each pair."""
    pairs = list(map(insert_pair_placeholders, sources, targets))
    return [source for source, _ in pairs], [target for _, target in pairs]
