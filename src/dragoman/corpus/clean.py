"""Cleans and splits a corpus of any size. Only a few features of each pair are in memory, never all the text.

Every pair that is read ends up in exactly one of train, valid, test and dropped.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dragoman.console import Progress, log_message
from dragoman.corpus.characters import Hashes, Mask
from dragoman.corpus.filters import FILTER_STATUSES, KEPT, Filter, LengthLimits, list_filters
from dragoman.corpus.given_sets import GivenSet
from dragoman.corpus.misalignment import mark_misaligned
from dragoman.corpus.split import Rows, mark_duplicates, sample_by_key, select_held_out_rows
from dragoman.corpus.spool import Chunk, spool_corpus
from dragoman.corpus.tables import DROPPED_SCHEMA, PAIR_SCHEMA, TableWriter
from dragoman.corpus.training_keys import TRAIN_KEYS_FILE
from dragoman.corpus.validation import validate_alignment, validate_kept_fraction
from dragoman.errors import DragomanError
from dragoman.formats.sources import SourceReader
from dragoman.locks import create_scratch_directory
from dragoman.params.clean import CleanParams
from dragoman.params.data import DataParams
from dragoman.params.languages import is_same_language
from dragoman.text.normalisation import Normaliser, TextSettings
from dragoman.text.scripts import build_script_predicate

# A pair's status is KEPT, that of a filter, or one of these.
HELD_OUT_STATUSES = {"valid": 254, "test": 255}
TRAIN_SAMPLE_PAIRS = 300
KEY_COLUMNS = ("source_key", "target_key", "source_final_key", "target_final_key")

Statuses = NDArray[np.uint8]


def clean_corpus(
    data: DataParams, params: CleanParams, download_directory: Path, scratch_root: Path, output_directory: Path
) -> dict[str, Any]:
    """Write the train, valid, test and dropped tables into output_directory, and return a summary."""
    settings = build_text_settings(data, params)
    filters = list_filters(params)
    for language in (data.source, data.target):
        if not build_script_predicate(language):
            log_message(f"{language!r} is not a known language, so the script and language filters skip that side")
    splits = {"train": data.train, "valid": data.valid, "test": data.test}
    held_out_sizes = {split: size for split, size in splits.items() if isinstance(size, int)}
    readers = {
        split: [SourceReader(source, data, download_directory) for source in sources]
        for split, sources in splits.items()
        if isinstance(sources, list)
    }
    all_readers = list(itertools.chain.from_iterable(readers.values()))
    given_sets = {
        split: GivenSet.read(readers[split], settings, params) for split in HELD_OUT_STATUSES if split in readers
    }

    with create_scratch_directory(scratch_root) as spool_directory, ThreadPoolExecutor(1) as executor:
        chunks, features, part_keys, settings = spool_corpus(
            readers["train"], spool_directory, settings, params, holds_out=bool(held_out_sizes)
        )
        checksums = executor.map(SourceReader.get_checksums, all_readers)
        # Before the split, which would report a misread corpus as too small for data.valid and data.test.
        validate_sources(chunks, features, filters)
        log_message(f"Comparing {len(features):,} pairs with each other")
        statuses, length_limits = assign_pair_statuses(
            features, part_keys, held_out_sizes, list(given_sets.values()), params, settings
        )
        if params.misaligned:
            drop_misaligned_pairs(chunks, features, statuses)
        is_kept = statuses == KEPT
        max_source_length = int(features["source_length"].to_numpy().max(where=is_kept, initial=0))
        is_sampled = sample_train_pairs(features, is_kept)
        write_train_keys(features, part_keys, is_kept, output_directory / TRAIN_KEYS_FILE)
        del features, part_keys
        status_counts = count_statuses(statuses)
        validate_kept_fraction("data.train", status_counts, filters)
        write_tables(chunks, statuses, filters, is_sampled, given_sets, output_directory)

    held_out_counts = {split: status_counts[status] for split, status in HELD_OUT_STATUSES.items()}
    given_counts = {split: len(given_set.pairs) for split, given_set in given_sets.items()}
    return {
        "read": len(statuses),
        "skipped_entries": dict(sum((reader.skipped_entries for reader in all_readers), Counter[str]())),
        "held_out": sum(held_out_counts.values()),
        "dropped": {pair_filter.name: status_counts[status] for status, pair_filter in filters.items()},
        "filters": {
            pair_filter.name: {"description": pair_filter.description, "is_enabled": pair_filter.is_enabled(params)}
            for pair_filter in filters.values()
        },
        "pairs": {"train": status_counts[KEPT]} | held_out_counts | given_counts,
        "test_pairs_in_valid": given_sets["test"].count_shared(given_sets["valid"]) if len(given_sets) == 2 else 0,
        "longest_source": max_source_length,
        "length_norms": asdict(length_limits),
        "params": params.model_dump(),
        "text_settings": asdict(settings),
        "files": list(itertools.chain.from_iterable(checksums)),
    }


def build_text_settings(data: DataParams, params: CleanParams) -> TextSettings:
    normaliser = Normaliser(params.lowercase, params.remove_punctuation, params.remove_digits, params.emails)
    return TextSettings(data.source, data.target, normaliser, lowercases_by_language=True)


def validate_sources(chunks: list[Chunk], features: pd.DataFrame, filters: dict[int, Filter]) -> None:
    """Raise if the filters drop nearly all of a source, or if its sides are misaligned."""
    for source_name, status_counts in count_statuses_by_source(chunks, features["status"].to_numpy()).items():
        validate_kept_fraction(source_name, status_counts, filters)
    source_lengths = features["source_length"].to_numpy()
    target_lengths = features["target_length"].to_numpy()
    for source_name, group in itertools.groupby(chunks, key=lambda chunk: chunk.source_name):
        source_chunks = list(group)
        rows = slice(source_chunks[0].rows.start, source_chunks[-1].rows.stop)
        validate_alignment(source_name, source_lengths[rows], target_lengths[rows])


def assign_pair_statuses(
    features: pd.DataFrame,
    part_keys: pd.DataFrame,
    held_out_sizes: dict[str, int],
    given_sets: list[GivenSet],
    params: CleanParams,
    settings: TextSettings,
) -> tuple[Statuses, LengthLimits]:
    """Apply the split and the filters that need the whole corpus. Return the final statuses and the length limits."""
    statuses = features["status"].to_numpy(copy=True)

    def drop_pairs(filter_name: str, mask: Mask) -> None:
        statuses[(statuses == KEPT) & mask] = FILTER_STATUSES[filter_name]

    source_lengths = features["source_length"].to_numpy()
    target_lengths = features["target_length"].to_numpy()
    limits = LengthLimits.from_lengths(source_lengths[statuses == KEPT], target_lengths[statuses == KEPT])
    if params.length_outliers:
        drop_pairs("length_outliers", limits.are_outliers(source_lengths, target_lengths))
    if params.max_length_ratio:
        drop_pairs("max_length_ratio", limits.exceed_ratio(source_lengths, target_lengths, params.max_length_ratio))

    reserved_keys: list[Hashes] = []  # of sentences that must not occur in train
    if params.overlap:
        for given_set in given_sets:
            reserved_keys += [given_set.keys, given_set.final_keys, given_set.part_keys]
    if held_out_sizes:
        held_out_rows, is_in_held_out_group = split_corpus(features, held_out_sizes, given_sets, settings)
        drop_pairs("overlap", is_in_held_out_group)
        for split, rows in held_out_rows.items():
            statuses[rows] = HELD_OUT_STATUSES[split]
            # The final keys too, since normalising (remove_digits, say) can make two sentences equal.
            reserved_keys += [features[column].to_numpy()[rows] for column in KEY_COLUMNS]
            reserved_keys.append(part_keys["key"][part_keys["row"].isin(rows)].to_numpy())
    drop_pairs("overlap", mark_overlap(features, part_keys, merge_keys(reserved_keys)))

    if params.duplicates:
        kept_rows = np.flatnonzero(statuses == KEPT)
        is_duplicate = mark_duplicates(features["pair_hash"].to_numpy()[kept_rows])
        statuses[kept_rows[is_duplicate]] = FILTER_STATUSES["duplicates"]
    return statuses, limits


def drop_misaligned_pairs(chunks: list[Chunk], features: pd.DataFrame, statuses: Statuses) -> None:
    """Update the statuses. Each source is judged separately, since a noisy one says nothing about the others."""
    character_counts = (features["source_length"] + features["target_length"]).to_numpy()
    for _, source_chunks in itertools.groupby(chunks, key=lambda chunk: chunk.source_name):
        is_misaligned = mark_misaligned(list(source_chunks), statuses == KEPT, character_counts)
        statuses[is_misaligned] = FILTER_STATUSES["misaligned"]


def split_corpus(
    features: pd.DataFrame, held_out_sizes: dict[str, int], given_sets: list[GivenSet], settings: TextSettings
) -> tuple[dict[str, Rows], Mask]:
    """Return the result of `select_held_out_rows`, allowing equal sides if a one-language corpus needs them."""
    given_keys = merge_keys(given_set.keys for given_set in given_sets)
    try:
        return select_held_out_rows(features, held_out_sizes, given_keys)
    except DragomanError:
        if not is_same_language(*settings.languages):
            raise
        # Only as a fallback, so that a corpus that splits without such pairs keeps its held-out pairs.
        return select_held_out_rows(features, held_out_sizes, given_keys, allows_equal_sides=True)


def mark_overlap(features: pd.DataFrame, part_keys: pd.DataFrame, reserved_keys: Hashes) -> Mask:
    """Return which pairs have a side, or a part of a side, whose key is in reserved_keys."""
    has_overlap = np.zeros(len(features), bool)
    for column in KEY_COLUMNS:
        has_overlap |= features[column].isin(reserved_keys).to_numpy()
    has_overlap[part_keys["row"][part_keys["key"].isin(reserved_keys)]] = True
    return has_overlap


def merge_keys(arrays: Iterable[Hashes]) -> Hashes:
    """Return the distinct keys of the arrays except 0, the key of a sentence without a letter or digit."""
    return np.unique(np.concatenate([np.zeros(1, np.uint64), *arrays], axis=None))[1:]


def sample_train_pairs(features: pd.DataFrame, is_kept: Mask) -> Mask:
    """Return which pairs go into train_sample.parquet. It stores raw text, so pairs with an address are excluded."""
    is_candidate = is_kept & ~features["has_address"].to_numpy()
    return sample_by_key(features["source_key"].to_numpy(), is_candidate, TRAIN_SAMPLE_PAIRS)


def count_statuses(statuses: Statuses) -> Counter[int]:
    return Counter(dict(enumerate(np.bincount(statuses).tolist())))


def count_statuses_by_source(chunks: list[Chunk], statuses: Statuses) -> dict[str, Counter[int]]:
    counts_by_source: dict[str, Counter[int]] = defaultdict(Counter)
    for chunk in chunks:
        counts_by_source[chunk.source_name].update(count_statuses(statuses[chunk.rows]))
    return counts_by_source


def write_train_keys(features: pd.DataFrame, part_keys: pd.DataFrame, is_kept: Mask, path: Path) -> None:
    """Write the keys of the kept pairs' sources, targets and parts as little-endian 64-bit integers."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        for column in ("source_key", "target_key"):
            file.write(features[column].to_numpy("<u8")[is_kept])
        file.write(part_keys["key"].to_numpy("<u8")[is_kept[part_keys["row"]]])


