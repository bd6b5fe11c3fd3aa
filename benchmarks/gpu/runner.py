"""Runs each check in a separate process, so that a hang or a CUDA error fails only that check."""

import json
import multiprocessing
import os
import signal
import sys
import time
import traceback
from collections.abc import Callable, Iterable
from contextlib import suppress
from multiprocessing.process import BaseProcess
from typing import Any, NamedTuple

from benchmarks.gpu.workbench import Workbench
from dragoman import hardware


class Check(NamedTuple):
    """A named measurement with a timeout."""

    name: str
    timeout_seconds: float
    measure: Callable[[Workbench], Iterable[tuple[str, Any]]]  # yields named values, and raises if one is wrong
    requires: str | None = "prepare-multi30k"  # the check whose files it reads


def select_checks(checks: list[Check], names: list[str]) -> list[Check]:
    """Return the named checks and those that they require, which come earlier in the list."""
    selected: set[str | None] = set(names)
    for check in reversed(checks):
        if check.name in selected:
            selected.add(check.requires)
    return [check for check in checks if check.name in selected]


def run_checks(checks: list[Check], bench: Workbench, total_timeout_seconds: float) -> dict[str, str]:
    """Return each check's status: passed, failed, timed out, or skipped once total_timeout_seconds have passed."""
    deadline = time.monotonic() + total_timeout_seconds
    context = multiprocessing.get_context("forkserver")
    # The server imports torch and Lightning once, and never initialises CUDA, which would not survive a fork.
    context.set_forkserver_preload(["benchmarks.gpu.checks", "torch._dynamo"])
    statuses = {}
    for check in checks:
        start_time = time.monotonic()
        if start_time >= deadline:
            status = "skipped"
        else:
            process = context.Process(target=run_check, args=(check, bench))
            status = run_process(process, check.timeout_seconds, deadline)
        statuses[check.name] = status
        report_result(bench, check, status, f"{time.monotonic() - start_time:.1f} s")
    return statuses


def run_process(process: BaseProcess, timeout_seconds: float, deadline: float) -> str:
    """Run `process`, kill its process group, and return its status: passed, failed or timed out."""
    process.start()
    try:
        process.join(min(timeout_seconds, deadline - time.monotonic()))
        return {None: "timed out", 0: "passed"}.get(process.exitcode, "failed")
    finally:
        process.kill()
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # torch.compile's workers
        process.join()


def run_check(check: Check, bench: Workbench) -> None:
    """Run `check` in the child process, with stderr redirected to log.txt."""
    os.setpgrp()
    hardware.tune_process_for_training()
    with (bench.output_directory / "log.txt").open("a") as log:
        os.dup2(log.fileno(), sys.stderr.fileno())
    print(f"== {check.name}", file=sys.stderr, flush=True)
    try:
        for name, value in check.measure(bench):
            report_result(bench, check, name, value)
    except Exception as error:
        traceback.print_exc()
        report_result(bench, check, "error", f"{type(error).__name__}: {error}"[:500])
        sys.exit(1)


def report_result(bench: Workbench, check: Check, name: str, value: Any) -> None:
    """Append a result to results.jsonl, and print it."""
    with (bench.output_directory / "results.jsonl").open("a") as results:
        results.write(json.dumps({"check": check.name, "name": name, "value": value}) + "\n")
    print(f"{check.name}: {name}: {value}", flush=True)
