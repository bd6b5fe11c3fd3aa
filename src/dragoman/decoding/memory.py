"""A translation memory: earlier translations, which are reused where a text matches exactly."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable
from os import PathLike
from typing import Self

from dragoman.errors import DragomanError
from dragoman.text.checks import find_failed_checks
lazy from dragoman.formats.accelerators import remove_accelerators
lazy from dragoman.formats.inline_codes import TextWithCodes
lazy from dragoman.formats.pairs import read_text_pairs


class TranslationMemory:
    """Maps each source text to its earlier translations. It is held in memory, and never stored with a model."""

    def __init__(self, pairs: Iterable[tuple[str, str]]) -> None:
        self.translations: dict[str, list[str]] = defaultdict(list)
        unmarked_labels: dict[str, list[str]] = defaultdict(list)
        for source, target in pairs:
            self.translations[normalise_key(source)].append(str(target))
            if isinstance(source, TextWithCodes) and isinstance(target, TextWithCodes):
                self.translations[normalise_key(source.tagged)].append(target.tagged)
            label, translated_label = remove_accelerators(source, target)
            if label != source:
                unmarked_labels[normalise_key(label)].append(translated_label)
        # "Open" matches "_Open" only if the memory has no "Open".
        self.translations = unmarked_labels | self.translations

    @classmethod
    def load(cls, location: str | PathLike[str], languages: tuple[str, str]) -> Self:
        """Read a file in any corpus format. `languages` are the source and the target language."""
        pairs = read_text_pairs(location, languages)
        if not pairs:
            raise DragomanError(f"The memory {location} has no finished translation of {' into '.join(languages)}.")
        return cls(pairs)

    def find(self, text: str) -> str | None:
        """Return the most frequent translation of the text that keeps its placeholders, or None if there is none."""
        candidates = self.translations.get(normalise_key(text))
        if not candidates:
            return None
        ranked = (translation for translation, _ in Counter(candidates).most_common())
        return next((translation for translation in ranked if keeps_placeholders(text, translation)), None)


def normalise_key(text: str) -> str:
    return unicodedata.normalize("NFC", str(text))


def keeps_placeholders(source: str, translation: str) -> bool:
    return {"placeholders", "tags"}.isdisjoint(find_failed_checks(source, translation))
