"""Compares the `auto` settings with alternatives at equal training time, by BLEU on valid. Each run uses one core."""

import itertools
from concurrent.futures import ThreadPoolExecutor

from benchmarks.corpora import TATOEBA_CHINESE, TATOEBA_GERMAN, TATOEBA_HINDI, Corpus, parse_corpus_arguments
from benchmarks.measure import create_recipe_project, format_data_overrides, read_training_summary, run_dvc_repro
from dragoman import Translator
from dragoman.corpus.tables import read_pairs
from dragoman.evaluation.metrics import choose_bleu_tokenizer, compute_bleu
from dragoman.process import count_usable_cores

ALTERNATIVES = [
    "vocabulary.joint=true",
    "vocabulary.joint=false",
    "model.width=192 model.encoder_layers=2 train.learning_rate=0.006",
    "model.dropout=0.15 train.consistency=2",
]


def run_trial(corpus: Corpus, name: str, *overrides: str) -> tuple[float, float]:
    """Train a model, and return its BLEU on valid and its training time in minutes."""
    source, target = corpus.languages
    split_size = 300 if corpus is TATOEBA_HINDI else 1000
    data = {"source": source, "target": target, "train": corpus.sources, "valid": split_size, "test": split_size}
    project = create_recipe_project(f"defaults-{source}-{name}", "sample", *format_data_overrides(data), *overrides)
    run_dvc_repro(project, "export", OMP_NUM_THREADS="1")
    sources, references = read_pairs(project / "data/clean/valid.parquet")
    translations = Translator.load(project / "models/translator").translate(sources)
    bleu = compute_bleu(translations, references, tokenizer=choose_bleu_tokenizer(target))
    return bleu, read_training_summary(project)["timings"]["seconds"] / 60


def compare_settings(corpus: Corpus) -> None:
    auto_bleu, minutes = run_trial(corpus, "auto")
    print(f"{corpus.name}, {minutes:.1f} min\n  {auto_bleu:5.2f}  auto", flush=True)

    def score_alternative(index: int, overrides: str) -> float:
        bleu, _ = run_trial(corpus, str(index), *overrides.split(), f"train.minutes={minutes:.2f}")
        return bleu

    with ThreadPoolExecutor(count_usable_cores()) as pool:
        scores = pool.map(score_alternative, itertools.count(), ALTERNATIVES)
        for overrides, bleu in zip(ALTERNATIVES, scores, strict=True):
            print(f"  {bleu:5.2f}  {overrides}", flush=True)


def main() -> None:
    for corpus in parse_corpus_arguments(__doc__, [TATOEBA_HINDI, TATOEBA_CHINESE, TATOEBA_GERMAN]):
        compare_settings(corpus)


if __name__ == "__main__":
    main()
