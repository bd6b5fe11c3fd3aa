"""Training pairs as token ids on disk: all ids concatenated, and the offset at which each sentence starts."""

import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from dragoman.files import write_json
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.text.tokenizers import SIDES, Tokenizer

SOURCES_FILE = "sources.json"  # the origin, weight and size of each `TrainingSource` in a directory's arrays

Indices = NDArray[np.int64]
TextChunk = tuple[list[str], list[str]]  # sources and targets


class TrainingSource(NamedTuple):
    """Training pairs of one origin, such as the corpus or its augmentation."""

    origin: str
    chunks: Iterable[TextChunk]
    is_reversed: bool = False  # train on each pair from its target to its source
    weight: float = 1.0  # the mean number of times that each pair occurs in an epoch


def write_token_arrays(directory: Path, sources: Iterable[TrainingSource], tokenizers: TokenizerPair) -> None:
    """Encode the sources in order, and list them in SOURCES_FILE.

    A pair that is longer than the model's positions allow is left out.
    """
    for side in SIDES:
        (directory / f"{side}.ids").write_bytes(b"")
        (directory / f"{side}.offsets").write_bytes(np.zeros(1, "<i8").tobytes())
    summaries = []
    for source in sources:
        if source.is_reversed and len(tokenizers.distinct) > 1:
            raise ValueError(f"The reversed source {source.origin!r} requires a joint vocabulary.")
        read_count = stored_count = 0
        for chunk in source.chunks:
            # Rounding the running total spreads a fractional weight evenly over the pairs.
            running_totals = np.floor(source.weight * np.arange(read_count, read_count + len(chunk[0]) + 1))
            rows = np.arange(len(chunk[0])).repeat(np.diff(running_totals).astype(int)).tolist()
            texts = chunk[::-1] if source.is_reversed else chunk
            encoded = [
                tokenizer.encode([side[row] for row in rows]) for tokenizer, side in zip(tokenizers, texts, strict=True)
            ]
            if max_length := tokenizers.target.max_length:
                fits = [max(map(len, pair)) <= max_length for pair in zip(*encoded, strict=True)]
                encoded = [list(itertools.compress(side, fits)) for side in encoded]
            for name, tokenizer, sentences in zip(SIDES, tokenizers, encoded, strict=True):
                append_sentences(directory, name, tokenizer, sentences)
            read_count += len(chunk[0])
            stored_count += len(encoded[0])
        summaries.append(
            {"origin": source.origin, "is_reversed": source.is_reversed, "weight": source.weight, "pairs": stored_count}
        )
    write_json(directory / SOURCES_FILE, summaries)


def append_sentences(directory: Path, side: str, tokenizer: Tokenizer, encoded: list[list[int]]) -> None:
    """Append the sentences' ids to the side's ids file and offsets file."""
    ids = np.fromiter(itertools.chain.from_iterable(encoded), get_id_dtype(tokenizer))
    with (directory / f"{side}.ids").open("ab") as ids_file, (directory / f"{side}.offsets").open("ab") as offsets_file:
        offsets = ids_file.tell() // ids.itemsize + np.fromiter(map(len, encoded), np.int64).cumsum()
        ids_file.write(ids.tobytes())
        offsets_file.write(offsets.astype("<i8").tobytes())


def get_id_dtype(tokenizer: Tokenizer) -> str:
    """Return the little-endian dtype, of 16 or 32 bits, in which ids are stored."""
    return "<u2" if len(tokenizer) <= 1 << 16 else "<u4"


class TokenArray:
    """One side of the training pairs, memory-mapped so that a corpus of any size opens at once."""

    def __init__(self, directory: Path, side: str, tokenizer: Tokenizer) -> None:
        self.special_tokens = tokenizer.special_tokens
        self.ids = np.memmap(directory / f"{side}.ids", get_id_dtype(tokenizer), mode="r").view(np.ndarray)
        self.offsets: Indices = np.memmap(directory / f"{side}.offsets", "<i8", mode="r").view(np.ndarray)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def get_lengths(self, indices: Indices) -> Indices:
        return self.offsets[indices + 1] - self.offsets[indices]

    def concatenate_sentences(self, indices: Indices) -> Indices:
        """Return the ids of the sentences at `indices` as one array."""
        lengths = self.get_lengths(indices)
        shifts = self.offsets[indices] - (lengths.cumsum() - lengths)
        return np.asarray(self.ids[shifts.repeat(lengths) + np.arange(lengths.sum())], np.int64)

    def pad_sentences(self, indices: Indices) -> Indices:
        """Return the ids of the sentences at `indices` as [sentences, longest length]."""
        lengths = self.get_lengths(indices)
        positions = np.arange(lengths.max())
        ids = self.ids.take(self.offsets[indices, None] + positions, mode="clip")
        return np.where(positions < lengths[:, None], ids, self.special_tokens.pad_id).astype(np.int64)


class TokenPairs(NamedTuple):
    """The source and the target token arrays of the training pairs."""

    source: TokenArray
    target: TokenArray

    @classmethod
    def load(cls, directory: Path, tokenizers: TokenizerPair) -> Self:
        return cls(
            TokenArray(directory, "source", tokenizers.source), TokenArray(directory, "target", tokenizers.target)
        )


def split_by_budget(order: Indices, lengths: Indices, token_budget: int) -> list[Indices]:
    """Split `order`, which lists the longest sentences first, into batches that fit token_budget once padded."""
    batches = []
    start = 0
    while start < len(order):
        row_count = max(1, token_budget // int(lengths[order[start]]))
        batches.append(order[start : start + row_count])
        start += row_count
    return batches
