"""The real corpora that the benchmarks use, and a generator of large synthetic corpora from them."""

import argparse
import os
import random
from pathlib import Path
from typing import Any, NamedTuple

from dragoman.corpus.download import download_files
from dragoman.files import write_lines
from dragoman.formats.sources import SourceReader
from dragoman.params.data import DataParams
from dragoman.params.recipes import read_recipe

ROOT = Path(__file__).parents[1]
WORK_DIRECTORY = ROOT / ".dragoman/benchmarks"
DOWNLOAD_DIRECTORY = WORK_DIRECTORY / "downloads"
DUPLICATE_FRACTION = 0.01  # of a generated corpus
TRANSLATION_SAMPLE_SIZE = 20_000

WORK_DIRECTORY.mkdir(parents=True, exist_ok=True)
# A relative path would not resolve in the benchmarks' projects, which have other working directories.
if mirror := os.environ.get("DRAGOMAN_MIRROR"):
    os.environ["DRAGOMAN_MIRROR"] = str(Path(mirror).expanduser().resolve())


class Corpus(NamedTuple):
    """A parallel corpus. `sources` has the format of data.train in params.yaml."""

    name: str
    languages: tuple[str, str]
    sources: list[Any]

    def prepare_data_params(self, **split_sizes: int) -> DataParams:
        """Return the corpus's `data` params, after downloading its files."""
        source, target = self.languages
        data = DataParams.parse({"source": source, "target": target, "train": self.sources, **split_sizes})
        download_files(data.get_url_checksums(), ROOT / ".dragoman/downloads", DOWNLOAD_DIRECTORY)
        return data

    def read_pairs(self) -> list[tuple[str, str]]:
        data = self.prepare_data_params()
        readers = [SourceReader(source, data, DOWNLOAD_DIRECTORY) for source in data.train]
        return [row[1:] for reader in readers for row in reader.read_rows()]


def read_recipe_sources(recipe: str, split: str) -> list[Any]:
    return read_recipe(ROOT / "pipeline/recipes", recipe)["data"][split]


def define_tatoeba_corpus(language: str, archive_prefix: str) -> Corpus:
    source = {"file": f"https://www.manythings.org/anki/{archive_prefix}-eng.zip", "columns": ["en", language]}
    return Corpus(f"Tatoeba {language}-en", (language, "en"), [source])


MULTI30K = Corpus("Multi30k de-en", ("de", "en"), read_recipe_sources("multi30k-de-en", "train"))
MULTI30K_VALID = Corpus("Multi30k val de-en", ("de", "en"), read_recipe_sources("multi30k-de-en", "valid"))
MULTI30K_TEST = Corpus("Multi30k test de-en", ("de", "en"), read_recipe_sources("multi30k-de-en", "test"))
IITB_TEST = Corpus("IIT Bombay test hi-en", ("hi", "en"), read_recipe_sources("iitb-hi-en", "test"))
IWSLT15 = Corpus("IWSLT15 en-vi", ("en", "vi"), read_recipe_sources("iwslt15-en-vi", "train"))
TATOEBA_GERMAN = define_tatoeba_corpus("de", "deu")
TATOEBA_HINDI = define_tatoeba_corpus("hi", "hin")
TATOEBA_CHINESE = define_tatoeba_corpus("zh", "cmn")


def unzip_pairs(pairs: list[tuple[str, str]]) -> tuple[list[str], list[str]]:
    """Return the source sentences and the target sentences."""
    sources, targets = zip(*pairs, strict=True)
    return list(sources), list(targets)


def sample_multi30k() -> tuple[list[str], list[str]]:
    """Return the sources and references on which translation is timed."""
    return unzip_pairs(random.Random(0).sample(MULTI30K.read_pairs(), TRANSLATION_SAMPLE_SIZE))


def swap_targets(pairs: list[tuple[str, str]], fraction: float) -> list[tuple[str, str]]:
    """Return the pairs, with the targets of a random fraction rotated among lines of about equal length."""
    rows = random.Random(0).sample(range(len(pairs)), round(fraction * len(pairs)))
    rows.sort(key=lambda row: len(pairs[row][1]))
    swapped = list(pairs)
    for row, other_row in zip(rows, [*rows[1:], rows[0]], strict=True):
        swapped[row] = pairs[row][0], pairs[other_row][1]
    return swapped


def write_corpus(name: str, languages: tuple[str, str], pairs: list[tuple[str, str]]) -> Corpus:
    files = {language: str(WORK_DIRECTORY / f"{name}.{language}") for language in languages}
    for file, sentences in zip(files.values(), unzip_pairs(pairs), strict=True):
        write_lines(Path(file), sentences)
    return Corpus(name, languages, [{"files": files}])


def parse_corpus_arguments(description: str | None, defaults: list[Corpus]) -> list[Corpus]:
    """Return the corpus that --files names, or else those of `defaults` that --only selects."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--files", nargs=2, metavar="LANGUAGE=PATH", help="a corpus, as two line-aligned files")
    parser.add_argument("--only", choices=[corpus.languages[0] for corpus in defaults], help="a source language")
    arguments = parser.parse_args()
    if not arguments.files:
        return [corpus for corpus in defaults if arguments.only in (None, corpus.languages[0])]
    files = dict(argument.split("=", 1) for argument in arguments.files)
    source, target = files
    return [Corpus(Path(files[source]).name, (source, target), [{"files": files}])]


def generate_corpus(corpus: Corpus, pair_count: int, output_directory: Path) -> dict[str, str]:
    """Write `pair_count` pairs derived from `corpus`, and return the file path for each language."""
    pairs = corpus.read_pairs()
    files = {}
    for side_index, language in enumerate(corpus.languages):
        path = output_directory / f"corpus.{language}"
        write_generated_side(path, [pair[side_index] for pair in pairs], pair_count, seed=side_index)
        files[language] = str(path)
    return files


def write_generated_side(path: Path, sentences: list[str], line_count: int, seed: int) -> None:
    """Cycle through `sentences`, and prefix all but DUPLICATE_FRACTION with two random words to make them unique."""
    words = sorted({word for sentence in sentences for word in sentence.split() if word.isprintable()})
    generator = random.Random(seed)
    with path.open("w", encoding="utf-8", newline="\n") as file:
        for start in range(0, line_count, len(sentences)):
            batch = sentences[: line_count - start]
            first_words = generator.choices(words, k=len(batch))
            second_words = generator.choices(words, k=len(batch))
            lines = [" ".join(parts) for parts in zip(first_words, second_words, batch, strict=True)]
            duplicate_count = int(DUPLICATE_FRACTION * len(batch))
            lines[:duplicate_count] = batch[:duplicate_count]
            file.write("\n".join(lines) + "\n")
