"""Scores the translations of one set with sacreBLEU: confidence intervals, p-values, BLEU by length and faults."""

import bisect
import logging
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest

from dragoman.evaluation.metrics import compute_bleu, validate_line_counts
from dragoman.evaluation.texts import SetTexts
from dragoman.text.checks import is_repetitive
from dragoman.text.normalisation import Normaliser, normalise_text
from dragoman.text.segmentation import WORD

BOOTSTRAP_RESAMPLES = 1000  # the default of the sacrebleu command
SIGNIFICANCE_LEVEL = 0.05
NGRAM_ORDERS = (1, 2, 3, 4)

BUCKET_STARTS = (0, 6, 11, 16, 21, 31, 51)  # source lengths in words
BUCKET_LABELS = ("up to 5", "6–10", "11–15", "16–20", "21–30", "31–50", "over 50", "longer than any in training")
UNSEEN_LENGTH_BUCKET = len(BUCKET_STARTS)

logging.getLogger("sacrebleu").setLevel(logging.ERROR)


class Scorer:
    """Scores hypotheses against one or more parallel reference lists, whose n-grams it counts only once."""

    def __init__(self, references: Sequence[Sequence[str]], tokenizer: str) -> None:
        for reference_list in references:
            validate_line_counts(references[0], reference_list)
        self.references = references
        self.tokenizer = tokenizer
        self.bleu = BLEU(tokenize=tokenizer, force=True, references=references)
        self.signatures = {"bleu": str(self.bleu.get_signature())}

    def compute_bleu_scores(self, hypotheses: Sequence[str]) -> dict[str, float]:
        """Return BLEU and the length ratio.

        `bleu_ci` is half the width of the 95% confidence interval, and `bleu_N` is BLEU over n-grams of up to N words.
        """
        validate_line_counts(hypotheses, self.references[0])
        result = self.bleu.corpus_score(hypotheses, None, n_bootstrap=BOOTSTRAP_RESAMPLES)
        scores = {"bleu": round(result.score, 2), "bleu_ci": round(float(result._ci), 2)}
        for order in NGRAM_ORDERS:
            statistics = result.counts[:order], result.totals[:order], result.sys_len, result.ref_len
            scores[f"bleu_{order}"] = round(BLEU.compute_bleu(*statistics, "exp", max_ngram_order=order).score, 2)
        scores["length_ratio"] = round(result.ratio, 3)
        return scores

    def compute_scores(self, hypotheses: Sequence[str]) -> dict[str, float]:
        """Return the BLEU scores and chrF, and add chrF's signature to `signatures`."""
        scores = self.compute_bleu_scores(hypotheses)
        chrf = CHRF()
        scores["chrf"] = round(chrf.corpus_score(hypotheses, self.references).score, 2)
        self.signatures["chrf"] = str(chrf.get_signature())
        return scores

    def compute_p_value(self, baseline: Sequence[str], candidate: Sequence[str]) -> float:
        """Return the p-value of the difference in BLEU between two systems, by paired bootstrap resampling."""
        for hypotheses in (baseline, candidate):
            validate_line_counts(hypotheses, self.references[0])
        test = PairedTest([("a", baseline), ("b", candidate)], {"BLEU": self.bleu}, None, "bs", BOOTSTRAP_RESAMPLES)
        _, results = test()
        baseline_result, candidate_result = results["BLEU"]
        # sacreBLEU counts only strictly larger differences, so it would report equal scores as highly significant.
        if baseline_result.score == candidate_result.score:  # type: ignore[union-attr]
            return 1.0
        return round(float(candidate_result.p_value), 4)  # type: ignore[union-attr, arg-type]

    def compute_subset_bleu(self, hypotheses: Sequence[str], rows: Sequence[int]) -> float:
        references = [select_rows(reference_list, rows) for reference_list in self.references]
        return round(float(self.bleu.corpus_score(select_rows(hypotheses, rows), references).score), 2)

    def compute_sentence_scores(self, hypotheses: Sequence[str]) -> list[float]:
        """Return the sentence-level BLEU of each hypothesis."""
        metric = BLEU(tokenize=self.tokenizer, force=True, effective_order=True)
        return [
            metric.sentence_score(hypothesis, references).score
            for hypothesis, *references in zip(hypotheses, *self.references, strict=True)
        ]


def select_rows(lines: Sequence[str], rows: Sequence[int]) -> list[str]:
    return [lines[row] for row in rows]


def compute_bleu_by_length(
    scorer: Scorer, sources: Sequence[str], hypotheses: Sequence[str], longest_in_training: int
) -> list[dict[str, Any]]:
    """Return BLEU for each bucket of source lengths. Sources over longest_in_training characters form the last one."""
    rows_by_bucket = defaultdict(list)
    for row, source in enumerate(sources):
        if len(normalise_text(source)) <= longest_in_training:
            bucket = bisect.bisect(BUCKET_STARTS, len(WORD.findall(source))) - 1
        else:
            bucket = UNSEEN_LENGTH_BUCKET
        rows_by_bucket[bucket].append(row)
    return [
        {
            "words": BUCKET_LABELS[bucket],
            "seen": bucket != UNSEEN_LENGTH_BUCKET,
            "sentences": len(rows),
            "bleu": scorer.compute_subset_bleu(hypotheses, rows),
        }
        for bucket, rows in sorted(rows_by_bucket.items())
    ]


def count_faults(hypotheses: Sequence[str], references: Sequence[str]) -> dict[str, int]:
    """Count the hypotheses that are empty, and those that repeat themselves more than their reference does."""
    counts = {"empty": 0, "repeated": 0}
    for hypothesis, reference in zip(hypotheses, references, strict=True):
        if reference.strip() and not hypothesis:
            counts["empty"] += 1
        if is_repetitive(hypothesis, reference):
            counts["repeated"] += 1
    return counts


def evaluate_set(texts: SetTexts, tokenizer: str, normaliser: Normaliser, longest_in_training: int) -> dict[str, Any]:
    """Return a set's entry in evaluation.json."""
    scorer = Scorer(texts.references, tokenizer)

    def score_hypotheses(hypotheses: list[str]) -> dict[str, float]:
        scores = scorer.compute_scores(hypotheses)
        if normaliser.changes_plain_text:
            normalised = [list(map(normaliser, lines)) for lines in (hypotheses, *texts.references)]
            scores["bleu_normalised"] = round(compute_bleu(*normalised, tokenizer=tokenizer), 2)
        return scores

    return {
        "sentences": len(texts.sources),
        "fingerprint": texts.fingerprint,
        "scores": score_hypotheses(texts.hypotheses),
        "signatures": scorer.signatures,
        "baselines": {
            name: score_hypotheses(hypotheses) | {"p_value": scorer.compute_p_value(hypotheses, texts.hypotheses)}
            for name, hypotheses in texts.baselines.items()
        },
        "by_length": compute_bleu_by_length(scorer, texts.sources, texts.hypotheses, longest_in_training),
        "faults": count_faults(texts.hypotheses, texts.references[0]),
    }


def score_unseen_pairs(texts: SetTexts, seen_rows: set[int], tokenizer: str) -> dict[str, float]:
    """Return the count and the scores of the pairs outside seen_rows, which the start model was trained on."""
    rows = [row for row in range(len(texts.sources)) if row not in seen_rows]
    if not rows:
        return {"sentences": 0}
    references = [select_rows(reference_list, rows) for reference_list in texts.references]
    scores = Scorer(references, tokenizer).compute_scores(select_rows(texts.hypotheses, rows))
    return {"sentences": len(rows), **scores}
