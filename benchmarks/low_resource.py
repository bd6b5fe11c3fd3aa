"""Measures the defaults on five AmericasNLP languages, and the gains of back-translation and distillation."""

import argparse
import shutil
import statistics
import time
from pathlib import Path

from benchmarks.corpora import IWSLT15, MULTI30K_TEST, WORK_DIRECTORY, Corpus, swap_targets, unzip_pairs, write_corpus
from benchmarks.measure import create_recipe_project, format_data_overrides, run_dvc_repro
from benchmarks.quality import format_scores
from dragoman import Translator
from dragoman.evaluation.metrics import compute_bleu, compute_chrf
from dragoman.files import read_json, read_lines, write_lines
from dragoman.params.recipes import format_inline_yaml

AMERICASNLP_URL = (
    "https://raw.githubusercontent.com/AmericasNLP/americasnlp2021/d3f519c6b38299d8149311e65a369047350e6849"
)
LANGUAGE_NAMES = {"aym": "aymara", "gn": "guarani", "nah": "nahuatl", "shp": "shipibo_konibo", "hch": "wixarika"}
REAL_PAIR_COUNT = 20_000
TEACHER_SEEDS = (1, 2, 3)


def list_americasnlp_sources(language: str, stem: str) -> list[object]:
    return [{"files": {code: f"{AMERICASNLP_URL}/{stem}.{code}" for code in ("es", language)}}]


def run_project(name: str, recipe: str, *overrides: str) -> Path:
    project = create_recipe_project(name, recipe, *overrides)
    run_dvc_repro(project, "evaluate", "export")
    print(f"{name}: {format_scores(project)}", flush=True)
    return project


def measure_americasnlp(includes_test_data: bool) -> None:
    """Train with the defaults. The task's dev set is the project's `test`, and its test set is `test_data`."""
    chrf_scores = {"test": [], "test_data": []} if includes_test_data else {"test": []}
    for language, name in LANGUAGE_NAMES.items():
        train, dev = (list_americasnlp_sources(language, f"data/{name}-spanish/{split}") for split in ("train", "dev"))
        overrides = format_data_overrides({"target": language, "train": train, "test": dev})
        if includes_test_data:
            test_sets = {"test_data": list_americasnlp_sources(language, "test_data/test")}
            overrides.append(f"evaluate.test_sets={format_inline_yaml(test_sets)}")
        project = run_project(f"americasnlp-{language}", "americasnlp-es-aym", *overrides)
        search = read_json(project / "reports/evaluation.json")["decoding"]["search"]
        for set_name, scores in chrf_scores.items():
            hypotheses, references = (
                read_lines(project / f"reports/translations/{set_name}.{role}.txt")
                for role in ("hypothesis", "reference")
            )
            scores.append(compute_chrf(hypotheses, references))
            length_ratio = sum(map(len, hypotheses)) / sum(map(len, references))
            print(f"  {set_name}, by {search}: chrF {scores[-1]:.1f} at {length_ratio:.2f} of the length", flush=True)
    for set_name, scores in chrf_scores.items():
        print(f"Mean chrF on {set_name}: {statistics.mean(scores):.1f}")


def run_iwslt15(corpus: Corpus, minutes: float, *overrides: str) -> None:
    data = format_data_overrides({"train": corpus.sources})
    run_project(corpus.name, "iwslt15-en-vi", *data, f"train.minutes={minutes}", *overrides)


def measure_back_translation(minutes: float) -> None:
    pairs = IWSLT15.read_pairs()
    real_pairs = write_corpus("iwslt15-part", IWSLT15.languages, pairs[:REAL_PAIR_COUNT])
    monolingual_file = WORK_DIRECTORY / "monolingual.vi"
    write_lines(monolingual_file, (target for _, target in pairs[REAL_PAIR_COUNT:]))
    run_iwslt15(real_pairs, minutes)
    run_iwslt15(real_pairs._replace(name="iwslt15-back-translated"), minutes, f"data.monolingual={monolingual_file}")


def measure_misalignment(minutes: float) -> None:
    pairs = IWSLT15.read_pairs()
    noisy_pairs = swap_targets(pairs, 0.3)
    aligned_pairs = [pair for pair, noisy_pair in zip(pairs, noisy_pairs, strict=True) if pair == noisy_pair]
    run_iwslt15(write_corpus("iwslt15-aligned", IWSLT15.languages, aligned_pairs), minutes)
    run_iwslt15(write_corpus("iwslt15-swapped", IWSLT15.languages, noisy_pairs), minutes)


def measure_distillation() -> None:
    teachers = []
    for seed in TEACHER_SEEDS:
        project = run_project(f"teacher-{seed}", "multi30k-de-en", f"train.seed={seed}")
        teachers.append(shutil.copytree(project / "models/translator", project / "models/copy", dirs_exist_ok=True))
    overrides = f"train.teachers={format_inline_yaml(list(map(str, teachers)))}", "decode.method=greedy"
    student = run_project("student", "multi30k-de-en", *overrides) / "models/translator"
    sources, references = unzip_pairs(MULTI30K_TEST.read_pairs())
    for name, model in {"One teacher": teachers[0], "Their ensemble": teachers, "The student": student}.items():
        translator = Translator.load(model)
        translator.translate(sources[:1])
        start_time = time.perf_counter()
        translations = translator.translate(sources)
        speed = len(sources) / (time.perf_counter() - start_time)
        bleu = compute_bleu(translations, references, tokenizer="13a")
        print(f"{name}: {speed:.0f} sentences a second, BLEU {bleu:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["americasnlp", "back-translation", "misalignment", "distillation"])
    parser.add_argument("--minutes", type=float, default=10, help="of each training on IWSLT15")
    parser.add_argument("--test-data", action="store_true", help="also score AmericasNLP's final test sets")
    arguments = parser.parse_args()
    measurements = {
        "americasnlp": lambda: measure_americasnlp(arguments.test_data),
        "back-translation": lambda: measure_back_translation(arguments.minutes),
        "misalignment": lambda: measure_misalignment(arguments.minutes),
        "distillation": measure_distillation,
    }
    for name, measure in measurements.items():
        if arguments.only in (None, name):
            measure()


if __name__ == "__main__":
    main()
