"""Literals, which a model may translate as its corpus does, and which are masked only if its output loses one.

They are numbers, signs such as €, quotation marks and brackets, and glossary terms.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from dragoman.text import checks
from dragoman.text.lexicon import Lexicon
from dragoman.text.numbers import NUMBER, normalise_number
from dragoman.text.placeholders import MaskedText, Span, mask_pairs
from dragoman.text.sentences import ANGLE_BRACKETED, BRACKETED, QUOTATION

LITERAL_PREFILTER = re.compile(r"[^\w ,.;:!?'-]|\d")
TERM_PREFIX = "term: "  # each term is a kind of its own, since the model may translate the others well
DIGIT = re.compile(r"\d")


@dataclass(frozen=True)
class LiteralGuard:
    """Finds the kinds of literal that an output has lost, and masks them."""

    lexicon: Lexicon
    target_alphabet: frozenset[str]

    def find_lost_literals(self, source: MaskedText, translation: str) -> tuple[tuple[str, ...], bool]:
        """Return the lost kinds that are not masked yet, and whether the translation has a number of its own."""
        terms = [span.text for span in source.spans if span.kind == "term" and span.proxy]
        if not (terms or LITERAL_PREFILTER.search(source.text)):
            return (), bool(DIGIT.search(translation))
        text, words = source.get_model_input(), self.lexicon.literal_words
        missing_count, surplus_count = checks.count_wrong_numbers(text, translation, words)
        is_lost = {
            "numbers": missing_count + surplus_count > 0 and DIGIT.search(source.text),
            "signs": checks.lacks_signs(source.text, translation, words),
            "marks": checks.lacks_enclosing_marks(source.text, translation) and has_enclosed_text(source.text),
        }
        lost_terms = (TERM_PREFIX + term for term in checks.list_missing_terms(terms, translation))
        return (*(kind for kind in is_lost if is_lost[kind]), *lost_terms), surplus_count > 0

    def mask_literals(self, masked: MaskedText, kinds: Sequence[str]) -> MaskedText:
        """Mask every literal of these kinds, so that `find_lost_literals` cannot return them again."""
        spans = [span._replace(proxy=None) if TERM_PREFIX + span.text in kinds else span for span in masked.spans]
        masked = MaskedText(masked.text, spans)
        if "numbers" in kinds:
            matches = NUMBER.finditer(masked.text)
            masked = masked.mask((*match.span(), Span(self.write_number(match[0]), "number")) for match in matches)
        if "signs" in kinds:
            masked = mask_pairs(masked, ANGLE_BRACKETED).mask_matches(checks.SIGN)
        if "marks" in kinds:
            masked = mask_pairs(mask_pairs(masked, QUOTATION, self.lexicon.quotation_marks), BRACKETED)
        return masked

    def write_number(self, number: str) -> str:
        """Return the number as it is, or in ASCII digits if it has digits or multipliers that the target lacks."""
        foreign = {character for character in number if character.isnumeric() and not character.isascii()}
        return number if foreign <= self.target_alphabet else normalise_number(number)


def has_enclosed_text(text: str) -> bool:
    return bool(QUOTATION.search(text) or BRACKETED.search(text))
