"""`benchmarks.gpu` must run on Python 3.12 with few packages, and continue after a check fails."""

import ast
import functools
import json
import os
import re
import subprocess
import sys
import time
import tomllib
from importlib import metadata

import pytest
import torch

from benchmarks.gpu.checks import CHECKS
from benchmarks.gpu.runner import Check, run_checks, select_checks
from benchmarks.gpu.workbench import Workbench
from tests.helpers import ROOT

PUBLIC_MODEL_PACKAGES = {"peft", "tokenizers"}  # imported only when such a model is used


@functools.cache
def list_imported_files():
    """Return the files of this repository that `python -m benchmarks.gpu` imports."""
    script = "import benchmarks.gpu.__main__, sys\n"
    script += "for module in list(sys.modules.values()): print(getattr(module, '__file__', ''))"
    paths = subprocess.run([sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True, check=True).stdout
    repository_prefixes = tuple(f"{ROOT / name}{os.sep}" for name in ("src", "benchmarks"))
    return {ROOT / path for path in paths.splitlines() if path.startswith(repository_prefixes)}


def test_ruff_py312_targets_match_imported_modules():
    targets = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["ruff"]["per-file-target-version"]
    patterns = [pattern for pattern, version in targets.items() if version == "py312"]
    py312_files = set()
    for pattern in patterns:
        prefix, names, suffix = re.split("[{}]", pattern)
        for name in names.split(","):
            py312_files.update(ROOT.glob(prefix + name + suffix))
    assert py312_files == list_imported_files()


def test_documented_requirements_match_imported_packages():
    modules = set()
    for path in list_imported_files():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                modules.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module.partition(".")[0])
    distributions = metadata.packages_distributions()
    third_party = modules - sys.stdlib_module_names - {"benchmarks", "dragoman"} - PUBLIC_MODEL_PACKAGES
    (documented,) = re.findall(r"(?m)^pip install (.*)$", (ROOT / "docs/gpu.md").read_text())
    assert set(documented.split()) == {distributions[name][0].replace("_", "-") for name in third_party}


def test_select_checks_includes_transitive_requirements():
    names = [check.name for check in select_checks(CHECKS, ["beam-search"])]
    assert names == ["prepare-multi30k", "base-eager", "beam-search"]


def raise_after_one_value(_):
    yield "early", 1
    raise ValueError("wrong loss")


def crash_process(_):
    os._exit(3)


def sleep_forever(_):
    time.sleep(1000)


def yield_one_value(_):
    yield "late", 2


@pytest.mark.slow
def test_run_checks_continues_after_failure_crash_or_timeout(tmp_path):
    bench = Workbench(torch.device("cpu"), tmp_path, None, tmp_path, tmp_path, quick=True)
    checks = [
        Check("raises", 100, raise_after_one_value),
        Check("crashes", 100, crash_process),
        Check("hangs", 0.5, sleep_forever),
        Check("passes", 100, yield_one_value),
    ]
    statuses = run_checks(checks, bench, total_timeout_seconds=500)
    assert list(statuses.values()) == ["failed", "failed", "timed out", "passed"]
    records = [json.loads(line) for line in (tmp_path / "results.jsonl").read_text().splitlines()]
    values = {record["name"]: record["value"] for record in records}
    assert values.items() >= {"early": 1, "error": "ValueError: wrong loss", "late": 2}.items()
    statuses = run_checks([Check("hangs", 100, sleep_forever), checks[-1]], bench, total_timeout_seconds=0.5)
    assert list(statuses.values()) == ["timed out", "skipped"]
