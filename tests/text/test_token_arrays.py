import pytest

from dragoman.files import read_json
from dragoman.text.token_arrays import SOURCES_FILE, TokenPairs, TrainingSource, write_token_arrays
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.text.tokenizers import CharacterTokenizer


@pytest.mark.parametrize(
    ("options", "expected_sources", "expected_targets"),
    [
        ({}, "abcd", "ABCD"),
        ({"is_reversed": True}, "ABCD", "abcd"),
        ({"weight": 0.5}, "bd", "BD"),
        ({"weight": 1.5}, "abbcdd", "ABBCDD"),
    ],
)
def test_training_source_is_stored_with_its_direction_and_weight(tmp_path, options, expected_sources, expected_targets):
    tokenizer = CharacterTokenizer.from_tokens(list("abcdABCD"))
    tokenizers = TokenizerPair(tokenizer, tokenizer)
    chunks = [(["a"], ["A"]), (list("bcd"), list("BCD"))]
    write_token_arrays(tmp_path, [TrainingSource("custom", chunks, **options)], tokenizers)
    (summary,) = read_json(tmp_path / SOURCES_FILE)
    pairs = TokenPairs.load(tmp_path, tokenizers)
    assert [tokenizer.decode(side.ids.tolist()) for side in pairs] == [expected_sources, expected_targets]
    assert pairs.source.offsets.tolist() == list(range(0, 2 * len(expected_sources) + 1, 2))
    assert summary.items() >= {"origin": "custom", "pairs": len(expected_sources), **options}.items()
