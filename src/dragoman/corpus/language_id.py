"""Detects sentences that are not in the expected script or language."""

import functools

import numpy as np
import pycld2

from dragoman.corpus.characters import CharacterArray, Mask
from dragoman.params.languages import get_base_language, parse_language_code
from dragoman.text.scripts import build_script_predicate

MIN_NATIVE_FRACTION = 0.1  # of a sentence's letters; low, because names and terms keep their own script
MIN_CHARACTERS_TO_IDENTIFY = 40  # on shorter text, identification harms more than it helps
MIN_PASSAGE_CHARACTERS = 300
MIN_LANGUAGE_PERCENT = 90  # of a text
CLD2_CODE_OVERRIDES = {"he": "iw", "jv": "jw", "nb": "no", "fil": "tl"}
# A wrong-language sentence is nearly always in one of these or in the other side's language. When CLD2 reports a rarer
# language, it has usually misidentified text in a language that it models poorly.
WIDESPREAD_LANGUAGES = ("ar", "de", "en", "es", "fr", "hi", "it", "ja", "ko", "nl", "pl", "pt", "ru", "tr", "zh")
# One sentence is often too short to distinguish the languages of a group.
CLOSE_LANGUAGES = [
    {"bs", "hr", "sr", "sl"},
    {"da", "nn", "no"},
    {"id", "ms", "jw", "su"},
    {"cs", "sk"},
    {"es", "gl", "pt"},
    {"en", "sco"},
    {"af", "nl"},
    {"bh", "hi", "mr", "ne", "sa"},
    {"ss", "xh", "zu"},
    {"nso", "st", "tn"},
    {"ny", "rw", "rn", "sn"},
    {"ja", "zh"},
]


def detect_wrong_script(text: CharacterArray, language: str) -> Mask:
    """Return which sentences have under MIN_NATIVE_FRACTION of their letters in the language's script."""
    if not (is_native := build_script_predicate(language)):
        return np.zeros(len(text.lengths), bool)
    native_counts = text.count_matches(text.map_characters(is_native, np.bool_))
    # Only a sentence with few native characters can fail, so count the letters of those alone.
    is_wrong = native_counts < MIN_NATIVE_FRACTION * text.lengths
    if is_wrong.any():
        candidates = CharacterArray(text.sentences[is_wrong])
        letter_counts = candidates.count_matches(candidates.map_characters(str.isalpha, np.bool_))
        is_wrong[is_wrong] = native_counts[is_wrong] < MIN_NATIVE_FRACTION * letter_counts
    return is_wrong


@functools.cache
def get_cld2_code(language: str) -> str | None:
    """Return CLD2's code for the language, or None if CLD2 cannot detect it."""
    parsed = parse_language_code(language)
    if not parsed or parsed.script not in (None, "Hans", "Hant"):  # CLD2 supports only a language's default script
        return None
    base_language = get_base_language(language)
    code = CLD2_CODE_OVERRIDES.get(base_language, base_language)
    detectable_codes = {cld2_code for name, cld2_code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES}
    return code if code in detectable_codes else None


def identify_language(text: str, expected: str) -> str | None:
    """Return the language of nearly all of the text, or None if CLD2 is not confident."""
    try:
        is_reliable, _, languages = pycld2.detect(text, True, hintLanguage=expected)
    except pycld2.error:  # CLD2 rejects non-characters such as U+FFFE
        return None
    _, code, percent, _ = languages[0]
    return code.partition("-")[0] if is_reliable and percent >= MIN_LANGUAGE_PERCENT and code != "un" else None


@functools.cache
def get_accepted_languages(expected: str) -> set[str | None]:
    """Return the results of `identify_language` that are consistent with the expected language."""
    return {None, expected, *(code for group in CLOSE_LANGUAGES if expected in group for code in group)}


def detect_wrong_language(text: CharacterArray, language: str, other_language: str) -> Mask:
    """Return which sentences are identified as other_language or a widespread language instead of `language`."""
    is_wrong = np.zeros(len(text.lengths), bool)
    if expected := get_cld2_code(language):
        is_long_enough = text.lengths >= MIN_CHARACTERS_TO_IDENTIFY
        sentences = text.sentences[is_long_enough].tolist()
        wrong_languages = {get_cld2_code(other_language), *WIDESPREAD_LANGUAGES} - get_accepted_languages(expected)
        is_wrong[is_long_enough] = [identify_language(sentence, expected) in wrong_languages for sentence in sentences]
    return is_wrong


def find_unexpected_language(passage: str, language: str) -> str | None:
    """Return the passage's language if it is not `language`. Joining sentences helps when each is too short."""
    if len(passage) < MIN_PASSAGE_CHARACTERS or not (expected := get_cld2_code(language)):
        return None
    detected = identify_language(passage, expected)
    return None if detected in get_accepted_languages(expected) else detected
