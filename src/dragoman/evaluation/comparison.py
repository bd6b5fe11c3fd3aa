"""Compares systems on one set, and tests whether their differences are significant."""

import statistics
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

from dragoman.errors import DragomanError
from dragoman.evaluation.scorer import Scorer
from dragoman.evaluation.texts import SetTexts

SEED_PARAM = "train.seed"


@dataclass(frozen=True)
class System:
    """The translations of one set, from a run or from a file."""

    name: str
    texts: SetTexts
    tokenizer: str
    params: dict[str, str] = field(default_factory=dict)  # empty for a file
    run_id: str = ""  # empty for a file


class SeedGroup(NamedTuple):
    """The BLEU statistics of runs that differ only in train.seed."""

    names: list[str]
    mean: float
    standard_deviation: float


class Change(NamedTuple):
    """A line that a system translates differently from the baseline."""

    line_index: int
    gain: float  # in sentence BLEU


def validate_comparable(systems: list[System]) -> None:
    """Raise unless all systems were scored on the same set with the same tokenizer."""
    first, *others = systems
    for other in others:
        if other.texts.fingerprint != first.texts.fingerprint:
            problem = "on different sentences or references"
            advice = "Give both the same set: files in data.valid and data.test, or one in evaluate.test_sets"
        elif other.tokenizer != first.tokenizer:
            problem = f"with different signatures (tok:{first.tokenizer} and tok:{other.tokenizer})"
            advice = "Give both the same evaluate.tokenizer"
        else:
            continue
        raise DragomanError(
            f"{first.name!r} and {other.name!r} were scored {problem}, so they cannot be ranked. {advice}."
        )


def list_differing_params(systems: list[System]) -> list[str]:
    """Return the keys of the params that differ between runs, except the resolved ones."""
    run_params = [system.params for system in systems if system.params]
    keys = dict.fromkeys(key for params in run_params for key in sorted(params) if not key.startswith("resolved."))
    return [key for key in keys if len({params.get(key) for params in run_params}) > 1]


class Comparison:
    """The scores of several systems, and the p-value of each against the first, the baseline."""

    def __init__(self, systems: list[System]) -> None:
        validate_comparable(systems)
        self.systems = systems
        self.baseline = systems[0]
        self.scorer = Scorer(self.baseline.texts.references, self.baseline.tokenizer)
        self.scores = [self.scorer.compute_scores(system.texts.hypotheses) for system in systems]
        self.p_values = [
            self.scorer.compute_p_value(self.baseline.texts.hypotheses, system.texts.hypotheses)
            for system in systems[1:]
        ]
        self.differing_params = list_differing_params(systems)

    def group_by_seed(self) -> list[SeedGroup]:
        """Return the mean and standard deviation of BLEU for each group of runs that differ only in their seed."""
        # The name and the BLEU of each run, by its other params and then by its seed
        groups: dict[tuple[str | None, ...], dict[str, tuple[str, float]]] = defaultdict(dict)
        for system, scores in zip(self.systems, self.scores, strict=True):
            if SEED_PARAM in system.params:
                other_values = tuple(system.params.get(key) for key in self.differing_params if key != SEED_PARAM)
                groups[other_values][system.params[SEED_PARAM]] = system.name, scores["bleu"]
        seed_groups = []
        for group in groups.values():
            if len(group) > 1:
                names, bleu_scores = zip(*group.values(), strict=True)
                seed_groups.append(SeedGroup(list(names), statistics.mean(bleu_scores), statistics.stdev(bleu_scores)))
        return seed_groups

    def list_changes(self, system: System) -> list[Change]:
        """Return the lines that `system` translates differently from the baseline, in ascending order of gain."""
        old_hypotheses = self.baseline.texts.hypotheses
        new_hypotheses = system.texts.hypotheses
        old_scores = self.scorer.compute_sentence_scores(old_hypotheses)
        new_scores = self.scorer.compute_sentence_scores(new_hypotheses)
        changes = [
            Change(index, new_score - old_score)
            for index, (old_score, new_score) in enumerate(zip(old_scores, new_scores, strict=True))
            if old_hypotheses[index] != new_hypotheses[index]
        ]
        return sorted(changes, key=lambda change: change.gain)
