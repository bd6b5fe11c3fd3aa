"""A comparison of systems, as text and as a page of the sentences that changed most."""

from dragoman.console import format_table
from dragoman.evaluation.comparison import Comparison, System
from dragoman.evaluation.scorer import SIGNIFICANCE_LEVEL
from dragoman.reports.pages import render_page

MAX_LISTED_CHANGES = 15  # of gains, and of losses
MAX_VALUE_LENGTH = 60
P_VALUE_CAVEAT = (
    "A p-value (paired bootstrap) covers only the choice of sentences, not the variance between seeds. "
    "To see that, compare runs that differ only in train.seed."
)


def describe_significance(difference: float, p_value: float) -> str:
    if p_value == 1 and not difference:
        return "No difference"
    direction = "better" if difference > 0 else "worse"
    verdict = f"significantly {direction}" if p_value < SIGNIFICANCE_LEVEL else "not significant"
    return f"{difference:+.2f}, p = {p_value:.3f}: {verdict}"


def shorten_names(systems: list[System]) -> list[str]:
    """Return the systems' names without the `key=value` words that all runs' names contain."""
    word_sets = [set(system.name.split()) for system in systems if system.run_id]
    common_words = set.intersection(*word_sets) if word_sets else set()
    common_params = {word for word in common_words if "=" in word}
    return [" ".join(word for word in system.name.split(" ") if word not in common_params) for system in systems]


def truncate_value(value: str) -> str:
    return value if len(value) <= MAX_VALUE_LENGTH else f"…{value[-MAX_VALUE_LENGTH:]}"


def build_score_rows(comparison: Comparison) -> list[list[str]]:
    """Return a header, and a row of scores for each system."""
    baseline_bleu = comparison.scores[0]["bleu"]
    verdicts = [""]  # none for the baseline
    for scores, p_value in zip(comparison.scores[1:], comparison.p_values, strict=True):
        verdicts.append(describe_significance(scores["bleu"] - baseline_bleu, p_value))
    names = shorten_names(comparison.systems)
    rows = [["", "System", "Run id", "BLEU", "chrF", "Against 1"]]
    for index, system in enumerate(comparison.systems):
        scores = comparison.scores[index]
        bleu = f"{scores['bleu']:.2f} ± {scores['bleu_ci']:.2f}"
        rows.append([str(index + 1), names[index], system.run_id[:8], bleu, f"{scores['chrf']:.2f}", verdicts[index]])
    return rows


def build_param_rows(comparison: Comparison) -> list[list[str]]:
    """Return a header, and a row of the systems' values for each param that differs."""
    rows = [["Param", *(str(index + 1) for index in range(len(comparison.systems)))]]
    for key in comparison.differing_params:
        rows.append([key, *(truncate_value(system.params.get(key, "-")) for system in comparison.systems)])
    return rows


def describe_comparison(comparison: Comparison, set_name: str) -> str:
    """Return the scores, the differing params and the variation over seeds as plain text."""
    sentence_count = len(comparison.baseline.texts.sources)
    paragraphs = [
        f"On {set_name}, {sentence_count:,} sentences, {comparison.scorer.signatures['bleu']}",
        format_table(build_score_rows(comparison)),
    ]
    if comparison.differing_params:
        paragraphs.append(format_table(build_param_rows(comparison)))
    elif len({system.run_id for system in comparison.systems if system.run_id}) > 1:
        paragraphs.append("No param differs. The code, an input file or the machine did.")
    for group in comparison.group_by_seed():
        paragraphs.append(
            f"Over {len(group.names)} seeds, BLEU has the mean {group.mean:.2f} and the standard deviation "
            f"{group.standard_deviation:.2f}: {'; '.join(group.names)}"
        )
    return "\n\n".join([*paragraphs, P_VALUE_CAVEAT])


def render_comparison_page(comparison: Comparison, set_name: str) -> str:
    sections = []
    for system in comparison.systems[1:]:
        changes = comparison.list_changes(system)
        gains = [change for change in reversed(changes) if change.gain > 0][:MAX_LISTED_CHANGES]
        losses = [change for change in changes if change.gain < 0][:MAX_LISTED_CHANGES]
        changes_by_title = {"Gained most": gains, "Lost most": losses}
        sections.append({"system": system, "change_count": len(changes), "changes": changes_by_title})
    return render_page(
        "comparison",
        set_name=set_name,
        baseline=comparison.baseline,
        rows=build_score_rows(comparison),
        signature=comparison.scorer.signatures["bleu"],
        caveat=P_VALUE_CAVEAT,
        sections=sections,
    )
