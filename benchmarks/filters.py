"""Measures the fraction of valid pairs that the default filters keep, and the recall of two of them."""

import pandas as pd

from benchmarks.corpora import (
    DOWNLOAD_DIRECTORY,
    IWSLT15,
    MULTI30K,
    TATOEBA_CHINESE,
    TATOEBA_GERMAN,
    TATOEBA_HINDI,
    WORK_DIRECTORY,
    Corpus,
    swap_targets,
    unzip_pairs,
    write_corpus,
)
from dragoman.corpus.characters import CharacterArray
from dragoman.corpus.clean import clean_corpus
from dragoman.corpus.language_id import MIN_CHARACTERS_TO_IDENTIFY, detect_wrong_language
from dragoman.params.clean import CleanParams
from dragoman.text.normalisation import normalise_text


def report_kept_fraction(corpus: Corpus) -> None:
    data = corpus.prepare_data_params(valid=200, test=200)
    summary = clean_corpus(data, CleanParams(), DOWNLOAD_DIRECTORY, WORK_DIRECTORY, WORK_DIRECTORY / "clean")
    drop_counts = {name: count for name, count in summary["dropped"].items() if count}
    distinct_count = summary["read"] - drop_counts.pop("duplicates", 0)
    drop_counts.pop("overlap", None)  # overlap with a held-out set does not make a pair invalid
    kept_fraction = 1 - sum(drop_counts.values()) / distinct_count
    print(f"{corpus.name}: keeps {kept_fraction:.2%} of {distinct_count:,} distinct pairs; {drop_counts}")


def report_misalignment_recall(corpus: Corpus, fraction: float) -> None:
    pairs = corpus.read_pairs()
    noisy_pairs = swap_targets(pairs, fraction)
    data = write_corpus("swapped", corpus.languages, noisy_pairs).prepare_data_params(valid=1, test=1)
    clean_corpus(data, CleanParams(), DOWNLOAD_DIRECTORY, WORK_DIRECTORY, WORK_DIRECTORY / "clean")
    dropped = pd.read_parquet(WORK_DIRECTORY / "clean/dropped.parquet")
    lines = pd.DataFrame({"is_swapped": [pair != noisy for pair, noisy in zip(pairs, noisy_pairs, strict=True)]})
    lines["reason"] = dropped["reason"].set_axis(dropped["line"] - 1)
    lines = lines[~lines["reason"].isin(["duplicates", "overlap"])]  # such a pair is not lost
    rates = lines["reason"].notna().groupby(lines["is_swapped"]).mean()
    print(f"{corpus.name}, {fraction:.0%} swapped: drops {rates[True]:.1%} of those, {rates[False]:.2%} of the others")


def report_language_recall(sentences: list[str], actual_language: str, declared_language: str) -> None:
    text = CharacterArray([normalise_text(sentence) for sentence in sentences])
    is_detected = detect_wrong_language(text, declared_language, actual_language)
    recall = is_detected[text.lengths >= MIN_CHARACTERS_TO_IDENTIFY].mean()
    print(
        f"Tatoeba {actual_language} labelled as {declared_language}: "
        f"detects {recall:.1%} of the sentences with at least {MIN_CHARACTERS_TO_IDENTIFY} characters"
    )


def main() -> None:
    for corpus in (MULTI30K, TATOEBA_GERMAN, TATOEBA_HINDI, TATOEBA_CHINESE, IWSLT15):
        report_kept_fraction(corpus)
    for corpus in (IWSLT15, MULTI30K, TATOEBA_CHINESE):
        report_misalignment_recall(corpus, 0.3)
    german, english = unzip_pairs(TATOEBA_GERMAN.read_pairs())
    report_language_recall(german, "de", "en")
    report_language_recall(english, "en", "de")


if __name__ == "__main__":
    main()
