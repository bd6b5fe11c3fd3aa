"""Gives a sentence the casing that the model was trained on, and masks the names that it has never seen."""

import functools

import regex

from dragoman.text.lexicon import Lexicon, fold_case
from dragoman.text.placeholders import Mask, MaskedText, Span

CASED_WORD = regex.compile(r"\d*+\p{LC}[\p{LC}\p{M}\d]*+")
# A word with a capital, or with a digit after a letter, as in mp3.
NAME_CANDIDATE = regex.compile(r"(?<![\p{LC}\p{M}\d])(?:\d*+\p{Ll}*+\p{Lu}|\d*+\p{Ll}++\d)[\p{LC}\p{M}\d]*+")
MAX_MINOR_WORD_LENGTH = 3  # Title Case leaves short words in lower case
MAX_ACRONYM_LENGTH = 4
MAX_PHRASE_WORDS = 3  # a longer text is a sentence
NAME_SEPARATORS = (" ", "-", "'", "’")


def restore_case(text: str, lexicon: Lexicon) -> tuple[str, bool]:
    """Return the text in the corpus's casing, and whether the translation must be in capitals."""
    is_upper, is_lower = text.isupper(), text.islower()
    if not (is_upper or is_lower or is_title_case(text, lexicon)):
        return text, False
    words = CASED_WORD.findall(text)
    if is_upper and all(is_acronym(word, lexicon) for word in words):
        return text, False

    is_sentence = len(words) > MAX_PHRASE_WORDS or not text[-1].isalnum()
    # In a corpus of labels or headings, Title Case and lower case are usual, and a word's casing has a meaning.
    ignores_casing = is_upper or (is_sentence and lexicon.capitalises_sentences)

    def recase_word(match: regex.Match[str]) -> str:
        word: str = match[0]
        spellings = lexicon.spellings.get(fold_case(word))
        if spellings:
            return word if word in spellings and not ignores_casing else spellings[0]
        related = lexicon.find_related_word(word) if word.isalpha() else None
        if related:
            return word.capitalize() if related[0].isupper() else word.lower()
        return word.capitalize() if is_upper and word.isalpha() and len(word) > MAX_ACRONYM_LENGTH else word

    recased: str = CASED_WORD.sub(recase_word, text)
    if is_sentence and (lexicon.capitalises_sentences or text.istitle()):
        recased = recased[0].title() + recased[1:]
    elif text[0].isupper() and not is_upper:
        recased = text[0] + recased[1:]
    return recased, is_upper


def is_title_case(text: str, lexicon: Lexicon) -> bool:
    """Return whether all long words have a capital, and several of them usually have none."""
    _, *words = text.split()
    if any(word[0].islower() and len(word) > MAX_MINOR_WORD_LENGTH for word in words):
        return False
    unusual_count = 0
    for word in CASED_WORD.findall(" ".join(words)):
        spellings = lexicon.spellings.get(fold_case(word), [word])
        unusual_count += word[0].isupper() and word not in spellings
    return unusual_count >= (1 if text.istitle() else 2)


def is_acronym(word: str, lexicon: Lexicon) -> bool:
    """Return whether a word in capitals has no other usual spelling."""
    spellings = lexicon.spellings.get(fold_case(word))
    return spellings[0] == word if spellings else len(word) <= MAX_ACRONYM_LENGTH or not word.isalpha()


def mask_names(masked: MaskedText, lexicon: Lexicon) -> MaskedText:
    """Mask each run of capitalised words that are in the target's script, and are related to no known word."""
    if not lexicon.name_script:
        return masked
    masks: list[Mask] = []
    for match in NAME_CANDIDATE.finditer(masked.text):
        word, (start, end) = match[0], match.span()
        if fold_case(word) in lexicon.spellings or not compile_script(lexicon.name_script).search(word):
            continue
        if word.isalpha() and word.istitle() and lexicon.find_related_word(word):
            continue
        if masks and masked.text[masks[-1][1] : start] in NAME_SEPARATORS:
            start = masks.pop()[0]
        masks.append((start, end, Span(masked.text[start:end], "name")))
    return masked.mask(masks)


@functools.cache
def compile_script(script: str) -> regex.Pattern[str]:
    return regex.compile(rf"\p{{Script={script}}}")
