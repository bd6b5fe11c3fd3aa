import pandas as pd
import pytest

from dragoman.corpus import spool
from dragoman.corpus.tables import read_pairs
from dragoman.errors import DragomanError
from tests.helpers import CleanedCorpus, generate_number_pairs, write_pairs

GERMAN = "Wir fahren morgen mit den Kindern nach Hause, weil das Wetter schlecht ist"
ENGLISH = "We are going home with the children tomorrow because the weather is bad"
VALID_PAIRS = generate_number_pairs(120)
# The value that disables a filter, where it is not False.
DISABLED_VALUES = {"max_characters": None, "max_word_length": None, "max_length_ratio": None}
INVALID_PAIRS = [
    ("empty", ("", "Nothing here.")),
    ("empty", ("@@", "Two signs.")),
    ("mojibake", ("Die TÃ¼r ist zu.", "The door is shut.")),
    ("mojibake", ("Das ist gut.", "Thatâ€™s good.")),
    ("emails", ("E - Mail: help. desk @ example. org", "Contact: help.desk@example.org")),
    ("copyright", ("(c) 2004, Beispiel-Verlag", "Copyright 2004 Example Press")),
    ("max_word_length", ("Ein " + "a" * 81, "A long word " + "and so on " * 6)),
    ("copies", ("Not translated at all.", "not translated at all")),
    ("script", ("Это по-русски.", "This is Russian.")),
    (
        "language",
        ("Nous allons à la gare demain matin avec les enfants.", "We go to the station with the children."),
    ),
    ("length_outliers", ("Wir warten" + " und warten" * 25, "We wait" + " and wait" * 30)),
    ("max_length_ratio", ("Ja.", "Yes, and this goes on for far longer than its source could.")),
    ("overlap", ("GÜLTIG, hier!", "Something else")),
    ("duplicates", (f" {VALID_PAIRS[0][0]}", VALID_PAIRS[0][1])),
]


@pytest.mark.parametrize(("reason", "pair"), INVALID_PAIRS)
def test_filter_drops_invalid_pair_unless_disabled(tmp_path, reason, pair):
    cleaned = CleanedCorpus(tmp_path, [*VALID_PAIRS[:50], pair, *VALID_PAIRS[50:]])
    assert cleaned.train == VALID_PAIRS
    assert cleaned.dropped.values.tolist() == [[str(tmp_path / "train.tsv"), 52, reason, *pair]]
    unfiltered = CleanedCorpus(tmp_path, [*VALID_PAIRS, pair], **{reason: DISABLED_VALUES.get(reason, False)})
    assert len(unfiltered.train) == len(VALID_PAIRS) + 1


@pytest.mark.parametrize(
    ("params", "is_within_limit"),
    [
        ({"min_words": 3}, lambda text: len(text.split()) >= 3),
        ({"max_words": 4}, lambda text: len(text.split()) <= 4),
        ({"max_characters": 20}, lambda text: len(text) <= 20),
    ],
)
def test_length_limits_are_inclusive(tmp_path, params, is_within_limit):
    expected = [pair for pair in VALID_PAIRS if all(map(is_within_limit, pair))]
    assert CleanedCorpus(tmp_path, VALID_PAIRS, **params).train == expected


def test_filters_keep_valid_pairs(tmp_path):
    pairs = [
        ("NA", "NA"),
        ("007", "007"),
        ("„Das ist groß“, sagte er.", "“That is big”, he said."),
        ("« Un café »\u00a0? SÃO PAULO", "A coffee? São Paulo"),
        ("Das Urheberrecht schützt Autoren.", "Copyright protects authors."),
        ("(c) die dritte Wahl", "(c) the third choice"),
        ("<script>alert(1)</script> hier", "=1+1 here"),
    ]
    assert CleanedCorpus(tmp_path, VALID_PAIRS + pairs).dropped.empty


def test_email_address_is_masked_and_pair_is_kept(tmp_path):
    pair = ("Schreib an anna @ example. org, bitte.", "Write to anna@example.org.")
    assert CleanedCorpus(tmp_path, [*VALID_PAIRS, pair]).train[-1] == ("Schreib an ✉, bitte.", "Write to ✉.")


def test_length_ratio_is_relative_to_corpus_median(tmp_path):
    pairs = [
        ("我们今天去" + chr(0x4E00 + row) * 10, f"We are going to place number {row} by the river today.")
        for row in range(50)
    ]
    long_and_unspaced = ("好" * 90, "This is good, " * 14)
    unbalanced_pair = ("我们今天去" * 7, "We go there by the river.")
    cleaned = CleanedCorpus(
        tmp_path, [*pairs, long_and_unspaced, unbalanced_pair], languages=("zh", "en"), valid=2, test=2
    )
    assert cleaned.dropped[["source", "reason"]].values.tolist() == [[unbalanced_pair[0], "max_length_ratio"]]


