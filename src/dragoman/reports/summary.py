"""Summarises evaluation.json as plain text: scores, signatures and caveats."""

from typing import Any

from dragoman.console import format_table

NORMALISATION_CAVEAT = (
    "This model writes no {features}, and BLEU holds that against it. Normalised BLEU first takes the same from the "
    "references: compare it only with other figures made that way."
)


def count_synthetic_pairs(training_sources: list[dict[str, Any]]) -> dict[str, int]:
    """Return the number of back-translated pairs and of distilled pairs, if the model trained on any."""
    origins = ("back_translated", "distilled")
    return {source["origin"]: source["pairs"] for source in training_sources if source["origin"] in origins}


def describe_scores(evaluation: dict[str, Any]) -> str:
    table = format_table(build_score_rows(evaluation))
    return "\n".join([table, "± gives the 95% interval.", *list_signatures(evaluation), *list_caveats(evaluation)])


def build_score_rows(evaluation: dict[str, Any]) -> list[list[str]]:
    """Return a row for each set, for its unseen pairs and for each of its baselines."""
    corpus_label = f" ({evaluation['corpus']})" if "corpus" in evaluation else ""
    rows = []
    for name, result in evaluation["sets"].items():
        unseen = result.get("unseen", {})
        if "bleu" in unseen:
            cells = format_scores(unseen)
            if "bleu_normalised" in result["scores"]:
                cells.insert(1, "")  # the unseen pairs have no score in that column
            rows.append([f"{name}, unseen", *cells, f"on {unseen['sentences']:,} sentences{corpus_label}"])
        sample_label = "a sample of " if name == "train" else ""
        scope = f"on {sample_label}{result['sentences']:,} sentences{corpus_label}"
        rows.append([name, *format_scores(result["scores"]), scope])
        for system, scores in result["baselines"].items():
            rows.append([f"  {system}", *format_scores(scores), f"p = {scores['p_value']:.3f} against ours"])
    return rows


def format_scores(scores: dict[str, float]) -> list[str]:
    normalised = [f"normalised {scores['bleu_normalised']:5.2f}"] if "bleu_normalised" in scores else []
    return [f"BLEU {scores['bleu']:6.2f} ± {scores['bleu_ci']:.2f}", *normalised, f"chrF {scores['chrf']:6.2f}"]


def list_signatures(evaluation: dict[str, Any]) -> list[str]:
    """Return a line for each distinct sacreBLEU signature, which names its sets unless all sets have it."""
    sets_by_signature: dict[tuple[str, str], list[str]] = {}
    for name, result in evaluation["sets"].items():
        for metric, signature in result["signatures"].items():
            sets_by_signature.setdefault((metric, signature), []).append(name)
    lines = []
    for (metric, signature), names in sets_by_signature.items():
        metric_label = "BLEU" if metric == "bleu" else "chrF"
        scope = "" if len(names) == len(evaluation["sets"]) else f" of {', '.join(names)}"
        lines.append(f"{metric_label} signature{scope}: {signature}")
    return lines


def list_caveats(evaluation: dict[str, Any]) -> list[str]:
    """Return a warning for each condition that biases the scores."""
    caveats = []
    if removed_features := evaluation["lacks"]:
        caveats.append(NORMALISATION_CAVEAT.format(features=" or ".join(removed_features)))
    if overlap_count := evaluation["test_pairs_in_valid"]:
        caveats.append(f"{overlap_count:,} test pairs share a sentence with valid, which picked the weights.")
    if evaluation.get("start_overlap_is_unknown"):
        caveats.append(
            "It is unknown whether a model of train.init_from or train.teachers trained on these pairs: "
            "this project has no record."
        )
    for name, result in evaluation["sets"].items():
        pair_count = result["sentences"]
        if "unseen" in result:
            seen_count = pair_count - result["unseen"]["sentences"]
            caveats.append(
                f"A model of train.init_from or train.teachers trained on {seen_count:,} of the {pair_count:,} pairs "
                f"of {name}, so the score on the whole set is too high."
            )
        if "overlap" in result:
            caveats.append(f"{result['overlap']:,} of the {pair_count:,} pairs of {name} share a sentence with train.")
    return caveats
