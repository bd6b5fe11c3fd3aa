"""Reads pretrained word vectors and copies them into a network's embeddings.

The file has the text format of word2vec and fastText, or that of GloVe, which has no header line.
"""

import codecs
import functools
import itertools
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from dragoman.console import log_message
from dragoman.errors import DragomanError
from dragoman.formats.archives import InputFile
from dragoman.formats.lines import MAX_LINE_CHARACTERS
from dragoman.models.network import Network
from dragoman.text.token_arrays import TokenArray
from dragoman.text.tokenizers import Tokenizer

TOKENS_TO_SAMPLE = 10_000_000  # to estimate the coverage of the training text

Vector = NDArray[np.float32]


@dataclass(frozen=True)
class WordVectors:
    """The pretrained vectors of those tokens of a vocabulary that have one."""

    ids: list[int]
    vectors: Tensor  # [len(ids), dimensions]

    @classmethod
    def read(cls, file: InputFile, tokenizer: Tokenizer) -> Self:
        """Return the vectors of the tokenizer's tokens, looked up by exact spelling or else in lower case."""
        words_by_id = {token_id: token.strip("▁ ") for token, token_id in tokenizer.ids.items()}
        words = set(words_by_id.values())
        vectors_by_word = read_vectors(file, words | {word.lower() for word in words})
        vectors_by_id = {}
        for token_id, word in words_by_id.items():
            vector = vectors_by_word.get(word, vectors_by_word.get(word.lower()))
            if vector is not None:
                vectors_by_id[token_id] = vector
        if not vectors_by_id:
            raise DragomanError(f"{file} has no word of the vocabulary. Check that it is for this side's language.")
        return cls(list(vectors_by_id), torch.from_numpy(np.stack(list(vectors_by_id.values()))))

    def measure_coverage(self, side: str, tokenizer: Tokenizer, text: TokenArray) -> dict[str, float]:
        """Log and return the percentages of the vocabulary and of the training text that have a vector."""
        counts = np.bincount(text.ids[:: 1 + len(text.ids) // TOKENS_TO_SAMPLE], minlength=len(tokenizer))
        counts[tokenizer.special_tokens.end_id] = 0
        vocabulary_fraction = len(self.ids) / len(tokenizer.ids)
        text_fraction = float(counts[self.ids].sum() / counts.sum())
        log_message(
            f"The {side} vectors cover {vocabulary_fraction:.1%} of the vocabulary "
            f"and {text_fraction:.1%} of the training text"
        )
        return {"vocabulary": round(100 * vocabulary_fraction, 2), "text": round(100 * text_fraction, 2)}

    def fit_to_embedding(self, embedding: Tensor) -> Tensor:
        """Return the vectors at the embedding's width and RMS. Wider ones are projected, narrower ones zero-padded."""
        vectors = self.vectors
        width = embedding.size(1)
        if vectors.size(1) > width:
            log_message(f"Projecting the vectors' {vectors.size(1)} dimensions onto {width} principal components")
            vectors = vectors @ torch.linalg.eigh(vectors.T @ vectors).eigenvectors[:, -width:]
        vectors = torch.nn.functional.pad(vectors, (0, width - vectors.size(1)))
        return vectors * (embedding.square().mean() / vectors.square().mean().clamp(min=1e-30)).sqrt()


def initialise_from_vectors(network: Network[Any], vectors_by_side: dict[int, WordVectors], freeze: bool) -> None:
    """Copy the vectors into the source (0) and target (-1) embeddings. `freeze` applies only to the copied rows."""
    for side, word_vectors in vectors_by_side.items():
        embedding = network.embeddings[side].get_parameter("weight")
        with torch.no_grad():
            embedding[word_vectors.ids] = word_vectors.fit_to_embedding(embedding)
        if freeze:
            freeze_rows(embedding, word_vectors.ids)


def freeze_rows(embedding: Tensor, rows: list[int]) -> None:
    """Zero the gradient of these rows. The optimiser does not change a row whose gradient is always zero."""
    get_rows_on_device = functools.cache(torch.tensor(rows).to)
    embedding.register_hook(lambda gradient: gradient.index_fill(0, get_rows_on_device(gradient.device), 0))


def read_vectors(file: InputFile, words: set[str]) -> dict[str, Vector]:
    """Return the first vector of each of `words` in the file. Such files have millions of lines, so parse no others."""
    lines = read_numbered_lines(file)
    first_line = next(lines, None)
    if first_line is None:
        return {}
    fields = first_line[1].split()
    has_header = len(fields) == 2 and all(field.isdigit() for field in fields)  # the vector count and the dimensions
    dimensions = int(fields[1]) if has_header else len(fields) - 1
    if not has_header:
        lines = itertools.chain([first_line], lines)

    vectors: dict[str, Vector] = {}
    vector_count = 0
    for vector_count, (line_number, line) in enumerate(lines, start=1):
        word = unicodedata.normalize("NFC", line.split(None, 1)[0].decode(errors="replace"))
        if vector_count == 1 or (word in words and word not in vectors):  # parsing the first validates the format
            vector = parse_vector(line, dimensions, f"{file}, line {line_number:,}")
            if vector is not None and word in words:
                vectors[word] = vector
    if has_header and vector_count != int(fields[0]):
        log_message(f"The header of {file} declares {int(fields[0]):,} vectors, but the file has {vector_count:,}")
    return vectors


def read_numbered_lines(file: InputFile) -> Iterator[tuple[int, bytes]]:
    """Yield each non-blank line with its line number, from a file or an archive with one member."""
    members = file.list_members() if file.is_archive else [file]
    if len(members) != 1:
        raise DragomanError(
            f"{file} contains {len(members)} files. Extract the one with the vectors, and use its path."
        )
    with members[0].open() as stream:
        lines = iter(lambda: stream.readline(MAX_LINE_CHARACTERS), b"")
        for line_number, line in enumerate(lines, start=1):
            if line := line.removeprefix(codecs.BOM_UTF8).strip():
                yield line_number, line


def parse_vector(line: bytes, dimensions: int, location: str) -> Vector | None:
    """Return the line's vector, or None if its key has spaces, like GloVe's `. . .`, and so matches no token."""
    fields = line.split()
    try:
        vector = np.array(fields[-dimensions:], np.float32)
        is_valid = 0 < dimensions < len(fields) and bool(np.isfinite(vector).all())
    except ValueError:
        is_valid = False
    if is_valid and len(fields) > dimensions + 1:  # either a key with spaces, or too many numbers
        is_valid = not is_decimal(fields[-dimensions - 1])
    if not is_valid:
        raise DragomanError(
            f"{location}, is not a word and {dimensions if dimensions > 0 else 'its'} space-separated numbers. "
            "Word vectors must be UTF-8 text with decimal points, such as fastText's .vec, not a binary .bin."
        )
    return vector if len(fields) == dimensions + 1 else None


def is_decimal(field: bytes) -> bool:
    """Return whether the field is a number with a decimal point. An integer can be part of a key."""
    return b"." in field and field.lstrip(b"-").replace(b".", b"", 1).isdigit()
