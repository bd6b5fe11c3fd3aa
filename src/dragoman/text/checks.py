"""Checks of a translation against its source. They choose among hypotheses, and become a translation's flags."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Mapping

import regex

from dragoman.text.codes import WHOLE_TAG
from dragoman.text.glossary import Glossary
from dragoman.text.lexicon import fold_case
from dragoman.text.numbers import list_numbers, list_spellings, normalise_number
from dragoman.text.placeholders import MaskedText, Segment, match_pairs
from dragoman.text.segmentation import SPACED_LETTER, WORD

CHECKS = ("numbers", "placeholders", "tags", "terms", "repetition", "length", "confidence")

SIGN = regex.compile(r"(?V1)[[\p{S}%‰#@*§†‡•]--[`´¨]]")
ENCLOSING_MARKS = ('"„“”«»「」『』', "()（）", "[]【】")  # by kind, whichever of them a language uses
# A phrase and at least two more copies of it.
LOOP = re.compile(r"([^\W\d].{1,80}?)(?:\W{0,3}\1){2,}")
MIN_REPEATS = 3
WORD_BOUNDARY = rf"(?:(?<!{SPACED_LETTER})|(?!{SPACED_LETTER}))"
MAX_LENGTH_FACTOR = 2  # of the expected number of tokens, in either direction
LENGTH_TOLERANCE = 4  # in tokens, since the ratio varies most for short sentences
MIN_TOKEN_LOG_PROBABILITY = -1.0  # the mean over a sentence


def count_wrong_numbers(source: str, translation: str, literal_words: Mapping[str, str]) -> tuple[int, int]:
    """Count the source's numbers that the translation lacks, and the translation's that the source lacks."""
    surplus = Counter(map(normalise_number, list_numbers(translation)))
    spelled_out: Counter[str | None] = Counter()
    for number in list_numbers(source):
        spellings = [normalise_number(number), *sorted(list_spellings(number))]
        if spelling := next(filter(surplus.__getitem__, spellings), None):
            surplus[spelling] -= 1
        else:
            spelled_out[literal_words.get(number)] += 1
    missing = spelled_out - Counter(WORD.findall(fold_case(translation))) if spelled_out else spelled_out
    return missing.total(), surplus.total()


def lacks_signs(source: str, translation: str, literal_words: Mapping[str, str]) -> bool:
    """Return whether the translation has neither a sign of the source, such as €, nor the word for it."""
    folded = fold_case(translation)
    for sign, count in Counter(SIGN.findall(source)).items():
        if folded.count(sign) + folded.count(literal_words.get(sign, "\0")) < count:
            return True
    return False


def lacks_enclosing_marks(source: str, translation: str) -> bool:
    """Return whether the translation has fewer quotation marks or brackets than the source, or an unpaired bracket."""
    if source.count("(") == source.count(")") and translation.count("(") != translation.count(")"):
        return True
    return any(sum(map(translation.count, marks)) < sum(map(source.count, marks)) for marks in ENCLOSING_MARKS)


def list_missing_terms(terms: Iterable[str], translation: str) -> list[str]:
    """Return the terms that occur too seldom as whole words. A first letter may have become a capital."""
    missing = []
    for term, count in Counter(terms).items():
        initials = "|".join(map(regex.escape, {term[0], term[0].title()}))
        pattern = rf"(?V1){WORD_BOUNDARY}(?:{initials}){regex.escape(term[1:])}{WORD_BOUNDARY}"
        if len(regex.findall(pattern, translation)) < count:
            missing.append(term)
    return missing


def may_repeat(ids: list[int]) -> bool:
    """Return whether a pair of tokens occurs MIN_REPEATS times, or a token that often in a row. This is fast."""
    pairs = list(itertools.pairwise(ids))
    if len(set(pairs)) == len(pairs):
        return False
    return any(count + (first == second) >= MIN_REPEATS for (first, second), count in Counter(pairs).items())


def remove_loops(source: str, translation: str) -> str:
    """Keep one copy of each phrase that the translation repeats in a row, unless the source repeats itself too."""
    if not LOOP.search(translation) or LOOP.search(fold_case(source)):
        return translation
    return LOOP.sub(lambda match: match[1] if " " in match[0] or not match[0].isascii() else match[0], translation)


def count_max_repeats(text: str) -> int:
    """Return the count of the most frequent word bigram."""
    words = WORD.findall(text.lower())
    return max(Counter(itertools.pairwise(words)).values(), default=0)


def is_repetitive(text: str, other_text: str) -> bool:
    """Return whether a bigram occurs at least MIN_REPEATS times in `text`, and more often than any in other_text."""
    repeat_count = count_max_repeats(text)
    return repeat_count >= MIN_REPEATS and repeat_count > count_max_repeats(other_text)


def has_wrong_length(token_count: int, expected_count: float) -> bool:
    shortest, longest = expected_count / MAX_LENGTH_FACTOR, expected_count * MAX_LENGTH_FACTOR
    return not shortest - LENGTH_TOLERANCE / 2 <= token_count <= longest + LENGTH_TOLERANCE


def has_low_confidence(log_probability: float, token_count: int) -> bool:
    return log_probability < MIN_TOKEN_LOG_PROBABILITY * token_count


def sort_checks(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(names), key=CHECKS.index))


def find_failed_checks(source: str, translation: str, glossary: Glossary | None = None) -> tuple[str, ...]:
    """Return the checks that a translation from elsewhere fails, of those that need no model."""
    masked = [Segment(text).mask_codes() for text in (source, translation)]

    def summarise_fields(side: MaskedText) -> object:
        codes = Counter(span.text for span in side.spans if span.kind == "code")
        return codes, [span.text for span in side.spans if span.kind == "positional"]

    def summarise_tags(side: MaskedText) -> object:
        return Counter(span.text for span in side.spans if WHOLE_TAG.match(span.text)), len(match_pairs(side.spans))

    spans = glossary.mask_terms(masked[0]).spans if glossary else []
    failures = {
        "numbers": any(count_wrong_numbers(masked[0].text, masked[1].text, {})),
        "placeholders": summarise_fields(masked[0]) != summarise_fields(masked[1]),
        "tags": summarise_tags(masked[0]) != summarise_tags(masked[1]),
        "terms": list_missing_terms([span.text for span in spans if span.kind == "term"], translation),
        "repetition": is_repetitive(translation, source),
    }
    return tuple(name for name, has_failed in failures.items() if has_failed)
