import pytest

from dragoman.errors import DragomanError
from dragoman.formats.pairs import read_text_pairs
from tests.writers import build_csv, build_jsonl, build_tmx, build_tsv, build_xlsx

TERMS = [("Hund", "dog"), ("rotes  Haus", "red house")]
SWAPPED_TERMS = [(target, source) for source, target in TERMS]
LANGUAGES = ("de", "en")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("g.csv", build_csv(TERMS)),
        ("g.csv", build_csv([*TERMS, ("leer", "")], delimiter=";")),
        ("g.csv", build_csv([("English", "German"), *SWAPPED_TERMS], delimiter=";")),
        ("g.csv", build_csv([("source", "target"), *TERMS])),
        ("g.tsv", build_tsv([("en", "de"), *SWAPPED_TERMS])),
        ("g.txt", build_tsv(TERMS).decode().encode("utf-16")),
        ("g.xlsx", build_xlsx(TERMS)),
        ("g.jsonl", build_jsonl({"en": target, "de": source} for source, target in TERMS)),
        ("g.tmx", build_tmx(TERMS)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_pairs_are_read_raw_with_or_without_a_header(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_text_pairs(tmp_path / name, LANGUAGES) == TERMS


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.csv", None, "There is no file"),
        ("g.csv", b"fr,en\nchien,dog\n", r"header \['fr', 'en'\], but the model translates de to en"),
        ("g.csv", "Tür,door\n".encode("cp1252"), "save the file as UTF-8 CSV with the header de,en"),
        ("g.jsonl", b'{"a": "Hund", "b": "dog"}', "has no header"),
    ],
)
def test_error_names_the_cause(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(DragomanError, match=message):
        read_text_pairs(tmp_path / name, LANGUAGES)
