"""Times the `clean` stage against OpusFilter, with equivalent filters on the same pairs."""

import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.corpora import IITB_TEST, MULTI30K, WORK_DIRECTORY, Corpus, generate_corpus, parse_corpus_arguments
from benchmarks.measure import build_stage_command, install_peer, measure_command, prepare_project
from dragoman.files import read_json, read_lines

PAIR_COUNT = 360_000
REPEAT_COUNT = 3
OPUSFILTER_REQUIREMENT = "opusfilter==3.3.1"
OPUSFILTER_PYTHON_VERSION = "3.14"  # the newest for which its dependency lingua has a wheel
# OpusFilter's parallel jobs need the start method "fork", which is not the default in Python 3.14.
FORK_LAUNCHER_SCRIPT = """
import multiprocessing, runpy, sys
multiprocessing.set_start_method("fork")
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""
NON_LATIN_SCRIPTS = {"hi": "Devanagari", "zh": "Han", "ru": "Cyrillic"}
# Dragoman's filters that have no equivalent in the OpusFilter config.
UNMATCHED_FILTERS = ("language", "copyright", "copies", "length_outliers", "overlap")


def build_opusfilter_config(files: dict[str, str], job_count: int) -> dict[str, object]:
    def list_output_files(stem: str) -> list[str]:
        return [f"{stem}.{language}" for language in files]

    scripts = [NON_LATIN_SCRIPTS.get(language, "Latin") for language in files]
    filters = [
        {"LengthFilter": {"unit": "char", "min_length": 1, "max_length": 1000}},
        {"LengthRatioFilter": {"unit": "char", "threshold": 4}},
        {"LongWordFilter": {"threshold": 81}},
        {"CharacterScoreFilter": {"scripts": scripts, "thresholds": [0.1, 0.1]}},
        {"RegExpFilter": {"regexps": "[ÂÃ][\x80-\xbf]|à[¤-º]|\ufffd"}},
    ]
    steps = {
        "preprocess": {
            "inputs": list(files.values()),
            "outputs": list_output_files("normalised"),
            "preprocessors": [{"WhitespaceNormalizer": {}}],
        },
        "filter": {
            "inputs": list_output_files("normalised"),
            "outputs": list_output_files("filtered"),
            "filters": filters,
        },
        "remove_duplicates": {"inputs": list_output_files("filtered"), "outputs": list_output_files("final")},
    }
    return {
        "common": {"default_n_jobs": job_count},
        "steps": [{"type": name, "parameters": parameters} for name, parameters in steps.items()],
    }


def time_command(label: str, command: list[Any], directory: Path) -> float:
    """Return the median seconds of REPEAT_COUNT runs, and print them without a newline."""
    durations = [measure_command(command, directory).seconds for _ in range(REPEAT_COUNT)]
    median = statistics.median(durations)
    duration_range = f"{min(durations):.2f}-{max(durations):.2f}"
    print(f"  {label:<28} {median:6.2f} s ({duration_range}), {PAIR_COUNT / median:9,.0f} pairs/s", end="")
    return median


def time_opusfilter(python: Path, files: dict[str, str], job_count: int, directory: Path) -> float:
    _, target = files
    (directory / "opusfilter.yaml").write_text(json.dumps(build_opusfilter_config(files, job_count)))
    command = [python, "-c", FORK_LAUNCHER_SCRIPT, python.with_name("opusfilter"), "--overwrite", "opusfilter.yaml"]
    seconds = time_command(f"OpusFilter, n_jobs {job_count}", command, directory)
    print(f", kept {len(read_lines(directory / f'final.{target}')):,}")
    return seconds


def compare_with_opusfilter(corpus: Corpus, opusfilter_python: Path, directory: Path) -> None:
    print(f"{PAIR_COUNT:,} pairs generated from {corpus.name}; median and range of {REPEAT_COUNT} runs")
    files = generate_corpus(corpus, PAIR_COUNT, directory)
    peer_seconds = min(time_opusfilter(opusfilter_python, files, job_count, directory) for job_count in (1, 2))

    source, target = corpus.languages
    data = {"source": source, "target": target, "train": {"files": files}}
    (directory / "held_out.tsv").write_text("1\t2\n")
    held_out = {"file": "held_out.tsv", "columns": [source, target]}
    variants = {
        "Dragoman, equivalent filters": {
            "data": data | {"valid": held_out, "test": held_out},
            "clean": dict.fromkeys(UNMATCHED_FILTERS, False),
        },
        "Dragoman, defaults and split": {"data": data},
    }
    for label, params in variants.items():
        prepare_project(directory, params)
        seconds = time_command(label, build_stage_command("clean"), directory)
        kept_count = read_json(directory / "data/clean/summary.json")["pairs"]["train"]
        print(f", kept {kept_count:,}: {peer_seconds / seconds:.1f}x OpusFilter")


def main() -> None:
    corpora = parse_corpus_arguments(__doc__, [MULTI30K, IITB_TEST])
    opusfilter_python = install_peer("opusfilter", OPUSFILTER_PYTHON_VERSION, OPUSFILTER_REQUIREMENT)
    for corpus in corpora:
        with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
            compare_with_opusfilter(corpus, opusfilter_python, Path(directory))


if __name__ == "__main__":
    main()
