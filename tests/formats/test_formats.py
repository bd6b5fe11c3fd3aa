import csv
import gzip
import lzma
import re
import zipfile
from compression import zstd
from xml.sax.saxutils import escape

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dragoman.errors import DragomanError
from dragoman.formats import lines
from tests.helpers import generate_number_pairs, read_source
from tests.writers import (
    build_csv,
    build_jsonl,
    build_mo,
    build_moses_files,
    build_po,
    build_tgz,
    build_tmx,
    build_tsv,
    build_xliff,
    build_xlsx,
    build_zip,
)

PAIRS = [("Grüß dich, Tom!", "Hello, Tom!"), ("NA", "null"), ("007", "None"), ("Ja; gern.", "Yes; gladly.")]
SWAPPED_PAIRS = [(target, source) for source, target in PAIRS]
HEADER = ("de", "en")
BY_POSITION = {"columns": ["de", "en"]}
METADATA_MEMBERS = {"README": b"Read\tme", "__MACOSX/._c.tsv": b"\0", "doc/how to cite.txt": b"Please cite."}
# For each file name, the characters that its format cannot represent, and a writer.
WRITERS = {
    "c.tsv": ("\t\n", lambda pairs: build_tsv([HEADER, *pairs])),
    "c.csv": ("", lambda pairs: build_csv([HEADER, *pairs])),
    "semicolons.csv": ("", lambda pairs: build_csv([HEADER, *pairs], delimiter=";")),
    "c.xlsx": ("\x0c", lambda pairs: build_xlsx([HEADER, *pairs])),
    "c.jsonl": ("", lambda pairs: build_jsonl(build_records(pairs))),
    "nested.jsonl": (
        "",
        lambda pairs: build_jsonl({"id": 1, "translation": record} for record in build_records(pairs)),
    ),
    "c.parquet": ("", lambda pairs: pd.DataFrame(build_records(pairs)).to_parquet()),
    "nested.parquet": ("", lambda pairs: pd.DataFrame({"translation": build_records(pairs)}).to_parquet()),
    "c.tmx": ("\x0c", lambda pairs: build_tmx([map(escape, pair) for pair in pairs])),
    "c.po": ("", build_po),
    "c.mo": ("", build_mo),
    "c.xlf": ("\x0c", lambda pairs: build_xliff([map(escape, pair) for pair in pairs])),
    "c.xliff": ("\x0c", lambda pairs: build_xliff([map(escape, pair) for pair in pairs], "2.0")),
}
COMPRESSORS = {
    "": lambda name, content: content,
    ".gz": lambda name, content: gzip.compress(content),
    ".XZ": lambda name, content: lzma.compress(content, preset=0),
    ".zst": lambda name, content: zstd.compress(content),
    ".tar.zst": lambda name, content: zstd.compress(gzip.decompress(build_tgz({name: content, **METADATA_MEMBERS}))),
    ".zip": lambda name, content: build_zip({f"directory/{name}": content, **METADATA_MEMBERS}),
    ".tar.gz": lambda name, content: build_tgz({f"./{name}.gz": gzip.compress(content), **METADATA_MEMBERS}),
}


def build_records(pairs):
    return [{"en": target, "de": source} for source, target in pairs]


def build_pairs_strategy(forbidden):
    """Return a Hypothesis strategy for lists of pairs, rich in delimiters but without the forbidden characters."""
    special_characters = [character for character in "\"',;|\t\n\\=<& \x85\u2028\x0c" if character not in forbidden]
    characters = st.sampled_from(special_characters) | st.characters(categories=["L", "M", "N", "P", "S"])
    sentences = st.text(characters, min_size=1, max_size=12).filter(str.strip)
    return st.lists(st.tuples(sentences, sentences), min_size=1, max_size=6)


def write_source(directory, name, content, **options):
    """Write the file, and return its source entry for params.yaml."""
    (directory / name).write_bytes(content)
    return {"file": str(directory / name), **options}


def strip_spaces(pairs):
    return [(source.strip(" "), target.strip(" ")) for source, target in pairs]


