"""Saves the report's greedy translations, robustness scores and attention maps, which no `decode` param changes."""

import functools
import math
from typing import Any

from dragoman.console import log_message
from dragoman.corpus.tables import read_pairs
from dragoman.decoding.translator import Translator
from dragoman.evaluation.metrics import choose_bleu_tokenizer
from dragoman.evaluation.robustness import build_variants, score_variants
from dragoman.evaluation.texts import get_text_path
from dragoman.files import write_json, write_lines
from dragoman.params.base import ParamsFile
from dragoman.project.paths import ProjectPaths
from dragoman.text.alignment import WordAligner

ATTENTION_MAP_COUNT = 4
ROBUSTNESS_SENTENCES = 300  # each is translated six times


def probe_model(params: ParamsFile, paths: ProjectPaths) -> None:
    translator = Translator.load(paths.converted_model, trust_code=True)  # any code in it is what `train` ran
    sources = {name: read_pairs(table)[0] for name, table in paths.list_held_out_tables().items()}
    for name, sentences in sources.items():
        write_lines(get_text_path(paths.probe, name, "greedy"), translator.translate(sentences, method="greedy"))
    maps = sample_attention_maps(translator, sources["valid"]) if translator.has_attention else []
    write_json(paths.attention_maps, maps)
    write_json(paths.robustness, measure_robustness(translator, *read_pairs(paths.get_table("valid"))))
    log_message(f"Saved greedy translations, robustness scores and {len(maps)} attention maps for the report")


def measure_robustness(translator: Translator, sources: list[str], references: list[str]) -> dict[str, Any]:
    aligner = WordAligner(list(zip(sources, references, strict=True)))
    stride = math.ceil(len(sources) / ROBUSTNESS_SENTENCES)
    variants = build_variants(sources[::stride], references[::stride], aligner)
    translate = functools.partial(translator.translate, method="greedy")
    return score_variants(variants, translate, choose_bleu_tokenizer(translator.codec.text.target_language))


def sample_attention_maps(translator: Translator, sentences: list[str]) -> list[dict[str, Any]]:
    """Return maps of some of the shorter half of the sentences, since a long sentence's map is unreadable."""
    shortest_first = sorted(range(len(sentences)), key=lambda line: len(sentences[line]))
    ranks = (len(sentences) * number // (2 * ATTENTION_MAP_COUNT) for number in range(1, ATTENTION_MAP_COUNT + 1))
    lines = sorted({shortest_first[rank] for rank in ranks})
    records = []
    for attention_map in translator.attention([sentences[line] for line in lines], method="greedy"):
        weights = attention_map.weights.astype(float).round(2).tolist()
        records.append(attention_map._asdict() | {"line": lines[attention_map.line], "weights": weights})
    return records
