"""Converts text to token ids and back: by subwords, words or characters.

The special tokens are never parsed from text, so `<s>` in a sentence is ordinary text.
"""

import functools
import itertools
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar, NamedTuple, Self

import regex
import sentencepiece

from dragoman.text.codes import PLACEHOLDER_TOKENS
from dragoman.text.normalisation import NO_BREAK_SPACES
from dragoman.text.segmentation import SPACED_LETTER, SPACED_WORD

BYTE_PIECE = re.compile("<0x[0-9A-F]{2}>")
SIDES = ("source", "target")
SPECIAL_TOKEN_NAMES = ["<pad>", "<unk>", "<s>", "</s>"]  # in the order of DEFAULT_SPECIAL_TOKENS


class SpecialTokens(NamedTuple):
    """The token ids that have a meaning to training and search. No other module assumes their values."""

    pad_id: int
    unknown_id: int
    start_id: int
    end_id: int
    suppressed_ids: tuple[int, ...]  # never generated; includes pad_id
    forced_prefix: tuple[int, ...] = ()  # follows start_id in every output, as a language tag does, and is not scored

    @property
    def decoder_prefix(self) -> tuple[int, ...]:
        """The decoder's inputs before the first token that it predicts."""
        return self.start_id, *self.forced_prefix


DEFAULT_SPECIAL_TOKENS = SpecialTokens(pad_id=0, unknown_id=1, start_id=2, end_id=3, suppressed_ids=(0, 1, 2))


def collapse_whitespace(text: str) -> str:
    """Replace each run of whitespace with a space, except a single no-break space between two words."""
    if text.isprintable():
        return " ".join(text.split())
    return re.sub(rf"\s{{2,}}|[^\S{NO_BREAK_SPACES}]", " ", text.strip())


class Tokenizer(ABC):
    """A vocabulary with its encoding rules, its special tokens and its files."""

    suffix: ClassVar[str]  # of its file
    has_byte_fallback: ClassVar[bool] = False
    special_tokens = DEFAULT_SPECIAL_TOKENS
    tokens: list[str]  # indexed by id
    prefix_ids: Sequence[int] = ()  # start every sentence, as a task or a language code
    max_length: int | None = None  # in tokens, if the model has a table of positions

    def __init__(self, serialised: bytes) -> None:
        self.serialised = serialised

    def __len__(self) -> int:
        return len(self.tokens)

    @functools.cached_property
    def ids(self) -> dict[str, int]:
        """The id of each token that can occur in text."""
        excluded_ids = {*self.special_tokens.suppressed_ids, self.special_tokens.end_id}
        return {token: token_id for token_id, token in enumerate(self.tokens) if token_id not in excluded_ids}

    @functools.cached_property
    def alphabet(self) -> frozenset[str]:
        """The characters that occur in tokens. Any other is encoded as bytes or as unknown_id."""
        return frozenset(" ".join(token for token in self.ids if not BYTE_PIECE.fullmatch(token)))

    @staticmethod
    def split_units(sentence: str) -> list[str]:
        """Split a sentence into the smallest units that can be missing from the vocabulary."""
        return list(sentence)

    @abstractmethod
    def encode(self, sentences: list[str]) -> list[list[int]]:
        """Return each sentence's token ids, followed by end_id."""

    @abstractmethod
    def decode(self, ids: list[int]) -> str:
        """Return the text of the token ids, on one line."""

    def save(self, directory: Path, stem: str) -> None:
        """Write the tokenizer's files. Each name starts with `stem` and a dot, or is in the directory `tokenizer`."""
        (directory / f"{stem}{self.suffix}").write_bytes(self.serialised)

    @classmethod
    def load(cls, directory: Path, stem: str) -> Self | None:
        """Return the tokenizer that `save` wrote, or None if the directory has no such files."""
        path = directory / f"{stem}{cls.suffix}"
        return cls(path.read_bytes()) if path.exists() else None


class SubwordTokenizer(Tokenizer):
    """A SentencePiece model with byte fallback, so that any text survives a round trip."""

    suffix = ".model"
    has_byte_fallback = True

    def __init__(self, serialised: bytes) -> None:
        super().__init__(serialised)
        self.processor = sentencepiece.SentencePieceProcessor(model_proto=serialised)
        self.tokens = self.processor.id_to_piece(list(range(self.processor.vocab_size())))

    def encode(self, sentences: list[str]) -> list[list[int]]:
        if len(sentences) == 1:  # for a list, SentencePiece would start a thread pool
            return [self.processor.encode(sentences[0], add_eos=True)]
        ids: list[list[int]] = self.processor.encode(sentences, add_eos=True)
        return ids

    def decode(self, ids: list[int]) -> str:
        # Byte pieces can encode a line break, which would shift every later line of an output file.
        return collapse_whitespace(self.processor.decode(ids))


class CharacterTokenizer(Tokenizer):
    """A list of characters. Any other character is encoded as unknown_id."""

    suffix = ".characters.json"

    def __init__(self, serialised: bytes) -> None:
        super().__init__(serialised)
        self.tokens = SPECIAL_TOKEN_NAMES + json.loads(serialised)

    @classmethod
    def from_tokens(cls, tokens: list[str]) -> Self:
        return cls(json.dumps(tokens, indent=0, ensure_ascii=False).encode())

    def encode(self, sentences: list[str]) -> list[list[int]]:
        unknown_ids = itertools.repeat(self.special_tokens.unknown_id)
        end_id = self.special_tokens.end_id
        return [[*map(self.ids.get, self.split_units(sentence), unknown_ids), end_id] for sentence in sentences]

    def decode(self, ids: list[int]) -> str:
        tokens = [self.tokens[token_id] for token_id in ids]
        return collapse_whitespace(self.join_tokens([token for token in tokens if token in self.ids]))

    def join_tokens(self, tokens: list[str]) -> str:
        return "".join(tokens)


class WordTokenizer(CharacterTokenizer):
    """A list of words. The space between two words is implied, and any other token includes its adjacent spaces."""

    suffix = ".words.json"
    WORD = regex.compile(rf"(?V1){SPACED_WORD}|[{PLACEHOLDER_TOKENS}]")
    TOKEN = regex.compile(rf"{WORD.pattern}| ?[^ {PLACEHOLDER_TOKENS}{SPACED_LETTER}] ?")

    @staticmethod
    def split_units(sentence: str) -> list[str]:
        tokens: list[str] = WordTokenizer.TOKEN.findall(sentence)
        return tokens

    def join_tokens(self, tokens: list[str]) -> str:
        runs = itertools.groupby(tokens, key=lambda token: bool(self.WORD.match(token)))
        return "".join((" " if are_words else "").join(run) for are_words, run in runs)
