"""Finds pairs whose sides do not translate each other, by word links that are learned from the corpus itself.

A pair's score is a log-likelihood ratio: a word whose usual translation is on the other side raises it, a word whose
usual translation is missing lowers it, and an unknown word has no effect. Deliberately mismatched pairs show how a
misaligned pair scores. From them follow the misaligned fraction of the corpus, and the score below which a pair is
probably misaligned. A corpus in which that fraction is small or cannot be estimated loses no pair.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from dragoman.corpus.characters import CharacterArray, Mask, Texts, mix_hashes
from dragoman.corpus.spool import Chunk
from dragoman.text.cooccurrence import build_incidence_matrix, find_word_links

STEM_LENGTH = 5  # in characters, so that a word's inflections share their counts
STEM_BUCKETS = 1 << 18
MAX_CHARACTERS = 1000  # of a sentence; counting co-occurrences costs the product of a pair's two lengths
SCREENING_CHARACTERS = 1_500_000  # of the sample that decides whether a corpus needs scoring at all
LEARNING_CHARACTERS = 30_000_000
MIN_PAIRS = 1000

MIN_DICE = 0.1
MIN_COOCCURRENCE_COUNT = 4
MIN_LIFT = 2  # a link's count, divided by the count that chance would give
SELECTION_BIAS = 2  # subtracted from a word's matches, since its links were selected on the same pairs

TAIL_QUANTILE = 0.25  # hardly any aligned pair scores as low as this fraction of the mismatched ones
MAX_TAIL_SCORE = -2.0  # a higher quantile means that too few words have links
MAX_THRESHOLD = -0.5  # a pair without evidence scores 0, and must stay
ALIGNED_PAIR_COST = 2  # dropping an aligned pair counts as much as keeping this many misaligned ones
MIN_MISALIGNED_FRACTION = 0.02  # free translations alone give estimates of up to 0.01

Scores = NDArray[np.float64]


class StemPairs(NamedTuple):
    """The incidence matrices, [pairs, STEM_BUCKETS], of both sides."""

    source: csr_array
    target: csr_array

    @classmethod
    def from_texts(cls, pairs: pd.DataFrame) -> Self:
        return cls(index_stems(pairs["source"]), index_stems(pairs["target"]))

    def select_rows(self, mask: Mask) -> StemPairs:
        return StemPairs(self.source[mask], self.target[mask])

    def mismatch(self) -> StemPairs:
        """Return each source with the target of another pair that has about as many words."""
        tie_breakers = mix_hashes(np.arange(self.target.shape[0], dtype=np.uint64))
        order = np.lexsort((tie_breakers, self.target.sum(1)))
        return StemPairs(self.source, self.target[np.roll(order, 1)[order.argsort()]])


def index_stems(sentences: Texts) -> csr_array:
    stem_counts, hashes = CharacterArray(sentences.str[:MAX_CHARACTERS]).hash_stems(STEM_LENGTH)
    return build_incidence_matrix(stem_counts, (mix_hashes(hashes) % STEM_BUCKETS).astype(np.int32), STEM_BUCKETS)


class SideScorer:
    """Scores the words of one side by whether the other side has a word that they are linked to."""

    def __init__(self, links: csr_array, pairs: StemPairs) -> None:
        self.links = links  # [the other side's stems, this side's stems]
        word_counts = pairs.source.sum(0)
        chance_rates = (self.match_words(*pairs.mismatch()).sum(0) + 0.5) / (word_counts + 2)
        match_rates = np.maximum(chance_rates, (self.match_words(*pairs).sum(0) - SELECTION_BIAS) / (word_counts + 1))
        self.match_scores = np.log(match_rates / chance_rates)
        self.miss_scores = np.log((1 - match_rates) / (1 - chance_rates))

    def match_words(self, side: csr_array, other_side: csr_array) -> csr_array:
        return side * (other_side @ self.links) > 0

    def score(self, side: csr_array, other_side: csr_array) -> Scores:
        gains = self.match_words(side, other_side) @ (self.match_scores - self.miss_scores)
        return np.asarray(side @ self.miss_scores + gains)


class PairScorer:
    """Scores pairs by the mean of both sides' scores."""

    def __init__(self, pairs: StemPairs) -> None:
        source_ids, target_ids = find_word_links(*pairs, MIN_DICE, MIN_COOCCURRENCE_COUNT, MIN_LIFT)
        links = csr_array((np.ones(len(source_ids), np.int32), (source_ids, target_ids)), (STEM_BUCKETS, STEM_BUCKETS))
        self.source_scorer = SideScorer(links.T.tocsr(), pairs)
        self.target_scorer = SideScorer(links, StemPairs(pairs.target, pairs.source))

    def score(self, pairs: StemPairs) -> Scores:
        source, target = pairs
        return (self.source_scorer.score(source, target) + self.target_scorer.score(target, source)) / 2

    def choose_threshold(self, pairs: StemPairs) -> float | None:
        """Return the score below which most pairs are misaligned, or None if too few are or it cannot be told."""
        scores, mismatched_scores = np.sort(self.score(pairs)), np.sort(self.score(pairs.mismatch()))
        tail_score = np.quantile(mismatched_scores, TAIL_QUANTILE)
        if tail_score > MAX_TAIL_SCORE or (scores < tail_score).mean() / TAIL_QUANTILE < MIN_MISALIGNED_FRACTION:
            return None
        # The tail gives a lower bound. The median depends less on how the real mismatches arose.
        misaligned_fraction = 2 * (scores < np.median(mismatched_scores)).mean()
        thresholds = scores[scores < MAX_THRESHOLD]
        misaligned_counts = misaligned_fraction * mismatched_scores.searchsorted(thresholds)
        aligned_counts = scores.searchsorted(thresholds) - misaligned_counts
        return float(thresholds[(misaligned_counts - ALIGNED_PAIR_COST * aligned_counts).argmax()])


