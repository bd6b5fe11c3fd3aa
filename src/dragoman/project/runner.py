"""Runs a stage so that DVC cannot record a result that its inputs did not produce.

DVC hashes a stage's inputs after it has run. An edit in the meantime would go into dvc.lock and the run cache as if
the stage had used it.
"""

import gc
import os
import signal
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from dragoman.errors import DragomanError, exit_on_error
from dragoman.files import hash_value, read_json
from dragoman.locations import is_url, resolve_local_path
from dragoman.locks import remove_unlocked_directories
from dragoman.params.base import ParamsFile, read_mapping
from dragoman.plugins import explain_plugin_error
from dragoman.process import stop_with_parent
from dragoman.project import startup
from dragoman.project.fingerprints import compute_fingerprint, hash_file_cached, list_fingerprinted_stages
from dragoman.project.inputs import list_input_files
from dragoman.project.paths import ProjectPaths

FINGERPRINT_LABEL = "its code or input files"
FINISHED_MARKER = "finished"  # in a checkpoint directory
KEPT_UNFINISHED_TRAININGS = 3

Stage = Callable[[ParamsFile, ProjectPaths], None]

initial_snapshots: dict[str, dict[str, Any]] = {}


def run_stage(name: str, stage: Stage) -> None:
    """Call the stage's function in the working directory, and report any error without a traceback."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # so that `finally` blocks run
    if "DVC_STAGE" in os.environ:  # a signal that ends DVC does not reach its stage
        stop_with_parent(startup.DVC_PID)
    paths = get_stage_paths()
    sys.path.append(str(paths.home.absolute()))  # a temporary copy of a project lacks its untracked modules
    gc.freeze()  # the loaded libraries hold no garbage that is worth a scan
    gc.enable()
    try:
        with exit_on_error(), explain_plugin_error():
            run_with_unchanged_inputs(name, stage, paths)
    except SystemExit as error:
        startup.exit_codes.append(error.code if isinstance(error.code, int) else int(error.code is not None))
        raise
    startup.exit_codes.append(0)


def get_stage_paths() -> ProjectPaths:
    return ProjectPaths(Path(), home=Path(os.environ.get("DRAGOMAN_PROJECT", ".")))


def run_with_unchanged_inputs(name: str, stage: Stage, paths: ProjectPaths) -> None:
    params = ParamsFile(paths.params)
    if name not in list_fingerprinted_stages(paths):  # such a stage always runs
        stage(params, paths)
        return
    initial_snapshots[name] = take_snapshot(name, params, paths)
    if initial_snapshots[name][FINGERPRINT_LABEL] != read_json(paths.get_fingerprint_file(name)):
        raise DragomanError(f"The code or an input file of `{name}` changed after `check` ran. Run `dvc repro`.")
    stage(params, paths)
    verify_inputs(name, paths)


def verify_inputs(name: str, paths: ProjectPaths, advice: str = "Run `dvc repro` again.") -> None:
    """Raise if the running stage's inputs have changed since it began."""
    before = initial_snapshots[name]
    after = take_snapshot(name, ParamsFile(paths.params), paths)
    if changed := [label for label in before | after if before.get(label) != after.get(label)]:
        raise DragomanError(
            f"There was an edit to {' and '.join(changed)} while `{name}` ran, so its result is not recorded. {advice}"
        )


def take_snapshot(name: str, params: ParamsFile, paths: ProjectPaths) -> dict[str, Any]:
    """Return the state of each of a stage's inputs, under a label for error messages."""
    snapshot: dict[str, Any] = {FINGERPRINT_LABEL: compute_fingerprint(name, params, paths)}
    for section, values in get_declared_params(name, params, paths).items():
        snapshot[f"`{section}` in params.yaml"] = values
    local_inputs = [location for location in list_input_files(name, params, paths) if not is_url(location)]
    for file in [*list_declared_files(name, paths), *map(resolve_local_path, local_inputs)]:
        snapshot[str(file)] = file.stat().st_size, file.stat().st_mtime_ns
    return snapshot


def get_declared_params(name: str, params: ParamsFile, paths: ProjectPaths) -> dict[str, Any]:
    """Return the sections of params.yaml that dvc.yaml lists for the stage."""
    sections = read_mapping(paths.dvc_file)["stages"][name].get("params", [])
    return {section: params.values.get(section) for section in sections}


def list_declared_files(name: str, paths: ProjectPaths) -> list[Path]:
    """Return the files in the `deps` that dvc.yaml lists for the stage."""
    dependencies = [paths.root / path for path in read_mapping(paths.dvc_file)["stages"][name]["deps"]]
    return [file for path in dependencies for file in (path, *path.rglob("*")) if file.is_file()]


def get_checkpoint_directory(params: ParamsFile, paths: ProjectPaths) -> Path:
    """Return a directory outside DVC's outputs, named by a hash of all that the `train` stage depends on."""
    # The token arrays can have gigabytes, and a small file beside them holds their hashes.
    files = [file for file in list_declared_files("train", paths) if file.suffix not in (".ids", ".offsets")]
    file_hashes = {file.as_posix(): hash_file_cached(file, paths.hash_cache) for file in files}
    return paths.checkpoints / hash_value([get_declared_params("train", params, paths), file_hashes])[:16]


def remove_stale_checkpoints(paths: ProjectPaths) -> None:
    """Remove finished and old trainings. `train` must not call this after it finishes, until DVC has recorded that."""

    def is_finished_or_empty(directory: Path) -> bool:
        return (directory / FINISHED_MARKER).exists() or not any(directory.glob("*.ckpt"))

    remove_unlocked_directories(paths.checkpoints, predicate=is_finished_or_empty)
    remove_unlocked_directories(paths.checkpoints, kept_count=KEPT_UNFINISHED_TRAININGS)
