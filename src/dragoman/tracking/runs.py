"""Publishes one MLflow run for each complete result.

Training opens a run, so that its curves appear live, and the first result from those weights completes it. A
later result from the same weights gets a new run, with the curves replayed. Runs are found by hashes of
their content, so no run id has to pass through the pipeline.
"""

import getpass
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from mlflow.entities import Dataset, DatasetInput, InputTag, Metric, Param, Run, RunTag

from dragoman.files import read_lines, write_lines
from dragoman.locations import remove_secrets
from dragoman.text.addresses import mask_raw_addresses
from dragoman.tracking.models import log_model
from dragoman.tracking.result import RunResult
from dragoman.tracking.store import Store

WEIGHTS_TAG = "dragoman.weights"
RESULT_TAG = "dragoman.result"
REPORTS_TAG = "dragoman.reports"
MAX_PARAM_LENGTH = 6000  # MLflow's limit


def flatten_mapping(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return the leaves of a nested mapping by their dotted keys."""
    flattened: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, Mapping):
            flattened |= flatten_mapping(value, f"{prefix}{key}.")
        else:
            flattened[f"{prefix}{key}"] = value
    return flattened


def format_params(values: Mapping[str, Any]) -> dict[str, str]:
    """Return the params by their dotted keys, formatted as in params.yaml and without credentials."""
    formatted = {}
    for key, value in flatten_mapping(values).items():
        text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        formatted[key] = remove_secrets(text)[:MAX_PARAM_LENGTH]
    return formatted


def build_metrics(values: Mapping[str, Any], step: int) -> list[Metric]:
    timestamp_ms = int(time.time() * 1000)
    return [Metric(key, value, timestamp_ms, step) for key, value in flatten_mapping(values).items()]


def build_curve_metrics(curve: str, point: Mapping[str, float]) -> list[Metric]:
    values = {key: value for key, value in point.items() if key != "step"}
    return build_metrics({curve: values}, int(point["step"]))


def build_dataset_input(split: str, dataset: dict[str, Any]) -> DatasetInput:
    source = json.dumps({"uri": dataset["files"]})
    profile = json.dumps({"num_rows": dataset["pairs"]})
    context = InputTag("mlflow.data.context", "training" if split == "train" else "evaluation")
    return DatasetInput(Dataset(dataset["name"], dataset["sha256"][:8], "local", source, None, profile), [context])


def start_run(store: Store, name: str, root: Path, tags: dict[str, str]) -> str:
    """Create a run with `tags` and tags for its provenance, and return its id."""
    tags = tags | {"mlflow.source.name": "dvc repro", "mlflow.source.type": "LOCAL", **get_git_tags(root)}
    if experiment := os.environ.get("DVC_EXP_NAME"):
        tags["dvc.experiment"] = experiment
    with suppress(KeyError, OSError):  # a container's user may have no name
        tags["mlflow.user"] = getpass.getuser()
    run_id: str = store.client.create_run(store.experiment_id, tags=tags, run_name=name).info.run_id
    return run_id


def get_git_tags(root: Path) -> dict[str, str]:
    """Return tags for the current commit and for whether the code has uncommitted changes."""
    if not (root / ".git").exists():
        return {}

    def run_git(*arguments: str) -> str:
        process = subprocess.run(["git", *arguments], cwd=root, capture_output=True, text=True, check=False)
        return process.stdout.strip() if process.returncode == 0 else ""

    if not (commit := run_git("rev-parse", "HEAD")):
        return {}
    # Params and data are logged separately, and the results that git tracks change with every run.
    changed_code = run_git("--no-optional-locks", "status", "--porcelain", "--", "dvc.yaml", "*.py", "*.jinja")
    return {"mlflow.source.git.commit": commit, "mlflow.source.git.dirty": str(bool(changed_code)).lower()}


def publish_result(store: Store, result: RunResult, root: Path) -> tuple[str, bool]:
    """Return the id of the result's run, and whether this call completed it."""
    client = store.client
    params = format_params(result.params)
    runs = store.find_runs_by_tag(WEIGHTS_TAG, result.weights)
    complete_runs = [run for run in runs if run.data.tags.get(RESULT_TAG) == result.fingerprint]
    pending_runs = [run for run in runs if can_accept_result(run, params)]
    if complete_runs:
        for duplicate in pending_runs:  # training ran again and produced the same weights
            client.delete_run(duplicate.info.run_id)
        run = complete_runs[0]
        log_reports(store, run.info.run_id, result, run.data.tags.get(REPORTS_TAG))
        return run.info.run_id, False

    if pending_runs:
        run_id = pending_runs[0].info.run_id
    else:
        # Tagged on creation, so that the next call finds and completes the run if this one is interrupted.
        run_id = start_run(store, result.name, root, {WEIGHTS_TAG: result.weights})
    log_missing_curves(store, run_id, result.curves)
    client.log_batch(
        run_id,
        metrics=build_metrics(result.metrics, step=0) + build_metrics(result.timings, step=0),
        params=[Param(*item) for item in params.items()],
        tags=[RunTag(*item) for item in result.tags.items()],
    )
    client.update_run(run_id, name=result.name)
    client.log_inputs(run_id, [build_dataset_input(split, dataset) for split, dataset in result.datasets.items()])
    for directory in result.directories:
        log_masked_directory(store, run_id, directory)
    log_model(store, run_id, result.model, root)
    log_reports(store, run_id, result)
    client.set_terminated(run_id)
    client.set_tag(run_id, RESULT_TAG, result.fingerprint)  # last, because it marks the run as complete
    return run_id, True


def can_accept_result(run: Run, params: dict[str, str]) -> bool:
    """Return whether the run has no result and no param that conflicts with `params`. MLflow params are immutable."""
    return RESULT_TAG not in run.data.tags and run.data.params.items() <= params.items()


def log_missing_curves(store: Store, run_id: str, curves: dict[str, list[dict[str, float]]]) -> None:
    logged_metrics = store.client.get_run(run_id).data.metrics
    for curve, points in curves.items():
        if not any(key.startswith(f"{curve}.") for key in logged_metrics):
            metrics = [metric for point in points for metric in build_curve_metrics(curve, point)]
            store.client.log_batch(run_id, metrics=metrics)


def log_masked_directory(store: Store, run_id: str, directory: Path) -> None:
    """Log text files with e-mail addresses masked, which a user-supplied valid or test set may contain."""
    with tempfile.TemporaryDirectory() as masked_directory:
        for file in directory.iterdir():
            write_lines(Path(masked_directory, file.name), map(mask_raw_addresses, read_lines(file)))
        store.client.log_artifacts(run_id, masked_directory, directory.name)


def log_reports(store: Store, run_id: str, result: RunResult, logged_fingerprint: str | None = None) -> None:
    """Upload the reports, unless logged_fingerprint shows that the run already has these versions."""
    if result.reports_fingerprint != logged_fingerprint:
        for path in result.reports:
            store.client.log_artifact(run_id, str(path))
        store.client.set_tag(run_id, REPORTS_TAG, result.reports_fingerprint)
