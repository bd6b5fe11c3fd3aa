"""Counts and hashes the characters of many sentences at once.

A regular expression costs microseconds per sentence. Here the sentences are concatenated into one array of code
points, each distinct character is classified once, and the rest is table lookups.
"""

import functools
import unicodedata
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import regex
from numpy.typing import NDArray

from dragoman.text.segmentation import UNSPACED_SCRIPT

type Texts = pd.Series[str]
Hashes = NDArray[np.uint64]
Counts = NDArray[np.int32]
Mask = NDArray[np.bool_]

# These constants determine which pairs are held out. Changing one changes every user's test set.
HASH_BASE = 0x9E3779B97F4A7C15
MIX_STEPS = ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1))  # SplitMix64

LETTER_OR_DIGIT = regex.compile(r"[\p{L}\p{M}\p{N}]")


@functools.cache
def fold_character(character: str) -> int:
    """Return one code for all cases and widths of a letter or digit, and 0 for any other character."""
    if not LETTER_OR_DIGIT.match(character):
        return 0
    folded = unicodedata.normalize("NFKC", character).casefold()
    return ord(folded if len(folded) == 1 else character.lower()[0])


@functools.cache
def is_word_end(character: str) -> bool:
    """Return whether the character is a space or belongs to an unspaced script, in which it counts as a word."""
    return character == " " or bool(UNSPACED_SCRIPT.match(character))


def is_word_end_or_punctuation(character: str) -> bool:
    return is_word_end(character) or not fold_character(character)


def mix_hashes(hashes: Hashes) -> Hashes:
    """Return the hashes after the SplitMix64 finaliser, which makes their order pseudo-random."""
    for shift, factor in MIX_STEPS:
        hashes = (hashes ^ (hashes >> np.uint64(shift))) * np.uint64(factor)
    return hashes


@functools.cache
def compute_powers(base: int, size_bits: int) -> Hashes:
    """Return base**1 to base**(2**size_bits), modulo 2⁶⁴."""
    return np.full(1 << size_bits, base, np.uint64).cumprod(dtype=np.uint64)


def compute_polynomial_hashes(codes: NDArray[Any], lengths: Counts) -> Hashes:
    """Return a hash, modulo 2⁶⁴, of each consecutive run of `lengths` codes. An empty run hashes to 0."""
    size_bits = len(codes).bit_length()
    starts = lengths.cumsum() - lengths
    is_nonempty = lengths > 0
    hashes = np.zeros(len(lengths), np.uint64)
    powers = compute_powers(HASH_BASE, size_bits)[: len(codes)]
    hashes[is_nonempty] = np.add.reduceat(codes * powers, starts[is_nonempty])
    # Dividing by the first power makes a hash independent of its run's offset.
    hashes *= compute_powers(pow(HASH_BASE, -1, 2**64), size_bits)[starts]
    return hashes


def match_pattern(texts: Texts, pattern: str) -> Mask:
    """Return which texts contain the RE2 pattern. `Series.str.contains` would parse it in Python on every call."""
    return np.asarray(pc.match_substring_regex(pa.chunked_array(texts, pa.large_string()), pattern), bool)


def join_with_spaces(texts: Texts) -> str:
    """Return the texts concatenated, with a space after each, without creating a Python string per text."""
    column = pa.concat_arrays([*pa.chunked_array(texts, pa.large_string()).chunks, pa.array([""], pa.large_string())])
    joined = pc.binary_join(pa.LargeListArray.from_arrays([0, len(column)], column), pa.scalar(" ", column.type))
    return str(joined[0].as_buffer(), "utf-8")


