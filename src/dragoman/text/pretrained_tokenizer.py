"""The tokenizer of a public model. It reads transformers' files without importing transformers, which takes seconds."""

import functools
import json
import re
from collections.abc import Callable
from pathlib import Path
from typing import Self

import sentencepiece

from dragoman.text.codes import PLACEHOLDER_TOKENS
from dragoman.text.tokenizers import SpecialTokens, Tokenizer, collapse_whitespace

TOKENIZER_DIRECTORY = "tokenizer"  # of a model directory, with the files that transformers wrote
# A public model has no placeholder tokens, but it copies what looks like a product code.
PLACEHOLDER_WORDS = {token: f"X{number}X" for number, token in enumerate(PLACEHOLDER_TOKENS, start=1)}
PLACEHOLDER_WORD = re.compile("X ?([1-4]) ?X")


class PretrainedTokenizer(Tokenizer):
    """One side's view of a public vocabulary. `serialised` is JSON with its tokens, special ids and prefix."""

    suffix = ".pretrained.json"

    def __init__(self, serialised: bytes, files: dict[str, bytes]) -> None:
        super().__init__(serialised)
        self.files = files
        settings = json.loads(serialised)
        self.tokens = settings["tokens"]
        *single_ids, suppressed_ids, forced_prefix = settings["special_tokens"]
        pad_id, unknown_id, start_id, end_id = single_ids
        self.special_tokens = SpecialTokens(
            pad_id, unknown_id, start_id, end_id, tuple(suppressed_ids), tuple(forced_prefix)
        )
        self.prefix_ids = settings["prefix_ids"]
        self.model_file: str = settings["model_file"]
        self.max_length = settings["max_length"]

    @functools.cached_property
    def split_pieces(self) -> Callable[[list[str]], list[list[str]]]:
        content = self.files[self.model_file]
        if not self.model_file.endswith(".json"):
            return functools.partial(sentencepiece.SentencePieceProcessor(model_proto=content).encode, out_type=str)
        import tokenizers  # an optional dependency; Python 3.12 has no `lazy import`

        backend = tokenizers.Tokenizer.from_buffer(content)
        backend.encode_special_tokens = True  # as ordinary text
        backend.no_truncation()
        backend.no_padding()
        return lambda texts: [encoding.tokens for encoding in backend.encode_batch(texts, add_special_tokens=False)]

    def encode(self, sentences: list[str]) -> list[list[int]]:
        table = str.maketrans(PLACEHOLDER_WORDS)
        _, unknown_id, _, end_id, *_ = self.special_tokens
        return [
            [*self.prefix_ids, *(self.ids.get(piece, unknown_id) for piece in pieces), end_id]
            for pieces in self.split_pieces([sentence.translate(table) for sentence in sentences])
        ]

    def decode(self, ids: list[int]) -> str:
        text = "".join(token for token_id in ids if (token := self.tokens[token_id]) in self.ids).replace("▁", " ")
        return collapse_whitespace(PLACEHOLDER_WORD.sub(lambda match: PLACEHOLDER_TOKENS[int(match[1]) - 1], text))

    def save(self, directory: Path, stem: str) -> None:
        super().save(directory, stem)
        (directory / TOKENIZER_DIRECTORY).mkdir(exist_ok=True)
        for name, content in self.files.items():
            (directory / TOKENIZER_DIRECTORY / name).write_bytes(content)

    @classmethod
    def load(cls, directory: Path, stem: str) -> Self | None:
        path = directory / f"{stem}{cls.suffix}"
        return cls(path.read_bytes(), read_files(directory / TOKENIZER_DIRECTORY)) if path.exists() else None


def read_files(directory: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(directory.iterdir())}
