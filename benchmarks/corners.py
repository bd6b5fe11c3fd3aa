"""Times every format, stage, search method and command on a small and a large input, to find slow code paths."""

import argparse
import gzip
import io
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.corpora import TATOEBA_GERMAN, WORK_DIRECTORY, unzip_pairs
from benchmarks.measure import (
    DRAGOMAN_EXECUTABLE,
    build_stage_command,
    create_recipe_project,
    format_data_overrides,
    measure_command,
    prepare_project,
    run_dvc_repro,
)
from dragoman.console import format_table
from dragoman.files import write_lines
from dragoman.params.base import read_mapping
from tests import writers

PAIR_COUNTS = (2000, 150_000)
LINE_COUNTS = (10, 2000)
HEADER = ("de", "en")
DECODING_COMMANDS = {
    "greedy": "translate {stem}.de --method greedy",
    "beam 4": "translate {stem}.de --beam-size 4",
    "beam 4, PyTorch": "translate {stem}.de --beam-size 4 --engine pytorch",
    "8 best, as JSON": "translate {stem}.de --n-best 8 --json",
    "sampling": "translate {stem}.de --method sample",
    "sampling, top-k": "translate {stem}.de --top-k 10",
    "sampling, top-p": "translate {stem}.de --top-p 0.9",
    "scoring": "score {stem}.de {stem}.en",
}

Pairs = list[tuple[str, str]]
Timings = Iterator[tuple[str, list[float]]]  # a label, and the seconds for each input size


def serialise_parquet(pairs: Pairs) -> bytes:
    buffer = io.BytesIO()
    pd.DataFrame(pairs, columns=HEADER).to_parquet(buffer)
    return buffer.getvalue()


SERIALISERS = {
    "tsv": lambda pairs: writers.build_tsv([HEADER, *pairs]),
    "tsv.gz": lambda pairs: gzip.compress(writers.build_tsv([HEADER, *pairs])),
    "csv": lambda pairs: writers.build_csv([HEADER, *pairs]),
    "xlsx": lambda pairs: writers.build_xlsx([HEADER, *pairs]),
    "jsonl": lambda pairs: writers.build_jsonl(dict(zip(HEADER, pair, strict=True)) for pair in pairs),
    "parquet": serialise_parquet,
    "tmx": lambda pairs: writers.build_tmx([[text.replace("&", "&amp;") for text in pair] for pair in pairs]),
    "zip": lambda pairs: writers.build_zip(writers.build_moses_files(pairs)),
}


def write_corpus(directory: Path, suffix: str, pairs: Pairs) -> dict[str, object]:
    """Write `pairs` in the format of `suffix`, and return the `data` params that read them."""
    path = directory / f"corpus.{suffix}"
    path.write_bytes(SERIALISERS[suffix](pairs))
    return {"source": "de", "target": "en", "train": [{"file": str(path)}], "valid": 200, "test": 200}


def time_formats(directory: Path, pairs: Pairs) -> Timings:
    for suffix in SERIALISERS:
        durations = []
        for pair_count in PAIR_COUNTS:
            prepare_project(directory, {"data": write_corpus(directory, suffix, pairs[-pair_count:])})
            durations.append(measure_command(build_stage_command("clean"), directory).seconds)
        yield f"clean, {suffix}", durations


def time_stages(directory: Path, pairs: Pairs) -> Timings:
    """Time each stage and the project commands.

    After train.steps=10, every translation reaches the length limit, which is the worst case for decoding.
    """
    durations = defaultdict(list)
    for pair_count in PAIR_COUNTS:
        overrides = format_data_overrides(write_corpus(directory, "tsv", pairs[-pair_count:]))
        project = create_recipe_project(f"../{directory.name}/{pair_count}", "sample", *overrides, "train.steps=10")
        for stage in read_mapping(project / "dvc.yaml")["stages"]:
            durations[f"dvc repro {stage}"].append(run_dvc_repro(project, "--single-item", stage).seconds)
    yield from durations.items()
    for arguments in ("--help", "use sample", "init other"):
        yield f"dragoman {arguments}", [measure_command([DRAGOMAN_EXECUTABLE, *arguments.split()], project).seconds]


def time_decoding(directory: Path, pairs: Pairs, model_directories: list[Path] | None) -> Timings:
    """Time DECODING_COMMANDS with a Transformer and an LSTM, which are trained if `model_directories` is None."""
    models = dict(zip(("Transformer", "LSTM"), model_directories or train_models(), strict=True))
    for line_count in LINE_COUNTS:
        sources, targets = unzip_pairs(pairs[-line_count:])
        write_lines(directory / f"{line_count}.de", sources)
        write_lines(directory / f"{line_count}.en", targets)
    for architecture, model_directory in models.items():
        for method, template in DECODING_COMMANDS.items():
            durations = []
            for line_count in LINE_COUNTS:
                arguments = template.format(stem=line_count).split()
                command = [DRAGOMAN_EXECUTABLE, *arguments, "--model", model_directory.resolve()]
                durations.append(measure_command(command, directory, stdout=subprocess.DEVNULL).seconds)
            yield f"{architecture}, {method}", durations


def train_models() -> list[Path]:
    """Return the directories of a Transformer and an LSTM, trained on Multi30k."""
    projects = [
        create_recipe_project("multi30k", "multi30k-de-en"),
        create_recipe_project("lstm", "attention-lstm-de-en"),
    ]
    for project in projects:
        run_dvc_repro(project)
    return [project / "models/translator" for project in projects]


def format_timings(title: str, timings: Timings) -> str:
    rows = [[title, "small", "large"]]
    for label, durations in timings:
        cells = [f"{seconds:.1f}" for seconds in durations]
        if len(cells) == 1:  # a command without an input
            cells.append("")
        rows.append([label, *cells])
    return format_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, nargs=2, help="a Transformer and an LSTM; default: train the recipes")
    parser.add_argument("--only", choices=["formats", "stages", "decoding"])
    arguments = parser.parse_args()
    pairs = TATOEBA_GERMAN.read_pairs()
    print(
        f"Seconds, including start-up. Corpora have {PAIR_COUNTS[0]:,} and {PAIR_COUNTS[1]:,} pairs, "
        f"and texts have {LINE_COUNTS[0]:,} and {LINE_COUNTS[1]:,} lines."
    )
    benchmarks = {
        "formats": time_formats,
        "stages": time_stages,
        "decoding": partial(time_decoding, model_directories=arguments.models),
    }
    for name, run_benchmark in benchmarks.items():
        if arguments.only in (None, name):
            with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
                print(format_timings(name, run_benchmark(Path(directory), pairs)), flush=True)


if __name__ == "__main__":
    main()
