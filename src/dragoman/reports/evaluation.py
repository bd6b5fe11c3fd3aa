"""The evaluation report: scores, training curves, example translations and attention maps."""

import random
from typing import Any

from dragoman.evaluation.scorer import SIGNIFICANCE_LEVEL, Scorer
from dragoman.evaluation.texts import SetTexts
from dragoman.reports.charts import COLOURS, plot_curve
from dragoman.reports.pages import render_page
from dragoman.reports.summary import list_caveats

EXAMPLES_PER_GROUP = 5
EXAMPLES_PER_CHECK = 3


def choose_examples(texts: SetTexts, tokenizer: str) -> dict[str, list[tuple[int, float]]]:
    """Return the index and sentence BLEU of the best, the worst and random lines. Ties go to the longer source."""
    scorer = Scorer(texts.references, tokenizer)
    scores = [round(score) for score in scorer.compute_sentence_scores(texts.hypotheses)]
    indices = range(len(scores))
    groups = {  # a longer sentence is a more informative example
        "Best": sorted(indices, key=lambda index: (-scores[index], -len(texts.sources[index]))),
        "Worst": sorted(indices, key=lambda index: (scores[index], -len(texts.sources[index]))),
        "At random": sorted(random.Random(0).sample(indices, min(EXAMPLES_PER_GROUP, len(indices)))),
    }
    return {title: [(index, scores[index]) for index in group[:EXAMPLES_PER_GROUP]] for title, group in groups.items()}


def render_evaluation_report(
    evaluation: dict[str, Any],
    texts: dict[str, SetTexts],
    greedy: dict[str, list[str]],
    maps: list[dict[str, Any]],
    robustness: dict[str, Any],
    curves: dict[str, list[dict[str, float]]],
    best_step: int,
    synthetic_counts: dict[str, int],
) -> str:
    """Return the report's HTML. `greedy` holds each set's greedy translations, and `maps` the attention maps."""
    bleu_by_step = {int(point["step"]): point["greedy_bleu"] for point in curves["valid"]}
    return render_page(
        "evaluation",
        evaluation=evaluation,
        caveats=list_caveats(evaluation),
        significance_level=SIGNIFICANCE_LEVEL,
        texts=texts,
        greedy=greedy,
        examples={name: choose_examples(set_texts, evaluation["tokenizer"]) for name, set_texts in texts.items()},
        maps=maps,
        synthetic_counts=synthetic_counts,
        robustness=robustness,
        examples_per_check=EXAMPLES_PER_CHECK,
        initial_greedy_bleu=bleu_by_step.get(0),  # only a fine-tuning run validates at step 0
        best_greedy_bleu=bleu_by_step.get(best_step),
        loss_chart=plot_curve(curves["train"], "loss", "loss for each token", COLOURS[0]),
        bleu_chart=plot_curve(curves["valid"], "greedy_bleu", "greedy BLEU", COLOURS[1]),
    )
