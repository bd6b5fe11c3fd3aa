"""What a model knows about its languages apart from its weights: the source's words and the target's conventions."""

import functools
from collections import defaultdict
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from dragoman.files import read_json, write_json
from dragoman.text.tokenizers import Tokenizer

LEXICON_FILE = "vocabulary.lexicon.json"
MIN_STEM_LENGTH = 4
MAX_ENDING_LENGTH = 3
MIN_CERTAIN_STEM_LENGTH = 7  # a known word of this length is hardly ever a part of a name by chance
MAX_WORD_LENGTH = 60


def fold_case(text: str) -> str:
    """Return a key that is equal for all casings of a word, including those of ß and the Turkish i."""
    key = text.casefold()
    return key if key.isascii() else key.replace("i\u0307", "i").replace("ı", "i")


@dataclass(frozen=True)
class Lexicon:
    """Word statistics of the training corpus. It holds no sentence."""

    words: list[str] = field(default_factory=list)  # the source's usual spellings, most frequent first
    capitalises_sentences: bool = False  # nearly every source starts with a capital
    name_script: str | None = None  # the script of the names to copy: the target's. None if `words` is incomplete
    literal_words: dict[str, str] = field(default_factory=dict)  # the target's word for a number or sign, as 3: three
    quotation_marks: str = ""  # the target's opening and closing marks

    @classmethod
    def load(cls, directory: Path, tokenizer: Tokenizer) -> Self:
        """Read the lexicon. A model without one gets that of its source `tokenizer`."""
        if (directory / LEXICON_FILE).exists():
            return cls(**read_json(directory / LEXICON_FILE))
        return cls.from_tokenizer(tokenizer)

    @classmethod
    def from_tokenizer(cls, tokenizer: Tokenizer) -> Self:
        """Return a lexicon of the words that are whole tokens."""
        return cls([token[1:] for token in tokenizer.tokens if token.startswith("▁") and token[1:].isalpha()])

    def save(self, directory: Path) -> None:
        write_json(directory / LEXICON_FILE, asdict(self))

    @functools.cached_property
    def spellings(self) -> dict[str, list[str]]:
        """The words by their `fold_case` key."""
        spellings = defaultdict(list)
        for word in self.words:
            spellings[fold_case(word)].append(word)
        return dict(spellings)

    def find_related_word(self, word: str) -> str | None:
        """Return the known word that this one is, inflects, or has as the last part of a compound."""
        key = fold_case(word)
        if len(key) > MAX_WORD_LENGTH:
            return None
        if spelling := self.find_stem(key):
            return spelling
        for index in range(3, len(key) - 2):
            first, last = key[:index], key[index:]
            head = self.find_stem(last)
            # A compound may have linking letters, as the s in Arbeitszimmer.
            has_modifier = any(first[: index - cut] in self.spellings for cut in range(3) if index - cut >= 3)
            if head and (len(last) >= MIN_CERTAIN_STEM_LENGTH or (has_modifier and len(key) >= 2 * MIN_STEM_LENGTH)):
                return head
        stems = (key[:length] for length in range(len(key), MIN_CERTAIN_STEM_LENGTH - 1, -1))
        return next((self.spellings[stem][0] for stem in stems if stem in self.spellings), None)

    def find_stem(self, key: str) -> str | None:
        """Return the known word that is equal to the key, or equal to it without an ending."""
        for ending_length in range(MAX_ENDING_LENGTH + 1):
            stem = key[: len(key) - ending_length]
            if stem in self.spellings and (not ending_length or len(stem) >= MIN_STEM_LENGTH + ending_length - 1):
                return self.spellings[stem][0]
        return None
