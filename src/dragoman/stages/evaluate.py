"""Scores the translations, and other systems', against the raw references."""

import functools
from pathlib import Path
from typing import Any

from dragoman.console import Progress, log_message
from dragoman.evaluation.metrics import choose_bleu_tokenizer
from dragoman.evaluation.scorer import evaluate_set, score_unseen_pairs
from dragoman.evaluation.texts import SetTexts, get_text_path
from dragoman.files import hash_file, hash_value, read_json, read_lines, replace_atomically, write_json, write_lines
from dragoman.formats.lines import read_aligned_lines
from dragoman.locations import remove_secrets
from dragoman.models import CONFIG_FILE
from dragoman.params.base import ParamsFile
from dragoman.params.evaluate import EvaluateParams
from dragoman.process import create_worker_pool
from dragoman.project.inputs import locate_input_file, resolve_baseline_models
from dragoman.project.paths import ProjectPaths
from dragoman.text.normalisation import Normaliser, TextSettings
lazy from dragoman.decoding.translator import Translator

SYNTHETIC_LABEL = "synthetic sample: says nothing about real text"


def score_translations(params: ParamsFile, paths: ProjectPaths) -> None:
    evaluate_params = params.parse_section(EvaluateParams)
    text = TextSettings.from_dict(read_json(paths.text_settings))
    corpus_summary = read_json(paths.corpus_summary)
    decoding = read_json(paths.decoding_summary)
    cut_off_counts, flagged_lines = decoding.pop("cut_off"), decoding.pop("flagged_lines")
    tokenizer: str = evaluate_params.tokenizer
    if tokenizer == "auto":
        tokenizer = choose_bleu_tokenizer(text.target_language)

    copy_external_texts(evaluate_params, paths)
    for system, directory in resolve_baseline_models(params, paths).items():
        for name in cut_off_counts.keys() - {"train"}:
            translate_with_baseline(system, directory, name, text, paths)
    texts = {name: SetTexts.read(name, paths.translations, paths.external_texts) for name in cut_off_counts}
    evaluate_texts = functools.partial(
        evaluate_set,
        tokenizer=tokenizer,
        normaliser=text.normalisers[1],
        longest_in_training=corpus_summary["longest_source"],
    )
    with create_worker_pool(len(texts)) as pool:
        results = dict(zip(texts, pool.map(evaluate_texts, texts.values()), strict=True))

    overlap_counts = read_json(paths.test_set_overlap)
    seen_rows = read_json(paths.seen_by_start_model) if paths.seen_by_start_model.exists() else {}  # None if unknown
    metrics: dict[str, Any] = {}
    for name, result in results.items():
        result["flagged_lines"] = flagged_lines[name]
        result["flags"] = {check: len(lines) for check, lines in flagged_lines[name].items()}
        metrics[name] = result["scores"] | {"flags": result["flags"]}
        result["faults"]["cut_off"] = cut_off_counts[name]
        if name in overlap_counts:
            result["overlap"] = overlap_counts[name]
        if seen_rows and seen_rows.get(name):
            metrics[name]["unseen"] = result["unseen"] = score_unseen_pairs(
                texts[name], set(seen_rows[name]), tokenizer
            )
        log_message(f"Scored {result['sentences']:,} {name} sentences")

    label = {"corpus": SYNTHETIC_LABEL} if read_json(paths.corpus_origin)["synthetic"] else {}
    write_json(paths.metrics, metrics | label)
    evaluation = {
        "languages": text.languages,
        "tokenizer": tokenizer,
        "decoding": decoding,
        "lacks": list_removed_features(text.normaliser),
        "test_pairs_in_valid": corpus_summary["test_pairs_in_valid"],
        "start_overlap_is_unknown": seen_rows is None,
        "sets": results,
    }
    write_json(paths.evaluation, evaluation | label)


def copy_external_texts(params: EvaluateParams, paths: ProjectPaths) -> None:
    """Store the user's baselines and additional references with the result, so that anyone can score it again."""
    locations = {}
    for system, location_by_set in params.baseline_files.items():
        for name, location in location_by_set.items():
            locations[name, f"baseline-{system}"] = location
    for name, reference_locations in params.references.items():
        for number, location in enumerate(reference_locations, start=2):
            locations[name, f"reference-{number}"] = location
    origins = {f"{name}.{role}": remove_secrets(location) for (name, role), location in locations.items()}
    origins |= {f"baseline-{system}": location for system, location in params.baseline_models.items()}
    write_json(paths.external_texts / "origins.json", origins)
    for (name, role), location in locations.items():
        sources = get_text_path(paths.translations, name, "source")
        lines = read_aligned_lines(locate_input_file(location, paths), len(read_lines(sources)), str(sources))
        write_lines(get_text_path(paths.external_texts, name, role), lines)


def translate_with_baseline(
    system: str, model_directory: Path, set_name: str, text: TextSettings, paths: ProjectPaths
) -> None:
    """Store a model's translations of a set. They are cached, since every `decode` edit reruns this stage."""
    sources = read_lines(get_text_path(paths.translations, set_name, "source"))
    code = read_json(paths.get_fingerprint_file("evaluate"))["code"]
    cache_file = paths.baseline_cache / hash_value([hash_file(model_directory / CONFIG_FILE), sources, code])
    if not cache_file.exists():
        translator = Translator.load(model_directory, source=text.source_language, target=text.target_language)
        with Progress(f"{system} {set_name}") as progress, replace_atomically(cache_file) as temporary_file:
            write_lines(
                temporary_file, (best.text for (best,) in translator.n_best(sources, 1, on_progress=progress.update))
            )
        log_message(f"Translated {len(sources):,} {set_name} sentences with the baseline {system}")
    write_lines(get_text_path(paths.external_texts, set_name, f"baseline-{system}"), read_lines(cache_file))


def list_removed_features(normaliser: Normaliser) -> list[str]:
    is_removed = {
        "capitals": normaliser.lowercase,
        "punctuation": normaliser.remove_punctuation,
        "digits": normaliser.remove_digits,
    }
    return [feature for feature in is_removed if is_removed[feature]]
