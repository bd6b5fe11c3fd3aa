"""Splits text into words and sentences. In a script without spaces, each character counts as a word."""

import itertools
import re
from collections.abc import Callable

import regex
import sentencex

from dragoman.text.codes import UNNUMBERED_PLACEHOLDER

UNSPACED_SCRIPT = regex.compile(r"[\p{Hani}\p{Hira}\p{Kana}\p{Thai}\p{Laoo}\p{Khmr}\p{Mymr}\p{Tibt}]")
SPACED_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--{UNSPACED_SCRIPT.pattern}]"
SPACED_WORD = rf"{SPACED_LETTER}+(?:['’]{SPACED_LETTER}+)*"
WORD = regex.compile(rf"(?V1){UNSPACED_SCRIPT.pattern}|{SPACED_WORD}")
# Always matches, with an empty match if the text ends otherwise. Tokenised text has a space before the punctuation.
FINAL_PUNCTUATION = regex.compile(r"(?r)\s?[\p{Sentence_Terminal}…:：]*\Z")

# A sentence terminator of any script, with text after it. Most lines have none, and skip the splitter.
INNER_TERMINATOR = re.compile(r"[.!?…।॥؟۔።։]\S{0,9}\s\S|[。！？].")
# For text that is all lower case: a letter after a word that is too long for most abbreviations.
LIKELY_SENTENCE_START = re.compile(r"(?<=\w{4}[.!?] )[^\W\d]")
CLOSING_PLACEHOLDERS = re.compile(f"(?<=[.!?。！？]){UNNUMBERED_PLACEHOLDER}+(?= )")  # as in "<b>Yes.</b> No."
ORDINAL = re.compile(r"(\b\d{1,2})\.")  # as in "im 19. Jahrhundert"
DOTTED_ORDINAL_LANGUAGES = (
    "cs",
    "da",
    "de",
    "et",
    "fi",
    "hr",
    "hu",
    "is",
    "lv",
    "nb",
    "no",
    "pl",
    "sk",
    "sl",
    "sr",
    "tr",
)
# Split points in order of preference: full stops that ended no sentence, clauses, words, characters.
BOUNDARIES = [
    re.compile(r"(?<=[.!?…।؟]) "),
    re.compile(r"(?<=[,;:،]) |(?<=[，；、])"),
    re.compile(" "),
    re.compile(""),
]


def split_sentences(text: str, language: str) -> list[str]:
    """Return the non-empty sentences of normalised text. `language` is a base code, such as de."""
    if not INNER_TERMINATOR.search(text):
        return [text] if text else []
    # sentencex gets a copy of the same length, in which the boundaries are less ambiguous.
    proxy_text = LIKELY_SENTENCE_START.sub("X", text) if text.islower() else text
    if language in DOTTED_ORDINAL_LANGUAGES:
        proxy_text = ORDINAL.sub(r"\1,", proxy_text)
    proxy_text = CLOSING_PLACEHOLDERS.sub(lambda match: " " * len(match[0]), proxy_text)
    proxy_text = proxy_text.replace(f"{UNNUMBERED_PLACEHOLDER}.", "0.")  # "X." would be an initial
    proxy_text = proxy_text.replace(UNNUMBERED_PLACEHOLDER, "X")
    starts = [boundary["start_index"] for boundary in sentencex.get_sentence_boundaries(language, proxy_text)]
    sentences = (text[start:end].strip() for start, end in itertools.pairwise([0, *starts[1:], len(text)]))
    return list(filter(None, sentences))


def split_to_fit(text: str, is_short_enough: Callable[[str], bool]) -> list[str]:
    """Bisect the text recursively at its best boundary, until each part is_short_enough or is one character."""
    if len(text) < 2 or is_short_enough(text):
        return [text]
    # Only the middle half is searched, which keeps the parts balanced and the recursion shallow.
    margin = max(1, len(text) // 4)
    matches_by_boundary = (list(boundary.finditer(text, margin, len(text) - margin)) for boundary in BOUNDARIES)
    candidates = next(filter(None, matches_by_boundary))
    separator = min(candidates, key=lambda match: abs(match.start() - len(text) / 2))
    halves = filter(None, (text[: separator.start()].strip(), text[separator.end() :].strip()))
    return [part for half in halves for part in split_to_fit(half, is_short_enough)]
