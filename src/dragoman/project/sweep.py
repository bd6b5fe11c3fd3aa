"""`dragoman sweep` runs a grid of DVC experiments, and `dragoman adopt` copies one's params into the project."""

import copy
import itertools
import math
import re
import secrets
import subprocess
import sys
from dataclasses import dataclass
from typing import Any

from dragoman.console import format_table, log_message
from dragoman.errors import DragomanError, get_first_line
from dragoman.evaluation.comparison import validate_comparable
from dragoman.files import back_up_file, replace_atomically
from dragoman.params.base import parse_yaml, read_mapping
from dragoman.params.decode import BEAM_KEYS
from dragoman.params.recipes import apply_override, format_inline_yaml
from dragoman.params.schema import Params
from dragoman.process import build_activated_environment
from dragoman.project.paths import ProjectPaths
from dragoman.tracking.lookup import RunFinder

MAX_RUNS = 1000
# DVC writes the project's path into each experiment's config, with configobj's default encoding, which is ASCII.
DVC_LAUNCH_SCRIPT = """
import functools, runpy
from configobj import ConfigObj
ConfigObj.__init__ = functools.partialmethod(ConfigObj.__init__, default_encoding="utf-8")
runpy.run_module("dvc", run_name="__main__")
"""
RANKING_FOOTER = (
    "Ranked by BLEU on valid. `dragoman compare ID ID` tests a difference, and `dragoman adopt NAME` adopts a run."
)

Settings = dict[str, Any]  # param values by their dotted keys


@dataclass
class Trial:
    """One point of the grid, and the result of running it."""

    settings: Settings
    run_id: str = ""
    experiment_name: str = ""
    error_message: str = ""


def run_sweep(project: ProjectPaths, axes: list[str]) -> None:
    """Run an experiment for each point of the grid, and print the ranking even after a failure or an interrupt."""
    head_check = subprocess.run(["git", "rev-parse", "HEAD"], cwd=project.root, capture_output=True, check=False)
    if head_check.returncode:
        raise DragomanError("DVC experiments need a git commit. Run `git init`, `git add .` and `git commit`.")
    values = read_mapping(project.params)
    trials = [Trial(settings, error_message=find_params_error(values, settings)) for settings in expand_grid(axes)]
    if all(trial.error_message for trial in trials):
        raise DragomanError(trials[0].error_message)
    try:
        for number, trial in enumerate(trials, start=1):
            log_message(f"\nRun {number} of {len(trials)}: {' '.join(format_overrides(trial.settings))}")
            if trial.error_message:
                log_message(f"Error: {trial.error_message}")
            else:
                run_experiment(project, trial, values)
    finally:
        print(f"\n{format_ranking(project, trials)}")
    if failed_count := sum(bool(trial.error_message) for trial in trials):
        raise DragomanError(f"{failed_count} of {len(trials)} runs failed.")


def expand_grid(axes: list[str]) -> list[Settings]:
    """Return the Cartesian product of the axes, each of which has the form KEY=VALUE,VALUE."""
    values_by_key: dict[str, list[Any]] = {}
    for axis in axes:
        key, _, value_list = axis.partition("=")
        if not value_list or key in values_by_key:
            raise DragomanError(f"Write {axis!r} as section.key=value,value with each key once: decode.beam_size=1,4.")
        values_by_key[key] = parse_yaml(f"[{value_list}]", f"The values of {key}")
    run_count = math.prod(map(len, values_by_key.values()))
    if run_count > MAX_RUNS:
        raise DragomanError(f"This grid has {run_count:,} runs, and the limit is {MAX_RUNS:,}. Sweep fewer values.")
    return [dict(zip(values_by_key, values, strict=True)) for values in itertools.product(*values_by_key.values())]


def format_overrides(settings: Settings) -> list[str]:
    return [f"{key}={format_inline_yaml(value)}" for key, value in settings.items()]


def find_params_error(values: dict[str, Any], settings: Settings) -> str:
    """Return the validation error of `values` with the settings applied, or "" if they are valid."""
    values = copy.deepcopy(values)
    try:
        for override in format_overrides(settings):
            apply_override(values, override)
        Params.parse(values)
    except DragomanError as error:
        return f"{get_first_line(error)}."
    return ""


def format_hydra_value(value: Any) -> str:
    """Format a value in the grammar of DVC's `-S`, where a bare comma or bracket would be syntax."""
    if isinstance(value, list):
        return f"[{','.join(map(format_hydra_value, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{format_hydra_value(item)}" for key, item in value.items()) + "}"
    if isinstance(value, str):
        return '"' + value.replace('"', r"\"") + '"'
    return format_inline_yaml(value)


def list_settings(values: dict[str, Any]) -> Settings:
    """Return every param by its dotted key, with defaults for those that are omitted."""
    return {
        f"{name}.{key}": (values.get(name) or {}).get(key, field.default)
        for name, section in Params.model_fields.items()
        for key, field in section.annotation.model_fields.items()  # type: ignore[union-attr]
    }


