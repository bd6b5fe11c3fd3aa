"""The MLflow run that training logs to, and the cleanup of runs that training did not close."""

import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException
from mlflow.system_metrics.system_metrics_monitor import SystemMetricsMonitor

from dragoman.console import log_message
from dragoman.files import read_lines, write_lines
from dragoman.locations import remove_secrets
from dragoman.text.addresses import mask_raw_addresses
from dragoman.tracking import OPEN_RUNS_DIRECTORY
from dragoman.tracking.runs import RESULT_TAG, WEIGHTS_TAG, build_curve_metrics, format_params, start_run
from dragoman.tracking.store import Store, describe_error

TRAINED_OFFLINE = "trained while the store was unreachable"  # the content of a marker file
FLUSH_INTERVAL_SECONDS = 2  # a GPU produces a curve point in the time of one write, and would idle during it
CPU_SAMPLING_INTERVAL_SECONDS = 10  # MLflow's default for system metrics
GPU_SAMPLING_INTERVAL_SECONDS = 2  # a whole run on a GPU may take only ten seconds


class LiveRun:
    """Logs curves during training. If the store fails, training continues, and `publish_result` logs them later."""

    def __init__(self, root: Path, name: str, params: Mapping[str, Any], id_file: Path, uses_gpu: bool = False) -> None:
        """Resume the run whose id is in id_file, or start a run and write its id there."""
        self.is_store_available = True
        self.exit_stack = ExitStack()
        self.marker_file: Path | None = None
        self.pending_metrics: list[Metric] = []
        self.last_flush_time = -math.inf
        self.last_logged_steps: dict[str, float] = {}  # by curve, before the run was resumed
        with self.tolerate_failure():
            if tracking_uri := os.environ.get("MLFLOW_TRACKING_URI"):
                log_message(f"Connecting to MLflow at {remove_secrets(tracking_uri).rpartition('@')[2]}")
            self.store = Store.open(root)
            close_abandoned_runs(self.store, root)
            self.id = self.reopen_run(id_file) or start_run(self.store, name, root, {})
            write_lines(id_file, [self.id])

            self.marker_file = root / OPEN_RUNS_DIRECTORY / f"{self.id}.run"
            self.exit_stack.enter_context(FileLock(self.marker_file.with_suffix(".lock")))
            write_lines(self.marker_file, [])

            self.store.client.log_batch(self.id, params=[Param(*item) for item in format_params(params).items()])
            self.monitor = SystemMetricsMonitor(
                self.id,
                GPU_SAMPLING_INTERVAL_SECONDS if uses_gpu else CPU_SAMPLING_INTERVAL_SECONDS,
                resume_logging=True,
                tracking_uri=self.store.client.tracking_uri,
            )
            self.monitor.start()

    def reopen_run(self, id_file: Path) -> str | None:
        """Set the run in id_file to RUNNING and return its id, or return None if it cannot be resumed."""
        lines = read_lines(id_file) if id_file.exists() else []
        if not lines:
            return None
        run_id = lines[0]
        client = self.store.client
        runs = client.search_runs([self.store.experiment_id], f"attributes.run_id = '{run_id}'")
        if not runs or RESULT_TAG in runs[0].data.tags:  # deleted, in another store, or complete
            return None
        client.update_run(run_id, status="RUNNING")
        for curve in ("train", "valid"):
            steps = [point.step for point in client.get_metric_history(run_id, f"{curve}.epoch")]
            self.last_logged_steps[curve] = max(steps, default=-1)
        return run_id

    @contextmanager
    def tolerate_failure(self) -> Iterator[None]:
        """Report any exception in the block, and disable further logging instead of raising it."""
        try:
            yield
        except Exception as error:
            self.is_store_available = False
            log_message(f"MLflow is not available, so training continues without live curves: {describe_error(error)}")

    def log_point(self, curve: str, point: Mapping[str, float]) -> None:
        """Buffer a point of a curve, unless its step was logged before the run was resumed."""
        if self.is_store_available and point["step"] > self.last_logged_steps.get(curve, -1):
            self.pending_metrics += build_curve_metrics(curve, point)
            if curve == "valid" or time.monotonic() - self.last_flush_time >= FLUSH_INTERVAL_SECONDS:
                with self.tolerate_failure():
                    self.flush_metrics()

    def flush_metrics(self) -> None:
        metrics, self.pending_metrics = self.pending_metrics, []
        self.store.client.log_batch(self.id, metrics=metrics)
        self.last_flush_time = time.monotonic()

    def log_text(self, text: str, artifact_path: str) -> None:
        if self.is_store_available:
            with self.tolerate_failure():
                self.store.client.log_text(self.id, mask_raw_addresses(text), artifact_path)

    def finish(self, weights_hash: str) -> None:
        """Close the run as FINISHED, with the tag by which `publish_result` finds it."""
        self.close("FINISHED", {WEIGHTS_TAG: weights_hash})
        if self.marker_file and not self.is_store_available:
            write_lines(self.marker_file, [TRAINED_OFFLINE])

    def close(self, status: str, tags: dict[str, str]) -> None:
        if self.is_store_available and self.marker_file:
            with self.tolerate_failure():
                self.flush_metrics()
                self.monitor.finish()
                for key, value in tags.items():
                    self.store.client.set_tag(self.id, key, value)
                self.store.client.set_terminated(self.id, status)
                remove_marker(self.marker_file)
                self.marker_file = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: object, error: BaseException | None, traceback: object) -> None:
        with self.exit_stack:
            if error:
                self.close("FAILED" if isinstance(error, Exception) else "KILLED", {})


def remove_marker(marker_file: Path) -> None:
    for path in (marker_file, marker_file.with_suffix(".lock")):
        path.unlink(missing_ok=True)


def close_abandoned_runs(store: Store, root: Path) -> None:
    """Close each open run whose process has exited, which releases the lock of its marker file."""
    for marker_file in (root / OPEN_RUNS_DIRECTORY).glob("*.run"):
        lock = FileLock(marker_file.with_suffix(".lock"), timeout=0)
        # A run of another store raises MlflowException, and its marker is kept until that store is used again.
        with suppress(Timeout, MlflowException, FileNotFoundError), lock:
            if read_lines(marker_file) == [TRAINED_OFFLINE]:  # its result gets a new run with the complete curves
                store.client.delete_run(marker_file.stem)
            elif store.client.get_run(marker_file.stem).info.lifecycle_stage == "active":
                store.client.set_terminated(marker_file.stem, "KILLED")
            remove_marker(marker_file)
