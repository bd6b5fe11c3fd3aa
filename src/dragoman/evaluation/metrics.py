"""Plain BLEU and chrF, by sacreBLEU. Training depends on this file, so all other scoring is kept out of it."""

from collections.abc import Sequence

from sacrebleu.metrics import BLEU, CHRF

from dragoman.errors import DragomanError
from dragoman.params.languages import WRITTEN_WITHOUT_SPACES, get_base_language

# 13a splits only at spaces and ASCII punctuation. It would take a sentence without spaces for one word,
# and leave the danda or the Arabic comma attached.
LANGUAGES_BY_TOKENIZER = {
    "zh": ["zh", "yue"],
    "char": list(WRITTEN_WITHOUT_SPACES),
    "intl": ["hi", "mr", "ne", "sa", "bn", "as", "pa", "or", "ar", "fa", "ur", "ps", "am", "hy"],
}


def choose_bleu_tokenizer(language: str) -> str:
    """Return the name of the sacreBLEU tokenizer that suits the target language."""
    base_language = get_base_language(language)
    return next((name for name, languages in LANGUAGES_BY_TOKENIZER.items() if base_language in languages), "13a")


def compute_bleu(hypotheses: Sequence[str], *references: Sequence[str], tokenizer: str) -> float:
    """Return the corpus BLEU against one or more reference lists, each parallel to the hypotheses."""
    for reference_list in references:
        validate_line_counts(hypotheses, reference_list)
    return float(BLEU(tokenize=tokenizer, force=True).corpus_score(hypotheses, references).score)


def compute_chrf(hypotheses: Sequence[str], references: Sequence[str]) -> float:
    validate_line_counts(hypotheses, references)
    return float(CHRF().corpus_score(hypotheses, [references]).score)


def validate_line_counts(hypotheses: Sequence[str], references: Sequence[str]) -> None:
    """Raise unless there is one reference string per hypothesis. sacreBLEU would return a plausible score instead."""
    if len(hypotheses) != len(references) or not references:
        raise DragomanError(
            f"There are {len(hypotheses):,} translations for {len(references):,} references. "
            "Scoring needs one translation for each reference, in the same order."
        )
    if isinstance(references, str) or not all(isinstance(reference, str) for reference in references):
        raise TypeError("Pass the references as a flat list, one string for each hypothesis.")
