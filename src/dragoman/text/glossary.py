"""A glossary: terms whose translation the output must have."""

import bisect
import unicodedata
from collections import defaultdict
from collections.abc import Iterable

import regex

from dragoman.errors import DragomanError
from dragoman.text.codes import UNNUMBERED_PLACEHOLDER
from dragoman.text.lexicon import fold_case
from dragoman.text.normalisation import normalise_text
from dragoman.text.placeholders import Mask, MaskedText, Segment, Span
from dragoman.text.segmentation import SPACED_LETTER

MAX_TERM_CHARACTERS = 500
# Terms start and end at these units' boundaries. In a script without spaces, each character is one.
UNIT = regex.compile(rf"(?V1){SPACED_LETTER}+|\S\p{{M}}*")


class Glossary:
    """Finds terms in a text. The longest match wins.

    A term in lower case matches any casing. A term with a capital matches as it is written, and in capitals.
    """

    def __init__(self, pairs: Iterable[tuple[str, str]], name: str = "The glossary") -> None:
        self.translations: dict[str, str] = {}
        self.lengths: dict[str, set[int]] = defaultdict(set)  # in units, of the terms that start with a unit
        for raw_term, raw_translation in pairs:
            if not (isinstance(raw_term, str) and isinstance(raw_translation, str)):
                raise TypeError(f"{name} maps {raw_term!r} to {raw_translation!r}. Both must be strings.")
            term = normalise_text(raw_term)
            translation = unicodedata.normalize("NFC", regex.sub(r"[^\S\xa0\u202f]+", " ", raw_translation.strip()))
            if not (0 < len(term) <= MAX_TERM_CHARACTERS and translation):
                raise DragomanError(
                    f"{name} has the term {term[:40]!r} with the translation {translation[:40]!r}. A term must have "
                    f"1 to {MAX_TERM_CHARACTERS} characters, and a translation. Correct or remove that entry."
                )
            if self.translations.setdefault(term, translation) != translation:
                raise DragomanError(
                    f"{name} translates {term!r} as both {self.translations[term]!r} and {translation!r}. Keep one."
                )
            units = UNIT.findall(Segment(term).mask_codes().text)  # as in a text, a code such as X11 is one unit
            self.lengths[fold_case(units[0])].add(len(units))
        self.terms_by_key: dict[str, list[str]] = defaultdict(list)
        for term in self.translations:
            self.terms_by_key[fold_case(term)].append(term)

    def mask_terms(self, masked: MaskedText) -> MaskedText:
        """Mask the terms of a normalised text. The model reads each term, until an output lacks its translation."""
        units = list(UNIT.finditer(masked.text))
        span_offsets = [unit.start() for unit in units if unit[0].startswith(UNNUMBERED_PLACEHOLDER)]
        matches = []
        for index, unit in enumerate(units):
            for length in self.lengths.get(fold_case(unit[0]), ()):
                if index + length <= len(units):
                    start, end = unit.start(), units[index + length - 1].end()
                    spans = masked.spans[
                        bisect.bisect_left(span_offsets, start) : bisect.bisect_left(span_offsets, end)
                    ]
                    if span := self.find_span(MaskedText(masked.text[start:end], spans).unmask()):
                        matches.append((start, end, span))
        masks: list[Mask] = []
        covered: set[int] = set()
        for start, end, span in sorted(matches, key=lambda match: match[0] - match[1]):
            if covered.isdisjoint(range(start, end)):
                covered.update(range(start, end))
                masks.append((start, end, span))
        return masked.mask(sorted(masks, key=lambda mask: mask[0]))

    def find_span(self, text: str) -> Span | None:
        terms = self.terms_by_key.get(fold_case(text), [])
        matching = [text] if text in terms else [term for term in terms if term.islower() or text.isupper()]
        if not matching:
            return None
        term, translation = matching[0], self.translations[matching[0]]
        if translation == term:
            return Span(text, "term")
        return Span(translation, "term", proxy=term if text.isupper() else text, is_capitalised=text[0].isupper())
