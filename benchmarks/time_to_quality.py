"""Measures the training time, including start-up, that Dragoman and Eole need for BLEU 36 on Multi30k val at beam 4."""

import argparse
import math
from pathlib import Path

from benchmarks.corpora import MULTI30K_VALID, unzip_pairs
from benchmarks.measure import create_recipe_project, format_median_and_range, retrain_model, run_dvc_repro
from benchmarks.peers import eole
from dragoman import Translator
from dragoman.evaluation.metrics import compute_bleu

TARGET_BLEU = 36
AVERAGED_CHECKPOINT_COUNT = 3


def measure_dragoman_time(seed: int, sources: list[str], references: list[str]) -> float:
    """Return the seconds of the `train` stage, or infinity if the model scores below TARGET_BLEU."""
    project = create_recipe_project("quick", "multi30k-de-en-quick", f"train.seed={seed}")
    seconds = retrain_model(project).seconds  # excludes tokenisation, as for Eole
    run_dvc_repro(project, "export")
    translations = Translator.load(project / "models/translator").translate(sources)
    bleu = compute_bleu(translations, references, tokenizer="13a")
    print(f"Dragoman, seed {seed}: BLEU {bleu:.2f} after {seconds:.0f} s", flush=True)
    if bleu < TARGET_BLEU:
        print(f"BLEU is below {TARGET_BLEU}, so the time of seed {seed} counts as infinite")
        return math.inf
    return seconds


def find_eole_time(checkpoint_seconds: dict[Path, float], references: list[str]) -> float:
    """Return the training seconds of the first checkpoint in the run's second half that reaches TARGET_BLEU.

    Scoring happens after training, so it does not count towards Eole's time.
    """
    checkpoints = list(checkpoint_seconds)
    for end in range(len(checkpoints) // 2 + 1, len(checkpoints) + 1):
        window = checkpoints[end - AVERAGED_CHECKPOINT_COUNT : end]
        seconds = checkpoint_seconds[window[-1]]
        model_directory = eole.average_checkpoints(window)
        translations, _ = eole.translate_file(model_directory, eole.QUICK_DIRECTORY / "val.de", batch_size=128)
        bleu = compute_bleu(translations, references, tokenizer="13a")
        print(f"Eole, {window[-1].name}: BLEU {bleu:.2f} after {seconds:.0f} s", flush=True)
        if bleu >= TARGET_BLEU:
            return seconds
    print(f"Eole stayed below BLEU {TARGET_BLEU}, so the ratio is a lower bound")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="the number of Dragoman runs")
    seeds = range(1, 1 + parser.parse_args().seeds)
    sources, references = unzip_pairs(MULTI30K_VALID.read_pairs())
    dragoman_durations = [measure_dragoman_time(seed, sources, references) for seed in seeds]
    eole_seconds = find_eole_time(eole.train_quick_model(), references)
    speedups = [eole_seconds / seconds for seconds in dragoman_durations]
    print(f"Against Eole: {format_median_and_range(speedups, '.1f')}x")


if __name__ == "__main__":
    main()
