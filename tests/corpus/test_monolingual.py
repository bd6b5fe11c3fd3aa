import gzip

import pandas as pd
import pytest

from dragoman.corpus.monolingual import clean_monolingual_text
from dragoman.errors import DragomanError
from dragoman.params.clean import CleanParams
from dragoman.params.data import DataParams
from dragoman.text.normalisation import TextSettings
from tests.helpers import CleanedCorpus, generate_number_pairs
from tests.writers import build_zip

PAIRS = generate_number_pairs(60)
LINES = [target for _, target in PAIRS[30:]]
VALID = [("Die Tür ist zu. Wir gehen heim.", "The door is shut. We go home.")]
TEST = [("Es regnet heute", "It rains today")]


def clean_text(directory, source, **params):
    """Return the kept lines, and the reason for each dropped one."""
    corpus = CleanedCorpus(directory, PAIRS[:30], valid=VALID, test=TEST, **params)
    data = DataParams.parse({"source": "de", "target": "en", "train": "unused", "monolingual": source})
    settings = TextSettings.from_dict(corpus.summary["text_settings"])
    summary = clean_monolingual_text(data, CleanParams.parse(params), settings, directory, directory, corpus.output)
    kept, dropped = (pd.read_parquet(corpus.output / f"monolingual{suffix}.parquet") for suffix in ("", "_dropped"))
    assert (summary["kept"], summary["read"]) == (len(kept), len(kept) + len(dropped))
    return kept["target"].tolist(), dict(zip(dropped["target"], dropped["reason"], strict=True))


@pytest.mark.parametrize("params", [{}, {"overlap": False}])
def test_text_is_filtered_and_shares_no_sentence_with_valid_or_test(tmp_path, params):
    reasons = {
        "": "empty",
        "Thatâ€™s good.": "mojibake",
        "Это по-русски.": "script",
        "IT RAINS, TODAY!": "overlap",
        "We go home.": "overlap",
        "Look outside. It rains today.": "overlap",
        PAIRS[0][1]: "duplicates",
        LINES[0]: "duplicates",
    }
    (tmp_path / "news.en").write_text("\n".join([*LINES, *reasons]))
    assert clean_text(tmp_path, str(tmp_path / "news.en"), **params) == (LINES, reasons)


def test_text_is_normalised_like_the_targets(tmp_path):
    (tmp_path / "news.txt").write_text("Write  to Anna@example.org about the NEW door")
    (line,), _ = clean_text(tmp_path, str(tmp_path / "news.txt"), lowercase=True)
    assert "example" not in line
    assert line.startswith("write to ")


def test_compressed_archived_and_split_files_give_the_same_lines(tmp_path):
    content = "\r\n".join(LINES).encode("utf-8-sig")
    (tmp_path / "news.en.gz").write_bytes(gzip.compress(content))
    (tmp_path / "news.zip").write_bytes(build_zip({"README": b"About", "a.de": b"Hallo", "a.en": content}))
    (tmp_path / "parts").mkdir()
    for name, lines in {"1.txt": LINES[:10], "2.txt": LINES[10:], "README.md": ["About this text"]}.items():
        (tmp_path / "parts" / name).write_text("\n".join(lines))
    for name in ("news.en.gz", "news.zip", "parts"):
        assert clean_text(tmp_path, str(tmp_path / name)) == (LINES, {})
    assert clean_text(tmp_path, {"file": str(tmp_path / "news.zip"), "first": 3})[0] == LINES[:3]


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("pairs.txt", "eins\tone", {}, "is a table or a catalogue"),
        ("news.csv", "one two", {}, "is a table or a catalogue"),
        ("news.en", PAIRS[0][1], {}, "already in train, valid or test"),
        ("news.en", "Это по-русски.", {}, "nearly all of data.monolingual"),
        (
            "news.en",
            "Wir fahren morgen mit den Kindern nach Hause, weil es regnet.\n" * 30,
            {},
            "in the target language",
        ),
        ("news.en", "", {}, "contains no lines"),
        ("news.en", "one two", {"columns": ["de", "en"]}, "`columns` is for a source of pairs"),
    ],
)
def test_unusable_text_is_rejected(tmp_path, name, content, options, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(DragomanError, match=message):
        clean_text(tmp_path, {"file": str(tmp_path / name), **options})
