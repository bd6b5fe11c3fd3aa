import unicodedata

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman.corpus.side import Side
from dragoman.text.addresses import mask_addresses
from dragoman.text.codes import PLACEHOLDER_TOKENS
from dragoman.text.normalisation import Normaliser
from dragoman.text.placeholders import Segment, normalise_masked
from dragoman.text.segmentation import split_sentences, split_to_fit
from dragoman.text.tokenizer_training import RESERVED_PIECE_COUNT, choose_vocabulary_size, train_subword_tokenizer
from tests.helpers import END_ID, UNKNOWN_ID, generate_number_pairs

ENTITY_FRAGMENTS = ["&", "amp;", "#", "38;", "lt;", "&shy;", "&nbsp;"]
OTHER_FRAGMENTS = [" ", "\t", "\u00ad", "\u0308", "u", "İ", "@", ".", "org", "1", "(at)", "'", "क", "\u093c", "Σ"]
TEXT = st.lists(st.sampled_from(ENTITY_FRAGMENTS + OTHER_FRAGMENTS) | st.characters(), max_size=20).map("".join)
NORMALISERS = st.builds(Normaliser, st.booleans(), st.booleans(), st.booleans(), st.booleans())


@settings(max_examples=600)
@given(TEXT, NORMALISERS)
def test_normaliser_is_idempotent(text, normaliser):
    normalised = normaliser(text)
    assert normaliser(normalised) == normalised
    assert normalised.splitlines() == ([normalised] if normalised else [])


@given(st.lists(TEXT, max_size=30), NORMALISERS)
def test_cleaning_and_translating_normalise_identically(texts, normaliser):
    texts = [text.encode(errors="replace").decode() for text in texts]
    side = Side(pd.Series(texts, dtype="str"), "de", normaliser)
    assert side.get_final_text().tolist() == list(map(normaliser, texts))


def test_prefilter_matches_every_character_that_normalising_changes():
    characters = [chr(code) for code in range(0x10000) if not 0xD800 <= code < 0xE000]
    with_nukta = [f"a{character}\u093c{character}" for character in characters]
    decomposed = [unicodedata.normalize("NFD", character) for character in characters]
    texts = with_nukta + decomposed + characters
    side = Side(pd.Series(texts, dtype="str"), "de", Normaliser())
    assert side.get_final_text().tolist() == list(map(Normaliser(), texts))


@pytest.mark.parametrize(
    ("options", "text", "expected"),
    [
        ({}, " a\u0085b\u2028c\x0cd\re\tf\x00\u00a0 g ", "a b c d e f g"),
        (
            {},
            "Tom &amp;amp; Anna &#228; &lt;3 R&D ?a=1&copy=2 &nope;",
            "Tom & Anna ä <3 R&D ?a=1&copy=2 &nope;",
        ),
        ({"remove_punctuation": True}, "क्या आप ठीक हैं? यह मेरा घर है।", "क्या आप ठीक हैं यह मेरा घर है"),
        ({"remove_punctuation": True}, "Don't stop—ever, Tom!", "Dont stop ever Tom"),
        ({"remove_digits": True}, "४३२ लोग 12 times", "लोग times"),
        ({}, "\x1b[1;32mgrün\x1b[0m", "grün"),
        ({"lowercase": True}, "Straße", "straße"),
        ({"remove_punctuation": True, "remove_digits": True}, "An a1@example.org!", "An ✉"),
    ],
)
def test_normaliser_applies_its_options(options, text, expected):
    assert Normaliser(**options)(text) == expected


@pytest.mark.parametrize("forms", [("\u0958", "\u0915\u093c"), ("ü", "u\u0308"), ("Silbe", "Sil\u00adbe")])
def test_equivalent_unicode_forms_normalise_identically(forms):
    assert Normaliser()(forms[0]) == Normaliser()(forms[1])


@pytest.mark.parametrize(
    "text",
    [
        "नाम:",
        "४,३२,०००",
        "श्\u200cव",
        "½ m²…",
        "你好，世界！",
        "🦜 Ωμέγα",
        "<s> </s> <unk> <pad> START_ _END <0x0A>",
    ],
)
def test_text_round_trips_through_normaliser_and_tokenizer(toy, text):
    (ids,) = toy.vocabulary.encode([Normaliser()(text)])
    assert toy.vocabulary.decode(ids) == text
    assert UNKNOWN_ID not in ids
    assert ids.index(END_ID) == len(ids) - 1


