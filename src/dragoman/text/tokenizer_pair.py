"""A model's two tokenizers, and the registry that finds their class from their files."""

from pathlib import Path
from typing import NamedTuple, Self

from dragoman.text.pretrained_tokenizer import PretrainedTokenizer
from dragoman.text.tokenizers import SIDES, CharacterTokenizer, SubwordTokenizer, Tokenizer, WordTokenizer

TOKENIZER_CLASSES: list[type[Tokenizer]] = [SubwordTokenizer, WordTokenizer, CharacterTokenizer, PretrainedTokenizer]


class TokenizerPair(NamedTuple):
    """The source's tokenizer and the target's, which have the same special ids. A joint one is both."""

    source: Tokenizer
    target: Tokenizer

    @property
    def distinct(self) -> list[Tokenizer]:
        return [self.source] if self.source is self.target else list(self)

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        if self.source is self.target:
            self.source.save(directory, "vocabulary")
        else:
            self.source.save(directory, "vocabulary.source")
            self.target.save(directory, "vocabulary.target")

    @classmethod
    def load(cls, directory: Path) -> Self:
        for tokenizer_class in TOKENIZER_CLASSES:
            if joint := tokenizer_class.load(directory, "vocabulary"):
                return cls(joint, joint)
            source, target = (tokenizer_class.load(directory, f"vocabulary.{side}") for side in SIDES)
            if source and target:
                return cls(source, target)
        raise FileNotFoundError(f"{directory} has no vocabulary file")
