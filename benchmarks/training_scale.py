"""Measures the `train` stage's private memory, and its time to the first step, on 150,000 and 15 million pairs."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.corpora import MULTI30K, WORK_DIRECTORY, generate_corpus
from benchmarks.measure import build_stage_command, measure_command, prepare_project
from dragoman.text.tokenizers import SIDES

PAIR_COUNT = 150_000
COPY_COUNT = 100


def set_up_project(project: Path) -> None:
    """Create a project that trains for one step, and run it once, which also creates the MLflow store."""
    files = generate_corpus(MULTI30K, PAIR_COUNT, project)
    params = {
        "data": {"source": "de", "target": "en", "train": {"files": files}, "valid": 1},
        "model": {"size": "small"},
        "train": {"steps": 1, "batch_tokens": 2048},
    }
    prepare_project(project, params)
    for command in (["git", "init"], ["dvc", "init"], ["dvc", "repro", "train"]):
        measure_command(command, project)


def replicate_token_arrays(vocabulary_directory: Path) -> None:
    """Extend the token arrays to COPY_COUNT copies. Training reads only these, so the text can stay small."""
    for side in SIDES:
        ids_path = vocabulary_directory / f"{side}.ids"
        offsets_path = vocabulary_directory / f"{side}.offsets"
        ids = ids_path.read_bytes()
        offsets = np.fromfile(offsets_path, "<i8")
        with ids_path.open("ab") as ids_file, offsets_path.open("ab") as offsets_file:
            for copy_index in range(1, COPY_COUNT):
                ids_file.write(ids)
                offsets_file.write((offsets[1:] + copy_index * offsets[-1]).tobytes())


def measure_train_stage(project: Path, pair_count: int) -> None:
    measure_command(["rm", "-r", ".dragoman/checkpoints"], project)
    usage = measure_command(build_stage_command("train"), project)
    print(f"{pair_count:>11,} pairs: {usage.seconds:.1f} s for a run of one step, {usage.private_gigabytes:.2f} GB")


def main() -> None:
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        project = Path(directory)
        set_up_project(project)
        measure_train_stage(project, PAIR_COUNT)
        replicate_token_arrays(project / "data/vocabulary")
        measure_train_stage(project, COPY_COUNT * PAIR_COUNT)


if __name__ == "__main__":
    main()
