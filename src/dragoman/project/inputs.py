"""What the params name outside the pipeline: the user's files, additional test sets, and a model to start from."""

import functools
import itertools
import shlex
from pathlib import Path

from dragoman.errors import DragomanError
from dragoman.files import read_json
from dragoman.formats.directories import expand_location, is_file_set
from dragoman.locations import is_url, remove_secrets, resolve_local_path
from dragoman.models import CONFIG_FILE, WEIGHTS_FILE
from dragoman.models.hub import is_public_model, resolve_public_model, resolve_translator
from dragoman.models.metadata import explain_corruption
from dragoman.params.base import ParamsFile, read_mapping
from dragoman.params.clean import CleanParams
from dragoman.params.data import DataParams
from dragoman.params.evaluate import EvaluateParams
from dragoman.params.languages import is_same_direction
from dragoman.params.model import ModelParams
from dragoman.params.train import TrainParams
from dragoman.project.paths import ProjectPaths
lazy from dragoman.corpus.download import fetch_file
lazy from dragoman.formats.archives import InputFile

# The files of the start model that each stage reads. For example, `clean` reads its normaliser from config.json.
START_MODEL_FILES = {"clean": CONFIG_FILE, "test_sets": CONFIG_FILE, "vocabulary": "vocabulary.*", "train": "*.*"}


def list_test_sets(params: ParamsFile) -> dict[str, DataParams]:
    """Return each set of evaluate.test_sets as a corpus in the project's languages."""
    data = params.parse_section(DataParams)
    test_sets = params.parse_section(EvaluateParams).test_sets
    return {name: data.replace_sources(sources) for name, sources in test_sets.items()}


def locate_input_file(location: str, paths: ProjectPaths) -> InputFile:
    """Return the local file for a path or a URL. A URL is downloaded unless the cache has it."""
    path = fetch_file(location, None, paths.download_cache) if is_url(location) else resolve_local_path(location)
    return InputFile(path, remove_secrets(location))


def get_languages(params: ParamsFile) -> tuple[str, str]:
    data = params.parse_section(DataParams)
    return data.source, data.target


def resolve_start_model(params: ParamsFile, paths: ProjectPaths) -> Path | None:
    """Return the model directory that train.init_from names. No other function interprets that param."""
    location = params.parse_section(TrainParams).init_from
    if not location:
        return None
    if is_public_model(location):
        return resolve_public_model(location, get_languages(params), paths.home)
    directory = resolve_local_path(location)
    if is_in_stage_output(directory, paths):
        candidates = (f"models/start{number or ''}" for number in itertools.count())
        unused = next(name for name in candidates if not resolve_local_path(name).exists())
        raise DragomanError(
            f"train.init_from names {location}, a stage's output, which DVC deletes before the stage runs. "
            f"Copy it with `cp -r {shlex.quote(location)} {unused}`, and set train.init_from: {unused}."
        )
    for nested_weights in directory.glob(f"*/{WEIGHTS_FILE}"):  # `cp -r` nests a model in an existing directory
        raise DragomanError(
            f"train.init_from names {location}, which has another model inside it, {nested_weights.parent.name}. "
            "Move that one out, and name the one to start from."
        )
    if not (directory / CONFIG_FILE).is_file():
        raise DragomanError(
            f"train.init_from names {location}, which is not a model directory. Name a copy of {paths.translator}."
        )
    return directory


def resolve_baseline_models(params: ParamsFile, paths: ProjectPaths) -> dict[str, Path]:
    """Return the model directory of each baseline that is a model."""
    return {
        name: resolve_named_model(f"evaluate.baselines.{name}", location, params, paths)
        for name, location in params.parse_section(EvaluateParams).baseline_models.items()
    }


def resolve_teachers(params: ParamsFile, paths: ProjectPaths) -> list[Path]:
    locations = params.parse_section(TrainParams).teachers
    return [resolve_named_model("train.teachers", location, params, paths) for location in locations]


def resolve_named_model(key: str, location: str, params: ParamsFile, paths: ProjectPaths) -> Path:
    """Return the directory of a model that translates as it is. `key` is the param that names it."""
    languages = get_languages(params)
    directory = resolve_translator(location, languages, paths.home)
    if not (directory / CONFIG_FILE).is_file() or is_in_stage_output(directory, paths):
        raise DragomanError(
            f"{key} names {location}, which is not a model directory outside the stages' outputs. "
            f"Name a copy of {paths.translator}, or hf://NAME."
        )
    with explain_corruption(directory):
        text = read_json(directory / CONFIG_FILE)["text"]
        model_languages = text["source_language"], text["target_language"]
    if not is_same_direction(model_languages, languages):
        raise DragomanError(
            f"{key} names {location}, which translates {' to '.join(model_languages)}. "
            f"Name a model for {' to '.join(languages)}."
        )
    return directory


