"""One script for each stage of dvc.yaml. The stages' code is in the package, in `dragoman.stages`."""

import importlib.util
import os
import sys
from pathlib import Path

# `dvc exp run --temp` runs in a copy that it then deletes. Caches, and files that git ignores, are in the original.
os.environ["DRAGOMAN_PROJECT"] = os.environ.get("DVC_ROOT", ".")
STAGE = os.environ.get("DVC_STAGE")

# `.venv/bin/dvc repro` does not put the environment on PATH, so DVC may have started another Python.
if not importlib.util.find_spec("dragoman"):
    project = Path(os.environ["DRAGOMAN_PROJECT"]).absolute()
    record = project / ".dragoman/python"  # written by `dragoman init`
    python = Path(record.read_text(encoding="utf-8").strip()) if record.exists() else project / ".venv/bin/python"
    if not STAGE or not python.exists() or Path(sys.prefix).resolve() == python.parents[1].resolve():
        sys.exit(f"Error: Dragoman is not installed in {sys.executable}. Activate the environment that has it.")
    os.execv(python, [str(python), "-m", f"pipeline.{STAGE}"])

# Before importing any other name, which an upgrade of the package may have changed.
if STAGE == "check" and Path(__file__).with_name("copied.json").exists():
    from dragoman.cli.scaffold import refuse_outdated_pipeline
    from dragoman.errors import exit_on_error

    with exit_on_error():
        refuse_outdated_pipeline()

from dragoman.project.startup import prepare_process  # noqa: E402

prepare_process()
