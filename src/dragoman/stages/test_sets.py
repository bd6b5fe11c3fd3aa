"""Reads evaluate.test_sets, and counts overlap with the training pairs. Training depends on neither."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from dragoman.console import log_message
from dragoman.corpus.download import download_files
from dragoman.corpus.given_sets import GivenSet
from dragoman.corpus.side import build_sides
from dragoman.corpus.tables import PAIR_SCHEMA, TableWriter, read_sides
from dragoman.corpus.training_keys import collect_key_files, find_seen_rows
from dragoman.files import read_json, write_json
from dragoman.formats.sources import SourceReader
from dragoman.params.base import ParamsFile
from dragoman.params.clean import CleanParams
from dragoman.project.inputs import list_parent_models, list_test_sets
from dragoman.project.paths import ProjectPaths
from dragoman.text.normalisation import TextSettings


def read_test_sets(params: ParamsFile, paths: ProjectPaths) -> None:
    text = TextSettings.from_dict(read_json(paths.text_settings))
    clean_params = CleanParams.parse(read_json(paths.corpus_summary)["params"])
    paths.test_sets.mkdir(parents=True, exist_ok=True)
    overlap_counts = {}
    for name, data in list_test_sets(params).items():
        with tempfile.TemporaryDirectory() as downloads:
            download_files(data.get_url_checksums(), paths.download_cache, Path(downloads))
            readers = [SourceReader(source, data, Path(downloads)) for source in data.train]
            test_set = GivenSet.read(readers, text, clean_params)
        with TableWriter(paths.test_sets / f"{name}.parquet", PAIR_SCHEMA) as writer:
            writer.add_rows(test_set.pairs)
        tables = map(paths.get_table, ("train", "monolingual"))
        count = test_set.count_overlap(
            chunk for table in tables for chunk in read_sides(table, label=f"compare {name} with train")
        )
        log_message(f"{name} has {len(test_set.pairs):,} pairs, and {count:,} of them share a sentence with train")
        overlap_counts[name] = count
    write_json(paths.test_set_overlap, overlap_counts)
    if parent_models := list_parent_models(params, paths):
        write_json(paths.seen_by_start_model, find_rows_seen_by(parent_models, text, paths))


def find_rows_seen_by(models: list[Path], text: TextSettings, paths: ProjectPaths) -> dict[str, list[int]] | None:
    """Return each set's pairs that one of the models has trained on, or None if this project has no record of that."""
    key_files = collect_key_files(paths.training_keys, models)
    if not key_files:
        return None
    seen_rows = {}
    for name, table in paths.list_held_out_tables().items():
        keys = np.stack([side.text.keys for side in build_sides(pd.read_parquet(table), text)])
        seen_rows[name] = find_seen_rows(key_files, keys)
    return seen_rows
