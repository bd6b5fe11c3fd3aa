"""The corpus report: statistics of each side, and what each filter dropped."""

import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from dragoman.corpus.characters import CharacterArray
from dragoman.reports.charts import COLOURS, plot_lengths, plot_zipf
from dragoman.reports.pages import render_page
from dragoman.text.segmentation import WORD
from dragoman.text.tokenizers import Tokenizer


def count_words(sentences: list[str]) -> Counter[str]:
    """Return the frequency of each lowercased word."""
    word_counts: Counter[str] = Counter()
    token_counts = Counter(itertools.chain.from_iterable(map(str.split, sentences)))
    for token, count in token_counts.items():  # the slow regex runs only once for each distinct token
        for word in WORD.findall(token.lower()):
            word_counts[word] += count
    return word_counts


@dataclass(frozen=True)
class Coverage:
    """How well the training text and the tokenizer cover one side of a held-out set."""

    word_fraction: float  # of running words that occur in the training text
    character_fraction: float  # of characters that are neither unknown nor encoded as bytes
    tokens_per_word: float

    @classmethod
    def from_sentences(cls, sentences: list[str], training_words: Counter[str], tokenizer: Tokenizer) -> Self:
        word_counts = count_words(sentences)
        total_words = word_counts.total() or 1
        covered_words = sum(count for word, count in word_counts.items() if word in training_words)

        unit_counts = Counter(unit for sentence in sentences for unit in tokenizer.split_units(sentence) if unit != " ")
        character_counts = {unit: count * len(unit) for unit, count in unit_counts.items()}
        total_characters = sum(character_counts.values()) or 1
        covered_characters = sum(count for unit, count in character_counts.items() if unit in tokenizer.ids)

        token_count = sum(len(ids) - 1 for ids in tokenizer.encode(sentences))  # without the end-of-sentence token
        return cls(covered_words / total_words, covered_characters / total_characters, token_count / total_words)


@dataclass(frozen=True)
class SideStatistics:
    """Statistics of the source or the target side of the training text."""

    language: str
    length_counts: NDArray[np.int64]  # the number of sentences, indexed by length in characters
    mean_words: float  # per sentence
    max_words: int  # per sentence
    distinct_characters: int
    word_counts: Counter[str]
    coverage: dict[str, Coverage]  # by held-out split

    @property
    def mean_length(self) -> float:
        return float(np.average(np.arange(len(self.length_counts)), weights=self.length_counts))

    @classmethod
    def from_sentences(
        cls,
        language: str,
        chunks: Iterable[list[str]],
        sample: list[str],
        held_out: dict[str, list[str]],
        tokenizer: Tokenizer,
    ) -> Self:
        """Take lengths and characters from all chunks, and word counts, which need far more memory, from `sample`."""
        length_counts: Counter[int] = Counter()
        alphabet: set[int] = set()
        total_words = max_words = 0
        for characters in map(CharacterArray, chunks):
            length_counts.update(characters.lengths.tolist())
            alphabet.update(characters.alphabet.tolist())
            words_per_sentence = characters.count_words()
            total_words += int(words_per_sentence.sum())
            max_words = max(max_words, int(words_per_sentence.max()))
        word_counts = count_words(sample)
        coverage = {
            split: Coverage.from_sentences(sentences, word_counts, tokenizer) for split, sentences in held_out.items()
        }
        return cls(
            language=language,
            length_counts=np.array([length_counts[length] for length in range(max(length_counts) + 1)]),
            mean_words=total_words / length_counts.total(),
            max_words=max_words,
            distinct_characters=len(alphabet),
            word_counts=word_counts,
            coverage=coverage,
        )


def get_length_limits(summary: dict[str, Any], side_name: str) -> dict[str, int]:
    """Return the maximum length in characters that each enabled filter allows on one side."""
    params = summary["params"]
    limits = {
        "length_outliers": summary["length_norms"][f"{side_name}_limit"] if params["length_outliers"] else None,
        "max_characters": params["max_characters"],
    }
    return {filter_name: limit for filter_name, limit in limits.items() if limit}


def render_corpus_report(
    summary: dict[str, Any],
    examples: dict[str, list[dict[str, Any]]],
    sides: list[SideStatistics],
    sampled_pairs: int,
    synthetic: bool,
) -> str:
    """Return the report's HTML. `summary` is the clean stage's, and `examples` holds dropped pairs by filter."""
    charts = [
        {
            "lengths": plot_lengths(side.length_counts, get_length_limits(summary, side_name), colour),
            "zipf": plot_zipf(sorted(side.word_counts.values(), reverse=True), colour),
        }
        for side, side_name, colour in zip(sides, ("source", "target"), COLOURS, strict=True)
    ]
    return render_page(
        "corpus",
        summary=summary,
        examples=examples,
        sides=sides,
        charts=charts,
        sampled_pairs=sampled_pairs,
        synthetic=synthetic,
    )
