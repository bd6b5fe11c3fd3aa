"""Resolves `decode.method: auto`, by comparing beam search with MBR on valid."""

import math
from typing import NamedTuple

from dragoman.console import log_message
from dragoman.decoding.translator import Translator
from dragoman.evaluation.metrics import choose_bleu_tokenizer, compute_bleu, compute_chrf
from dragoman.params.decode import BEAM_KEYS, DecodeParams

MAX_SENTENCES = 300
# MBR is tried only between these scores of beam search. It does not help a strong model, nor one that learned nothing.
MAX_BLEU = 30
MIN_CHRF = 10
BLEU_WEIGHT = 0.5  # against chrF, since a weak model's BLEU is the noisier score
MIN_GAIN = 0.5  # a smaller one is not worth MBR's time
# chrF rewards padding. MBR may exceed the references' length by as much as beam search misses it, within these limits.
MIN_ALLOWED_EXCESS = 0.1
MAX_ALLOWED_EXCESS = 0.25


class SearchScores(NamedTuple):
    """The quality of one search on valid."""

    bleu: float
    chrf: float
    length_ratio: float  # the translations' characters, divided by the references'

    def __str__(self) -> str:
        return f"BLEU {self.bleu:.1f} and chrF {self.chrf:.1f} at {self.length_ratio:.2f} of the references' length"

    def is_better_than(self, other: SearchScores) -> bool:
        gain = self.chrf - other.chrf + BLEU_WEIGHT * (self.bleu - other.bleu)
        allowed_excess = min(MAX_ALLOWED_EXCESS, max(MIN_ALLOWED_EXCESS, abs(other.length_ratio - 1)))
        return gain >= MIN_GAIN and self.length_ratio - 1 <= allowed_excess


def choose_method(translator: Translator, sources: list[str], references: list[str]) -> str:
    """Return the translator's default method or, for `auto`, the one that its params imply or that scores better."""
    params = translator.defaults
    if params.method != "auto":
        return params.method
    method, reason = imply_method(params) or compare_methods(translator, sources, references)
    log_message(f"decode.method: {method} (auto, {reason})")
    return method


def imply_method(params: DecodeParams) -> tuple[str, str] | None:
    """Return the method that an edited param is meant for, and the reason."""
    edited_keys = params.model_dump(exclude_defaults=True).keys()
    if beam_keys := sorted(edited_keys & BEAM_KEYS):
        return "beam", f"for decode.{beam_keys[0]}"
    if params.engine == "ctranslate2":
        return "beam", "for decode.engine"
    return ("mbr", "for decode.samples") if "samples" in edited_keys else None


def compare_methods(translator: Translator, sources: list[str], references: list[str]) -> tuple[str, str]:
    """Return the better method on a sample of the pairs, and the reason."""
    stride = math.ceil(len(sources) / MAX_SENTENCES)
    sources, references = sources[::stride], references[::stride]
    tokenizer = choose_bleu_tokenizer(translator.codec.text.target_language)

    def score_method(method: str) -> SearchScores:
        translations = translator.translate(sources, method=method)
        length_ratio = sum(map(len, translations)) / max(1, sum(map(len, references)))
        bleu = compute_bleu(translations, references, tokenizer=tokenizer)
        return SearchScores(bleu, compute_chrf(translations, references), length_ratio)

    beam = score_method("beam")
    if beam.bleu > MAX_BLEU or beam.chrf < MIN_CHRF:
        return "beam", f"as mbr does not help a model with {beam} on valid"
    log_message(f"On valid, beam search scores {beam}. Trying mbr")
    mbr = score_method("mbr")
    return "mbr" if mbr.is_better_than(beam) else "beam", f"as mbr scores {mbr}"