def write_tables(
    chunks: list[Chunk],
    statuses: Statuses,
    filters: dict[int, Filter],
    is_sampled: Mask,
    given_sets: dict[str, GivenSet],
    output_directory: Path,
) -> None:
    """Write each pair to the table that its status selects. Train gets normalised text, and the others raw text."""
    output_directory.mkdir(parents=True, exist_ok=True)
    status_names = np.array(["kept", *(pair_filter.name for pair_filter in filters.values())])
    with (
        TableWriter(output_directory / "train.parquet", PAIR_SCHEMA) as train_writer,
        TableWriter(output_directory / "valid.parquet", PAIR_SCHEMA) as valid_writer,
        TableWriter(output_directory / "test.parquet", PAIR_SCHEMA) as test_writer,
        TableWriter(output_directory / "train_sample.parquet", PAIR_SCHEMA) as sample_writer,
        TableWriter(output_directory / "dropped.parquet", DROPPED_SCHEMA) as dropped_writer,
        Progress("clean") as progress,
    ):
        held_out_writers = {"valid": valid_writer, "test": test_writer}
        for split, given_set in given_sets.items():
            held_out_writers[split].add_rows(given_set.pairs)
        for chunk in chunks:
            pairs = chunk.read_pairs()
            chunk_statuses = statuses[chunk.rows]
            kept_pairs = pairs[chunk_statuses == KEPT]
            final_texts = {side: kept_pairs[f"changed_{side}"].fillna(kept_pairs[side]) for side in PAIR_SCHEMA.names}
            train_writer.add_rows(pd.DataFrame(final_texts))
            if is_sampled[chunk.rows].any():
                sample_writer.add_rows(pairs[is_sampled[chunk.rows]])
            for split, writer in held_out_writers.items():
                is_in_split = chunk_statuses == HELD_OUT_STATUSES[split]
                if is_in_split.any():
                    writer.add_rows(pairs[is_in_split])
            is_dropped = (chunk_statuses != KEPT) & (chunk_statuses < len(status_names))
            reasons = status_names[chunk_statuses[is_dropped]]
            dropped_pairs = pairs[is_dropped] if "file" in pairs else pairs[is_dropped].assign(file=chunk.source_name)
            dropped_writer.add_rows(dropped_pairs.assign(reason=reasons))
            progress.update(chunk.rows.stop / len(statuses), "writing")
