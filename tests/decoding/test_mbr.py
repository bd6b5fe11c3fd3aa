from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sacrebleu.metrics.helpers import extract_all_char_ngrams

from dragoman import Translator
from dragoman.decoding.mbr import MAX_ORDER, compute_expected_chrf, rank_samples
from dragoman.errors import DragomanError
from dragoman.params.decode import DecodeParams


@pytest.fixture(scope="module")
def translator(toy_model_directory):
    return Translator.load(toy_model_directory)


@given(st.lists(st.text("ab ä語", max_size=12), min_size=2, max_size=6))
def test_expected_chrf_equals_pairwise_statistics_of_sacrebleu(texts):
    ngrams = [extract_all_char_ngrams(text, MAX_ORDER, include_whitespace=False) for text in texts]
    expected = []
    for index, own in enumerate(ngrams):
        others = ngrams[:index] + ngrams[index + 1 :]
        f_scores = []
        for order in range(MAX_ORDER):
            match_count = sum(Counter(own[order] & other[order]).total() for other in others)
            ngram_count = sum(own[order].total() + other[order].total() for other in others)
            f_scores.append(2 * match_count / max(1, ngram_count))
        expected.append(sum(f_scores) / MAX_ORDER)
    assert compute_expected_chrf(texts).tolist() == pytest.approx(expected)


def test_consensus_outranks_a_short_a_padded_and_an_unrelated_sample():
    texts = ["the", "the red door is shut " * 3, "xyz", "the red door is shut", "a red door is shut", "the red door"]
    assert rank_samples(texts, [1] * len(texts))[0] == 3
    assert rank_samples(["one"], [1]) == [0]


def test_expected_length_outranks_samples_that_agree_on_a_wrong_one():
    short, long = "the door is shut", "the door is shut the door is shut"
    assert rank_samples([long, long, long, short], [2, 2, 2, 1])[0] == 3
    assert rank_samples([short, short, short, long], [0.5, 0.5, 0.5, 1])[0] == 3


def test_mbr_is_reproducible_and_lists_distinct_translations(translator, toy):
    sources, references = (side[:10] for side in toy.unseen)
    translations = translator.translate(sources, method="mbr")
    assert translations == references
    assert translator.describe(samples=8) == {"search": "mbr 8", "engine": "pytorch", "precision": "fp32"}
    n_best = translator.n_best(["eins eins Katze zwei drei Hund vier vier."], 3, method="mbr", temperature=3.0)
    assert 1 < len({translation.text for translation in n_best[0]}) == len(n_best[0]) <= 3
    assert n_best == translator.n_best(["eins eins Katze zwei drei Hund vier vier."], 3, method="mbr", temperature=3.0)


def test_option_of_another_method_is_rejected(translator):
    with pytest.raises(DragomanError, match="samples is for the method mbr, not beam"):
        translator.translate(["eins."], method="beam", samples=4)


def test_temperature_keeps_a_stored_mbr_and_otherwise_implies_sampling():
    assert DecodeParams(method="mbr").apply_overrides({"temperature": 0.5}).method == "mbr"
    assert DecodeParams(method="mbr").apply_overrides({"temperature": 0.5, "top_k": 3}).method == "sample"
    assert DecodeParams().apply_overrides({"temperature": 0.5}).method == "sample"


@pytest.mark.parametrize("options", [{"engine": "pytorch"}, {"engine": "ctranslate2"}, {"method": "mbr"}])
def test_min_length_ratio_delays_the_end_token(translator, options):
    def count_tokens(**more_options):
        (attention_map,) = translator.attention(["eins zwei drei."], **options, **more_options)
        return len(attention_map.source_tokens) - 1, len(attention_map.target_tokens) - 1

    source_length, usual_length = count_tokens()
    min_length = int(2 * source_length * translator.codec.length_ratio)
    assert count_tokens(min_length_ratio=2.0)[1] >= min_length > usual_length
    assert count_tokens(min_length_ratio=2.0, max_length=3)[1] == 3
