"""Cleans data.monolingual with the corpus's filters, and keeps valid and test out of it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dragoman.corpus.characters import CharacterArray
from dragoman.corpus.clean import HELD_OUT_STATUSES, assign_pair_statuses, count_statuses, write_tables
from dragoman.corpus.filters import FILTER_STATUSES, KEPT, list_filters
from dragoman.corpus.given_sets import GivenSet
from dragoman.corpus.spool import spool_corpus
from dragoman.corpus.tables import read_side
from dragoman.corpus.training_keys import TRAIN_KEYS_FILE
from dragoman.corpus.validation import validate_kept_fraction
from dragoman.errors import DragomanError
from dragoman.formats.monolingual import MonolingualReader
from dragoman.locks import create_scratch_directory
from dragoman.params.clean import CleanParams
from dragoman.params.data import DataParams
from dragoman.text.normalisation import TextSettings

ADVICE = "Check that it is the right file, and its `encoding`"


def clean_monolingual_text(
    data: DataParams,
    params: CleanParams,
    settings: TextSettings,
    download_directory: Path,
    scratch_root: Path,
    corpus_directory: Path,
) -> dict[str, Any]:
    """Add the tables `monolingual` and `monolingual_dropped` to a cleaned corpus, and return a summary."""
    held_out_sets = [
        GivenSet(pd.read_parquet(corpus_directory / f"{split}.parquet"), settings) for split in HELD_OUT_STATUSES
    ]
    settings = replace(settings, source_language=settings.target_language)
    params = params.model_copy(update={"filters": [], "overlap": True})  # a custom filter expects two languages
    filters = {status: line_filter._replace(advice=ADVICE) for status, line_filter in list_filters(params).items()}
    readers = [MonolingualReader(source, data, download_directory) for source in data.monolingual]

    with create_scratch_directory(scratch_root) as spool_directory:
        chunks, features, part_keys, _ = spool_corpus([*readers], spool_directory, settings, params, holds_out=False)
        validate_kept_fraction("data.monolingual", count_statuses(features["status"].to_numpy()), filters)
        statuses, _ = assign_pair_statuses(features, part_keys, {}, held_out_sets, params, settings)
        targets = read_side(corpus_directory / "train.parquet", "target", label="compare with train")
        train_keys = np.concatenate([CharacterArray(sentences).keys for sentences in targets])
        statuses[(statuses == KEPT) & features["target_final_key"].isin(train_keys)] = FILTER_STATUSES["duplicates"]
        status_counts = count_statuses(statuses)
        if not status_counts[KEPT]:
            raise DragomanError(
                "Every usable line of data.monolingual is already in train, valid or test. Name other text."
            )
        write_tables(chunks, statuses, filters, np.zeros(len(statuses), bool), {}, spool_directory)
        (spool_directory / "train.parquet").move(corpus_directory / "monolingual.parquet")
        (spool_directory / "dropped.parquet").move(corpus_directory / "monolingual_dropped.parquet")
    with (corpus_directory / TRAIN_KEYS_FILE).open("ab") as file:
        file.write(features["target_key"].to_numpy("<u8")[statuses == KEPT])
    return {
        "read": len(statuses),
        "kept": status_counts[KEPT],
        "dropped": {filters[status].name: status_counts[status] for status in filters if status_counts[status]},
        "files": [checksum for reader in readers for checksum in reader.get_checksums()],
    }
