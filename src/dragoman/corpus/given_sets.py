"""Valid and test sets that are given as files. They are loaded into memory, and never filtered or altered."""

import itertools
from collections import Counter
from collections.abc import Iterable
from typing import Self

import numpy as np
import pandas as pd

from dragoman.corpus.characters import CharacterArray, Hashes
from dragoman.corpus.filters import apply_filters
from dragoman.corpus.side import build_sides
from dragoman.corpus.split import compute_part_keys
from dragoman.corpus.spool import detect_scripts, read_chunks
from dragoman.corpus.validation import validate_alignment, validate_given_set
from dragoman.errors import DragomanError
from dragoman.formats.sources import SourceReader
from dragoman.params.clean import CleanParams
from dragoman.text.normalisation import TextSettings


class GivenSet:
    """The pairs of a valid or test set, and the keys by which their overlap with other text is detected."""

    def __init__(self, pairs: pd.DataFrame, settings: TextSettings) -> None:
        self.pairs = pairs
        sides = build_sides(self.pairs, settings)
        self.keys: Hashes = np.stack([side.text.keys for side in sides])  # [sides, pairs]
        self.final_keys: Hashes = np.stack([side.get_final_keys() for side in sides])
        self.part_keys: Hashes = np.concatenate([compute_part_keys(side.text.sentences)["key"] for side in sides])

    @classmethod
    def read(cls, readers: list[SourceReader], settings: TextSettings, params: CleanParams) -> Self:
        frames = [read_source_pairs(reader, settings, params) for reader in readers]
        return cls(pd.concat(frames, ignore_index=True), settings)

    def count_shared(self, other: GivenSet) -> int:
        """Return the number of pairs that share a sentence with `other`."""
        return int((np.isin(self.keys, other.keys) & (self.keys != 0)).any(0).sum())

    def count_overlap(self, chunks: Iterable[list[list[str]]]) -> int:
        """Return the number of pairs that share a sentence with `chunks`, each a list of normalised sides."""
        has_overlap = np.zeros(self.final_keys.shape, bool)
        for sentences in itertools.chain.from_iterable(chunks):
            has_overlap |= np.isin(self.final_keys, CharacterArray(sentences).keys)
        return int((has_overlap & (self.final_keys != 0)).any(0).sum())


def read_source_pairs(reader: SourceReader, settings: TextSettings, params: CleanParams) -> pd.DataFrame:
    """Return all pairs of a source, and raise if it has an invalid row or appears to be misread."""
    pairs: pd.DataFrame = pd.concat(read_chunks(reader, settings, params.language), ignore_index=True)
    invalid_lines = pairs["line"][pairs["is_invalid"]]
    if len(invalid_lines):
        raise DragomanError(
            f"{reader.name}, line {invalid_lines.iloc[0]:,}, does not split into two sides. Fix the line: "
            "nothing is dropped from a valid or test set, even with skip_bad_rows."
        )
    source, target = build_sides(pairs, detect_scripts(settings, pairs))
    statuses = apply_filters(source, target, params.model_copy(update={"filters": []}))
    validate_given_set(reader.name, Counter(statuses))
    validate_alignment(reader.name, source.text.lengths, target.text.lengths)
    return pairs
