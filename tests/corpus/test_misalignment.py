import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.corpus import spool
from dragoman.corpus.characters import CharacterArray
from tests.helpers import CleanedCorpus, write_pairs

UNKNOWN_LANGUAGES = ("qaa", "qab")


def generate_pairs(count, word_count=300, seed=0):
    """Return pairs of two invented languages whose words correspond one to one, in different orders."""
    generator = random.Random(seed)
    lexicon = [["".join(generator.choices("abcdefghiklmnoprstu", k=5)) for _ in range(2)] for _ in range(word_count)]
    pairs = []
    for _ in range(count):
        sources, targets = zip(*generator.sample(lexicon, generator.randint(6, 10)), strict=True)
        pairs.append((" ".join(sources), " ".join(sorted(targets))))
    return pairs


def swap_targets(pairs, stride):
    """Return the pairs with every stride-th target moved to the next such pair."""
    swapped = list(pairs)
    for index in range(0, len(pairs), stride):
        swapped[index] = pairs[index][0], pairs[(index + stride) % len(pairs)][1]
    return swapped


def list_misaligned(cleaned):
    dropped = cleaned.dropped[cleaned.dropped["reason"] == "misaligned"]
    return set(zip(dropped["source"], dropped["target"], strict=True))


@pytest.mark.parametrize("stride", [3, 10])
def test_swapped_targets_are_dropped_and_aligned_pairs_kept(tmp_path, monkeypatch, stride):
    monkeypatch.setattr(spool, "CHUNK_CHARACTERS", 50_000)
    pairs = generate_pairs(3000)
    noisy_pairs = swap_targets(pairs, stride)
    swapped = set(noisy_pairs) - set(pairs)
    dropped = list_misaligned(CleanedCorpus(tmp_path, noisy_pairs, UNKNOWN_LANGUAGES))
    assert len(dropped & swapped) > 0.95 * len(swapped)
    assert len(dropped - swapped) < 0.005 * len(pairs)
    assert len(CleanedCorpus(tmp_path, noisy_pairs, UNKNOWN_LANGUAGES, misaligned=False).train) == len(pairs)


@pytest.mark.parametrize(
    "pairs",
    [
        generate_pairs(3000),
        swap_targets(generate_pairs(2000, word_count=30_000), 3),
        swap_targets(generate_pairs(900), 3),
    ],
    ids=["aligned", "every word is rare", "too few pairs"],
)
def test_nothing_is_dropped_from_an_aligned_corpus_or_one_that_cannot_be_judged(tmp_path, pairs):
    assert CleanedCorpus(tmp_path, pairs, UNKNOWN_LANGUAGES).train == pairs


def test_noisy_source_does_not_affect_another(tmp_path):
    clean_pairs, noisy_pairs = generate_pairs(1500, word_count=30_000, seed=1), swap_targets(generate_pairs(3000), 3)
    files = [
        write_pairs(tmp_path / f"{index}.tsv", pairs, UNKNOWN_LANGUAGES)
        for index, pairs in enumerate([clean_pairs, noisy_pairs])
    ]
    dropped = list_misaligned(CleanedCorpus(tmp_path, files, UNKNOWN_LANGUAGES))
    assert len(dropped) > 900
    assert dropped.isdisjoint(clean_pairs)


@given(st.lists(st.lists(st.text("abÄä", min_size=1, max_size=5), max_size=4), min_size=1, max_size=4))
def test_stems_have_equal_hashes_if_and_only_if_they_are_equal_without_case(sentences):
    counts, hashes = CharacterArray([", ".join(words) for words in sentences]).hash_stems(3)
    stems = [word[:3].lower() for words in sentences for word in words]
    assert counts.tolist() == list(map(len, sentences))
    assert len(set(stems)) == len(set(hashes.tolist())) == len(set(zip(stems, hashes.tolist(), strict=True)))


def test_each_character_of_an_unspaced_script_is_a_word():
    counts, _ = CharacterArray(["我爱Tom和你。"]).hash_stems(5)
    assert counts.tolist() == [5]
