"""Detects a misread corpus before training: wrong languages, nearly all pairs dropped, or misaligned sides."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dragoman.corpus import language_id
from dragoman.corpus.characters import Counts
from dragoman.corpus.filters import BUILT_IN_FILTERS, FILTER_STATUSES, KEPT, Filter
from dragoman.errors import DragomanError
from dragoman.text.normalisation import TextSettings, normalise_text

MIN_KEPT_FRACTION = 0.1
MIN_KEPT_PAIRS = 1000  # word limits and custom filters may leave any fraction of a corpus, if they leave this many
LANGUAGE_SAMPLE_PAIRS = 500
# A given valid or test set may be noisy, but it cannot be scored if nearly all its pairs fail one of these filters.
FATAL_GIVEN_SET_FILTERS = ("empty", "copies", "script")

WINDOW_ROWS = 100
MAX_WINDOWS = 3000  # a larger corpus is sampled
MAX_OFFSET = 20
# By chance, the correlation within a window has a standard deviation of about 0.12.
MAX_SHIFTED_CORRELATION = 0.3
MIN_ALIGNED_CORRELATION = 0.65
MIN_SHIFTED_FRACTION = 0.02


def validate_languages(name: str, pairs: pd.DataFrame, settings: TextSettings) -> None:
    """Raise if a sample of either side is identified as a language other than the one in `settings`."""
    sample = pairs.iloc[:: 1 + len(pairs) // LANGUAGE_SAMPLE_PAIRS]
    expected = {"source": settings.source_language, "target": settings.target_language}
    detected = {}
    mismatches = []
    for side, language in expected.items():
        passage = " ".join(map(normalise_text, sample[side]))
        if detected_language := language_id.find_unexpected_language(passage, language):
            detected[side] = detected_language
            example = normalise_text(max(sample[side], key=len))[:60]
            mismatches.append(f"its {language} side is identified as {detected_language}, as in {example!r}")
    if not detected:
        return
    if settings.source_language == settings.target_language:  # only data.monolingual has one code on both sides
        raise DragomanError(
            f"{name} in data.monolingual must be in the target language, but {mismatches[0].replace('side', 'text', 1)}"
            ". Name another file or, if this one is correct, set clean.language: false."
        )
    is_swapped = detected == {
        "source": language_id.get_cld2_code(settings.target_language),
        "target": language_id.get_cld2_code(settings.source_language),
    }
    problem = "swapped" if is_swapped else "not those in params.yaml"
    raise DragomanError(
        f"The languages of {name} are {problem}: {', and '.join(mismatches)}. "
        "Fix `columns`, `files` or the header, or data.source and data.target. "
        "If they are correct, set clean.language: false."
    )


def validate_kept_fraction(name: str, status_counts: Counter[int], filters: dict[int, Filter]) -> None:
    """Raise if the filters drop nearly all pairs of `name`. Duplicates indicate no misreading, and do not count."""
    drop_counts = Counter({status: status_counts[status] for status in filters})
    del drop_counts[FILTER_STATUSES["duplicates"]]
    ((status, drop_count),) = drop_counts.most_common(1)
    main_filter = filters[status]
    kept_count = status_counts[KEPT]
    is_custom = main_filter.name not in FILTER_STATUSES
    if kept_count >= MIN_KEPT_FRACTION * (kept_count + drop_counts.total()):
        return
    if kept_count >= MIN_KEPT_PAIRS and (is_custom or main_filter.name in ("min_words", "max_words")):
        return
    if is_custom:
        param = "clean.filters"
    elif main_filter.name == "bad_row":
        param = "skip_bad_rows"
    else:
        param = f"clean.{main_filter.name}"
    raise DragomanError(
        f"Cleaning would drop nearly all of {name}: {param} drops {drop_count:,} of its {status_counts.total():,} "
        f"pairs ({main_filter.description}). {main_filter.advice}. If the data is correct, change {param}."
    )


def validate_given_set(name: str, status_counts: Counter[int]) -> None:
    """Raise if nearly all pairs of a valid or test set fail one of FATAL_GIVEN_SET_FILTERS."""
    pair_count = status_counts.total()
    for pair_filter in BUILT_IN_FILTERS:
        failed_count = status_counts[FILTER_STATUSES[pair_filter.name]]
        if pair_filter.name in FATAL_GIVEN_SET_FILTERS and failed_count > (1 - MIN_KEPT_FRACTION) * pair_count:
            raise DragomanError(
                f"{name} cannot serve as a valid or test set: {failed_count:,} of its {pair_count:,} pairs fail "
                f"clean.{pair_filter.name} ({pair_filter.description}). {pair_filter.advice}."
            )


class Shift(NamedTuple):
    """A misalignment between the sides of a corpus."""

    row: int  # approximately the first misaligned row
    offset: int  # the source of row n belongs to the target of row n + offset
    fraction: float  # of all rows


def find_shift(source_lengths: Counts, target_lengths: Counts) -> Shift | None:
    """Return the first misalignment, if enough windows of rows have lengths that correlate only at an offset."""
    row_count = len(source_lengths)
    stride = WINDOW_ROWS * (1 + row_count // (WINDOW_ROWS * MAX_WINDOWS))
    starts = np.arange(MAX_OFFSET, row_count - WINDOW_ROWS - MAX_OFFSET, stride)
    rows = starts[:, None] + np.arange(WINDOW_ROWS)  # [windows, WINDOW_ROWS]
    source_vectors = standardise_lengths(source_lengths[rows])
    offsets = np.arange(-MAX_OFFSET, MAX_OFFSET + 1)
    correlations = np.empty((len(offsets), len(starts)))  # [offsets, windows]
    for index, offset in enumerate(offsets):
        correlations[index] = (source_vectors * standardise_lengths(target_lengths[rows + offset])).sum(1)
    unshifted_correlations = correlations[MAX_OFFSET]
    is_shifted = (unshifted_correlations < MAX_SHIFTED_CORRELATION) & (correlations.max(0) > MIN_ALIGNED_CORRELATION)
    if is_shifted.sum() < max(2, MIN_SHIFTED_FRACTION * len(starts)):
        return None
    first_window = int(is_shifted.argmax())
    best_offset = int(offsets[correlations[:, first_window].argmax()])
    return Shift(int(starts[first_window]), best_offset, float(is_shifted.mean()))


def standardise_lengths(windows: Counts) -> NDArray[np.float64]:
    """Return each window's differences in log length as a unit vector, [windows, WINDOW_ROWS - 1].

    The lengths themselves would correlate at any offset in a corpus that is sorted by length.
    """
    changes = np.diff(np.log1p(windows), axis=1)
    unit_vectors: NDArray[np.float64] = changes / (np.linalg.norm(changes, axis=1, keepdims=True) + 1e-9)
    return unit_vectors


def validate_alignment(name: str, source_lengths: Counts, target_lengths: Counts) -> None:
    """Raise if the sentence lengths show that one side is shifted against the other."""
    if shift := find_shift(source_lengths, target_lengths):
        direction = "below" if shift.offset > 0 else "above"
        raise DragomanError(
            f"The sides of {name} are misaligned from about pair {shift.row:,} on: there, each source matches the "
            f"target {abs(shift.offset)} {direction} its row. About "
            f"{shift.fraction:.0%} of the pairs are affected. Look for a missing or extra line near that pair."
        )
