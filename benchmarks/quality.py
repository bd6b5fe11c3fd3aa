"""Runs the recipes for real corpora and prints their scores, for English-German also the tokenised BLEU of papers."""

import argparse
from pathlib import Path

from sacremoses import MosesPunctNormalizer, MosesTokenizer

from benchmarks.measure import create_recipe_project, read_training_summary, run_dvc_repro
from dragoman.console import format_duration
from dragoman.evaluation.metrics import compute_bleu
from dragoman.files import read_json, read_lines

# Each run's recipe, followed by its overrides.
RUNS = {
    "multi30k": "multi30k-de-en",
    "best": "multi30k-de-en-best",
    "en-de": "multi30k-en-de",
    "best-en-de": "multi30k-de-en-best data.source=en data.target=de",
    "lstm": "attention-lstm-de-en",
    "tatoeba": "tatoeba-de-en",
    "characters": "char-lstm-en-de",
    "iwslt15": "iwslt15-en-vi",
    "iwslt15-best": "iwslt15-en-vi-best",
}


def format_scores(project: Path) -> str:
    test_scores = read_json(project / "reports/evaluation.json")["sets"]["test"]["scores"]
    valid_bleu = read_json(project / "reports/metrics.json")["valid"]["bleu"]
    training_seconds = read_training_summary(project)["timings"]["seconds"]
    return (
        f"test BLEU {test_scores['bleu']:.2f} ± {test_scores['bleu_ci']:.2f}, chrF {test_scores['chrf']:.2f}, "
        f"valid BLEU {valid_bleu:.2f}, trained for {format_duration(training_seconds)}"
    )


def tokenize_german(lines: list[str]) -> list[str]:
    """Return `lines` as in Multi30k's `lc.norm.tok` files: lower-cased, then normalised and tokenised by Moses."""
    normaliser = MosesPunctNormalizer("de")
    tokenizer = MosesTokenizer("de")
    return [tokenizer.tokenize(normaliser.normalize(line.lower()), return_str=True) for line in lines]


def compute_tokenized_bleu(project: Path) -> float:
    hypotheses = tokenize_german(read_lines(project / "reports/translations/test.hypothesis.txt"))
    references = tokenize_german(read_lines(project / "reports/translations/test.reference.txt"))
    return compute_bleu(hypotheses, references, tokenizer="none")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=RUNS)
    arguments = parser.parse_args()
    names = [arguments.only] if arguments.only else list(RUNS)
    for name in names:
        project = create_recipe_project(name, *RUNS[name].split())
        run_dvc_repro(project)
        print(f"{RUNS[name]}: {format_scores(project)}", flush=True)
        if name.endswith("en-de"):
            print(f"  lower-cased and tokenised: {compute_tokenized_bleu(project):.2f}")


if __name__ == "__main__":
    main()
