"""Measures the time and memory of the data stages on 1.5 and 15 million pairs. Needs 15 GB of disk space."""

import tempfile
from pathlib import Path

from benchmarks.corpora import MULTI30K, WORK_DIRECTORY, Corpus, generate_corpus, parse_corpus_arguments
from benchmarks.measure import build_stage_command, measure_command, prepare_project

PAIR_COUNTS = (1_500_000, 15_000_000)


def measure_data_stages(corpus: Corpus, pair_count: int, project: Path) -> None:
    source, target = corpus.languages
    files = generate_corpus(corpus, pair_count, project)
    prepare_project(project, {"data": {"source": source, "target": target, "train": {"files": files}}})
    megabytes = sum(Path(file).stat().st_size for file in files.values()) / 1e6
    print(f"{pair_count:,} pairs generated from {corpus.name}, {megabytes:,.0f} MB")
    for stage in ("clean", "vocabulary", "profile"):
        usage = measure_command(build_stage_command(stage), project)
        print(f"  {stage:<11} {usage.seconds:6.1f} s {usage.resident_gigabytes:5.2f} GB", flush=True)


def main() -> None:
    (corpus,) = parse_corpus_arguments(__doc__, [MULTI30K])
    for pair_count in PAIR_COUNTS:
        with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
            measure_data_stages(corpus, pair_count, Path(directory))


if __name__ == "__main__":
    main()
