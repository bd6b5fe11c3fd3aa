"""The protocol of a document format, and the conversion between inline markup and the tags that a model sees."""

import itertools
import re
from typing import NamedTuple, Protocol

from dragoman.decoding.lines import Translation
from dragoman.formats.inline_codes import TAG, Content, InlineCode, match_pairs, replace_codes_with_tags

WHITESPACE = re.compile(r"[ \t\r\n\f]+")
PADDED_TAGS = re.compile(r"((?:<x\d+>)++)( ?)|( )((?:</x\d+>)++)")  # with any space on their inner side
# A pair without text. The second group is set if it has no other code either.
TEXTLESS_PAIR = re.compile(r"<x(\d+)>(?=\s*(</x\1>)|(?:\s|</?x\d+/?>)*?</x\1>)")
LABEL_SEPARATOR = re.compile(r"[\s|/·•>›»–—-]+")


class SourceText(NamedTuple):
    """One text of a document."""

    text: str
    code_pattern: re.Pattern[str] | None = None  # matches the spans that the model must copy
    boundary_tags: frozenset[str] = frozenset()  # the parts between these are translated separately


class Document(Protocol):
    """A parsed file. Its constructor takes the file's bytes, its name for errors, and the model's languages."""

    is_catalogue: bool  # whether its texts are a program's messages, which have accelerators and a review state
    sources: list[SourceText]

    def set_translation(self, index: int, translation: Translation) -> bool:
        """Store the translation of sources[index], or return False if it would damage the document."""

    def serialise(self) -> bytes:
        """Return the file with the stored translations."""


def build_review_notes(translations: list[Translation]) -> list[str]:
    """Return the notes for a reviewer of one entry of a catalogue."""
    flags = dict.fromkeys(flag for translation in translations for flag in translation.flags)
    notes = ["reused from the translation memory"] if all(translation.reused for translation in translations) else []
    return [*notes, f"failed checks: {', '.join(flags)}"] if flags else notes


class TaggedText:
    """Text with inline codes, as one string with a tag for each code. Markup around all of it is held back."""

    def __init__(self, content: Content, collapses_whitespace: bool = True, splits_siblings: bool = True) -> None:
        self.collapses_whitespace = collapses_whitespace
        self.prefix, content, self.suffix = split_edges(separate_literal_tags(content))
        pieces = replace_codes_with_tags(content)
        self.codes = {tag: code for tag, code in zip(pieces, content, strict=True) if isinstance(code, InlineCode)}
        self.has_letters = contains_letters(content)
        text = WHITESPACE.sub(" ", "".join(pieces)) if collapses_whitespace else "".join(pieces)
        self.source = SourceText(text, TAG, self.find_boundary_tags(pieces, splits_siblings))

    def find_boundary_tags(self, pieces: list[str], splits_siblings: bool) -> frozenset[str]:
        """Return the tags that no sentence crosses, and those at the edges of the parts between them."""
        content: Content = [self.codes[tag]._replace(markup=tag) if tag in self.codes else tag for tag in pieces]
        tags = {tag for tag, code in self.codes.items() if code.is_boundary}
        tags.update(pieces[index] for index in (find_sibling_indices(content) if splits_siblings else ()))
        for _, part in itertools.groupby(content, lambda piece: getattr(piece, "markup", None) in tags) if tags else ():
            prefix, _, suffix = split_edges(list(part))
            tags.update(code.markup for code in prefix + suffix if isinstance(code, InlineCode))
        return frozenset(tags)

    def parse_translation(self, text: str) -> Content | None:
        """Return the content with the codes in place of their tags, or None if a pair was misplaced or emptied."""
        tags, source_tags = TAG.findall(text), list(self.codes)
        if sorted(tags) != sorted(source_tags) or find_parent_tags(tags) != find_parent_tags(source_tags):
            return None
        if set(TEXTLESS_PAIR.findall(text)) != set(TEXTLESS_PAIR.findall(self.source.text)):
            return None
        if self.collapses_whitespace and text != self.source.text:
            text = WHITESPACE.sub(" ", PADDED_TAGS.sub(r"\2\1\4\3", text)).strip(" ")
        pieces = (self.codes.get(piece, piece) for piece in TAG.split(text) if piece)
        content = (piece.plain_text if is_literal_tag(piece) else piece for piece in pieces)  # type: ignore[union-attr]
        return merge_strings([*self.prefix, *content, *self.suffix])


