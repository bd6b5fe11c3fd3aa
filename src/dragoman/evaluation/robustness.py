"""Measures how a model's score changes when its input is recased, or has numbers and names that it never saw."""

import random
from collections.abc import Callable
from typing import Any, NamedTuple

from sacrebleu.metrics import BLEU

from dragoman.text.alignment import WordAligner

NAMES = ("Ljubljana", "Tomasz", "Okonkwo", "Reykjavik", "Nguyen", "Xochitl", "Vytautas", "Kyzylorda", "Wojciech")


class Variant(NamedTuple):
    """Sentence pairs after one kind of edit."""

    sources: list[str]
    references: list[str]
    inserted: list[str] | None = None  # the text that each translation must have


def generate_number(generator: random.Random) -> str:
    """Return a price, a time, a date, a version or an integer."""
    draw = generator.randint
    return generator.choice(
        [
            f"{draw(13, 999)},{draw(10, 99)}",
            f"{draw(1, 99)}.{draw(100, 999)},{draw(10, 99)}",
            f"{draw(0, 23)}:{draw(0, 59):02}",
            f"{draw(1, 28):02}.{draw(1, 12):02}.{draw(1900, 2099)}",
            f"{draw(1, 9)}.{draw(0, 30)}.{draw(0, 9)}",
            str(draw(100, 9999)),
        ]
    )


def swap_words(
    sources: list[str], references: list[str], aligner: WordAligner, generate: Callable[[random.Random], str]
) -> Variant:
    """Replace one word and its translation in each pair with generated text. Pairs without a link are left out."""
    generator = random.Random(0)
    swapped_sources, swapped_references, inserted = [], [], []
    for source, reference in zip(sources, references, strict=True):
        links = aligner.align(source, reference)
        # Half of a hyphenated word is no position for a name.
        if links := [link for link in links if "-" not in source[max(0, link.source_start - 1) : link.source_end + 1]]:
            link, text = generator.choice(links), generate(generator)
            swapped_sources.append(source[: link.source_start] + text + source[link.source_end :])
            swapped_references.append(reference[: link.target_start] + text + reference[link.target_end :])
            inserted.append(text)
    return Variant(swapped_sources, swapped_references, inserted)


def build_variants(sources: list[str], references: list[str], aligner: WordAligner) -> dict[str, Variant]:
    def capitalise_words(text: str) -> str:
        return " ".join(word[:1].upper() + word[1:] for word in text.split(" "))

    casings: dict[str, Callable[[str], str]] = {
        "unchanged": str,
        "capitals": str.upper,
        "title_case": capitalise_words,
        "lower_case": str.lower,
    }
    variants = {name: Variant(list(map(recase, sources)), references) for name, recase in casings.items()}
    variants["numbers"] = swap_words(sources, references, aligner, generate_number)
    variants["names"] = swap_words(sources, references, aligner, lambda generator: generator.choice(NAMES))
    return {name: variant for name, variant in variants.items() if variant.sources}


def score_variants(
    variants: dict[str, Variant], translate: Callable[[list[str]], list[str]], tokenizer: str
) -> dict[str, Any]:
    """Return the signature, each variant's caseless BLEU, and the fraction of translations with its inserted text."""
    metric = BLEU(tokenize=tokenizer, lowercase=True, force=True)
    distinct_sources = list(dict.fromkeys(source for variant in variants.values() for source in variant.sources))
    translations = dict(zip(distinct_sources, translate(distinct_sources), strict=True))
    results = {}
    for name, (sources, references, inserted) in variants.items():
        hypotheses = [translations[source] for source in sources]
        results[name] = {
            "sentences": len(sources),
            "bleu": round(metric.corpus_score(hypotheses, [references]).score, 2),
        }
        if inserted:
            kept = map(contains_text, hypotheses, inserted, strict=True)
            results[name]["kept"] = round(sum(kept) / len(inserted), 4)
    return {"signature": str(metric.get_signature()), "variants": results}


def contains_text(translation: str, text: str) -> bool:
    """Return whether the translation has the text, with either decimal separator."""
    return text.replace(",", ".") in translation.replace(",", ".")
