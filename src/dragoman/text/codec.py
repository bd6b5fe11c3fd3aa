"""Converts raw text to a model's input ids, and its output ids back to text that keeps what the source requires."""

import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from dragoman.params.languages import is_same_direction
from dragoman.text import checks
from dragoman.text.codes import PLACEHOLDER_TOKENS
from dragoman.text.glossary import Glossary
from dragoman.text.lexicon import Lexicon
from dragoman.text.normalisation import TextSettings, normalise_text
from dragoman.text.placeholders import MaskedText, Segment, insert_placeholders
from dragoman.text.postprocessing import convert_to_upper, match_final_punctuation, remove_invented_codes
from dragoman.text.protection import LiteralGuard
from dragoman.text.restoration import restore_spans
from dragoman.text.segmentation import split_to_fit
from dragoman.text.sentences import LETTER, SegmentParser, Sentence
from dragoman.text.tokenizer_pair import TokenizerPair

PLACEHOLDER_LABELS = {token: f"⟨{number}⟩" for number, token in enumerate(PLACEHOLDER_TOKENS, start=1)}
DISPLAY_TABLE = str.maketrans({"▁": " "} | PLACEHOLDER_LABELS)
CHECK_BY_KIND = {"tag": "tags", "term": "terms", "number": "numbers"}  # for a span that the model omitted
QUOTATION_ENTITY = re.compile("&(?:quot|apos|#0*3[49]|#x0*2[27]);")


class EncodedSentence(NamedTuple):
    """A sentence, or one part of a sentence that is longer than `Codec.longest_source`."""

    ids: list[int]
    masked: MaskedText
    is_upper: bool
    escapes: dict[str, str]  # the entities that the segment writes for quotation marks


class DecodedSentence(NamedTuple):
    """The text of one output, and what is wrong with it."""

    text: str
    flags: tuple[str, ...]  # the failed checks
    lost_literals: tuple[str, ...]  # the kinds that `Codec.protect` can mask, so that another search keeps them
    repair_count: int  # of the spans that code had to insert, and the loops that it had to remove


EncodedPart = str | EncodedSentence  # a string is copied to the output


