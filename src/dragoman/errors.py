"""The user-facing exception, handlers for exhausted memory and disk space, and error reporting for commands."""

import errno
import os
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from dragoman.console import log_message

FULL_DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
OUT_OF_MEMORY_PATTERN = "out of memory|can't allocate|bad_alloc"
SECONDS_BETWEEN_WRITE_ATTEMPTS = 5


class DragomanError(Exception):
    """An error that the user can fix. The message names the cause and the fix."""


def get_first_line(error: BaseException) -> str:
    """Return the first line of the error's message, without final punctuation."""
    return str(error).strip().partition("\n")[0].rstrip(".:")


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether an allocation failed. Except on CUDA, torch reports that with a plain RuntimeError."""
    if isinstance(error, MemoryError):
        return True
    return isinstance(error, RuntimeError) and bool(re.search(OUT_OF_MEMORY_PATTERN, str(error)))


@contextmanager
def explain_out_of_memory(advice: str) -> Iterator[None]:
    """Convert an out-of-memory error in the block to a DragomanError that ends with `advice`."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise DragomanError(f"There is not enough memory. {advice}") from error
        raise


def retry_while_disk_is_full(write: Callable[[], None]) -> None:
    """Call `write` until it succeeds, for a result that exists only in memory."""
    is_first_failure = True
    while True:
        try:
            return write()
        except OSError as error:
            if error.errno not in FULL_DISK_ERRORS:
                raise
            if is_first_failure:
                with suppress(OSError):  # the log may be on the same disk
                    log_message(
                        f"Could not save the result ({error}). It is held in memory, and saved once you free disk "
                        f"space or raise the file size limit (prlimit --pid {os.getpid()} --fsize=unlimited)."
                    )
            is_first_failure = False
            time.sleep(SECONDS_BETWEEN_WRITE_ATTEMPTS)


@contextmanager
def exit_on_error() -> Iterator[None]:
    """Exit with an error message instead of a traceback, unless DRAGOMAN_TRACEBACK is set."""
    try:
        yield
    except Exception as error:
        if os.environ.get("DRAGOMAN_TRACEBACK"):
            raise
        if isinstance(error, OSError) and error.errno in FULL_DISK_ERRORS:
            sys.exit(f"Error: {error}. Free disk space and rerun the command: completed work is kept.")
        if isinstance(error, DragomanError | OSError):
            sys.exit(f"Error: {error}")
        summary = f"{type(error).__name__}: {get_first_line(error)}"
        sys.exit(f"Error: unexpected {summary}. Set DRAGOMAN_TRACEBACK=1 for the traceback.")
    except KeyboardInterrupt:
        sys.exit(130)
