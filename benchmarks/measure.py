"""Measures the time and memory of whole commands, including start-up, and sets up their projects and environments."""

import json
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from benchmarks.corpora import ROOT, WORK_DIRECTORY
from dragoman.cli.scaffold import init_project
from dragoman.files import read_json
from dragoman.params.recipes import format_inline_yaml, use_recipe
from dragoman.process import build_activated_environment

DRAGOMAN_EXECUTABLE = Path(sys.executable).with_name("dragoman")
LOG_FILE = "log.txt"  # in a measured command's working directory
MEMORY_SAMPLING_SECONDS = 0.1
# A command prefix that gives a peer toolkit the settings that Dragoman's training applies to its own process.
PEER_ENVIRONMENT = [
    "env",
    "MALLOC_TRIM_THRESHOLD_=4000000000",
    "MALLOC_MMAP_THRESHOLD_=1000000000",
    "ONEDNN_PRIMITIVE_CACHE_CAPACITY=16384",
    "GOMP_SPINCOUNT=300000",  # OpenMP's default; a peer would otherwise inherit Dragoman's value for loaded machines
]


class ResourceUsage(NamedTuple):
    """The wall time of a command, and the peak memory of its process tree."""

    seconds: float
    resident_gigabytes: float
    private_gigabytes: float  # resident memory without memory-mapped files


def measure_command(command: list[Any], working_directory: Path, **popen_options: Any) -> ResourceUsage:
    """Run `command` with its output in LOG_FILE, and return its resource usage. Exit if it fails."""
    start_time = time.perf_counter()
    peak_resident_bytes = peak_private_bytes = 0
    log_path = working_directory / LOG_FILE
    with log_path.open("w") as log:
        popen_options = {"stdout": log, "stderr": log} | popen_options
        process = subprocess.Popen(command, cwd=working_directory, **popen_options)
        # The thread ends as soon as the process does, whereas polling would add its interval to the time.
        wait_thread = threading.Thread(target=process.wait)
        wait_thread.start()
        while wait_thread.is_alive():
            with suppress(psutil.Error):
                resident_bytes, private_bytes = measure_process_tree_memory(process.pid)
                peak_resident_bytes = max(peak_resident_bytes, resident_bytes)
                peak_private_bytes = max(peak_private_bytes, private_bytes)
            wait_thread.join(MEMORY_SAMPLING_SECONDS)
    if process.returncode:
        sys.exit(f"{command} failed with exit code {process.returncode}:\n{log_path.read_text()}")
    return ResourceUsage(time.perf_counter() - start_time, peak_resident_bytes / 1e9, peak_private_bytes / 1e9)


def measure_process_tree_memory(pid: int) -> tuple[int, int]:
    """Return the resident and the private bytes of a process and its descendants."""
    root = psutil.Process(pid)
    usages = [process.memory_info() for process in [root, *root.children(recursive=True)]]
    resident_bytes = sum(usage.rss for usage in usages)
    shared_bytes = sum(getattr(usage, "shared", 0) for usage in usages)
    return resident_bytes, resident_bytes - shared_bytes


def format_median_and_range(values: Sequence[float], format_spec: str) -> str:
    """Return the median, followed by the range if there are several values."""
    median = f"{statistics.median(values):{format_spec}}"
    if len(values) == 1:
        return median
    return f"{median} ({min(values):{format_spec}} to {max(values):{format_spec}})"


def install_peer(name: str, python_version: str, *requirements: str, no_deps_requirement: str | None = None) -> Path:
    """Install a peer toolkit in a separate virtual environment, and return the path of its interpreter."""
    environment = WORK_DIRECTORY / name
    stamp_file = environment / "installed"
    specification = json.dumps([python_version, requirements, no_deps_requirement])
    if not stamp_file.exists() or stamp_file.read_text() != specification:
        python = shutil.which(f"python{python_version}")
        if not python or subprocess.run([python, "-m", "venv", "--clear", environment], check=False).returncode:
            sys.exit(f"{name} needs Python {python_version}. Put a working python{python_version} on PATH.")
        packages = " ".join([*requirements, no_deps_requirement or ""])
        print(f"Installing {name} on Python {python_version}: {packages}", flush=True)
        pip_install = [environment / "bin/pip", "install", "--quiet"]
        subprocess.run([*pip_install, *requirements], check=True)
        if no_deps_requirement:
            subprocess.run([*pip_install, "--no-deps", no_deps_requirement], check=True)
        stamp_file.write_text(specification)
    return environment / "bin/python"


def create_recipe_project(name: str, recipe: str, *overrides: str) -> Path:
    """Return the directory of a project that persists after the benchmark, so that DVC trains each model once."""
    project = WORK_DIRECTORY / "projects" / name
    init_project(project)
    use_recipe(project / "pipeline/recipes", recipe, overrides, project / "params.yaml")
    return project


def format_data_overrides(data_params: dict[str, Any]) -> list[str]:
    """Return the KEY=VALUE overrides that set `data_params` in the `data` section."""
    return [f"data.{key}={format_inline_yaml(value)}" for key, value in data_params.items()]


def run_dvc_repro(project: Path, *arguments: str, **environment: str) -> ResourceUsage:
    command = [sys.executable, "-m", "dvc", "repro", *arguments]
    return measure_command(command, project, env=build_activated_environment() | environment)


def retrain_model(project: Path) -> ResourceUsage:
    """Run the `train` stage from step 0, even if DVC's run cache or a checkpoint could restore its result."""
    run_dvc_repro(project, "vocabulary")
    shutil.rmtree(project / ".dragoman/checkpoints", ignore_errors=True)
    return run_dvc_repro(project, "--force", "--single-item", "train")


def read_training_summary(project: Path) -> dict[str, Any]:
    return read_json(project / "reports/training/summary.json")


def prepare_project(project: Path, params: dict[str, Any]) -> None:
    """Set up a project whose stages run without DVC, and run the stages before `clean`."""
    shutil.copytree(ROOT / "pipeline", project / "pipeline", dirs_exist_ok=True)
    shutil.copy(ROOT / "dvc.yaml", project)
    empty_sections = {name: {} for name in ("clean", "vocabulary", "model", "train", "decode", "evaluate")}
    (project / "params.yaml").write_text(json.dumps(empty_sections | params))
    for stage in ("check", "download"):
        subprocess.run(build_stage_command(stage), cwd=project, check=True, capture_output=True)


def build_stage_command(stage: str) -> list[str]:
    return [sys.executable, "-m", f"pipeline.{stage}"]
