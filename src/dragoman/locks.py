"""Exclusive locks on directories. The operating system releases a lock when its process exits, even on a crash."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from dragoman.console import log_message

SCRATCH_PREFIX = "scratch-"


def create_lock(directory: Path) -> FileLock:
    return FileLock(f"{directory}.lock")


@contextmanager
def lock_directory(directory: Path) -> Iterator[Path]:
    """Wait for the directory's lock, create the directory if necessary, and yield it."""
    lock = create_lock(directory)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log_message(f"Waiting for another process to release the lock on {directory}")
        lock.acquire()
    try:
        directory.mkdir(parents=True, exist_ok=True)
        yield directory
    finally:
        lock.release()


def remove_unlocked_directories(
    parent: Path, kept_count: int = 0, predicate: Callable[[Path], bool] = lambda directory: True
) -> None:
    """Remove the unlocked subdirectories that satisfy `predicate`, except the kept_count last modified."""
    directories = [path for path in parent.glob("*") if path.is_dir() and predicate(path)]
    directories.sort(key=lambda path: path.stat().st_mtime, reverse=True)
    for directory in directories[kept_count:]:
        with suppress(Timeout), create_lock(directory).acquire(timeout=0):
            shutil.rmtree(directory, ignore_errors=True)
            Path(f"{directory}.lock").unlink()


@contextmanager
def create_scratch_directory(parent: Path) -> Iterator[Path]:
    """Yield a new, locked subdirectory and remove it afterwards. Also remove any that killed processes left."""
    remove_scratch_directories(parent)
    try:
        with lock_directory(parent / f"{SCRATCH_PREFIX}{os.getpid()}") as directory:
            yield directory
    finally:
        remove_scratch_directories(parent)


def remove_scratch_directories(parent: Path) -> None:
    remove_unlocked_directories(parent, predicate=lambda directory: directory.name.startswith(SCRATCH_PREFIX))
