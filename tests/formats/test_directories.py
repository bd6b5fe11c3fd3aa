import gzip

import pytest

from dragoman.errors import DragomanError
from dragoman.formats.directories import expand_location
from tests.helpers import CleanedCorpus, generate_number_pairs, read_source
from tests.writers import build_mo, build_moses_files, build_po, build_tgz, build_tmx, build_tsv, build_zip

PAIRS = generate_number_pairs(60)


def write_tree(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(content)
    return directory


def test_directory_of_mixed_formats_is_read_in_sorted_order(tmp_path):
    files = {
        "a.tmx": build_tmx(PAIRS[:2]),
        "b/c.tsv.gz": gzip.compress(build_tsv([("de", "en"), *PAIRS[2:4]])),
        **build_moses_files(PAIRS[4:6], "c/part"),
        **build_moses_files(PAIRS[6:8], "d/part"),
        "e.zip": build_zip({"x.po": build_po(PAIRS[8:10])}),
        "README.txt": b"a\tb",
        "notes.txt": b"No tabs here.",
        "Makefile": b"all:",
        ".git/x.tsv": b"broken",
    }
    assert read_source(write_tree(tmp_path, files)) == PAIRS[:10]
    assert read_source({"file": str(tmp_path), "format": "tmx"}) == PAIRS[:2]
    assert read_source({"file": f"{tmp_path}/**/part.*"}) == PAIRS[4:8]
    assert read_source({"files": {code: f"{tmp_path}/*/part.{code}" for code in ("de", "en")}}) == PAIRS[4:8]


def test_only_catalogues_of_the_corpus_languages_are_read(tmp_path):
    files = {
        "po/de.po": build_po([("Yes", "Ja")], "de"),
        "po/de_CH.po": build_po([("Yes", "Jo")], "de_CH"),
        "po/en_GB.po": build_po([("Color", "Colour")], "en_GB"),
        "po/fr.po": build_po([("Yes", "Oui")], ""),
        "po/app.pot": build_po([("Yes", "")], ""),
        "share/de/LC_MESSAGES/app.mo": build_mo([("No", "Nein")], "de"),
        "share/it/LC_MESSAGES/app.mo": build_mo([("No", "No")], "it"),
    }
    directory = write_tree(tmp_path / "tree", files)
    assert read_source(directory, ("en", "de")) == [("Yes", "Ja"), ("No", "Nein")]
    assert read_source(directory, ("de-CH", "en")) == [("Jo", "Yes")]
    write_tree(tmp_path, {"all.tgz": build_tgz(files)})
    assert read_source(tmp_path / "all.tgz", ("en", "de")) == [("Yes", "Ja"), ("No", "Nein")]


def test_file_whose_name_has_a_wildcard_is_not_a_pattern(tmp_path):
    write_tree(tmp_path, {"a[1].tmx": build_tmx(PAIRS[:1]), "a1.tmx": build_tmx(PAIRS[1:2])})
    assert read_source(tmp_path / "a[1].tmx") == PAIRS[:1]


def test_relative_locations_are_found_from_a_temporary_copy_of_the_project(tmp_path, monkeypatch):
    monkeypatch.setenv("DRAGOMAN_PROJECT", str(write_tree(tmp_path, {"mine/a.po": b"", "mine/b/c.po": b""})))
    assert expand_location("mine") == expand_location("mine/**/*.po") == ["mine/a.po", "mine/b/c.po"]


@pytest.mark.parametrize("options", [{}, {"sample": 61}])
def test_dropped_pair_names_its_own_file(tmp_path, options):
    files = {"a.tsv": PAIRS[:30], "b.tsv": [], "c.tsv": [("leer", "…"), *PAIRS[30:], ("nichts", "…")]}
    directory = write_tree(
        tmp_path / "tree", {name: build_tsv([("de", "en"), *pairs]) for name, pairs in files.items()}
    )
    dropped = CleanedCorpus(tmp_path, [{"file": str(directory), **options}]).dropped
    assert set(dropped["file"]) == {f"{directory}/c.tsv"}
    assert set(dropped["line"]) <= {2, 33}


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ({"file": "*.xlf"}, r"There is no file in \*.xlf"),
        ({"file": "other"}, "other contains no recognisable corpus of de and en"),
        ({"file": "broken"}, r"broken/b.po, line 1, is not valid PO syntax"),
        ({"files": {"de": "other/*", "en": "broken/*"}}, "matches 1 files for de, such as other/fr.po, but 2 for en"),
    ],
)
def test_error_names_the_file_or_the_pattern(tmp_path, monkeypatch, source, message):
    files = {"other/fr.po": build_po(PAIRS, "fr"), "broken/a.po": build_po(PAIRS), "broken/b.po": b"text"}
    monkeypatch.chdir(write_tree(tmp_path, files))
    with pytest.raises(DragomanError, match=message):
        read_source(source)
