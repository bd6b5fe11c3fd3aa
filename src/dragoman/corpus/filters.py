"""The filter registry, the per-pair features that cleaning computes from a chunk, and the corpus's length limits."""

import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from dragoman.corpus import language_id
from dragoman.corpus.characters import CharacterArray, Counts, Mask, Texts, mix_hashes
from dragoman.corpus.side import Side
from dragoman.errors import DragomanError
from dragoman.locations import resolve_local_path
from dragoman.params.clean import CleanParams
from dragoman.params.languages import is_same_language
from dragoman.plugins import explain_plugin_error, import_plugin
from dragoman.text.addresses import ADDRESS_MASK
from dragoman.text.segmentation import WORD

KEPT = 0  # the status of a pair that no filter drops; any other is a key of `list_filters`
WRONG_COLUMN_ADVICE = "Check that `columns` or `files` point at the right text"

# UTF-8 read as Latin-1 or Windows-1252: a lead byte, then continuation bytes. Real text can have one such
# sequence by chance, as in German `groß“`, so a single one counts only after a lead byte that is typical of mojibake.
CONTINUATION = "[\x80-\xbf€‚ƒ„…†‡ˆ‰Š‹ŒŽ‘’“”•–—˜™š›œžŸ]"
MOJIBAKE = (
    f"\ufffd|[ÂÃ][\x80-\xbf]|[a-z][ÃÄÅ]{CONTINUATION}|Ã[„–œŸ‰][a-z]|â[€\x80]{CONTINUATION}|à[¤-º]{CONTINUATION}"
    f"|(?:[ÎÏÐÑ×ØÙ]{CONTINUATION}){{2}}|(?:[ã-í]{CONTINUATION}{CONTINUATION}){{2}}"
)
COPYRIGHT_SIGN = r"(?:©|&copy;|\( ?c ?\))"
YEAR = r"(?:19|20)\d\d"
COPYRIGHT = (
    rf"(?i)^[ \t(\[*#/-]*(?:©|{COPYRIGHT_SIGN} *(?:copyright *)?{YEAR}|copyright *(?:{COPYRIGHT_SIGN}|{YEAR}))"
    r"|(?:^|[.,|-] *)all rights reserved[ .]*$"
)
# The address may follow a label or a name.
ONLY_ADDRESSES = re.compile(rf"(?:[^:{ADDRESS_MASK}]{{0,30}}[:：ः<])?\W*{ADDRESS_MASK}\W*")
CODE_TOKEN = r"\S*[0-9%_<\[{]\S*"  # a number, a placeholder or an identifier, none of which is translated
MIN_COPY_WORDS = 3  # names, numbers and "OK" are legitimately the same in both languages
MIN_SHARED_TERM_FRACTION = 1 / 3

# The split has separate limits, which must never change.
MAX_HELD_OUT_CHARACTERS = 1000
SPLIT_COPY_MIN_WORDS = 3

OUTLIER_IQR_FACTOR = 6  # interquartile ranges above the upper quartile; twice Tukey's, as lengths have a long tail
MAX_OUTLIER_TEXT_FRACTION = 0.001  # more would be a regular part of the corpus, such as help texts among menu items
MIN_OUTLIER_LIMIT = 200  # a sentence of up to this many characters is never an outlier
RATIO_SMOOTHING = 15  # characters added to both lengths, because short sentences vary most
LENGTH_SAMPLE_PAIRS = 1_000_000

Detector = Callable[[Side, Side, CleanParams], Mask]  # takes the source and the target, and marks the pairs to drop


class Filter(NamedTuple):
    """A criterion for dropping pairs, with the texts that reports and errors show for it."""

    name: str  # of the `clean` param that controls it, or the stem of a custom filter's file
    description: str
    detect: Detector | None = None  # None if it needs the whole corpus, in which case corpus/clean.py applies it
    advice: str = WRONG_COLUMN_ADVICE  # for the error when it drops nearly all pairs

    def is_enabled(self, params: CleanParams) -> bool:
        return bool(getattr(params, self.name, True))


def check_either_side(detect: Callable[[Side, CleanParams], Mask]) -> Detector:
    """Return a detector that drops a pair if `detect` marks its source or its target."""
    return lambda source, target, params: detect(source, params) | detect(target, params)


def is_empty(side: Side, _: CleanParams) -> Mask:
    """Return which sentences have no letter, digit or address after normalisation."""
    is_without_text: Mask = side.get_final_keys() == 0
    return is_without_text & ~side.build_mask(side.masked)


def is_only_an_address(side: Side, _: CleanParams) -> Mask:
    return side.build_mask(side.masked[[bool(ONLY_ADDRESSES.fullmatch(text)) for text in side.masked]])


