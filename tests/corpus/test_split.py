import random
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman.corpus.characters import HASH_BASE, CharacterArray
from tests.helpers import CleanedCorpus, generate_number_pairs


def fold_sentence(sentence):
    return "".join(character for character in sentence.casefold() if unicodedata.category(character)[0] in "LMN")


def compute_reference_key(sentence):
    return sum(ord(character) * HASH_BASE**power for power, character in enumerate(fold_sentence(sentence))) % 2**64


def collect_folded_sentences(pairs):
    return {fold_sentence(sentence) for pair in pairs for sentence in pair}


def generate_linked_pairs(seed):
    """Return pairs in chains of shared sentences, spelled in varying case and punctuation."""
    generator = random.Random(seed)
    pairs = generate_number_pairs(300, seed)

    def vary_spelling(text):
        return generator.choice([text, text.upper(), text.replace(".", "!"), text.replace(" ", ", ")])

    linking_pairs = []
    for _ in range(110):
        source = vary_spelling(generator.choice(pairs)[0])
        target = vary_spelling(generator.choice(pairs)[1])
        linking_pairs.append((source, target))
    return pairs + linking_pairs


@given(st.lists(st.text("aAßSsẞ ,.क्1ü", max_size=6), max_size=8))
def test_keys_match_reference_implementation(sentences):
    expected = [compute_reference_key(sentence) for sentence in sentences]
    assert CharacterArray(sentences).keys.tolist() == expected


@settings(max_examples=8)
@given(seed=st.integers(0, 1000), overlap=st.booleans())
def test_no_sentence_is_in_two_splits(tmp_path, seed, overlap):
    cleaned = CleanedCorpus(tmp_path, generate_linked_pairs(seed), valid=30, test=40, overlap=overlap)
    train, valid, test = map(collect_folded_sentences, (cleaned.train, cleaned.valid, cleaned.test))
    assert (len(cleaned.valid), len(cleaned.test)) == (30, 40)
    assert not train & valid
    assert not train & test
    assert not valid & test


def test_held_out_valid_excludes_given_test_pairs(tmp_path):
    pairs = generate_number_pairs(100)
    cleaned = CleanedCorpus(tmp_path, pairs, valid=15, test=pairs[:60])
    assert sorted(cleaned.train + cleaned.valid) == sorted(pairs[60:])


@pytest.mark.parametrize(
    "changed_params",
    [
        {"lowercase": True, "remove_punctuation": True, "remove_digits": True},
        {"max_words": 3, "max_length_ratio": 1.1},
        {"duplicates": False, "empty": False, "emails": False, "mojibake": False, "copies": False, "script": False},
    ],
)
def test_split_is_independent_of_clean_params(tmp_path, changed_params):
    noisy_pairs = [
        (f"{kind} {row}", f"{kind} {row}.")
        for kind in ("a@example.org", "TÃ¼r", "same old text", "© 2001", "Это")
        for row in range(30)
    ]
    corpus = generate_linked_pairs(1) + noisy_pairs
    before = CleanedCorpus(tmp_path, corpus, valid=30, test=40)
    after = CleanedCorpus(tmp_path, corpus, valid=30, test=40, **changed_params)
    assert (before.valid, before.test) == (after.valid, after.test)
    assert before.train != after.train
    assert set(before.valid + before.test) <= set(corpus) - set(noisy_pairs)


def test_test_set_is_independent_of_order_direction_and_valid_size(tmp_path):
    pairs = generate_number_pairs(400)
    test = set(CleanedCorpus(tmp_path, pairs, valid=30, test=40).test)
    assert set(CleanedCorpus(tmp_path, pairs[::-1], valid=60, test=40).test) == test
    reversed_corpus = CleanedCorpus(tmp_path, [pair[::-1] for pair in pairs], languages=("en", "de"), valid=30, test=40)
    assert {pair[::-1] for pair in reversed_corpus.test} == test


def test_the_split_is_the_same_in_every_release(tmp_path):
    cleaned = CleanedCorpus(tmp_path, [(f"Satz {row}", f"Sentence {row // 2}") for row in range(200)], valid=4, test=4)
    assert [int(source.split()[1]) for source, _ in cleaned.valid + cleaned.test] == [4, 5, 42, 43, 88, 89, 180, 181]


def test_split_is_independent_of_model_normaliser(tmp_path, monkeypatch):
    pairs = [
        (source.replace(" ", " &amp; ", 1), target.replace(" ", " &amp; ", 1))
        for source, target in generate_number_pairs(300)
    ]
    before = CleanedCorpus(tmp_path, pairs, valid=20, test=20)
    # This normaliser leaves entities encoded.
    monkeypatch.setattr("dragoman.text.normalisation.normalise_text", lambda text, *_: text.strip())
    after = CleanedCorpus(tmp_path, pairs, valid=20, test=20)
    assert after.train != before.train
    assert (after.valid, after.test) == (before.valid, before.test)
