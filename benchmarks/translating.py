"""Times translation against `eole predict` with a model of the same shape, and measures latency and memory."""

import argparse
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from benchmarks.corpora import MULTI30K, WORK_DIRECTORY, sample_multi30k, unzip_pairs
from benchmarks.measure import DRAGOMAN_EXECUTABLE, create_recipe_project, measure_command, run_dvc_repro
from benchmarks.peers import eole
from benchmarks.peers.multi30k import VOCABULARY_SIZE
from dragoman import Translator
from dragoman.evaluation.metrics import compute_bleu
from dragoman.files import read_lines, write_lines

EOLE_BATCH_SIZES = (32, 128, 512)
TUNING_LINE_COUNT = 1000  # for choosing Eole's batch size
STARTUP_REPEAT_COUNT = 5
LATENCY_SAMPLE_SIZE = 500
PIPE_LINE_COUNTS = (100_000, 1_000_000)


class TimedTranslation(NamedTuple):
    """A system's translations of the sample, and the time that they took."""

    system: str
    translations: list[str]
    total_seconds: float
    startup_seconds: float  # the time to load the model and translate one sentence

    @property
    def sentences_per_second(self) -> float:
        return len(self.translations) / (self.total_seconds - self.startup_seconds)

    def format_summary(self, references: list[str]) -> str:
        bleu = compute_bleu(self.translations, references, tokenizer="13a")
        return (
            f"{self.system:<28} start-up {self.startup_seconds:5.2f} s, "
            f"{self.sentences_per_second:7,.0f} sentences/s, BLEU {bleu:.2f}"
        )


def train_matching_models() -> Path:
    """Train Eole's quick model if it is missing, and return the directory of a Dragoman model of the same shape."""
    if not eole.get_checkpoint_directory().exists():
        eole.train_quick_model()
    overrides = [f"model.{key}={value}" for key, value in eole.QUICK_SHAPE.items()]
    overrides += ["vocabulary.joint=true", f"vocabulary.size={VOCABULARY_SIZE}"]
    project = create_recipe_project("like-eole", "multi30k-de-en-quick", *overrides)
    run_dvc_repro(project, "export")
    return project / "models/translator"


def write_input_files(directory: Path, sources: list[str]) -> None:
    """Write {single,tuning,full}.de for Dragoman, and the same lines as subwords in *.subwords for Eole."""
    train_sources, _ = unzip_pairs(MULTI30K.read_pairs())
    subwords_by_source = dict(zip(train_sources, read_lines(eole.QUICK_DIRECTORY / "train.de"), strict=True))
    for stem, line_count in {"single": 1, "tuning": TUNING_LINE_COUNT, "full": len(sources)}.items():
        lines = sources[:line_count]
        write_lines(directory / f"{stem}.de", lines)
        write_lines(directory / f"{stem}.subwords", [subwords_by_source[line] for line in lines])


def time_eole(directory: Path) -> TimedTranslation:
    """Time `eole predict` with the fastest of EOLE_BATCH_SIZES."""

    def translate_file(stem: str, batch_size: int) -> tuple[list[str], float]:
        return eole.translate_file(eole.get_checkpoint_directory(), directory / f"{stem}.subwords", batch_size)

    batch_size = min(EOLE_BATCH_SIZES, key=lambda size: translate_file("tuning", size)[1])
    _, startup_seconds = translate_file("single", batch_size)
    translations, total_seconds = translate_file("full", batch_size)
    return TimedTranslation(f"eole predict, batch {batch_size}", translations, total_seconds, startup_seconds)


def time_command_line(model_directory: Path, directory: Path) -> TimedTranslation:
    output_path = directory / "dragoman.en"

    def time_file(stem: str) -> float:
        command = [DRAGOMAN_EXECUTABLE, "translate", f"{stem}.de", "--model", model_directory]
        with output_path.open("w") as output:
            return measure_command(command, directory, stdout=output).seconds

    startup_seconds = statistics.median(time_file("single") for _ in range(STARTUP_REPEAT_COUNT))
    total_seconds = time_file("full")
    return TimedTranslation("dragoman translate", read_lines(output_path), total_seconds, startup_seconds)


def time_python_api(model_directory: Path, sources: list[str]) -> TimedTranslation:
    start_time = time.perf_counter()
    translator = Translator.load(model_directory)
    translator.translate(sources[:1])
    startup_seconds = time.perf_counter() - start_time
    translations = translator.translate(sources)
    return TimedTranslation("Translator.translate", translations, time.perf_counter() - start_time, startup_seconds)


def compare_with_eole(directory: Path, sources: list[str], references: list[str]) -> None:
    model_directory = train_matching_models()
    write_input_files(directory, sources)
    baseline = time_eole(directory)
    print(baseline.format_summary(references), flush=True)
    for result in (time_command_line(model_directory, directory), time_python_api(model_directory, sources)):
        speedup = result.sentences_per_second / baseline.sentences_per_second
        print(f"{result.format_summary(references)}: {speedup:.1f}x", flush=True)


def measure_latency(model_directory: Path, sources: list[str]) -> None:
    translator = Translator.load(model_directory)
    milliseconds = []
    for source in sources[: 1 + LATENCY_SAMPLE_SIZE]:
        start_time = time.perf_counter()
        translator.translate([source])
        milliseconds.append(1000 * (time.perf_counter() - start_time))
    deciles = statistics.quantiles(milliseconds[1:], n=10)  # the first call is a warm-up
    print(f"One sentence, once loaded: median {deciles[4]:.1f} ms, 90th percentile {deciles[8]:.1f} ms")


def measure_pipe_memory(model_directory: Path, directory: Path, sources: list[str]) -> None:
    """Print the time and peak memory of `dragoman translate` on standard input, for each of PIPE_LINE_COUNTS."""
    input_path = directory / "piped.de"
    output_path = directory / "piped.en"
    command = [DRAGOMAN_EXECUTABLE, "translate", "--model", model_directory, "--beam-size", "1"]
    for line_count in PIPE_LINE_COUNTS:
        # Lines of three random words are fast to translate, and have few duplicates.
        generator = random.Random(0)
        sampled_sources = generator.choices(sources, k=line_count)
        write_lines(input_path, (" ".join(generator.choices(source.split(), k=3)) for source in sampled_sources))
        with subprocess.Popen(["cat", input_path], stdout=subprocess.PIPE) as cat, output_path.open("w") as output:
            usage = measure_command(command, directory, stdin=cat.stdout, stdout=output)
        output_count = len(read_lines(output_path))
        megabytes = 1000 * usage.resident_gigabytes
        print(f"{output_count:>9,} lines through a pipe: {usage.seconds:.0f} s, {megabytes:.0f} MB", flush=True)


def train_recipe_model() -> Path:
    project = create_recipe_project("multi30k", "multi30k-de-en")
    run_dvc_repro(project)
    return project / "models/translator"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="the directory of a multi30k-de-en model; default: train one")
    parser.add_argument("--only", choices=["speed", "memory"])
    arguments = parser.parse_args()
    model_directory = (arguments.model or train_recipe_model()).resolve()
    sources, references = sample_multi30k()
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        if arguments.only != "memory":
            compare_with_eole(Path(directory), sources, references)
            measure_latency(model_directory, sources)
        if arguments.only != "speed":
            measure_pipe_memory(model_directory, Path(directory), sources)


if __name__ == "__main__":
    main()