def contains_letters(content: Content) -> bool:
    return any(isinstance(piece, str) and any(map(str.isalpha, piece)) for piece in content)


def find_sibling_indices(content: Content) -> set[int]:
    """Return the indices of the pairs that are separate labels: those in no sentence, and adjacent ones of one kind."""
    end_indices = match_pairs(content)
    outer_indices, index = set(), 0
    while index < len(content):
        outer_indices.add(index)
        index = end_indices.get(index, index) + 1
    is_sentence = contains_letters([content[index] for index in outer_indices])
    starts = set() if is_sentence else outer_indices & end_indices.keys()
    for start, end in end_indices.items():
        gap = content[end + 1] if end + 1 < len(content) else None
        sibling = end + 1 + bool(isinstance(gap, str) and LABEL_SEPARATOR.fullmatch(gap))
        if sibling in end_indices and content[start].key == content[sibling].key:  # type: ignore[union-attr]
            starts |= {start, sibling}
    return starts | {end_indices[start] for start in starts}


def is_literal_tag(piece: str | InlineCode) -> bool:
    return isinstance(piece, InlineCode) and piece.markup is None


def merge_strings(content: Content) -> Content:
    merged: Content = []
    for is_text, pieces in itertools.groupby(filter(None, content), key=lambda piece: isinstance(piece, str)):
        run = list(pieces)
        merged += ["".join(map(str, run))] if is_text else run
    return merged


def separate_literal_tags(content: Content) -> Content:
    """Return the content with a code for any text that itself looks like one of our tags."""
    separated: Content = []
    for piece in merge_strings(content):
        if isinstance(piece, str) and "<" in piece:
            parts = enumerate(TAG.split(piece))
            separated += [InlineCode(None, plain_text=part) if index % 2 else part for index, part in parts if part]
        else:
            separated.append(piece)
    return separated


def split_edges(content: Content) -> tuple[Content, Content, Content]:
    """Split off the whitespace, enclosing pairs, boundaries and unpaired starts and ends at both edges."""
    end_indices = match_pairs(content)
    paired_indices = {*end_indices, *end_indices.values()}

    def is_outside(index: int) -> bool:
        piece = content[index]
        if isinstance(piece, str):
            return piece.isspace()
        return (piece.role != "standalone" or piece.is_boundary) and index not in paired_indices

    start, end = 0, len(content)
    while start < end:
        if is_outside(start):
            start += 1
        elif is_outside(end - 1):
            end -= 1
        elif end_indices.get(start) == end - 1:
            start, end = start + 1, end - 1
        else:
            break
    prefix, middle, suffix = content[:start], content[start:end], content[end:]
    if middle and isinstance(first := middle[0], str):
        middle[0] = first.lstrip()
        prefix.append(first.removesuffix(first.lstrip()))
    if middle and isinstance(last := middle[-1], str):
        middle[-1] = last.rstrip()
        suffix.insert(0, last.removeprefix(last.rstrip()))
    return prefix, middle, suffix


def find_parent_tags(tags: list[str]) -> dict[str, str] | None:
    """Map each start tag to the one that encloses it, or return None if the tags are not well nested."""
    parents, open_tags = {}, [""]
    for tag in tags:
        if tag.startswith("</"):
            if open_tags.pop() != tag.replace("/", ""):
                return None
        elif not tag.endswith("/>"):
            parents[tag] = open_tags[-1]
            open_tags.append(tag)
    return parents
