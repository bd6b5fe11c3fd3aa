"""Counts which words or tokens occur in the same sentence pairs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array


def build_incidence_matrix(lengths: ArrayLike, ids: ArrayLike, vocabulary_size: int) -> csr_array:
    """Return [sentences, vocabulary], which is 1 where a sentence has an id, from the concatenated sentences' ids.

    For two such matrices A and B, `A.T @ B` counts the sentences in which each two ids co-occur.
    """
    sentence_count = np.size(lengths)
    rows = np.arange(sentence_count).repeat(np.asarray(lengths))
    return csr_array((np.ones(len(rows), bool), (rows, ids)), (sentence_count, vocabulary_size)).astype(np.int32)


def find_word_links(
    source_incidence: csr_array, target_incidence: csr_array, min_dice: float, min_count: int, min_lift: float = 0
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return the source ids and target ids of the words that often occur in the same pairs, weakest link first.

    A link's strength is its Dice coefficient: the fraction of its two words' occurrences that are in the same pairs.
    Its lift is its count, divided by the count that chance would give.
    """
    cooccurrences = (source_incidence.T @ target_incidence).tocoo()  # [source words, target words]
    is_frequent = cooccurrences.data >= min_count
    source_ids, target_ids, counts = (values[is_frequent] for values in (*cooccurrences.coords, cooccurrences.data))
    source_counts, target_counts = source_incidence.sum(0)[source_ids], target_incidence.sum(0)[target_ids]
    dice = 2 * counts / (source_counts + target_counts)
    chance_counts = source_counts / source_incidence.shape[0] * target_counts
    is_link = (dice >= min_dice) & (counts >= min_lift * chance_counts)
    links = np.flatnonzero(is_link)[dice[is_link].argsort(kind="stable")]
    return source_ids[links], target_ids[links]
