import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.errors import DragomanError
from dragoman.text.normalisation import normalise_text
from dragoman.text.scripts import has_same_script
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.text.tokenizer_training import train_counted_tokenizer, train_subword_tokenizer
from dragoman.text.tokenizers import WordTokenizer
from tests.helpers import END_ID, UNKNOWN_ID

TEXT_WITH_SPECIAL_NAMES = "START_ <s> a </s> <unk> <pad> _END"


def train_tokenizer(kind, sentences):
    if kind == "subword":
        return train_subword_tokenizer(sentences * 9, 9, 400)
    return train_counted_tokenizer(kind, [sentences], None, 1)


@pytest.mark.parametrize("kind", ["word", "char"])
@given(st.text("ab Ü'’.,(-)?1_ क्या।你好。\u200c🙂", min_size=1).map(normalise_text).filter(bool))
def test_training_text_round_trips(kind, text):
    tokenizer = train_tokenizer(kind, [text])
    assert tokenizer.decode(tokenizer.encode([text])[0]) == text


def test_word_tokenizer_splits_off_punctuation():
    expected = ["Wie", "geht's", ", ", "Tom", "? ", "क्या", "है", "। ", "你", "好"]
    assert WordTokenizer.split_units("Wie geht's, Tom? क्या है। 你好") == expected


@pytest.mark.parametrize("kind", ["subword", "word", "char"])
def test_special_token_names_are_encoded_as_plain_text(kind):
    tokenizer = train_tokenizer(kind, [TEXT_WITH_SPECIAL_NAMES])
    (ids,) = tokenizer.encode([TEXT_WITH_SPECIAL_NAMES])
    assert min(ids[:-1]) > END_ID
    assert ids[-1] == END_ID
    assert tokenizer.decode(ids) == TEXT_WITH_SPECIAL_NAMES


@pytest.mark.parametrize("kind", ["subword", "word", "char"])
def test_only_subword_tokenizer_never_emits_unknown_id(kind):
    assert (UNKNOWN_ID in train_tokenizer(kind, ["a b"]).encode(["a 🙂 好"])[0]) == (kind != "subword")


@pytest.mark.parametrize(
    ("size", "min_count", "expected_tokens"), [(None, None, "abc"), (None, 3, "ab"), (9, 1, "a"), (99, 1, "abcd")]
)
def test_size_and_min_count_limit_the_vocabulary(size, min_count, expected_tokens):
    tokenizer = train_counted_tokenizer("word", [["d c c b b"], ["b a a a a"]], size, min_count)
    assert "".join(tokenizer.tokens[8:]) == expected_tokens


def test_empty_vocabulary_is_rejected():
    with pytest.raises(DragomanError, match="lower min_count"):
        train_counted_tokenizer("word", [["a b"]], None, 5)


@pytest.mark.parametrize("kind", ["subword", "word", "char"])
@pytest.mark.parametrize("joint", [True, False])
def test_tokenizer_pair_round_trips_through_save_and_load(tmp_path, kind, joint):
    source = train_tokenizer(kind, ["eins zwei"])
    saved = TokenizerPair(source, source if joint else train_tokenizer(kind, ["one two"]))
    saved.save(tmp_path)
    loaded = TokenizerPair.load(tmp_path)
    for actual, expected in zip(loaded.distinct, saved.distinct, strict=True):
        assert type(actual) is type(expected)
        assert actual.tokens == expected.tokens


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ("Žluťoučký kůň běží.", "Hôm nay trời rất đẹp.", True),
        ("Где мой ключ?", "Де мій ключ?", True),
        ("Tom 不知道他的钥匙在哪里。", "Tom has lost his key.", False),
        ("मेरी चाबी कहाँ है?", "Where is my key?", False),
        ("12, 13", "Twelve", False),
    ],
)
def test_has_same_script_compares_the_majority_of_letters(first, second, expected):
    assert has_same_script([first], [second]) == has_same_script([second], [first]) == expected