def list_parent_models(params: ParamsFile, paths: ProjectPaths) -> list[Path]:
    """Return the start model and the teachers, whose training data reaches the new model."""
    return [*filter(None, [resolve_start_model(params, paths)]), *resolve_teachers(params, paths)]


def has_synthetic_pairs(params: ParamsFile) -> bool:
    return bool(params.parse_section(DataParams).monolingual or params.parse_section(TrainParams).teachers)


def list_input_models(stage: str, params: ParamsFile, paths: ProjectPaths) -> dict[str, Path]:
    """Return the models that a stage reads from a cache, or of which it reads every file."""
    if stage == "evaluate":
        return resolve_baseline_models(params, paths)
    location = params.parse_section(TrainParams).init_from if stage in START_MODEL_FILES else None
    models = {}
    if location and is_public_model(location) and (directory := resolve_start_model(params, paths)):
        models["start"] = directory
    if stage in ("train", "test_sets"):
        models |= {f"teacher {index}": teacher for index, teacher in enumerate(resolve_teachers(params, paths))}
    return models


def is_in_stage_output(path: Path, paths: ProjectPaths) -> bool:
    outputs = list_stage_outputs(paths.dvc_file.absolute(), paths.dvc_file.stat().st_mtime_ns, paths.root.resolve())
    path = path.resolve()
    return not outputs.isdisjoint([path, *path.parents])


@functools.cache  # a directory may have thousands of files to check
def list_stage_outputs(dvc_file: Path, modification_time: int, root: Path) -> frozenset[Path]:
    outputs = (output for stage in read_mapping(dvc_file)["stages"].values() for output in stage.get("outs", []))
    names = (output if isinstance(output, str) else next(iter(output)) for output in outputs)  # a mapping has options
    return frozenset((root / name).resolve() for name in names)


def list_plugin_files(stage: str, params: ParamsFile) -> list[str]:
    """Return the project's own Python files that a stage runs."""
    if stage == "clean":
        return params.parse_section(CleanParams).filters
    if stage == "train" and (location := params.parse_section(ModelParams).architecture_file):
        return [location]
    return []


def expand_file_sets(checksums: dict[str, str | None]) -> dict[str, str | None]:
    """Replace each directory or glob pattern with its files, so that a new file changes the fingerprint."""
    files: dict[str, str | None] = {}
    for location, sha256 in checksums.items():
        if sha256 and is_file_set(location):
            raise DragomanError(f"{location} is a directory or a pattern, which has no sha256. Remove that key.")
        files |= {file: sha256 or files.get(file) for file in expand_location(location)}
    return files


def list_input_files(stage: str, params: ParamsFile, paths: ProjectPaths) -> dict[str, str | None]:
    """Map each path or URL that a stage reads, and that dvc.yaml cannot name, to its required SHA-256 or None."""
    files: dict[str, str | None] = {}
    if stage == "download":
        files |= params.parse_section(DataParams).get_url_checksums()
    elif stage == "clean":
        checksums = params.parse_section(DataParams).get_checksums()
        files |= expand_file_sets({location: sha256 for location, sha256 in checksums.items() if not is_url(location)})
        files |= dict.fromkeys(list_plugin_files(stage, params))  # whole, since reports quote their docstrings
    elif stage == "test_sets":
        for test_set in list_test_sets(params).values():
            files |= expand_file_sets(test_set.get_checksums())
    elif stage == "train":
        files |= dict.fromkeys(params.parse_section(ModelParams).vector_files)
    elif stage == "evaluate":
        files |= dict.fromkeys(params.parse_section(EvaluateParams).files)
    is_fine_tuning = stage in START_MODEL_FILES and "start" not in list_input_models(stage, params, paths)
    if is_fine_tuning and (directory := resolve_start_model(params, paths)):
        location = params.parse_section(TrainParams).init_from  # as written, so that a copy has the same fingerprint
        model_files = sorted(filter(Path.is_file, directory.glob(START_MODEL_FILES[stage])))
        files |= dict.fromkeys(f"{location}/{file.name}" for file in model_files)
    return files
