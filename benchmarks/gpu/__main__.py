"""Runs the checks that the command line selects, and exits with an error unless all of them pass."""

import argparse
import sys
import tempfile
from pathlib import Path

import torch

import benchmarks.gpu
from benchmarks.gpu.checks import CHECKS
from benchmarks.gpu.runner import Check, run_checks, select_checks
from benchmarks.gpu.workbench import Workbench

TOTAL_TIMEOUT_SECONDS = 465  # leaves 15 s of eight minutes for this process's imports
QUICK_TIMEOUT_FACTOR = 10  # --quick may run on a slow CPU


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=benchmarks.gpu.__doc__)
    parser.add_argument("multi30k", type=Path, help="a directory with {train,val,test_2016_flickr}.{de,en}.gz")
    parser.add_argument("iwslt15", type=Path, nargs="?", help="a directory with {train,dev-2012,test-2013}-en-vi.tgz")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--only", nargs="+", choices=[check.name for check in CHECKS], metavar="CHECK")
    parser.add_argument("--eager", action="store_true", help="skip the checks that use torch.compile")
    parser.add_argument("--quick", action="store_true", help="a smoke test: three steps of each run")
    parser.add_argument("--output", type=Path, default=Path(".dragoman/benchmarks/gpu"), help="a directory for results")
    return parser.parse_args()


def is_selected(check: Check, arguments: argparse.Namespace) -> bool:
    if "iwslt15" in check.name and not arguments.iwslt15:
        return False
    if "compiled" in check.name and arguments.eager:
        return False
    return not arguments.only or check in select_checks(CHECKS, arguments.only)


def main() -> None:
    arguments = parse_arguments()
    timeout_factor = QUICK_TIMEOUT_FACTOR if arguments.quick else 1
    checks = [
        check._replace(timeout_seconds=check.timeout_seconds * timeout_factor)
        for check in CHECKS
        if is_selected(check, arguments)
    ]
    arguments.output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as work_directory:
        bench = Workbench(
            device=torch.device(arguments.device),
            multi30k_directory=arguments.multi30k,
            iwslt15_directory=arguments.iwslt15,
            work_directory=Path(work_directory),
            output_directory=arguments.output,
            quick=arguments.quick,
        )
        statuses = run_checks(checks, bench, TOTAL_TIMEOUT_SECONDS * timeout_factor)
    if failures := [f"{name} {status}" for name, status in statuses.items() if status != "passed"]:
        sys.exit(f"{', '.join(failures)}. See {arguments.output / 'log.txt'}.")


if __name__ == "__main__":
    main()
