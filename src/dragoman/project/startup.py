"""Shortens the start and the end of a stage's process. A stage's script calls this before it imports any library."""

import atexit
import gc
import os
import sys

DVC_PID = os.getppid()  # read now, as DVC may be gone by the time the libraries have loaded

exit_codes: list[int] = []  # `run_stage` appends the stage's


def prepare_process() -> None:
    if "DVC_STAGE" in os.environ:
        gc.disable()  # collecting while the libraries load takes a large part of a short stage
    atexit.register(skip_teardown)  # first, so that it runs after the libraries' own exit handlers


def skip_teardown() -> None:
    """Exit without freeing the libraries' objects, which takes seconds. Freezing them makes Triton report leaks."""
    if exit_codes:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(exit_codes[-1])
