"""Which params made the outputs that are on disk, and the name of their MLflow run."""

from typing import Any

from dragoman.files import read_json
from dragoman.params.base import read_mapping
from dragoman.params.recipes import build_run_name
from dragoman.params.schema import Params
from dragoman.project.paths import ProjectPaths
from dragoman.text.normalisation import TextSettings

# In fine-tuning, the start model decides every other key of these sections.
NOT_INHERITED_KEYS = {"vocabulary": "drills", "model": "dropout"}


def read_used_params(paths: ProjectPaths, training_sections: dict[str, Any] | None = None) -> Params:
    """Return the params in dvc.lock, since params.yaml may have been edited after their stages ran.

    While `train` runs, pass its own sections: its entry in dvc.lock, and those of later stages, are outdated.
    """
    sections: dict[str, Any] = {}
    for name, stage in read_mapping(paths.lock_file)["stages"].items():
        if not training_sections or name in ("clean", "vocabulary"):
            sections |= stage.get("params", {}).get(paths.params.name, {})
    sections |= training_sections or {}
    params = Params.parse(sections)
    if not params.train.init_from:
        return params
    # The start model overrides these, so their values in params.yaml say nothing about the run.
    normaliser = TextSettings.from_dict(read_json(paths.text_settings)).normaliser
    sections["clean"] = params.clean.model_dump() | normaliser.to_params()
    for section, key in NOT_INHERITED_KEYS.items():
        sections[section] = getattr(params, section).model_dump(include={key})
    return Params.parse(sections)


def build_logged_params(params: Params) -> dict[str, Any]:
    """Return the params as MLflow shows them: with all defaults, except those of each corpus source."""
    values = params.model_dump()
    non_defaults = params.model_dump(exclude_defaults=True)
    values["data"] |= non_defaults["data"]
    values["evaluate"] |= non_defaults.get("evaluate", {})
    if params.train.init_from:
        for section, key in NOT_INHERITED_KEYS.items():
            values[section] = dict.fromkeys(values[section], "inherited") | {key: values[section][key]}
    return values


def get_run_name(params: Params, paths: ProjectPaths) -> str:
    label = " (synthetic)" if read_json(paths.corpus_origin)["synthetic"] else ""
    return build_run_name(params, paths.recipes) + label
