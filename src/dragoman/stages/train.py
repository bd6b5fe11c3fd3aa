"""Trains a model, and writes the outputs only once training has ended."""

import os
import shlex
import sys
from contextlib import redirect_stderr
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dragoman import hardware
from dragoman.errors import explain_out_of_memory, retry_while_disk_is_full
from dragoman.files import hash_file, write_csv, write_json, write_lines
from dragoman.locks import lock_directory
from dragoman.models import WEIGHTS_FILE
from dragoman.models.serialization import Model
from dragoman.params.base import ParamsFile
from dragoman.project.inputs import has_synthetic_pairs
from dragoman.project.paths import ProjectPaths
from dragoman.project.provenance import build_logged_params, get_run_name, read_used_params
from dragoman.project.runner import (
    FINISHED_MARKER,
    get_checkpoint_directory,
    get_declared_params,
    remove_stale_checkpoints,
    verify_inputs,
)
from dragoman.stages.train_setup import TrainingSetup
from dragoman.tracking.live import LiveRun
from dragoman.training import distributed
from dragoman.training.callbacks import TrainingHooks
from dragoman.training.fit import (
    TrainingResult,
    summarise_network,
)
lazy from dragoman.stages.synthesis import build_training_pairs

RUN_ID_FILE = "mlflow-run"  # in the checkpoint directory
SAMPLES_FILE = "samples.txt"
MEMORY_ADVICE = (
    "Lower train.batch_tokens, and raise train.accumulate to keep the step; or lower model.size or model.width."
)
EDIT_ADVICE = "Undo the edit and `dvc repro` will use the finished training, or keep it to train anew."


def train_model(params: ParamsFile, paths: ProjectPaths) -> None:
    torchrun_arguments = os.environ.get("DRAGOMAN_TORCHRUN")
    if torchrun_arguments and not distributed.is_under_torchrun():
        locate_training_pairs(params, paths)  # its steps run in one process, and the ranks then find them cached
        distributed.launch_torchrun(shlex.split(torchrun_arguments), "pipeline.train")
        return
    with (
        Path(os.devnull).open("w") as null_device,
        redirect_stderr(sys.stderr if distributed.is_rank_zero() else null_device),
        explain_out_of_memory(MEMORY_ADVICE),
    ):
        train_in_this_process(params, paths)


def locate_training_pairs(params: ParamsFile, paths: ProjectPaths) -> Path:
    """Return the directory of the token arrays, after adding any synthetic pairs."""
    return build_training_pairs(params, paths) if has_synthetic_pairs(params) else paths.vocabulary


def train_in_this_process(params: ParamsFile, paths: ProjectPaths) -> None:
    hardware.tune_process_for_training()
    if hardware.choose_device().type == "cpu":
        hardware.limit_memory_to_physical()
    checkpoints = get_checkpoint_directory(params, paths)
    setup = TrainingSetup(params, paths, locate_training_pairs(params, paths), checkpoints)
    if not distributed.is_rank_zero():
        setup.fit(TrainingHooks())
        return
    with (
        lock_directory(checkpoints),
        start_live_run(params, paths, setup.resolved, checkpoints, setup.device.type) as run,
    ):
        remove_stale_checkpoints(paths)
        samples_artifact = f"{paths.training_report.name}/{SAMPLES_FILE}"
        result = setup.fit(TrainingHooks(run.log_point, lambda text: run.log_text(text, samples_artifact)))
        retry_while_disk_is_full(lambda: write_outputs(setup.model, result, setup.details, paths))
        # Before the run is marked as finished, which would let the next `dvc repro` delete its checkpoint.
        verify_inputs("train", paths, EDIT_ADVICE)
        run.finish(hash_file(paths.trained_model / WEIGHTS_FILE))
        (checkpoints / FINISHED_MARKER).touch()


def start_live_run(
    params: ParamsFile, paths: ProjectPaths, resolved: dict[str, Any], checkpoints: Path, device_type: str
) -> LiveRun:
    used_params = read_used_params(paths, get_declared_params("train", params, paths))
    logged_params = build_logged_params(used_params)
    del logged_params["decode"], logged_params["evaluate"]
    # MLflow never changes a param, and a run that resumes on another device may end in another precision.
    logged_params["resolved"] = {key: value for key, value in resolved.items() if key != "train.precision"}
    name = get_run_name(used_params, paths)
    return LiveRun(paths.home, name, logged_params, checkpoints / RUN_ID_FILE, uses_gpu=device_type == "cuda")


def write_outputs(model: Model, result: TrainingResult, details: dict[str, Any], paths: ProjectPaths) -> None:
    model.save(paths.trained_model)
    for name, points in result.curves.items():
        write_csv(paths.training_report / f"{name}.csv", points)
    summary = details | asdict(result)
    write_lines(paths.training_report / SAMPLES_FILE, [summary.pop("samples")])
    write_json(paths.training_summary, summary)
    write_lines(paths.training_report / "model.txt", [summarise_network(model.network)])