def run_experiment(project: ProjectPaths, trial: Trial, initial_values: dict[str, Any]) -> None:
    """Run the trial as a DVC experiment, and record its run id or its error in `trial`.

    DVC rereads params.yaml for each experiment, so any param that no longer has its initial value is overridden too.
    """
    expected = list_settings(initial_values) | trial.settings
    if expected["decode.method"] == "auto" and any(f"decode.{key}" in trial.settings for key in BEAM_KEYS):
        expected["decode.method"] = "beam"  # or the trial with the default values might decode with mbr
    current = list_settings(read_mapping(project.params))
    trial.experiment_name = f"sweep-{secrets.token_hex(3)}"
    arguments = ["exp", "run", "--temp", "--name", trial.experiment_name]
    for key, value in expected.items():
        if key in trial.settings or value != current[key]:
            # Set to null first, or a mapping would be merged into the current one.
            arguments += [f"--set-param=++{key}=null", f"--set-param=++{key}={format_hydra_value(value)}"]
    exit_code, log = run_dvc(project, arguments)
    # Both patterns match Dragoman's messages: that of `track`, and that of a stage's error.
    run_ids = re.findall(r"MLflow run (\w{32})", log)
    if exit_code or not run_ids:
        errors = re.findall(r"(?mi)^error: (.*)", log)
        trial.error_message = errors[0] if errors else f"DVC exited with {exit_code}"
        return
    trial.run_id = run_ids[-1]
    used_values = parse_yaml(read_experiment_params(project, trial.experiment_name), "params.yaml")
    if list_settings(used_values) != expected:
        trial.error_message = "params.yaml was edited just as this run began. Sweep these values again."


def run_dvc(project: ProjectPaths, arguments: list[str]) -> tuple[int, str]:
    """Run DVC and echo its output. Return its exit code and that output."""
    log = ""
    with subprocess.Popen(
        [sys.executable, "-c", DVC_LAUNCH_SCRIPT, *arguments],
        cwd=project.root,
        env=build_activated_environment(),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            log_message(line.rstrip())
            log += line
    return process.returncode, log


def format_ranking(project: ProjectPaths, trials: list[Trial]) -> str:
    """Return a table of the successful trials, by descending BLEU if they are comparable, and the failures."""
    finder = RunFinder(project.root)
    successful_trials = [trial for trial in trials if trial.run_id and not trial.error_message]
    runs = {trial.run_id: finder.find_run(trial.run_id) for trial in successful_trials}
    footer = RANKING_FOOTER
    try:
        if runs:
            validate_comparable([finder.load_system(run, "valid") for run in runs.values()])
        successful_trials.sort(key=lambda trial: -runs[trial.run_id].data.metrics["valid.bleu"])
    except DragomanError as error:
        footer = f"Not ranked: {error}"

    rows = [[*trials[0].settings, "valid BLEU", "valid chrF", "Run id", "Experiment"]]
    for trial in successful_trials:
        metrics = runs[trial.run_id].data.metrics
        bleu = f"{metrics['valid.bleu']:.2f} ± {metrics['valid.bleu_ci']:.2f}"
        chrf = f"{metrics['valid.chrf']:.2f}"
        values = map(format_inline_yaml, trial.settings.values())
        rows.append([*values, bleu, chrf, trial.run_id[:8], trial.experiment_name])
    failures = [
        f"Failed: {' '.join(format_overrides(trial.settings))}: {trial.error_message}"
        for trial in trials
        if trial.error_message
    ]
    return "\n".join([format_table(rows), *failures, footer])


def read_experiment_params(project: ProjectPaths, name: str) -> bytes:
    """Return an experiment's params.yaml. DVC stores each experiment as a commit under refs/exps."""
    list_command = ["git", "for-each-ref", "--sort=-committerdate", "--format=%(refname)", "refs/exps"]
    refs = subprocess.run(list_command, cwd=project.root, capture_output=True, text=True, check=False).stdout.split()
    matching_refs = [ref for ref in refs if ref.endswith(f"/{name}")]
    if not matching_refs:
        raise DragomanError(f"There is no experiment {name!r}. `dvc exp list --all-commits` lists them.")
    show_command = ["git", "show", f"{matching_refs[0]}:./params.yaml"]
    return subprocess.run(show_command, cwd=project.root, capture_output=True, check=True).stdout


def adopt_experiment(project: ProjectPaths, name: str) -> None:
    """Replace only params.yaml. `dvc exp apply` would also revert every other file that git tracks."""
    params = read_experiment_params(project, name)
    if params != project.params.read_bytes():
        log_message(f"Your params.yaml is kept as {back_up_file(project.params).name}.")
        with replace_atomically(project.params) as temporary_file:
            temporary_file.write_bytes(params)
    log_message(
        f"params.yaml now holds the params of {name}. `dvc repro` restores its outputs, or reruns what has changed."
    )
