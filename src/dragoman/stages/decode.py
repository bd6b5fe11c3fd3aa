"""Translates each set with the converted model and the `decode` params, which `export` then stores with it."""

import json
import re

from dragoman.console import Progress, format_duration, log_message
from dragoman.corpus.tables import read_pairs
from dragoman.decoding.lines import build_json_record
from dragoman.decoding.translator import Translator
from dragoman.evaluation.texts import get_text_path
from dragoman.files import write_json, write_lines
from dragoman.params.base import ParamsFile
from dragoman.params.decode import DecodeParams
from dragoman.project.paths import ProjectPaths
from dragoman.stages.search_choice import choose_method
from dragoman.text.checks import CHECKS


def translate_sets(params: ParamsFile, paths: ProjectPaths) -> None:
    translator = Translator.load(paths.converted_model, trust_code=True)  # any code in it is what `train` ran
    translator.defaults = params.parse_section(DecodeParams)
    method = choose_method(translator, *read_pairs(paths.get_table("valid")))
    translator.defaults = translator.defaults.model_copy(update={"method": method})
    tables = paths.list_held_out_tables() | {"train": paths.get_table("train_sample")}
    cut_off_counts, flagged_lines = {}, {}
    for name, table in tables.items():
        sources, references = read_pairs(table)
        if not sources:
            continue
        with Progress(f"decode {name}") as progress:
            translations = [best for (best,) in translator.n_best(sources, 1, on_progress=progress.update)]
        log_message(f"Translated {len(sources):,} {name} sentences in {format_duration(progress.seconds)}")
        cut_off_counts[name] = sum(translation.cut_off for translation in translations)
        flagged_lines[name] = {
            check: [line for line, translation in enumerate(translations) if check in translation.flags]
            for check in CHECKS
        }
        hypotheses = [translation.text for translation in translations]
        for role, texts in {"source": sources, "reference": references, "hypothesis": hypotheses}.items():
            lines = (re.sub("\r?\n", " ", text) for text in texts)  # a spreadsheet's cell can contain a line break
            write_lines(get_text_path(paths.translations, name, role), lines)
        if translator.defaults.n_best > 1:
            records = map(build_json_record, sources, translator.n_best(sources), strict=True)
            json_lines = (json.dumps(record, ensure_ascii=False) for record in records)
            write_lines(paths.translations / f"{name}.n_best.jsonl", json_lines)
    details = {"method": method, "cut_off": cut_off_counts, "flagged_lines": flagged_lines}
    write_json(paths.decoding_summary, translator.describe(n_best=1) | details)