def test_all_pairs_are_accounted_for_and_chunk_size_does_not_change_output(tmp_path, monkeypatch):
    pairs = [*generate_number_pairs(900), *(pair for _, pair in INVALID_PAIRS)]
    unchunked = CleanedCorpus(tmp_path, pairs, valid=30, test=40)
    tables = {path.name: path.read_bytes() for path in unchunked.output.iterdir()}
    assert (len(unchunked.valid), len(unchunked.test)) == (30, 40)
    assert unchunked.summary["read"] == len(pairs) == len(unchunked.train) + 70 + len(unchunked.dropped)
    drop_counts = {name: count for name, count in unchunked.summary["dropped"].items() if count}
    assert drop_counts == dict(unchunked.dropped.reason.value_counts())
    monkeypatch.setattr(spool, "CHUNK_CHARACTERS", 1)
    chunked = CleanedCorpus(tmp_path, pairs, valid=30, test=40)
    assert {path.name: path.read_bytes() for path in chunked.output.iterdir()} == tables


def test_dropped_pairs_have_per_source_line_numbers(tmp_path):
    first = write_pairs(tmp_path / "first.tsv", VALID_PAIRS[:60])
    second = write_pairs(tmp_path / "second.tsv", [*VALID_PAIRS[60:], VALID_PAIRS[0], ("a", "b", "c")])
    cleaned = CleanedCorpus(tmp_path, [first, {"file": second, "skip_bad_rows": True}])
    assert cleaned.train == VALID_PAIRS
    assert cleaned.dropped[["file", "line", "reason"]].values.tolist() == [
        [second, 62, "duplicates"],
        [second, 63, "bad_row"],
    ]


def test_a_given_set_is_neither_filtered_nor_altered(tmp_path):
    noisy_pairs = [pair for _, pair in INVALID_PAIRS] + [(" Tom &amp; u\u0308 ", "A@example.org  2")]
    cleaned = CleanedCorpus(tmp_path, VALID_PAIRS, test=noisy_pairs, lowercase=True, remove_digits=True)
    assert cleaned.test == noisy_pairs


def test_overlap_between_given_sets_is_counted(tmp_path):
    cleaned = CleanedCorpus(tmp_path, VALID_PAIRS[20:], valid=VALID_PAIRS[:10], test=VALID_PAIRS[7:20])
    assert (cleaned.summary["test_pairs_in_valid"], len(cleaned.test)) == (3, 13)


def test_line_length_limit_applies_to_parquet(tmp_path):
    pd.DataFrame({"de": ["Ja", "x" * 1_000_001], "en": ["Yes", "No"]}).to_parquet(tmp_path / "c.parquet")
    with pytest.raises(DragomanError, match="line 2, is longer than the limit"):
        CleanedCorpus(tmp_path, [str(tmp_path / "c.parquet")])


def test_overlap_is_detected_after_normalisation(tmp_path):
    cleaned = CleanedCorpus(
        tmp_path, [*VALID_PAIRS, ("Raum 12", "Room 12")], test=[("Raum 13", "Room 13")], remove_digits=True
    )
    assert cleaned.dropped.reason.tolist() == ["overlap"]


@pytest.mark.parametrize(
    ("pairs", "options", "message"),
    [
        ([(f"{ENGLISH} {row}", f"{GERMAN} {row}") for row in range(30)], {}, "are swapped"),
        (VALID_PAIRS, {"languages": ("fr", "en"), "valid": 5, "test": 5}, "its fr side is identified as de"),
        (VALID_PAIRS, {"test": [(GERMAN, GERMAN)]}, r"cannot serve .* clean\.copies"),
        (VALID_PAIRS, {"test": [(GERMAN, "")]}, r"cannot serve .* clean\.empty"),
        (
            VALID_PAIRS,
            {"languages": ("hi", "en"), "valid": 5, "test": 5, "language": False},
            r"clean\.script drops 120 of its 120 .* swapped",
        ),
        (
            [(de, de) for de, _ in VALID_PAIRS if de.count(" ") > 1],
            {"language": False},
            r"clean\.copies .* same file or column",
        ),
        ([("-", en) for _, en in VALID_PAIRS], {"valid": 5}, r"clean\.empty .* `columns`"),
        (VALID_PAIRS, {"test": VALID_PAIRS}, r"clean\.overlap .* names the training data"),
        (VALID_PAIRS, {"valid": 1000, "test": 1000}, r"120 eligible.* Set data\.valid: 12 and data\.test: 12"),
        ([("", "")], {}, "contains no sentence pairs"),
    ],
)
def test_misconfigured_corpus_raises_error(tmp_path, pairs, options, message):
    with pytest.raises(DragomanError, match=message):
        CleanedCorpus(tmp_path, pairs, **options)


def test_train_sample_is_raw_text_without_addresses(tmp_path):
    pairs = [(source.title(), target.title()) for source, target in generate_number_pairs(600)]
    pairs_with_addresses = [
        (f"{source} a@example.org", f"{target} a@example.org") for source, target in generate_number_pairs(200, 1)
    ]
    cleaned = CleanedCorpus(tmp_path, pairs + pairs_with_addresses, lowercase=True)
    sample = set(zip(*read_pairs(cleaned.output / "train_sample.parquet"), strict=True))
    assert len(sample) == 300
    assert sample < set(pairs)
