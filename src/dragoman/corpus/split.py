"""Holds pairs out of the corpus so that no sentence is in two of train, valid and test.

Pairs linked by a shared sentence, directly or transitively, form a group, and a group is never divided. The groups are
sorted by a hash of their text. Test takes groups from one end and valid from the other, so test depends neither on
the size of valid nor on the order or the direction of the corpus.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy from scipy.sparse import coo_array, csgraph

from dragoman.corpus.characters import CharacterArray, Hashes, Mask, Texts, match_pattern, mix_hashes
from dragoman.errors import DragomanError

MAX_GROUP_PAIRS = 50  # a larger group would fill a held-out set with variants of one sentence
MAX_HELD_OUT_FRACTION = 0.5

# Coarser than the translator's splitter, and vectorised. An abbreviation only makes a part that matches nothing.
SENTENCE_END = r"[.!?…।॥؟۔።։][\"'“”»«)]* |[。！？]"
# As in `<2en> Hallo`, where the same pair recurs in the other direction under another tag.
LEADING_TAG = r"^(?:[<>\[_#@][^ ]{1,20}|2[a-z]{2,3}|[a-z]{2,3}:) "
MIN_SENTENCE_WORDS = 2  # a shared "Yes." or "Mr." is not a leak

Rows = NDArray[np.intp]


def select_held_out_rows(
    features: pd.DataFrame, split_sizes: dict[str, int], excluded_keys: Hashes, allows_equal_sides: bool = False
) -> tuple[dict[str, Rows], Mask]:
    """Return the rows of each split in split_sizes, and a mask of all rows in their groups.

    No group that has a sentence in excluded_keys is selected.
    """
    source_keys = features["source_key"].to_numpy()
    target_keys = features["target_key"].to_numpy()
    group_ids = compute_group_ids(source_keys, target_keys)
    group_count = group_ids.max() + 1
    has_excluded_key = features["source_key"].isin(excluded_keys) | features["target_key"].isin(excluded_keys)
    is_group_excluded = np.zeros(group_count, bool)
    is_group_excluded[group_ids[has_excluded_key.to_numpy()]] = True

    is_eligible = features["is_eligible_for_holdout"].to_numpy()
    if not allows_equal_sides:
        is_eligible = is_eligible & ~features["has_equal_sides"].to_numpy()
    rows = np.flatnonzero(is_eligible & ~is_group_excluded[group_ids])
    rows = rows[~mark_duplicates(mix_hashes(source_keys[rows]) + target_keys[rows])]

    group_sizes = np.bincount(group_ids[rows], minlength=group_count)
    lowest_keys = np.full(group_count, np.iinfo(np.uint64).max, np.uint64)
    np.minimum.at(lowest_keys, group_ids[rows], np.minimum(source_keys[rows], target_keys[rows]))
    candidates = np.flatnonzero((group_sizes > 0) & (group_sizes <= MAX_GROUP_PAIRS))
    # Rehashed, because the minimum of more keys is lower, which would sort large groups first.
    candidates = candidates[mix_hashes(lowest_keys[candidates]).argsort()]

    available_count = min(int(MAX_HELD_OUT_FRACTION * len(rows)), int(group_sizes[candidates].sum()))
    held_out_rows = {}
    is_group_selected = np.zeros(group_count, bool)
    for split, order in (("test", candidates), ("valid", candidates[::-1])):
        if split in split_sizes:
            selected_groups = select_groups(order[~is_group_selected[order]], group_sizes, split_sizes[split])
            if not selected_groups or sum(split_sizes.values()) > available_count:
                raise build_too_few_pairs_error(split_sizes, len(rows), available_count)
            is_group_selected[selected_groups] = True
            held_out_rows[split] = rows[np.isin(group_ids[rows], selected_groups)]
    return held_out_rows, is_group_selected[group_ids]


def compute_group_ids(source_keys: Hashes, target_keys: Hashes) -> NDArray[np.int32]:
    """Return each pair's connected component in the graph whose edges join pairs that share a nonzero key."""
    pair_count = len(source_keys)
    keys = np.concatenate([source_keys, target_keys])
    order = keys.argsort()
    keys.sort()
    repeat_indices = np.flatnonzero((keys[1:] == keys[:-1]) & (keys[1:] != 0))
    del keys
    edge_starts = (order[repeat_indices] % pair_count).astype(np.int32)
    edge_ends = (order[repeat_indices + 1] % pair_count).astype(np.int32)
    del order, repeat_indices
    graph = coo_array((np.ones(len(edge_starts), bool), (edge_starts, edge_ends)), shape=(pair_count, pair_count))
    group_ids: NDArray[np.int32] = csgraph.connected_components(graph, directed=False)[1]
    return group_ids


def select_groups(candidates: Rows, group_sizes: Rows, pair_count: int) -> list[int]:
    """Return the first candidates that total pair_count pairs, skipping any group that would exceed it."""
    selected_groups = []
    remaining_count = pair_count
    for group_id in candidates:
        if group_sizes[group_id] <= remaining_count:
            selected_groups.append(int(group_id))
            remaining_count -= group_sizes[group_id]
            if not remaining_count:
                break
    return selected_groups


def build_too_few_pairs_error(split_sizes: dict[str, int], eligible_count: int, available_count: int) -> DragomanError:
    requested = " and ".join(f"data.{split}: {size}" for split, size in split_sizes.items())
    suggested_size = min(max(1, eligible_count // 10), available_count // len(split_sizes))
    if suggested_size:
        suggested = " and ".join(f"data.{split}: {suggested_size}" for split in split_sizes)
        advice = f"Set {suggested}, or name files for them."
    else:
        advice = "Add pairs, check the language codes, or name files for both."
    return DragomanError(
        f"Holding out {requested} does not fit this corpus. It has {eligible_count:,} eligible, distinct pairs, and at "
        f"most {available_count:,} can be held out without sharing a sentence with training. {advice}"
    )


def sample_by_key(keys: Hashes, is_candidate: Mask, sample_size: int) -> Mask:
    """Return a mask of a pseudo-random sample, which hardly changes when other pairs are added or removed."""
    rows = np.flatnonzero(is_candidate)
    if len(rows) > sample_size:
        rows = rows[mix_hashes(keys[rows]).argpartition(sample_size)[:sample_size]]
    is_sampled = np.zeros(len(keys), bool)
    is_sampled[rows] = True
    return is_sampled


def mark_duplicates(hashes: Hashes) -> Mask:
    """Return which hashes equal an earlier one."""
    return pd.Series(hashes, copy=False).duplicated().to_numpy()


def compute_part_keys(lines: Texts) -> pd.DataFrame:
    """Return a `row` and a `key` for each sentence of a line that has several, and for a line without its tag."""
    untagged = lines[match_pattern(lines, LEADING_TAG)].str.replace(LEADING_TAG, "", regex=True)
    multi_sentence_lines = lines[match_pattern(lines, f"(?:{SENTENCE_END}).")]
    parts = multi_sentence_lines.str.replace(SENTENCE_END, "\n", regex=True).str.split("\n").explode()
    sentences = CharacterArray(parts.to_numpy())
    is_long_enough = sentences.count_words() >= MIN_SENTENCE_WORDS
    rows = np.concatenate([untagged.index, parts.index[is_long_enough]])
    keys = np.concatenate([CharacterArray(untagged.to_numpy()).keys, sentences.keys[is_long_enough]])
    return pd.DataFrame({"row": rows.astype(np.int64), "key": keys})
