"""Divides a segment into the sentences that a model translates, and the text between them that is copied."""

import functools
import re
from dataclasses import dataclass
from typing import NamedTuple

import regex

from dragoman.params.languages import WRITTEN_WITHOUT_SPACES, get_base_language
from dragoman.text.casing import mask_names, restore_case
from dragoman.text.checks import ENCLOSING_MARKS
from dragoman.text.codes import UNNUMBERED_PLACEHOLDER
from dragoman.text.glossary import Glossary
from dragoman.text.lexicon import Lexicon
from dragoman.text.normalisation import TextSettings
from dragoman.text.numbers import NUMBER
from dragoman.text.placeholders import (
    KINDS_BETWEEN_WORDS,
    MaskedText,
    Segment,
    Span,
    mask_pairs,
    match_pairs,
    normalise_masked,
)
from dragoman.text.scripts import count_scripts
from dragoman.text.segmentation import FINAL_PUNCTUATION, WORD, split_sentences
from dragoman.text.tokenizer_pair import TokenizerPair

QUOTATION = re.compile(r'"[^"]+"|„[^„“”]+[“”]|“[^“”]+”|«[^«»]+»|»[^«»]+«|「[^「」]+」|『[^『』]+』')
BRACKETED = re.compile(r"\([^()]+\)|\[[^\[\]]+\]|（[^（）]+）|【[^【】]+】")
ANGLE_BRACKETED = re.compile(r"<(?![\s=-])[^<>]+(?<![\s=-])>")  # not a comparison or an arrow
ENCLOSED = re.compile(
    f"{QUOTATION.pattern}|{BRACKETED.pattern}|{ANGLE_BRACKETED.pattern}|‚[^‚‘]+‘|‘[^‘’]+’|‹[^‹›]+›|›[^‹›]+‹|'[^']+'"
)
BULLET = re.compile(r"(?:[-*+•‣◦·–—>]|#{1,6}) ")
LETTER = re.compile(r"[^\W\d_]")

MIN_SCRIPT_FRACTION = 0.05  # of the vocabulary's letters, for a script to be the source's own
MAX_EDGE_LAYERS = 50


class Sentence(NamedTuple):
    """What a model translates at once."""

    masked: MaskedText
    is_upper: bool = False  # the translation is written in capitals


Part = str | Sentence  # a string is copied to the output


