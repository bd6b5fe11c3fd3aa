"""Process-level utilities: the core count, the environment, the allocator, the parent process and worker pools."""

import ctypes
import gc
import multiprocessing
import os
import platform
import signal
import sys
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing.process import BaseProcess
from pathlib import Path

# The parameter numbers of glibc's mallopt, from malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_MAX = -4

PARENT_POLL_SECONDS = 0.2


def count_usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def build_activated_environment() -> dict[str, str]:
    """Return os.environ with this Python first in PATH, so that DVC's stages use it even without activation."""
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"}


def keep_freed_memory() -> None:
    """Stop glibc from returning freed pages to the system, which a loop over large arrays would fault in again."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
        libc.mallopt(M_MMAP_MAX, 0)


def stop_with_parent(parent_pid: int) -> None:
    """Send this process SIGTERM once its parent has exited."""

    def poll_parent() -> None:
        while os.getppid() == parent_pid:
            time.sleep(PARENT_POLL_SECONDS)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=poll_parent, daemon=True).start()


def create_worker_pool(max_workers: int) -> ProcessPoolExecutor:
    """Return a pool of at most max_workers processes, and at most one for each usable core.

    On Linux the workers are forked. Under Python's default, forkserver, each would import the stage's libraries again.
    Call it before starting any thread that takes locks. On macOS, where fork is unsafe, workers are spawned, so a task
    must depend on its arguments alone.
    """
    context = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")
    return ProcessPoolExecutor(min(max_workers, count_usable_cores()), context, initializer=initialise_worker)


def initialise_worker() -> None:
    """Ignore SIGINT, which the parent handles, and exit with the parent: an orphaned worker would block forever."""
    gc.enable()  # a spawned worker imports the stage's script, which disables it
    keep_freed_memory()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if parent := multiprocessing.parent_process():
        threading.Thread(target=exit_after_process, args=[parent], daemon=True).start()


def exit_after_process(process: BaseProcess) -> None:
    process.join()
    os._exit(1)
