"""Checkpoint files, and the callback that saves one periodically, at the end of a run, and on SIGINT or SIGTERM."""

import os
import signal
from pathlib import Path
from typing import Any

import pytorch_lightning as lightning
import torch
from pytorch_lightning.plugins.io import TorchCheckpointIO

from dragoman.console import log_message
from dragoman.files import hash_file, read_lines, replace_atomically, write_lines
from dragoman.training import distributed
from dragoman.training.module import TranslationModule

SECONDS_BETWEEN_CHECKPOINTS = 60
KEPT_CHECKPOINT_COUNT = 2
STEP_DIGITS = 12  # a file name starts with the zero-padded step, so names sort by step


def pin_initial_value(directory: Path, name: str, value: str) -> str:
    """Return the value that a property of the hardware had when the run in `directory` began, which may be now.

    A checkpoint holds a model, and a position in a stream of batches, that were sized for that hardware.
    """
    file = directory / name
    if file.exists() and any(directory.glob("*.ckpt")):
        return read_lines(file)[0]
    write_lines(file, [value])
    return value


class CheckpointFiles(TorchCheckpointIO):
    """Stores checkpoints as STEP-SHA256.ckpt, so that corruption is detected before a file is loaded."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.saved_step = 0

    def list_newest_first(self) -> list[Path]:
        return sorted(self.directory.glob("*.ckpt"), reverse=True)

    def find_latest_valid(self) -> Path | None:
        """Return the newest checkpoint whose content matches the hash in its name, or None."""
        for path in self.list_newest_first():
            step, _, sha256 = path.stem.partition("-")
            if hash_file(path) == sha256:
                log_message(f"Resuming from step {int(step):,}")
                self.saved_step = int(step)
                return path
            log_message(f"Skipping the corrupt checkpoint {path}")
        return None

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """Write the checkpoint and remove old ones. A failed write is logged, and does not stop training."""
        try:
            saved_path = self.write_checkpoint(checkpoint)
        except (OSError, RuntimeError) as error:  # torch raises RuntimeError while it handles a failed write
            cause = error if isinstance(error, OSError) else error.__context__
            if not isinstance(cause, OSError):
                raise
            log_message(
                f"Could not save a checkpoint in {self.directory}: {cause.strerror}. "
                "Training continues. Free some disk space."
            )
            return
        self.saved_step = checkpoint["global_step"]
        self.remove_old_checkpoints(saved_path)

    def write_checkpoint(self, checkpoint: dict[str, Any]) -> Path:
        """Stream the checkpoint to disk and return its path. Serialising in memory would double the memory use."""
        unhashed_path = self.directory / "unhashed"
        with replace_atomically(unhashed_path) as temporary_path, temporary_path.open("wb") as file:
            torch.save(checkpoint, file)
            file.flush()
            os.fsync(file.fileno())
        name = f"{checkpoint['global_step']:0{STEP_DIGITS}}-{hash_file(unhashed_path)}.ckpt"
        return unhashed_path.replace(self.directory / name)

    def remove_old_checkpoints(self, saved_path: Path) -> None:
        """Keep only saved_path and its latest predecessors. Any file with a later step was skipped as corrupt."""
        paths = self.list_newest_first()
        earlier_paths = [path for path in paths if path.name[:STEP_DIGITS] < saved_path.name[:STEP_DIGITS]]
        for path in set(paths) - {saved_path, *earlier_paths[: KEPT_CHECKPOINT_COUNT - 1]}:
            path.unlink()


class Checkpointer(lightning.Callback):
    """Saves checkpoints and handles stop signals.

    It acts only between steps, and only after any validation that is due, which a resumed run would otherwise skip.
    """

    def __init__(self, module: TranslationModule, files: CheckpointFiles) -> None:
        self.module = module
        self.files = files
        self.received_signal = 0  # 0 until SIGINT or SIGTERM arrives
        self.last_save_seconds = 0.0  # the module's elapsed_seconds at the last save

    def on_train_start(self, *_: Any) -> None:
        self.last_save_seconds = self.module.elapsed_seconds
        for signal_number in (signal.SIGINT, signal.SIGTERM):  # Lightning's handlers would stop inside a step
            signal.signal(signal_number, self.record_signal)

    def record_signal(self, signal_number: int, _: object) -> None:
        if signal_number == self.received_signal == signal.SIGINT:  # a second Ctrl-C exits immediately
            raise SystemExit(128 + signal_number)
        self.received_signal = signal_number

    def on_train_batch_end(self, trainer: lightning.Trainer, _: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        module = self.module
        if not module.plan.is_step_end(batch_idx):
            return
        # Lightning calls this before the module's hook sets should_stop, so `progress` identifies the last step.
        is_validation_due = module.progress >= 1 or module.global_step % module.plan.validate_every == 0
        if not is_validation_due:
            self.save_if_due(trainer)

    def on_validation_end(self, trainer: lightning.Trainer, _: lightning.LightningModule) -> None:
        self.save_if_due(trainer)

    def save_if_due(self, trainer: lightning.Trainer) -> None:
        """Save if the interval has elapsed or the run is ending. Then exit if any rank has received a signal."""
        signal_number = max(distributed.gather_values(self.received_signal))
        seconds_since_save = self.module.elapsed_seconds - self.last_save_seconds
        if signal_number or trainer.should_stop or seconds_since_save >= SECONDS_BETWEEN_CHECKPOINTS:
            trainer.save_checkpoint(self.files.directory, weights_only=False)
            self.last_save_seconds = self.module.elapsed_seconds
        if signal_number:
            log_message(f"Stopped. `dvc repro` will resume from step {self.files.saved_step:,}.")
            # If another rank exits with an error, Lightning kills rank 0 while its MLflow run is still open.
            raise SystemExit(128 + signal_number if trainer.is_global_zero else 0)
