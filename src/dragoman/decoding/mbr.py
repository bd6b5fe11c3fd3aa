"""Minimum Bayes risk decoding: ranks a sentence's samples by their expected chrF, with the other samples as references.

A weak model's most probable output is short and generic. What most of its samples share is a better translation.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

MAX_ORDER = 6  # of the character n-grams, as in chrF
LENGTH_EXPONENT = 0.75  # a sample's score is divided by this power of the factor by which its length is off
HASH_BASE = np.uint64(0x9E3779B97F4A7C15)


def rank_samples(texts: Sequence[str], length_ratios: Sequence[float]) -> list[int]:
    """Return the indices of the texts, best first. length_ratios are their lengths divided by the expected one.

    A weak model's samples can all be too short or too long, so their agreement alone does not find the right length.
    """
    length_weights = np.exp(-LENGTH_EXPONENT * np.abs(np.log(length_ratios)))
    indices: list[int] = np.argsort(-compute_expected_chrf(texts) * length_weights, kind="stable").tolist()
    return indices


def compute_expected_chrf(texts: Sequence[str]) -> NDArray[np.float64]:
    """Return each text's chrF against the mean statistics of the others, in time linear in the number of texts.

    Precision and recall have equal weight. chrF's usual weight on recall would select padded outputs.
    """
    texts = ["".join(text.split()) for text in texts]
    lengths = np.array(list(map(len, texts)))
    codes = np.frombuffer("".join(texts).encode("utf-32-le"), "<u4")
    owners = np.arange(len(texts)).repeat(lengths)  # the text of each character
    remaining_lengths = lengths.cumsum()[owners] - np.arange(len(codes))

    f_scores = np.zeros(len(texts))
    hashes = np.zeros(len(codes), np.uint64)  # of the n-gram that starts at each character
    for order in range(1, MAX_ORDER + 1):
        hashes = hashes * HASH_BASE + np.roll(codes, 1 - order)
        is_complete = remaining_lengths >= order
        match_counts = count_matches(hashes[is_complete], owners[is_complete], len(texts))
        ngram_counts = (lengths - order + 1).clip(0)
        # Each text is compared with all others, so its own n-grams count once for each of them.
        compared_counts = (len(texts) - 2) * ngram_counts + ngram_counts.sum()
        f_scores += 2 * match_counts / compared_counts.clip(1)
    return f_scores / MAX_ORDER


def count_matches(ngrams: NDArray[np.uint64], owners: NDArray[np.intp], text_count: int) -> NDArray[np.float64]:
    """Return each text's clipped n-gram matches, summed over the other texts. `owners` is in ascending order."""
    order = ngrams.argsort(kind="stable")
    ngrams, owners = ngrams[order], owners[order]
    positions = np.arange(len(ngrams))
    starts_ngram = np.ones(len(ngrams), bool)
    starts_ngram[1:] = ngrams[1:] != ngrams[:-1]
    starts_text = starts_ngram | (np.diff(owners, prepend=-1) != 0)
    # The k-th occurrence in one text matches the k-th in another. Its id is the n-gram's first position plus k.
    occurrence_ranks = positions - np.maximum.accumulate(positions * starts_text)
    occurrence_ids = np.maximum.accumulate(positions * starts_ngram) + occurrence_ranks
    other_counts = np.bincount(occurrence_ids)[occurrence_ids] - 1
    return np.bincount(owners, other_counts, minlength=text_count).astype(np.float64)
