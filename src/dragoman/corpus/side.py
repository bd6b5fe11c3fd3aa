"""One language's sentences in a chunk of the corpus: raw, in the split's normal form, and as the model sees them."""

import functools
import re
import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from dragoman.corpus import language_id
from dragoman.corpus.characters import CharacterArray, Hashes, Mask, Texts, match_pattern
from dragoman.text.addresses import mask_addresses
from dragoman.text.normalisation import (
    Normaliser,
    TextSettings,
    build_prefilter_pattern,
    decode_entity,
)

# The split compares sentences in a separate normal form, which must never change, because that would change every
# user's held-out pairs. The model's normaliser can then improve independently.
SPLIT_ENTITY = re.compile(r"&(?:amp;)*(#[0-9]{1,7};|#[xX][0-9a-fA-F]{1,6};|[A-Za-z][A-Za-z0-9]{1,31};)")
SPLIT_INVISIBLE = re.compile(
    r"\x1b\[[0-9;]{0,30}m|"
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff\ud800-\udfff]"
)
SPLIT_MAX_ENTITY_NESTING = 20


def normalise_for_split(text: str, depth: int = 0) -> str:
    """Return the text with entities decoded, invisible characters removed, single spaces, and in NFC."""
    text = unicodedata.normalize("NFC", " ".join(SPLIT_INVISIBLE.sub("", text).split()))
    decoded = SPLIT_ENTITY.sub(decode_entity, text) if depth < SPLIT_MAX_ENTITY_NESTING else text
    return text if decoded == text else normalise_for_split(decoded, depth + 1)


def compute_changes(texts: Texts, transform: Callable[[str], str], baseline: Texts) -> Texts:
    """Return the transformed texts of those rows in which they differ from `baseline`."""
    transformed = pd.Series(map(transform, texts.tolist()), texts.index, dtype="str")
    return transformed[transformed != baseline]


def apply_changes(texts: Texts, changes: Texts) -> Texts:
    """Return `texts` with the rows in `changes` replaced."""
    return changes.reindex(texts.index).fillna(texts) if len(changes) else texts


class Side:
    """The source or target sentences of a chunk.

    `raw` is the text as read, and `text` is in the split's normal form. `masked` has the rows that contain an address,
    with it masked. `changed` has the rows whose final text, which the model sees, differs from `text`.
    """

    def __init__(self, raw: Texts, language: str, normaliser: Normaliser) -> None:
        self.raw = raw
        self.language = language
        self.pattern_matches: dict[str, Mask] = {}
        trimmed = raw.str.strip(" ")
        may_change = match_pattern(trimmed, build_prefilter_pattern())
        candidates = trimmed[may_change]
        normalised = apply_changes(trimmed, compute_changes(candidates, normalise_for_split, candidates))
        self.text = CharacterArray(normalised)
        normalised_candidates = normalised[may_change]
        self.masked = compute_changes(normalised_candidates, mask_addresses, normalised_candidates)
        if normaliser.changes_plain_text:
            self.changed = compute_changes(trimmed, normaliser, normalised)
        else:
            self.changed = compute_changes(candidates, normaliser, normalised_candidates)
        self.changed_text = CharacterArray(self.changed)

    def match_pattern(self, pattern: str) -> Mask:
        """Return which raw sentences contain the pattern, and cache the result."""
        if pattern not in self.pattern_matches:  # the filters and the split use the same patterns
            self.pattern_matches[pattern] = match_pattern(self.raw, pattern)
        return self.pattern_matches[pattern]

    @functools.cached_property
    def has_wrong_script(self) -> Mask:
        return language_id.detect_wrong_script(self.text, self.language)

    def build_mask(self, texts: Texts) -> Mask:
        """Return a mask that is true for the rows in the index of `texts`."""
        mask = np.zeros(len(self.raw), bool)
        mask[texts.index] = True
        return mask

    def get_final_text(self) -> Texts:
        return apply_changes(self.text.sentences, self.changed)

    def get_final_hashes(self) -> Hashes:
        return self.merge_hashes(self.text.hashes, self.changed_text.hashes)

    def get_final_keys(self) -> Hashes:
        return self.merge_hashes(self.text.keys, self.changed_text.keys)

    def merge_hashes(self, base_hashes: Hashes, changed_hashes: Hashes) -> Hashes:
        """Return base_hashes with the rows of `changed` replaced by changed_hashes."""
        merged = base_hashes.copy()
        merged[self.changed.index] = changed_hashes
        return merged


def build_sides(pairs: pd.DataFrame, settings: TextSettings) -> tuple[Side, Side]:
    """Return the source side and the target side of the pairs."""
    return (
        Side(pairs["source"], settings.source_language, settings.normalisers[0]),
        Side(pairs["target"], settings.target_language, settings.normalisers[1]),
    )
