"""A complete result, and the receipt of its publication. Neither needs MLflow, which takes seconds to import."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dragoman.files import get_file_stamp, hash_file, hash_value, write_lines
from dragoman.tracking import OPEN_RUNS_DIRECTORY, STORE_FILE


@dataclass(frozen=True)
class RunResult:
    """Everything that `publish_result` logs to a run."""

    name: str
    weights: str  # the SHA-256 of the weights file
    params: dict[str, Any]
    metrics: dict[str, Any]
    timings: dict[str, Any]  # not in the fingerprint, because they differ between equal results
    curves: dict[str, list[dict[str, float]]]
    tags: dict[str, str]
    datasets: dict[str, dict[str, Any]]
    model: Path
    directories: list[Path]  # of text files
    reports: list[Path]  # files that can change while the result stays the same

    @property
    def fingerprint(self) -> str:
        return hash_value([self.weights, self.params, self.metrics, self.tags])

    @property
    def reports_fingerprint(self) -> str:
        return hash_value([hash_file(path) for path in self.reports])


@dataclass(frozen=True)
class Receipt:
    """A file that caches the id of a result's run. It is valid while the project's local store is unchanged."""

    path: Path
    root: Path
    result: RunResult

    def read_run_id(self) -> str | None:
        """Return the cached run id, or None if the store must be queried."""
        has_open_runs = any((self.root / OPEN_RUNS_DIRECTORY).glob("*.run"))
        if os.environ.get("MLFLOW_TRACKING_URI") or has_open_runs or not self.path.exists():
            return None
        run_id, _, state_hash = self.path.read_text(encoding="utf-8").strip().partition(" ")
        return run_id if state_hash == self.hash_state() else None

    def write_run_id(self, run_id: str) -> None:
        if not os.environ.get("MLFLOW_TRACKING_URI"):
            write_lines(self.path, [f"{run_id} {self.hash_state()}"])

    def hash_state(self) -> str:
        """Return a hash of the result, the store's file stamps and the experiment that the result belongs to."""
        store_files = [self.root / STORE_FILE, self.root / f"{STORE_FILE}-wal"]
        stamps = [get_file_stamp(path) for path in store_files if path.exists()]
        destination = [str(self.root.resolve()), os.environ.get("MLFLOW_EXPERIMENT_NAME")]
        return hash_value([self.result.fingerprint, self.result.reports_fingerprint, stamps, destination])