def test_subword_tokenizer_does_not_normalise_text():
    sentences = ["Warte… ½ Stunde", "你好，世界！", "ﬁn m² श्\u200cव"]
    tokenizer = train_subword_tokenizer(sentences * 5, 15, 300)
    assert list(map(tokenizer.decode, tokenizer.encode(sentences))) == sentences


def test_byte_pieces_cannot_decode_to_a_line_break(toy):
    assert toy.vocabulary.decode(toy.vocabulary.encode(["a\nb\u2028c"])[0]) == "a b c"


@given(st.integers(1, 10**8), st.integers(1, 20_000))
def test_auto_vocabulary_size_exceeds_the_alphabet_and_reserved_pieces(pair_count, alphabet_size):
    assert choose_vocabulary_size(pair_count, alphabet_size) - alphabet_size - RESERVED_PIECE_COUNT > 480


def test_small_chinese_corpus_gets_english_word_pieces():
    chinese = ["".join(chr(0x4E00 + (row * 7 + column) % 900) for column in range(4)) for row in range(300)]
    tokenizer = train_subword_tokenizer(chinese + ["I want tea"] * 300, 300, None)
    assert [tokenizer.tokens[token_id] for token_id in tokenizer.encode(["I want"])[0][:-1]] == ["▁I", "▁want"]


def test_infeasible_vocabulary_size_is_clamped_and_logged(capsys):
    sentences = [text for pair in generate_number_pairs(200) for text in pair]
    assert len(train_subword_tokenizer(sentences, 200, 8000)) < 1000
    assert "too small for 8,000" in capsys.readouterr().err
    chinese = ["".join(chr(0x4E00 + (row * 7 + column) % 900) for column in range(12)) for row in range(2000)]
    assert len(train_subword_tokenizer(chinese, 1000, 300)) > 900 + 256
    assert "300 is too small for the corpus's" in capsys.readouterr().err


@pytest.mark.parametrize(
    "address",
    [
        "first.last+tag@mail.example.co.uk",
        "help. desk @ permits. example. org",
        "team @example. com",
        "jörg@example - shop. de",
        "anna [at] example [dot] org",
        "anna(at)example.org",
        "иван@пример.рф",
        "Desk @ Example. GOV. IN",
    ],
)
def test_address_is_masked_whole_and_restored(address):
    source = f"Ask me. Write to {address}, or to b@example.net. Thanks."
    assert mask_addresses(source) == "Ask me. Write to ✉, or to ✉. Thanks."
    assert [span.text for span in normalise_masked(Segment(source).mask_codes()).spans] == [address, "b@example.net"]


@pytest.mark.parametrize(
    "text",
    [
        "Meet me @ noon. Bring tea.",
        "5 kg @ 2.50 each",
        "Copy @action: inmenu",
        "Hi @tom.",
        "wir sehen uns @ berlin. es wird toll.",
    ],
)
def test_at_sign_outside_an_address_is_not_masked(text):
    assert mask_addresses(text) == text


def test_second_level_suffix_is_masked_even_if_it_ends_in_a_word():
    assert mask_addresses("Ask desk @ example. nic. in for more") == "Ask ✉ for more"


@given(st.text(alphabet='aB1 .,!?"()。好', max_size=200).map(Normaliser()), st.integers(1, 30))
def test_splitting_preserves_text_and_respects_the_length_limit(text, max_length):
    sentences = split_sentences(text, "en")
    parts = [part for sentence in sentences for part in split_to_fit(sentence, lambda part: len(part) <= max_length)]
    assert "".join(parts).replace(" ", "") == text.replace(" ", "")
    assert max(map(len, parts), default=0) <= max_length


@pytest.mark.parametrize(
    ("language", "sentences"),
    [
        ("de", ["Dr. Müller kommt am 3. Mai, z. B. mit dem Zug.", "Wirklich?", "Ja!"]),
        ("en", ["Mr. Smith paid 3.50 dollars.", "He left."]),
        ("hi", ["यह मेरा घर है।", "क्या आप ठीक हैं?"]),
        ("zh", ["你好。", "我很好！"]),
        ("de", ["eins zwei.", "drei vier."]),
        ("de", [f"Er sitzt auf {PLACEHOLDER_TOKENS[0]}.", "Zwei Hunde spielen."]),
        ("en", [f"Write to {PLACEHOLDER_TOKENS[0]}.", "Bob will answer."]),
        ("de", ["Gut.", f"{PLACEHOLDER_TOKENS[0]} ist im 19. Jahrhundert inkl. allem."]),
    ],
)
def test_paragraph_is_split_into_sentences(language, sentences):
    assert split_sentences(" ".join(sentences), language) == sentences
