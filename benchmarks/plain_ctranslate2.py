"""Times translation against plain CTranslate2 in int8, with a model of conventional shape and equal training time."""

import argparse
import time
from collections.abc import Callable
from pathlib import Path

import ctranslate2
import sentencepiece

from benchmarks.corpora import MULTI30K_TEST, sample_multi30k, unzip_pairs
from benchmarks.measure import create_recipe_project, format_median_and_range, read_training_summary, run_dvc_repro
from dragoman import Translator
from dragoman.evaluation.metrics import compute_bleu
from dragoman.process import count_usable_cores

BASELINE_OVERRIDES = (
    "vocabulary.joint=true",
    "vocabulary.size=4000",
    "model.width=256",
    "model.feed_forward=1024",
    "model.encoder_layers=3",
    "model.decoder_layers=3",
    "model.dropout=0.05",
    "train.learning_rate=0.006",
    "train.batch_tokens=2048",
    "train.validate_every=100000",
)
BATCH_SIZES = (16, 32, 64, 128)
TUNING_LINE_COUNT = 2000  # for choosing the baseline's batch size
REPEAT_COUNT = 3

TranslateFunction = Callable[[list[str]], list[str]]


def train_models() -> tuple[Path, Path]:
    """Return the directories of the recipe's model and of the baseline model."""
    project = create_recipe_project("multi30k", "multi30k-de-en")
    run_dvc_repro(project)
    minutes = read_training_summary(project)["timings"]["seconds"] / 60
    overrides = [*BASELINE_OVERRIDES, f"train.minutes={minutes:.2f}"]
    baseline_project = create_recipe_project("usual", "multi30k-de-en", *overrides)
    run_dvc_repro(baseline_project, "export")
    return project / "models/translator", baseline_project / "models/translator"


def load_baseline(model_directory: Path, batch_size: int) -> TranslateFunction:
    """Return a function that translates with only SentencePiece and CTranslate2."""
    tokenizer = sentencepiece.SentencePieceProcessor(str(model_directory / "vocabulary.model"))
    translator = ctranslate2.Translator(
        str(model_directory / "ctranslate2"), inter_threads=count_usable_cores(), intra_threads=1
    )

    def translate_lines(lines: list[str]) -> list[str]:
        tokens = tokenizer.encode(lines, out_type=str)
        results = translator.translate_batch(tokens, beam_size=4, max_batch_size=batch_size)
        return tokenizer.decode([result.hypotheses[0] for result in results])

    return translate_lines


def measure_speed(translate_lines: TranslateFunction, lines: list[str]) -> float:
    """Return sentences per second."""
    start_time = time.perf_counter()
    translate_lines(lines)
    return len(lines) / (time.perf_counter() - start_time)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=Path, nargs=2, help="the recipe's model and the baseline; default: train them")
    model_directory, baseline_directory = parser.parse_args().models or train_models()
    lines, _ = sample_multi30k()
    tuning_lines = lines[:TUNING_LINE_COUNT]
    batch_size = max(BATCH_SIZES, key=lambda size: measure_speed(load_baseline(baseline_directory, size), tuning_lines))
    systems = {
        f"CTranslate2, batches of {batch_size}": load_baseline(baseline_directory, batch_size),
        "Dragoman": Translator.load(model_directory).translate,
    }
    speeds = {name: [] for name in systems}
    for _ in range(REPEAT_COUNT):
        for name, translate_lines in systems.items():
            speeds[name].append(measure_speed(translate_lines, lines))

    sources, references = unzip_pairs(MULTI30K_TEST.read_pairs())
    for name, translate_lines in systems.items():
        bleu = compute_bleu(translate_lines(sources), references, tokenizer="13a")
        speed_summary = format_median_and_range(speeds[name], ",.0f")
        print(f"{name:<28} {speed_summary} sentences/s, BLEU {bleu:.2f} on test_2016_flickr")
    speedups = [speed / baseline_speed for baseline_speed, speed in zip(*speeds.values(), strict=True)]
    print(f"Against CTranslate2: {format_median_and_range(speedups, '.2f')}x")


if __name__ == "__main__":
    main()
