"""Measures training throughput against Eole and JoeyNMT, with the same model shape, batch size and optimiser."""

import argparse
import statistics
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.corpora import WORK_DIRECTORY
from benchmarks.measure import create_recipe_project, format_median_and_range, read_training_summary, retrain_model
from benchmarks.peers import eole, joey
from benchmarks.peers.multi30k import VOCABULARY_SIZE

STEP_COUNT = 100
COMMON_OVERRIDES = (
    f"vocabulary.size={VOCABULARY_SIZE}",
    "vocabulary.joint=true",
    "model.width=256",
    "model.dropout=0.1",
    "model.decoder_layers=2",
    f"train.steps={STEP_COUNT}",
    "train.batch_tokens=2048",
    "train.optimiser=adamw",
    "train.learning_rate=0.001",
)


def measure_dragoman_throughput(recipe: str, *overrides: str) -> float:
    """Return the median target tokens per second of the logged points, excluding the first, as for the peers."""
    project = create_recipe_project("throughput", recipe, *COMMON_OVERRIDES, *overrides)
    retrain_model(project)
    curve = read_training_summary(project)["curves"]["train"]
    return statistics.median(point["tokens_per_second"] for point in curve[1:])


def compare_throughput(title: str, systems: dict[str, Callable[[], float]], repeat_count: int) -> None:
    """Print each system's throughput, and the speedup of the last system over the fastest of the others."""
    speeds = {name: [] for name in systems}
    for _ in range(repeat_count):
        for name, measure_throughput in systems.items():
            speeds[name].append(measure_throughput())
    print(title)
    for name in systems:
        print(f"  {name:<10} {format_median_and_range(speeds[name], ',.0f')} target tokens/s")
    speedups = [speed / max(peer_speeds) for *peer_speeds, speed in zip(*speeds.values(), strict=True)]
    print(f"  Against the fastest peer: {format_median_and_range(speedups, '.2f')}x", flush=True)


def compare_transformers(directory: Path, repeat_count: int) -> None:
    eole_config = eole.build_transformer_config(
        width=256, feed_forward=1024, encoder_layers=3, decoder_layers=2, position_encoding_type="SinusoidalInterleaved"
    )
    overrides = ["model.encoder_layers=3", "model.feed_forward=1024"]
    systems = {
        "Eole": lambda: eole.measure_throughput(directory, eole_config, STEP_COUNT),
        "Dragoman": lambda: measure_dragoman_throughput("multi30k-de-en", *overrides),
    }
    compare_throughput("Transformer: width 256, 3+2 layers", systems, repeat_count)


def compare_lstms(directory: Path, repeat_count: int) -> None:
    eole_config = eole.build_lstm_config(width=256, layer_count=2)
    systems = {
        "Eole": lambda: eole.measure_throughput(directory, eole_config, STEP_COUNT),
        "JoeyNMT": lambda: joey.measure_lstm_throughput(directory, width=256, layer_count=2, step_count=STEP_COUNT),
        "Dragoman": lambda: measure_dragoman_throughput("attention-lstm-de-en", "model.encoder_layers=2"),
    }
    compare_throughput("Attention LSTM: width 256, 2+2 layers", systems, repeat_count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    repeat_count = parser.parse_args().repeats
    with tempfile.TemporaryDirectory(dir=WORK_DIRECTORY) as directory:
        compare_transformers(Path(directory), repeat_count)
        compare_lstms(Path(directory), repeat_count)


if __name__ == "__main__":
    main()