@pytest.mark.parametrize("name", WRITERS)
@settings(max_examples=30)
@given(data=st.data(), suffix=st.sampled_from(list(COMPRESSORS)))
def test_pairs_round_trip_in_every_format(tmp_path, name, data, suffix):
    forbidden, write = WRITERS[name]
    pairs = data.draw(build_pairs_strategy(forbidden))
    options = {"quoted": False} if name == "c.tsv" else {}
    actual = read_source(write_source(tmp_path, name + suffix, COMPRESSORS[suffix](name, write(pairs)), **options))
    if name.endswith(".csv"):  # spaces around an unquoted cell are not content
        actual = strip_spaces(actual)
        pairs = strip_spaces(pairs)
    assert actual == pairs


@given(
    pairs=build_pairs_strategy("\n"),
    build_archive=st.sampled_from([build_zip, build_tgz]),
    block_bytes=st.sampled_from([1, 7, 1000]),
)
def test_line_aligned_files_round_trip(tmp_path, monkeypatch, pairs, build_archive, block_bytes):
    monkeypatch.setattr(lines, "BLOCK_BYTES", block_bytes)
    members = build_moses_files(pairs)
    files = {name[-2:].upper(): write_source(tmp_path, name, content)["file"] for name, content in members.items()}
    archive = write_source(
        tmp_path,
        "c.zip" if build_archive is build_zip else "c.tgz",
        build_archive(members | METADATA_MEMBERS | {"Corpus.de-en.xml": b""}),
    )
    assert read_source({"files": files}) == read_source(archive) == pairs


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("c.tsv", b"\xef\xbb\xbf" + build_tsv([HEADER, *PAIRS]).replace(b"\n", b"\r\n").rstrip(), {}),
        ("c.tsv", build_tsv([HEADER, *PAIRS]).replace(b"\n", b"\r"), {}),
        ("c.tsv", build_tsv([HEADER, *PAIRS]).replace(b"\n", b"\n\n\t\n"), {}),
        ("c.txt", build_tsv([HEADER, *PAIRS]).decode().encode("utf-16"), {"encoding": "UTF-16"}),
        ("c.csv", build_csv([HEADER, *PAIRS]).decode().encode("cp1252"), {"encoding": "cp1252"}),
        ("C.CSV", build_csv([["My corpus", ""], [], [" English", "German (DE)"], *SWAPPED_PAIRS], delimiter=";"), {}),
        ("c.csv", b"sep=;\n" + build_csv(PAIRS, delimiter=";"), BY_POSITION),
        ("c.csv", build_csv(PAIRS, delimiter=";"), BY_POSITION),
        ("c.csv", build_csv(PAIRS, quoting=csv.QUOTE_ALL), BY_POSITION),
        ("c.tsv", build_tsv([("Deutsch", "English"), *PAIRS]), BY_POSITION),
        ("c.tsv", build_tsv([("Text", "Meaning"), *PAIRS]), {"header": True, **BY_POSITION}),
        ("c.tsv", build_tsv([("B", "a"), *SWAPPED_PAIRS]), {"columns": {"de": "A", "en": "b"}}),
        ("c.tsv", build_tsv([HEADER, *PAIRS, ("",)]).replace(b"\n", b"\r") + b"\n", {}),
        ("c.tsv", build_tsv([HEADER, *PAIRS[:3], (*PAIRS[3], "")]), {}),
        ("c.zip", build_zip({f"{name}.txt": text for name, text in build_moses_files(PAIRS, "notes").items()}), {}),
        (
            "c.zip",
            build_zip({f"a_{name[-2:]}.txt": text for name, text in build_moses_files(PAIRS).items()}),
            {"member": "a"},
        ),
        ("c.zip", build_zip({f"{name}-at": text for name, text in build_moses_files(PAIRS).items()}), {}),
        ("c.tsv", b"My corpus\n\n" + build_tsv(PAIRS), BY_POSITION),
        ("c.jsonl", build_jsonl({"source": en, "target": de} for de, en in PAIRS), {"columns": ["en", "de"]}),
        ("c.tsv", build_tsv(SWAPPED_PAIRS), {"columns": {"de": 2, "en": 1}}),
        ("c.txt", build_tsv((*pair, "CC-BY 2.0") for pair in SWAPPED_PAIRS), {"columns": ["eng", "deu"]}),
        ("c.tsv", build_tsv(("1", de, "2", en) for de, en in PAIRS), {"columns": [None, "de", None, "en"]}),
        ("c.tsv", build_csv(PAIRS, delimiter="\t", quoting=csv.QUOTE_ALL), {"quoted": True, **BY_POSITION}),
        ("c.data", build_csv([("source", "target"), *PAIRS]), {"format": "csv"}),
        (
            "c.xlsx",
            build_xlsx([["Read me"]], Pairs=[["Title"], [], [None, *HEADER], *([1, *pair] for pair in PAIRS)]),
            {},
        ),
        ("c.jsonl", b"\xef\xbb\xbf" + build_jsonl({"EN-us": en, "De": de} for de, en in PAIRS) + b"\r\n", {}),
        ("c.jsonl", build_jsonl({"a": en, "b": de} for de, en in PAIRS), {"columns": {"de": "b", "en": "a"}}),
        ("c.tmx", build_tmx(PAIRS, '<?xml version="1.0" encoding="UTF-16"?>').decode().encode("utf-16"), {}),
        (
            "c.zip",
            build_zip(build_moses_files(PAIRS, "x/dev") | build_moses_files(SWAPPED_PAIRS, "x/test")),
            {"member": "dev"},
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_format_variant_is_read_correctly(tmp_path, name, content, options):
    assert read_source(write_source(tmp_path, name, content, **options)) == PAIRS


def test_quotes_are_text_in_tsv_and_syntax_in_csv(tmp_path):
    rows = [('"Offen', "open"), ('"Ja."', '"Yes."'), ("a\rb", "c")]
    assert read_source(write_source(tmp_path, "c.tsv", build_tsv([HEADER, *rows]))) == rows
    quoted = b'de,en\n"Er sagte ""ja"".", "He said, yes"\n'
    assert read_source(write_source(tmp_path, "c.csv", quoted)) == [('Er sagte "ja".', "He said, yes")]


def test_a_record_that_lacks_a_language_has_an_empty_side(tmp_path):
    content = build_jsonl([{"en": "Alone"}, {"de": "Ja", "en": "Yes"}, {"EN": "No", "DE": "Nein"}])
    assert read_source(write_source(tmp_path, "c.jsonl", content)) == [("", "Alone"), ("Ja", "Yes"), ("Nein", "No")]


def test_spreadsheet_numbers_are_read_as_displayed(tmp_path):
    assert read_source(write_source(tmp_path, "c.xlsx", build_xlsx([HEADER, [12, 2.5]]))) == [("12", "2.5")]


def test_a_formula_gives_its_saved_value_or_else_its_text(tmp_path):
    pd.DataFrame({"de": ["=1+1", "=2+2"], "en": ["two", "four"]}).to_excel(tmp_path / "c.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "c.xlsx") as archive:
        parts = {
            name: re.sub(rb"2\+2</f><v ?/?>(</v>)?", b"2+2</f><v>4</v>", archive.read(name))
            for name in archive.namelist()
        }
    assert read_source(write_source(tmp_path, "c.xlsx", build_zip(parts))) == [("=1+1", "two"), ("4", "four")]


def test_tmx_formatting_codes_are_not_text(tmp_path):
    formatted_pairs = [
        (
            "<bpt i='1'>&lt;b></bpt>Sehr<ept i='1'>&lt;/b></ept> <hi>gut</hi>",
            "Very<!-- x --> good<ph>{1}</ph>",
        )
    ]
    assert read_source(write_source(tmp_path, "c.tmx", build_tmx(formatted_pairs))) == [("Sehr gut", "Very good")]


def test_region_subtag_selects_tmx_variant(tmp_path):
    source = write_source(
        tmp_path, "c.tmx", build_tmx([("ônibus", "autocarro", "bus")], codes=("pt-BR", "pt-PT", "en-GB"))
    )
    assert read_source(source, ("pt_pt", "en")) == [("autocarro", "bus")]
    with pytest.raises(DragomanError, match=r"variants \['pt-br', 'pt-pt'\]"):
        read_source(source, ("pt", "en"))


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("c.tsv", build_tsv(PAIRS), {}, "has no header … `columns: [de, en]`"),
        ("c.tsv", build_tsv([("en", "de"), *SWAPPED_PAIRS]), BY_POSITION, "line 1, is a header … contradicts"),
        ("c.tsv", build_tsv(PAIRS), {"columns": [None, "de", "en"]}, "has no column 3"),
        ("c.tsv", build_tsv([HEADER, *PAIRS, ("a", "b", "c")]), {}, "line 6, has 3 cells … skip_bad_rows"),
        ("c.csv", b"Ja,Yes\nNein, danke,No\n", BY_POSITION, "line 2, has 3 cells"),
        ("c.csv", b"de,en,note\nJa,Yes,\nNein, danke,No,\n", {}, "line 3, has 4 cells"),
        ("c.tsv", b"id\tde\ten\tnote\n1\tJa\tYes\tok\nNein\tNo\tok\n", {}, "line 3, has 3 cells"),
        ("c.tsv.bz2", b"no bz2", {}, "is corrupt"),
        ("c.csv", b"a,b;c\nd,e;f\n", BY_POSITION, "Set `separator`"),
        ("c.csv", b'de,en\n"Offen,open\nJa,Yes\n', {}, "line 2, has a quote … quoted: false"),
        ("c.tsv", build_csv(PAIRS, delimiter="\t", quoting=csv.QUOTE_ALL), BY_POSITION, "line 1 … quoted: true"),
        (
            "c.tsv",
            build_tsv([HEADER, *PAIRS]).decode().encode("cp1252"),
            {},
            "line 2, is not utf-8 … `encoding`",
        ),
        ("c.tsv", build_csv([HEADER, ("Zwei\nZeilen", "Two")], delimiter="\t"), {}, "line 2 … quoted: true"),
        ("c.tsv", b"de\ten\n" + b"x" * 1_000_001, {}, "line 2, is longer than the limit"),
        ("c.jsonl", build_jsonl(build_records(PAIRS)) + b'{"de": "a', {}, "line 5, is not one record"),
        ("c.jsonl", b"[" * 100_000, {}, "line 1, is not one record"),
        ("c.jsonl", b'{"fr": "a", "en": "b"}', {}, "['fr', 'en']"),
        ("c.parquet", b"PAR1", {}, "not a valid Parquet file"),
        ("c.xlsx", build_xlsx([HEADER, *PAIRS], More=PAIRS), {}, "['Sheet', 'More'] … `sheet`"),
        ("c.xlsx", build_zip({"a": b""}), {}, "not a valid xlsx"),
        ("c.tmx", build_tmx([("a & b", "c")]), {}, "line 2, is not valid XML"),
        ("c.tmx", build_tmx(PAIRS, codes=("fr", "en")), {}, "Its languages are ['en', 'fr']"),
        ("c.po", build_po(PAIRS, "fr"), {}, "declares the language fr, which is neither de nor en"),
        ("c.po", b'msgid "a"\nmsgstr "b\n', {}, "line 2, is not valid PO syntax"),
        ("c.po", b'msgid "a"\nmsgstr "b"\nHallo\n', {}, "line 3, is not valid PO syntax"),
        ("c.po", b'msgid "a"\nmsgstr "T\xfcr"\n', {}, "line 2, is not utf-8 text"),
        ("c.mo", build_mo(PAIRS)[:-9], {}, "is not a complete MO file"),
        ("c.mo", b"text\0", {}, "is not a complete MO file"),
        ("c.xlf", build_xliff('<trans-unit id="x7"/>'), {}, "line 2, unit 'x7', has no <source>"),
        ("c.xlf", build_xliff(PAIRS, "2.0", ("de", "fr")), {}, "declares the language fr"),
        ("c.xlf", build_xliff([("<g>" * 5000 + "</g>" * 5000, "a")]), {}, "exceeds a limit of the XML parser"),
        ("c.doc", b"", {}, "Set `format`"),
        ("c.tsv.gz", gzip.compress(build_tsv([HEADER, *PAIRS]))[:-12], {}, "is corrupt"),
        ("c.tsv.zst", zstd.compress(build_tsv([HEADER, *PAIRS]))[:-4], {}, "is corrupt"),
        ("c.tsv.zst", build_tsv([HEADER, *PAIRS]), {}, "extension does not match its format"),
        ("c.zip", b"no zip", {}, "is corrupt"),
        ("c.zip", build_zip({"a.tsv": b"", "b.csv": b""}), {}, "several corpora … `member`"),
        ("c.zip", build_zip({"a.tsv": b""}), {"member": "b.tsv"}, "has no member 'b.tsv' … ['a.tsv']"),
        ("c.zip", build_zip({"a.tsv": b"\n" * 30_000_000}), {}, "expands to over 200 times"),
        ("c.tsv.gz", gzip.compress(b"de\ten\n" + (b"a" * 9000 + b"\tb\n") * 4000), {}, "expands to over 200"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_error_names_file_line_and_fix(tmp_path, name, content, options, message):
    with pytest.raises(DragomanError, match=".*".join(map(re.escape, [name, *message.split(" … ")]))):
        read_source(write_source(tmp_path, name, content, **options))


@pytest.mark.parametrize("options", [{}, {"first": 5}])
def test_files_of_unequal_length_are_rejected_with_both_counts(tmp_path, options):
    files = {
        "de": write_source(tmp_path, "a", b"x\n" * 1000)["file"],
        "en": write_source(tmp_path, "b", b"y\n" * 999)["file"],
    }
    with pytest.raises(DragomanError, match=r"/a has 1,000 lines but .*/b has 999"):
        read_source({"files": files, **options})


def test_trailing_blank_lines_in_one_file_are_ignored(tmp_path):
    files = {
        "de": write_source(tmp_path, "a", b"x\n\nz\n\n \n")["file"],
        "en": write_source(tmp_path, "b", b"1\n2\n3")["file"],
    }
    assert read_source({"files": files}) == [("x", "1"), ("", "2"), ("z", "3")]


def test_xml_external_entities_are_not_resolved(tmp_path):
    (tmp_path / "secret").write_text("private")
    prolog = f'<!DOCTYPE tmx [<!ENTITY leak SYSTEM "{(tmp_path / "secret").as_uri()}">]>'
    with pytest.raises(DragomanError, match="External entities are never read"):
        read_source(write_source(tmp_path, "c.tmx", build_tmx([("&leak;", "x")], prolog)))


def test_archive_members_are_not_extracted_to_disk(tmp_path, monkeypatch):
    (tmp_path / "inner").mkdir()
    monkeypatch.chdir(tmp_path / "inner")
    source = write_source(tmp_path / "inner", "c.tgz", build_tgz({"../escaped.tsv": build_tsv([HEADER, *PAIRS])}))
    assert read_source(source) == PAIRS
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["c.tgz", "inner"]


def test_first_and_sample_limit_a_source(tmp_path):
    pairs = generate_number_pairs(300)
    source = write_source(tmp_path, "c.tsv", build_tsv([HEADER, *pairs]))
    assert read_source(source | {"first": 7}) == pairs[:7]
    sample, same_seed_sample, other_seed_sample = (
        read_source(source | {"sample": 30, "seed": seed}) for seed in (1, 1, 2)
    )
    assert sample == same_seed_sample != other_seed_sample
    assert len(sample) == 30
    assert sample == [pair for pair in pairs if pair in sample] != pairs[:30]
    assert read_source(source | {"sample": 999}) == pairs