@dataclass(frozen=True)
class Codec:
    """A model's preprocessing and postprocessing: normalisation, placeholders, sentence splitting and tokenizers."""

    tokenizers: TokenizerPair
    text: TextSettings
    longest_source: int  # in tokens; the network was trained on no longer one
    length_ratio: float  # target tokens per source token in training, without the source's prefix
    lexicon: Lexicon = field(default_factory=Lexicon)

    @functools.cached_property
    def parser(self) -> SegmentParser:
        return SegmentParser(self.tokenizers, self.text, self.lexicon)

    @functools.cached_property
    def guard(self) -> LiteralGuard:
        return LiteralGuard(self.lexicon, self.tokenizers.target.alphabet)

    def estimate_target_length(self, source_ids: list[int]) -> float:
        """Return the expected number of tokens of a translation, including the end token."""
        return (len(source_ids) - len(self.tokenizers.source.prefix_ids)) * self.length_ratio

    def find_difference(self, other: "Codec") -> str | None:
        """Return what makes the two codecs' token ids incompatible, or None if they are compatible."""
        if not is_same_direction(self.text.languages, other.text.languages):
            return "languages"
        for own, others in zip(self.tokenizers, other.tokenizers, strict=True):
            if (own.tokens, own.special_tokens) != (others.tokens, others.special_tokens):
                return "vocabularies"
        return None if self.text.normaliser == other.text.normaliser else "normalisation options"

    def encode_segments(self, segments: Sequence[Segment], glossary: Glossary | None = None) -> list[list[EncodedPart]]:
        """Return the parts of each segment."""
        parts_by_segment = [self.parser.parse(segment, glossary) for segment in segments]
        sentences = [part.masked for parts in parts_by_segment for part in parts if isinstance(part, Sentence)]
        sentence_ids = iter(self.encode_sources(sentences))  # one call is faster than one for each segment
        encoded_segments = []
        for segment, parts in zip(segments, parts_by_segment, strict=True):
            escapes = {normalise_text(entity): entity for entity in QUOTATION_ENTITY.findall(segment.text)}
            encoded: list[EncodedPart] = []
            for part in filter(None, parts):
                if isinstance(part, str):
                    encoded.append(part)
                else:
                    encoded += self.encode_sentence(part, next(sentence_ids), escapes)
            encoded_segments.append(encoded)
        return encoded_segments

    def encode_sentence(self, sentence: Sentence, ids: list[int], escapes: dict[str, str]) -> list[EncodedPart]:
        """Return the sentence in pieces of at most longest_source tokens. One without a letter is copied."""
        pieces, piece_ids = [sentence.masked], [ids]
        if len(ids) > self.longest_source:
            encode = self.tokenizers.source.encode
            texts = split_to_fit(sentence.masked.text, lambda text: len(encode([text])[0]) <= self.longest_source)
            pieces = sentence.masked.divide(texts)
            piece_ids = self.encode_sources(pieces)
        parts: list[EncodedPart] = []
        for piece, ids in zip(pieces, piece_ids, strict=True):
            if parts:
                parts.append(self.parser.sentence_separator)
            if LETTER.search(piece.text):
                parts.append(EncodedSentence(ids, piece, sentence.is_upper, escapes))
            else:  # a model would hallucinate
                parts.append(self.write_spans(piece, sentence.is_upper).unmask())
        return parts

    def encode_sources(self, sentences: list[MaskedText]) -> list[list[int]]:
        inputs = [sentence.get_model_input() for sentence in sentences]
        if self.text.normaliser.changes_plain_text:  # for the terms, which were masked before it was applied
            inputs = list(map(self.text.normalisers[0].apply_options, inputs))
        return self.tokenizers.source.encode(inputs)

    def encode_pairs(self, sources: Sequence[str], targets: Sequence[str]) -> list[list[list[int]]]:
        """Return the ids of the sources and those of the targets, without sentence splitting."""
        normalise_source, normalise_target = self.text.normalisers
        sides = insert_placeholders(list(map(normalise_source, sources)), list(map(normalise_target, targets)))
        return [tokenizer.encode(side) for tokenizer, side in zip(self.tokenizers, sides, strict=True)]

    def protect(self, sentence: EncodedSentence, kinds: Sequence[str]) -> EncodedSentence:
        """Return the sentence with these kinds of literal masked."""
        masked = self.guard.mask_literals(sentence.masked, kinds)
        return sentence._replace(ids=self.encode_sources([masked])[0], masked=masked)

    def decode(self, ids: list[int], source: EncodedSentence) -> DecodedSentence:
        """Return the text of the target ids, with the source's spans restored."""
        masked = source.masked
        raw_text = self.tokenizers.target.decode(ids).replace("\ufffd", "")
        text = raw_text = remove_invented_codes(masked.text, raw_text)
        flags = []
        if checks.may_repeat(ids):
            text = checks.remove_loops(masked.text, raw_text)
            if text != raw_text or checks.is_repetitive(text, masked.text):
                flags.append("repetition")
        repair_count = int(text != raw_text)
        lost_literals, has_surplus_number = self.guard.find_lost_literals(masked, text)
        if has_surplus_number:
            flags.append("numbers")
            repair_count += any(span.kind == "number" for span in masked.spans)

        if not self.text.normaliser.remove_punctuation:
            text = match_final_punctuation(masked.text, text, self.text.source_language)
        if source.is_upper:
            text = convert_to_upper(text, self.text.target_language)
        if escapes := self.text.target_escapes | source.escapes:
            text = text.translate(str.maketrans(escapes))
            masked = MaskedText(
                masked.text, [span._replace(text=escapes.get(span.text, span.text)) for span in masked.spans]
            )
        text, omitted = restore_spans(text, self.write_spans(masked, source.is_upper, text))
        flags += [CHECK_BY_KIND.get(span.kind, "placeholders") for span in omitted]
        return DecodedSentence(text, checks.sort_checks(flags), lost_literals, repair_count + len(omitted))

    def write_spans(self, masked: MaskedText, is_upper: bool, translation: str = "") -> MaskedText:
        """Give names and terms the capitals that their sentence or their position in the translation requires."""
        if not masked.spans or self.text.normaliser.lowercase:
            return masked
        spans = list(masked.spans)
        visible = [index for index, span in enumerate(spans) if span.proxy is None]
        initial_index = dict(zip(PLACEHOLDER_TOKENS, visible, strict=False)).get(translation[:1])
        for index, span in enumerate(spans):
            if is_upper and span.kind in ("name", "term"):
                spans[index] = span._replace(text=convert_to_upper(span.text, self.text.target_language))
            elif index == initial_index and span.kind == "term" and span.text.islower() and span.is_capitalised:
                spans[index] = span._replace(text=span.text[0].title() + span.text[1:])
        return MaskedText(masked.text, spans)

    def get_token_labels(self, source_ids: list[int], target_ids: list[int]) -> tuple[list[str], list[str]]:
        """Return a printable label for each source token and each target token."""
        source_labels, target_labels = (
            [tokenizer.tokens[token_id].translate(DISPLAY_TABLE) for token_id in ids]
            for tokenizer, ids in zip(self.tokenizers, (source_ids, target_ids), strict=True)
        )
        return source_labels, target_labels
