"""What `make run` does before and after `dvc repro`: `python -m dragoman.project.make_steps before|after`."""

import shlex
import sys
from pathlib import Path

from dragoman.console import log_message
from dragoman.errors import DragomanError
from dragoman.evaluation.texts import get_text_path
from dragoman.files import back_up_file, read_json, read_lines
from dragoman.params.base import read_mapping
from dragoman.project.paths import ProjectPaths
from dragoman.reports.summary import describe_scores

EXAMPLE_LENGTH = 45
NEXT_STEPS = """Next:
  source .venv/bin/activate
  echo {example} | dragoman translate
  dragoman ui      # this run in MLflow
  dragoman use     # recipes for real corpora; or point `data` in params.yaml at your own
  dvc repro        # after any edit to params.yaml"""


def repair_lock_file(paths: ProjectPaths) -> None:
    """Move aside a dvc.lock that a killed DVC left incomplete, since DVC refuses to start with one."""
    if paths.lock_file.exists() and not is_complete(paths.lock_file):
        backup = back_up_file(paths.lock_file)
        paths.lock_file.unlink()
        log_message(f"{paths.lock_file} is incomplete, and is now {backup}. DVC restores stages from its cache.")


def is_complete(lock_file: Path) -> bool:
    try:
        stages = read_mapping(lock_file)["stages"]
        return lock_file.read_bytes().endswith(b"\n") and all("cmd" in stage for stage in stages.values())
    except DragomanError, KeyError, TypeError, AttributeError:
        return False


def print_run_summary(paths: ProjectPaths) -> None:
    sentences = read_lines(get_text_path(paths.translations, "test", "source"))
    example = min(sentences, key=lambda sentence: (not sentence.isprintable(), abs(len(sentence) - EXAMPLE_LENGTH)))
    print(f"\n{describe_scores(read_json(paths.evaluation))}\n")
    print(NEXT_STEPS.format(example=shlex.quote(example)))


if __name__ == "__main__":
    {"before": repair_lock_file, "after": print_run_summary}[sys.argv[1]](ProjectPaths(Path()))