def mark_misaligned(chunks: list[Chunk], is_kept: Mask, character_counts: NDArray[np.int32]) -> Mask:
    """Return which pairs of the corpus are misaligned, among the kept ones of one source's chunks."""
    is_misaligned = np.zeros(len(is_kept), bool)
    first_row = chunks[0].rows.start
    kept_rows = first_row + np.flatnonzero(is_kept[first_row : chunks[-1].rows.stop])
    if len(kept_rows) < MIN_PAIRS:
        return is_misaligned

    def read_sample(max_characters: int) -> StemPairs:
        is_sampled = np.zeros(len(is_kept), bool)
        is_sampled[kept_rows[:: 1 + character_counts[kept_rows].sum() // max_characters]] = True
        return concatenate_pairs(read_stems(chunks, is_sampled))

    sample = read_sample(SCREENING_CHARACTERS)
    if PairScorer(sample).choose_threshold(sample) is None:
        return is_misaligned
    sample = read_sample(LEARNING_CHARACTERS)
    # Misaligned pairs make a missing translation look usual, so learn again without them.
    scorer = PairScorer(sample.select_rows(PairScorer(sample).score(sample) >= 0))
    threshold = scorer.choose_threshold(sample)
    if threshold is not None:
        is_misaligned[kept_rows] = np.concatenate(list(map(scorer.score, read_stems(chunks, is_kept)))) < threshold
    return is_misaligned


def read_stems(chunks: list[Chunk], is_selected: Mask) -> Iterator[StemPairs]:
    for chunk in chunks:
        if is_selected[chunk.rows].any():
            yield StemPairs.from_texts(chunk.read_pairs()[is_selected[chunk.rows]])


def concatenate_pairs(parts: Iterable[StemPairs]) -> StemPairs:
    return StemPairs(*(vstack(matrices, format="csr") for matrices in zip(*parts, strict=True)))