@dataclass(frozen=True)
class SegmentParser:
    """Applies the steps that turn real text into the kind of sentence that a model was trained on."""

    tokenizers: TokenizerPair
    settings: TextSettings
    lexicon: Lexicon

    def parse(self, segment: Segment, glossary: Glossary | None = None) -> list[Part]:
        """Return the segment's parts. The output is their concatenation, with each sentence translated."""
        if not segment.text.strip():
            return []
        masked = segment.mask_codes()
        if not any(span.kind == "layout" for span in masked.spans):
            return self.parse_line(masked, glossary)
        parts: list[Part] = []
        text, *gaps = masked.text.split(UNNUMBERED_PLACEHOLDER)
        texts, spans = [text], list[Span]()
        for span, gap in zip(masked.spans, gaps, strict=True):
            if span.kind == "layout":
                line = MaskedText(UNNUMBERED_PLACEHOLDER.join(texts), spans)
                parts += [*self.parse_line(line, glossary), span.text]
                texts, spans = [gap], []
            else:
                texts.append(gap)
                spans.append(span)
        return parts + self.parse_line(MaskedText(UNNUMBERED_PLACEHOLDER.join(texts), spans), glossary)

    def parse_line(self, raw: MaskedText, glossary: Glossary | None) -> list[Part]:
        """Return the parts of a text that has no layout span."""
        masked = normalise_masked(raw)
        if glossary:
            masked = glossary.mask_terms(masked)
        is_unchanged = len(masked.spans) == len(raw.spans) and not self.settings.normaliser.changes_plain_text
        if is_unchanged and not LETTER.search(masked.text):
            return [raw.unmask()]
        prefix, masked, suffix = self.split_edges(masked)
        parts: list[Part] = [" " * raw.text.startswith(" ") + prefix]  # a space can follow a block tag
        sentences = masked.divide(split_sentences(masked.text, self.source_language))
        for index, sentence in enumerate(sentences):
            parts += [self.sentence_separator] * bool(index) + self.parse_sentence(sentence, len(sentences) > 1)
        return [*parts, suffix + " " * raw.text.endswith(" ")]

    def parse_sentence(self, masked: MaskedText, has_edges: bool) -> list[Part]:
        prefix, masked, suffix = self.split_edges(masked) if has_edges else ("", masked, "")
        masked = self.mask_unknown_characters(masked)
        normaliser = self.settings.normalisers[0]
        text, is_upper = normaliser.apply_options(masked.text), False
        if LETTER.search(text) and not normaliser.lowercase:
            text, is_upper = restore_case(text, self.lexicon)
        masked = mask_names(MaskedText(text, masked.spans), self.lexicon)
        return [prefix, Sentence(hide_final_pictographs(masked), is_upper), suffix]

    def split_edges(self, masked: MaskedText) -> tuple[str, MaskedText, str]:
        """Remove what only surrounds the text, and return it as a prefix and a suffix of the output."""
        prefix = suffix = ""
        for _ in range(MAX_EDGE_LAYERS):
            start, end = find_edges(masked, self.settings.normaliser.remove_punctuation)
            if not (start or end < len(masked.text)):
                break
            text = masked.text
            start += text[start : start + 1] == " "
            end -= start < end and text[end - 1] == " "
            before, masked, after = masked.divide([text[:start], text[start:end], text[end:]])
            opening, closing = before.unmask(), after.unmask()
            if QUOTATION.fullmatch(text) and self.lexicon.quotation_marks:
                opening, closing = tuple(self.lexicon.quotation_marks)
            if not before.spans:
                opening, closing = self.settings.escape_target(opening), self.settings.escape_target(closing)
            prefix, suffix = prefix + opening, closing + suffix
        return prefix, masked, suffix

    def mask_unknown_characters(self, masked: MaskedText) -> MaskedText:
        """Mask each symbol, and each word of a foreign script, that has a character outside the vocabulary."""
        unknown = set(self.settings.normalisers[0].apply_options(masked.text)) - self.tokenizers.source.alphabet
        if self.settings.normaliser.lowercase:
            unknown |= {character.upper() for character in unknown}
        if unknown and not self.tokenizers.source.has_byte_fallback:  # it would lose a letter of the source's script
            letters = {character for character in unknown if character.isalpha()}
            matches = (match for match in WORD.finditer(masked.text) if len(match[0]) > 1 and letters & set(match[0]))
            masked = masked.mask((match.start(), match.end(), Span(match[0], "name")) for match in matches)
        unknown = {character for character in unknown if self.is_foreign(character)}
        if not unknown:
            return masked
        if unknown & {"<", ">"}:
            masked = mask_pairs(masked, ANGLE_BRACKETED)
        scripts = "".join(rf"\p{{Script={script}}}" for script in count_scripts("".join(unknown)))
        symbols = regex.escape("".join(sorted(character for character in unknown if not character.isalpha())))
        run = rf"(?:(?=[{scripts}{symbols}])(?!{UNNUMBERED_PLACEHOLDER})\X)+"
        number = f"(?:(?<!\\d){NUMBER.pattern})?"  # in 10² and −3, the symbol is a part of the number
        return masked.mask_matches(regex.compile(number + run + number))

    def is_foreign(self, character: str) -> bool:
        """Return whether a character outside the vocabulary is to be copied. Other steps handle the rest."""
        if character.isalpha():
            return self.source_scripts.isdisjoint(count_scripts(character))
        return not (
            regex.match(r"[\p{M}\p{Nd}\p{C}\p{Z}\p{Pd}\p{Term}…'’‘]", character)
            or character in "".join(ENCLOSING_MARKS)
        )

    @functools.cached_property
    def source_scripts(self) -> set[str]:
        counts = count_scripts("".join(self.tokenizers.source.tokens[-2000:] + self.lexicon.words[:2000]))
        main_scripts = {script for script, count in counts.items() if count >= MIN_SCRIPT_FRACTION * counts.total()}
        return main_scripts | {"Zyyy"}  # letters that several scripts share

    @functools.cached_property
    def source_language(self) -> str:
        return get_base_language(self.settings.source_language)

    @functools.cached_property
    def sentence_separator(self) -> str:
        return "" if get_base_language(self.settings.target_language) in WRITTEN_WITHOUT_SPACES else " "


def find_edges(masked: MaskedText, removes_punctuation: bool) -> tuple[int, int]:
    """Return the offsets between which the text lies, inside one layer of tags, pictographs, marks or bullets."""
    text, spans = masked
    if spans:
        pairs = match_pairs(spans)
        is_first_free, is_last_free = (
            text[index] == UNNUMBERED_PLACEHOLDER and spans[index].kind in KINDS_BETWEEN_WORDS for index in (0, -1)
        )
        if is_first_free and is_last_free and pairs.get(0) == len(spans) - 1:
            return 1, len(text) - 1
        if is_first_free and 0 not in pairs:
            return 1, len(text)
        if is_last_free and len(spans) - 1 not in pairs.values():
            return 0, len(text) - 1
    if text[:1].isalnum() or removes_punctuation:
        return 0, len(text)
    if ENCLOSED.fullmatch(text):
        return 1, len(text) - 1
    bullet = BULLET.match(text)
    return (bullet.end() if bullet else 0), len(text)


def hide_final_pictographs(masked: MaskedText) -> MaskedText:
    """Keep the pictographs before the final punctuation from the model. They get that position in the output too."""
    if not masked.spans or masked.spans[-1].kind != "pictograph":
        return masked
    text = masked.text[: FINAL_PUNCTUATION.search(masked.text).start()]
    final_count = text[len(text.rstrip(f" {UNNUMBERED_PLACEHOLDER}")) :].count(UNNUMBERED_PLACEHOLDER)
    spans = list(masked.spans)
    for index in range(-1, -final_count - 1, -1):
        if spans[index].kind != "pictograph":
            break
        spans[index] = spans[index]._replace(proxy="")
    return MaskedText(masked.text, spans)