def are_copies(source: Side, target: Side, _: CleanParams) -> Mask:
    """Return which pairs are untranslated: their sides have equal keys and word counts.

    Equal keys with different word counts are a translation, as in "Script Fu Console" and "Script-Fu-Console".
    """
    has_equal_keys: Mask = source.text.keys == target.text.keys
    is_copy = np.zeros_like(has_equal_keys)
    # Within one language, as in spelling correction, many pairs are legitimately equal.
    if has_equal_keys.any() and not is_same_language(source.language, target.language):
        source_counts = count_translatable_words(source.text.sentences[has_equal_keys])
        target_counts = count_translatable_words(target.text.sentences[has_equal_keys])
        is_copy[has_equal_keys] = (source_counts == target_counts) & (source_counts >= MIN_COPY_WORDS)
    return is_copy


def count_translatable_words(sentences: Texts) -> Counts:
    return CharacterArray(sentences.str.replace(CODE_TOKEN, " ", regex=True).to_numpy()).count_words()


def is_in_another_language(side: Side, other_side: Side) -> Mask:
    """Return which sentences are in the wrong language.

    A translation that shares many terms with other_side is exempt, since those mislead language identification.
    """
    is_wrong = language_id.detect_wrong_language(side.text, side.language, other_side.language)
    for row in np.flatnonzero(is_wrong & (side.text.keys != other_side.text.keys)).tolist():
        words = set(WORD.findall(side.text.sentences.iloc[row].lower()))
        other_words = set(WORD.findall(other_side.text.sentences.iloc[row].lower()))
        is_wrong[row] = len(words & other_words) < MIN_SHARED_TERM_FRACTION * len(words)
    return is_wrong


# In order of precedence: a pair that fails several filters is listed under the first.
BUILT_IN_FILTERS = [
    Filter("bad_row", "the row does not split into two sides", None, "Check `separator`, `quoted` and `columns`"),
    Filter(
        "empty", "a side has no letter or digit", check_either_side(is_empty), f"{WRONG_COLUMN_ADVICE}, and `separator`"
    ),
    Filter(
        "mojibake",
        "decoded with the wrong encoding",
        check_either_side(lambda side, _: side.match_pattern(MOJIBAKE)),
        "The file is probably UTF-8 and `encoding` says otherwise, or it was converted twice",
    ),
    Filter("emails", "only an e-mail address", check_either_side(is_only_an_address)),
    Filter("copyright", "a copyright notice", check_either_side(lambda side, _: side.match_pattern(COPYRIGHT))),
    Filter(
        "min_words",
        "too few words",
        check_either_side(lambda side, params: side.text.count_words() < (params.min_words or 0)),
    ),
    Filter(
        "max_words",
        "too many words",
        check_either_side(lambda side, params: side.text.count_words() > (params.max_words or 0)),
    ),
    Filter(
        "max_characters",
        "too many characters",
        check_either_side(lambda side, params: side.text.lengths > (params.max_characters or 0)),
    ),
    Filter(
        "max_word_length",
        "an overlong word",
        check_either_side(lambda side, params: side.text.has_word_longer_than(params.max_word_length or 0)),
    ),
    Filter("copies", "left untranslated", are_copies, "Both sides are probably the same file or column"),
    Filter(
        "script",
        "in another script",
        check_either_side(lambda side, _: side.has_wrong_script),
        "The languages may be swapped, or a column wrong. For an unusual script, use a code such as hi-Latn",
    ),
    Filter(
        "language",
        "in another language",
        lambda source, target, _: is_in_another_language(source, target) | is_in_another_language(target, source),
        "The languages may be swapped, or a column wrong: check data.source and data.target too",
    ),
    Filter("length_outliers", "far longer than usual here"),
    Filter("max_length_ratio", "the sides' lengths do not match", None, "The sides may be misaligned"),
    Filter("overlap", "shares a sentence with valid or test", None, "Valid or test probably names the training data"),
    Filter("duplicates", "repeats an earlier pair"),
    Filter("misaligned", "the sides do not translate each other", None, "The sides may be in different orders"),
]
FILTER_STATUSES = {pair_filter.name: status for status, pair_filter in enumerate(BUILT_IN_FILTERS, start=1)}


def list_filters(params: CleanParams) -> dict[int, Filter]:
    """Return the built-in filters and those of clean.filters, by the status that each gives to a pair."""
    return dict(enumerate([*BUILT_IN_FILTERS, *map(import_filter, params.filters)], start=1))


def import_filter(location: str) -> Filter:
    """Return the filter of a user's file that defines `should_drop(source, target)`, described by its docstring."""
    module = import_plugin(resolve_local_path(location).read_bytes(), location)
    should_drop = getattr(module, "should_drop", None)
    if not callable(should_drop):
        raise DragomanError(f"{location} in clean.filters must define a function should_drop(source, target).")
    try:
        inspect.signature(should_drop).bind("source", "target")
    except TypeError:
        raise DragomanError(f"should_drop in {location} must take two arguments: source and target.") from None

    def detect_pairs(source: Side, target: Side, _: CleanParams) -> Mask:
        pairs = zip(source.text.sentences.tolist(), target.text.sentences.tolist(), strict=True)
        with explain_plugin_error():
            return np.array([bool(should_drop(*pair)) for pair in pairs], bool)

    docstring = inspect.getdoc(should_drop) or f"dropped by {location}"
    description = docstring.partition("\n")[0].rstrip(".")
    return Filter(PurePath(location).stem, description, detect_pairs, f"Check should_drop in {location}")


