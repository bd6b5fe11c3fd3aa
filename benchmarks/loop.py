"""Times `dvc repro` on the trained multi30k-de-en recipe, with no change and after a change of decode.beam_size.

Then times the commands that compare such runs.
"""

import argparse
import random
import re
import statistics
from pathlib import Path

from benchmarks.measure import DRAGOMAN_EXECUTABLE, create_recipe_project, measure_command, run_dvc_repro

BEAM_SIZES = (3, 4, 5)
REPEAT_COUNT = 3


def time_beam_size_changes(project: Path) -> None:
    params_path = project / "params.yaml"
    original_params = params_path.read_text()
    try:
        for beam_size in BEAM_SIZES:
            params = re.sub(r"beam_size: \d+", f"beam_size: {beam_size}", original_params)
            # Beam search ignores decode.seed, but a new value keeps DVC from restoring a cached result.
            params = re.sub(r"seed: \d+(?= +# sample)", f"seed: {random.randrange(2**32)}", params)
            params_path.write_text(params)
            print(f"Beam size {beam_size}, including MLflow: {run_dvc_repro(project).seconds:.1f} s", flush=True)
    finally:
        params_path.write_text(original_params)


def time_comparison_commands(project: Path) -> None:
    for arguments in ("compare", f"sweep decode.beam_size=2,3 decode.seed={random.randrange(2**32)}"):
        seconds = measure_command([DRAGOMAN_EXECUTABLE, *arguments.split()], project).seconds
        print(f"dragoman {arguments}: {seconds:.1f} s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--project", type=Path, help="a project that has run the recipe; default: train one")
    project = parser.parse_args().project or create_recipe_project("multi30k", "multi30k-de-en")
    run_dvc_repro(project)
    durations = [run_dvc_repro(project).seconds for _ in range(REPEAT_COUNT)]
    print(f"Nothing changed: {statistics.median(durations):.1f} s")
    time_beam_size_changes(project)
    time_comparison_commands(project)


if __name__ == "__main__":
    main()
