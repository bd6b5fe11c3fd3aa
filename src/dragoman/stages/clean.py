"""Reads, splits, normalises and filters the corpus."""

from pathlib import Path, PurePath
from typing import Any

from dragoman.console import log_message
from dragoman.corpus.clean import clean_corpus
from dragoman.corpus.monolingual import clean_monolingual_text
from dragoman.corpus.tables import PAIR_SCHEMA, TableWriter
from dragoman.errors import DragomanError
from dragoman.files import write_json
from dragoman.models.metadata import ModelMetadata
from dragoman.params.base import ParamsFile
from dragoman.params.clean import CleanParams
from dragoman.params.data import DataParams
from dragoman.params.languages import is_same_direction
from dragoman.project.inputs import resolve_start_model
from dragoman.project.paths import ProjectPaths
from dragoman.text.normalisation import TextSettings


def clean_and_split(params: ParamsFile, paths: ProjectPaths) -> None:
    data = params.parse_section(DataParams)
    clean_params = params.parse_section(CleanParams)
    if start_directory := resolve_start_model(params, paths):
        clean_params = inherit_normaliser(start_directory, data, clean_params)
    summary = clean_corpus(data, clean_params, paths.downloads, paths.scratch, paths.clean)
    if data.monolingual:
        text = TextSettings.from_dict(summary["text_settings"])
        monolingual = clean_monolingual_text(data, clean_params, text, paths.downloads, paths.scratch, paths.clean)
        summary |= {"monolingual": monolingual, "files": summary["files"] + monolingual.pop("files")}
    else:
        with TableWriter(paths.get_table("monolingual"), PAIR_SCHEMA):  # empty, since `train` depends on the file
            pass
    write_json(paths.text_settings, summary.pop("text_settings"))
    write_json(paths.corpus_summary, summary)
    file_names = {PurePath(location).name for location in data.get_checksums()}
    write_json(paths.corpus_origin, {"synthetic": paths.sample_corpus.name in file_names})
    log_summary(summary, paths)


def inherit_normaliser(model_directory: Path, data: DataParams, params: CleanParams) -> CleanParams:
    """Return `params` with the normaliser options of the model that will be fine-tuned."""
    text = ModelMetadata.load(model_directory).codec.text
    if not is_same_direction(text.languages, (data.source, data.target)):
        raise DragomanError(
            f"The model in train.init_from translates {text.source_language} to {text.target_language}, but data is "
            f"{data.source} to {data.target}. Name a model for these languages, or set train.init_from: null."
        )
    inherited = text.normaliser.to_params()
    for key, value in inherited.items():
        if value != getattr(params, key):
            log_message(f"clean.{key}: {str(value).lower()} (as in the model of train.init_from)")
    return params.model_copy(update=inherited)


def log_summary(summary: dict[str, Any], paths: ProjectPaths) -> None:
    drop_counts, pair_counts = summary["dropped"], summary["pairs"]
    log_message(
        f"Read {summary['read']:,} pairs: kept {pair_counts['train']:,} for training, "
        f"held out {summary['held_out']:,}, dropped {sum(drop_counts.values()):,} "
        f"(listed in {paths.get_table('dropped')})"
    )
    for name, count in drop_counts.items():
        if count:
            log_message(f"{count:>11,}  {name}: {summary['filters'][name]['description']}")
    log_message(f"Valid has {pair_counts['valid']:,} pairs and test has {pair_counts['test']:,}")
    if monolingual := summary.get("monolingual"):
        log_message(
            f"Kept {monolingual['kept']:,} of {monolingual['read']:,} monolingual lines "
            f"(the others are listed in {paths.get_table('monolingual_dropped')})"
        )
    if shared_count := summary["test_pairs_in_valid"]:
        log_message(
            f"{shared_count:,} of test's pairs share a sentence with valid. "
            "For a fair test score, give sets that share none"
        )