def apply_filters(source: Side, target: Side, params: CleanParams) -> pd.Series[int]:
    """Return each pair's status after the filters that do not need the whole corpus."""
    statuses = np.full(len(source.raw), KEPT, np.uint8)
    for status, pair_filter in list_filters(params).items():
        if pair_filter.detect and pair_filter.is_enabled(params):
            statuses[(statuses == KEPT) & pair_filter.detect(source, target, params)] = status
    return pd.Series(statuses)


def is_eligible_for_holdout(source: Side, target: Side) -> Mask:
    """Return which pairs may go into valid or test. It reads no param, so that no `clean` param changes the split."""
    is_eligible = np.ones(len(source.raw), bool)
    for side in (source, target):
        is_eligible &= (side.text.keys != 0) & (side.text.lengths <= MAX_HELD_OUT_CHARACTERS)
        is_eligible &= ~(
            side.match_pattern(MOJIBAKE)
            | side.match_pattern(COPYRIGHT)
            | side.has_wrong_script
            | side.build_mask(side.masked)
        )
    return is_eligible


def compute_pair_features(source: Side, target: Side, params: CleanParams, holds_out: bool) -> pd.DataFrame:
    """Return the features that the split and the whole-corpus filters need: 52 bytes per pair, and no text."""
    has_equal_keys = source.text.keys == target.text.keys
    features: dict[str, object] = {
        "status": apply_filters(source, target, params),
        "is_eligible_for_holdout": holds_out and is_eligible_for_holdout(source, target),
        "has_equal_sides": has_equal_keys & (source.text.count_word_ends() >= SPLIT_COPY_MIN_WORDS),
        "has_address": source.build_mask(source.masked) | target.build_mask(target.masked),
        "pair_hash": mix_hashes(source.get_final_hashes()) + target.get_final_hashes(),
    }
    for name, side in (("source", source), ("target", target)):
        features |= {
            f"{name}_length": side.text.lengths,
            f"{name}_key": side.text.keys,
            f"{name}_final_key": side.get_final_keys(),
        }
    return pd.DataFrame(features)


@dataclass(frozen=True)
class LengthLimits:
    """The outlier limits, in characters, and the typical length ratio of a corpus."""

    source_limit: int
    target_limit: int
    ratio: float  # the median of target length over source length

    @classmethod
    def from_lengths(cls, source_lengths: Counts, target_lengths: Counts) -> Self:
        if not len(source_lengths):
            return cls(MIN_OUTLIER_LIMIT, MIN_OUTLIER_LIMIT, 1.0)
        stride = 1 + len(source_lengths) // LENGTH_SAMPLE_PAIRS
        source_sample = source_lengths[::stride].clip(1)
        target_sample = target_lengths[::stride].clip(1)
        ratio = round(float(np.median(target_sample / source_sample)), 3)
        return cls(compute_outlier_limit(source_sample), compute_outlier_limit(target_sample), ratio)

    def are_outliers(self, source_lengths: Counts, target_lengths: Counts) -> Mask:
        return (source_lengths > self.source_limit) | (target_lengths > self.target_limit)

    def exceed_ratio(self, source_lengths: Counts, target_lengths: Counts, max_ratio: float) -> Mask:
        """Return which pairs have one side over max_ratio times as long as the other, relative to the median ratio."""
        # Scale the shorter language up, so that RATIO_SMOOTHING has the same effect in Chinese as in German.
        scaled_source = source_lengths.astype(np.float32) * max(1, self.ratio) + RATIO_SMOOTHING
        scaled_target = target_lengths.astype(np.float32) * max(1, 1 / max(self.ratio, 0.001)) + RATIO_SMOOTHING
        return (scaled_source > max_ratio * scaled_target) | (scaled_target > max_ratio * scaled_source)


def compute_outlier_limit(lengths: Counts) -> int:
    """Return the greatest length that is not an outlier."""
    lower_quartile, upper_quartile = np.quantile(lengths, [0.25, 0.75], method="lower")
    quartile_limit = upper_quartile + OUTLIER_IQR_FACTOR * (upper_quartile - lower_quartile)
    descending_lengths = np.sort(lengths)[::-1]
    # Even a small corpus may lose its longest sentence.
    max_dropped_characters = max(MAX_OUTLIER_TEXT_FRACTION * lengths.sum(), descending_lengths[0])
    max_dropped_count = descending_lengths.cumsum().searchsorted(max_dropped_characters, "right")
    longest_kept = descending_lengths[max_dropped_count.clip(max=len(lengths) - 1)]
    return int(max(quartile_limit, longest_kept, MIN_OUTLIER_LIMIT))
