"""Interrupts `dvc repro` with a signal at random times, reruns it, and compares with an uninterrupted run."""

import argparse
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchmarks.corpora import WORK_DIRECTORY
from benchmarks.measure import create_recipe_project
from dragoman.files import hash_file, read_json
from dragoman.params.base import read_mapping
from dragoman.process import build_activated_environment, count_usable_cores
from dragoman.tracking.store import Store

OVERRIDES = (
    "model.width=64",
    "model.encoder_layers=1",
    "model.decoder_layers=1",
    "data.valid=20",
    "data.test=20",
    "train.steps=120",
    "train.validate_every=50",
)
SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGKILL)


class Fault(NamedTuple):
    """A signal to send `delay_seconds` after `stage` starts, either to DVC or to its process group."""

    stage: str
    delay_seconds: float
    signal_number: signal.Signals
    targets_group: bool

    def __str__(self) -> str:
        recipient = "the process group" if self.targets_group else "dvc"
        return f"{self.signal_number.name} to {recipient}, {self.delay_seconds:.2f} s into {self.stage}"


def start_repro(project: Path) -> subprocess.Popen[str]:
    environment = build_activated_environment() | {"OMP_NUM_THREADS": "1", "PYTHONUNBUFFERED": "1"}
    return subprocess.Popen(
        ["dvc", "repro"],
        cwd=project,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores SIGINT
    )


def read_final_state(project: Path) -> dict[str, object]:
    """Return the results that an interruption must not change."""
    store = Store.open(project)
    runs = store.client.search_runs([store.experiment_id])
    return {
        "scores": read_json(project / "reports/metrics.json"),
        "weights": hash_file(project / "models/translator/weights.safetensors"),
        "finished runs": [run.data.metrics.get("test.bleu") for run in runs if run.info.status == "FINISHED"],
        "open runs": sum(run.info.status == "RUNNING" for run in runs),
        "checkpoints": len(list(project.rglob("*.ckpt"))),
    }


def time_stages(project: Path) -> dict[str, float]:
    """Run the pipeline without interruption, and return each stage's seconds, including DVC's overhead."""
    start_times = {}
    with start_repro(project) as process:
        for line in process.stdout or ():
            if line.startswith("Running stage"):
                stage = line.split("'")[1]
                start_times[stage] = time.monotonic()
    end_times = [*list(start_times.values())[1:], time.monotonic()]
    return {stage: end_time - start_times[stage] for stage, end_time in zip(start_times, end_times, strict=True)}


def sample_faults(stages: list[str], stage_seconds: dict[str, float], fault_count: int, seed: int) -> list[Fault]:
    """Return two faults for each stage, and then faults in random stages, weighted by `stage_seconds`."""
    generator = random.Random(seed)
    random_stages = generator.choices(list(stage_seconds), list(stage_seconds.values()), k=fault_count)
    fault_stages = (2 * stages + random_stages)[:fault_count]
    signal_numbers = generator.choices(SIGNALS, k=fault_count)
    faults = []
    for stage, signal_number in zip(fault_stages, signal_numbers, strict=True):
        delay_seconds = generator.uniform(0, stage_seconds[stage])
        targets_group = signal_number == signal.SIGINT or generator.random() < 0.5
        faults.append(Fault(stage, delay_seconds, signal_number, targets_group))
    return faults


def inject_fault(project: Path, fault: Fault) -> str | None:
    """Interrupt `dvc repro` and rerun it. Return the rerun's log if it fails."""
    interrupted_run = start_repro(project)
    next(line for line in interrupted_run.stdout or () if line.startswith(f"Running stage '{fault.stage}'"))
    time.sleep(fault.delay_seconds)
    send_signal = os.killpg if fault.targets_group else os.kill
    send_signal(interrupted_run.pid, fault.signal_number)
    interrupted_run.wait()  # only for DVC, so that an orphaned stage may overlap with the rerun
    rerun = start_repro(project)
    log, _ = rerun.communicate()
    interrupted_run.communicate()
    return log if rerun.returncode else None


def run_trials(trial_count: int, seed: int, directory: Path) -> bool:
    """Return whether every trial ends in the same state as an uninterrupted run."""
    template = create_recipe_project("faults", "sample", *OVERRIDES)
    reference_project = Path(shutil.copytree(template, directory / "reference"))
    stage_seconds = time_stages(reference_project)
    expected = read_final_state(reference_project)
    stages = list(read_mapping(template / "dvc.yaml")["stages"])
    faults = sample_faults(stages, stage_seconds, trial_count, seed)

    def find_differences(project: Path) -> dict[str, object]:
        return {key: value for key, value in read_final_state(project).items() if value != expected[key]}

    def run_trial(index: int, fault: Fault) -> bool:
        project = Path(shutil.copytree(template, directory / str(index)))
        failure = inject_fault(project, fault) or find_differences(project)
        print(f"{fault}: {failure or 'passed'}", flush=True)
        shutil.rmtree(project)
        return not failure

    with ThreadPoolExecutor(count_usable_cores()) as pool:
        passed_count = sum(pool.map(run_trial, range(trial_count), faults))
    signal_counts = dict(Counter(fault.signal_number.name for fault in faults))
    print(f"{passed_count} of {trial_count} trials matched the uninterrupted run; {signal_counts}")
    return passed_count == trial_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        if not run_trials(arguments.trials, arguments.seed, Path(directory)):
            sys.exit(1)


if __name__ == "__main__":
    main()