class CharacterArray:
    """Sentences as one array of code points. Counts, hashes and masks have one element per sentence."""

    def __init__(self, sentences: Iterable[str]) -> None:
        self.sentences = pd.Series(sentences, dtype="str")
        self.lengths: Counts = np.asarray(self.sentences.str.len(), np.int32)
        # A space terminates each sentence, so that none is empty and no word spans two sentences.
        self.codes = np.frombuffer(join_with_spaces(self.sentences).encode("utf-32-le"), "<u4")
        self.starts = (self.lengths + 1).cumsum() - self.lengths - 1
        self.indices = self.codes.astype(np.intp)
        self.alphabet = np.flatnonzero(np.bincount(self.indices))

    def map_characters(self, classify: Callable[[str], int], dtype: type[np.generic]) -> NDArray[Any]:
        """Return classify(character) for every code point, with one call per distinct character."""
        table = np.zeros(self.alphabet.max(initial=0) + 1, dtype)
        table[self.alphabet] = [classify(chr(code)) for code in self.alphabet.tolist()]
        return table.take(self.indices)

    def count_matches(self, mask: Mask) -> Counts:
        """Reduce a mask, [characters], to the number of true values in each sentence, [sentences]."""
        return np.add.reduceat(mask.view(np.uint8), self.starts, dtype=np.int32)

    @functools.cached_property
    def hashes(self) -> Hashes:
        """Hashes of the exact text."""
        return compute_polynomial_hashes(self.codes, self.lengths + 1)

    @functools.cached_property
    def keys(self) -> Hashes:
        """Hashes that ignore case, spaces and punctuation. A sentence with nothing else has the key 0."""
        folded = self.map_characters(fold_character, np.uint32)
        is_letter_or_digit = folded != 0
        keys = compute_polynomial_hashes(folded.compress(is_letter_or_digit), self.count_matches(is_letter_or_digit))
        if np.isin([ord("ß"), ord("ẞ")], self.alphabet).any():  # this letter folds to two characters
            has_sharp_s = match_pattern(self.sentences, "[ßẞ]")
            keys[has_sharp_s] = CharacterArray(self.sentences[has_sharp_s].str.replace("[ßẞ]", "ss", regex=True)).keys
        return keys

    @functools.cached_property
    def word_ends(self) -> NDArray[np.intp]:
        """The indices in `codes` of the characters that end a word."""
        return np.flatnonzero(self.map_characters(is_word_end, np.bool_))

    def count_words(self) -> Counts:
        """Return each sentence's word count. Each character of an unspaced script counts as a word."""
        is_end = self.map_characters(is_word_end, np.bool_)
        follows_space = np.roll(self.codes == ord(" "), 1)
        follows_end = follows_space | (np.roll(is_end, 1) & self.map_characters(str.isalnum, np.bool_))
        return self.count_matches((is_end | follows_end) & (self.codes != ord(" ")))

    def count_word_ends(self) -> NDArray[np.intp]:
        """Return the word count that the split uses, which must never change.

        It is one too high for a sentence that ends in an unspaced script.
        """
        first_words: NDArray[np.intp] = self.word_ends.searchsorted(self.starts)
        return np.diff(first_words, append=len(self.word_ends))

    def hash_stems(self, stem_length: int) -> tuple[Counts, Hashes]:
        """Return each sentence's word count, and a caseless hash of every word's first stem_length characters."""
        folded = self.map_characters(fold_character, np.uint32)
        is_letter = folded != 0
        is_word_end_mask = self.map_characters(is_word_end_or_punctuation, np.bool_)
        starts_word = is_letter & (is_word_end_mask | np.roll(is_word_end_mask, 1))
        positions = np.arange(len(folded))
        is_in_stem = is_letter & (positions - np.maximum.accumulate(positions * starts_word) < stem_length)
        stem_lengths = np.diff(np.flatnonzero(starts_word[is_in_stem]), append=is_in_stem.sum()).astype(np.int32)
        return self.count_matches(starts_word), compute_polynomial_hashes(folded[is_in_stem], stem_lengths)

    def has_word_longer_than(self, max_length: int) -> Mask:
        """Return which sentences have a word of over max_length characters.

        Punctuation also ends a word, so that a URL or a list without spaces is not one long word.
        """
        ends = np.flatnonzero(self.map_characters(is_word_end_or_punctuation, np.bool_))
        long_ends = ends[np.diff(ends, prepend=-1) > max_length + 1]
        has_long_word = np.zeros(len(self.lengths), bool)
        has_long_word[self.starts.searchsorted(long_ends, side="right") - 1] = True
        return has_long_word
