"""Edge cases of real-world corpus files and languages. All text here is model-written or generated."""

import gzip
import io
import json
import random
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from dragoman.corpus.characters import CharacterArray
from dragoman.corpus.validation import find_shift
from dragoman.errors import DragomanError
from dragoman.text.codec import Codec
from dragoman.text.normalisation import TextSettings
from dragoman.text.placeholders import Segment
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.text.tokenizer_training import train_counted_tokenizer
from tests.helpers import CleanedCorpus, generate_number_pairs, read_source

PAIRS = [("Guten Morgen.", "Good morning."), ("Danke.", "Thanks.")]


def write_file(directory, name, content):
    (directory / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return directory / name


def generate_pairs(count, source_letters="abcdefgh", target_letters="mnopqrst", seed=0):
    """Return pairs of random words, whose sides have about the same length."""
    generator = random.Random(seed)

    def generate_sentence(letters, word_count):
        return " ".join("".join(generator.choices(letters, k=generator.randint(3, 6))) for _ in range(word_count))

    word_counts = [generator.randint(3, 14) for _ in range(count)]
    return [
        (generate_sentence(source_letters, count), generate_sentence(target_letters, count)) for count in word_counts
    ]


def build_codec(cleaned):
    """Return a character-level codec that is trained on a cleaned corpus."""
    sides = zip(*cleaned.train, strict=True)
    tokenizers = TokenizerPair(*(train_counted_tokenizer("char", [list(side)], None, None) for side in sides))
    return Codec(tokenizers, TextSettings.from_dict(cleaned.summary["text_settings"]), 1000, 1.0)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("c.csv", "id,en,bahasa\n1,Thanks.,Makasih.\n2,Yes.,Ya.\n"),
        ("c.jsonl", '{"id": "a17", "en": "Yes.", "bahasa": "Ya."}'),
    ],
)
def test_an_identifier_column_is_never_read_as_indonesian(tmp_path, name, content):
    path = write_file(tmp_path, name, content)
    with pytest.raises(DragomanError, match="no header that names its languages"):
        read_source(path, ("id", "en"))
    source = {"file": str(path), "columns": {"id": "bahasa", "en": "en"}}
    assert read_source(source, ("id", "en"))[-1] == ("Ya.", "Yes.")


def test_indonesian_is_found_beside_an_identifier_column(tmp_path):
    files = {"a.csv": "id,en,indonesian\n1,Yes.,Ya.\n", "b.csv": "id,en\nYa.,Yes.\n"}
    files["c.jsonl"] = '{"id": 1, "pair": {"id": "Ya.", "en": "Yes."}}'
    for name, content in files.items():
        assert read_source(write_file(tmp_path, name, content), ("id", "en")) == [("Ya.", "Yes.")]


@pytest.mark.parametrize("row", [0, 500, 1400])
def test_a_tsv_that_quotes_only_cells_with_quotes_is_unquoted(tmp_path, row):
    pairs = generate_number_pairs(1500)
    pairs[row] = ('Er sagte "ja".', 'He said "yes".')
    pd.DataFrame(pairs, columns=["de", "en"]).to_csv(tmp_path / "c.tsv", sep="\t", index=False)
    assert read_source(tmp_path / "c.tsv") == pairs


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    ("value", "options"),
    [
        ([{"de": de, "en": en} for de, en in PAIRS], {}),
        ([{"pair": {"deu": de, "eng": en}} for de, en in PAIRS], {}),
        (
            {"name": "x", "data": {"rows": [{"q": de, "a": en} for de, en in PAIRS]}},
            {"columns": {"de": "q", "en": "a"}},
        ),
        ([{"in": {"q": de}, "out": {"deep": {"a": en}}} for de, en in PAIRS], {"columns": {"de": "q", "en": "a"}}),
    ],
)
def test_json_is_read_at_any_depth(tmp_path, value, options, indent):
    path = write_file(tmp_path, "c.json", json.dumps(value, indent=indent))
    assert read_source({"file": str(path), **options}) == PAIRS


def test_a_tsv_from_a_spreadsheet_or_with_a_multiline_cell_is_unquoted(tmp_path):
    pairs = [(f"Ja, {row}", f"Yes {row}") for row in range(1500)]
    lines = ["de\ten", *(f'"{source}"\t{target}' for source, target in pairs), '"Sag ""ja"""\t"Say\nyes"']
    assert read_source(write_file(tmp_path, "c.tsv", "\n".join(lines))) == [*pairs, ('Sag "ja"', "Say\nyes")]
    assert read_source(write_file(tmp_path, "d.tsv", f"{lines[0]}\n{lines[-1]}")) == [('Sag "ja"', "Say\nyes")]


def test_quoting_detected_long_after_first_quote_is_rejected(tmp_path):
    lines = ["de\ten", '"Ja"\tYes', *["Nein\tNo"] * 1500, '"Sag ""ja"""\tSay yes']
    with pytest.raises(DragomanError, match=r"line 1,503 .* `quoted: true`"):
        read_source(write_file(tmp_path, "c.tsv", "\n".join(lines)))


def test_ambiguous_json_is_rejected_unless_columns_gives_paths(tmp_path):
    record = {"title": {"de": "Titel", "en": "Title"}, "text": {"de": "Ja", "en": "Yes"}}
    path = write_file(tmp_path, "c.jsonl", f"{json.dumps(record)}\n" * 2)
    with pytest.raises(DragomanError, match=r"text\.de"):
        read_source(path)
    assert read_source({"file": str(path), "columns": {"de": "text.de", "en": "text.en"}}) == [("Ja", "Yes")] * 2
    content = json.dumps({"train": [record["text"]] * 2, "test": [record["text"]]})
    with pytest.raises(DragomanError, match=r"several lists of pairs, \['train', 'test'\]"):
        read_source(write_file(tmp_path, "c.json", content))


def test_json_line_may_contain_a_list_of_pairs(tmp_path):
    line = json.dumps({"rows": [{"q": de, "a": en} for de, en in PAIRS]})
    path = write_file(tmp_path, "c.jsonl", f"{line}\n{line}\n")
    assert read_source({"file": str(path), "columns": {"de": "q", "en": "a"}}) == PAIRS * 2


def test_a_json_array_with_a_syntax_error_names_its_line(tmp_path):
    with pytest.raises(DragomanError, match="line 2, is not valid JSON: Illegal trailing comma"):
        read_source(write_file(tmp_path, "c.json", '[\n{"de": "Ja", "en": "Yes"},\n]'))


def test_header_accepts_english_name_of_any_language(tmp_path):
    path = write_file(tmp_path, "c.csv", "english,Balinese,minangkabau\none,siki,ciek\n")
    assert read_source(path, ("ban", "min")) == [("siki", "ciek")]


@pytest.mark.parametrize(
    ("code", "letters"),
    [
        *((code, "ابتجدرسم") for code in ("pbt", "acm", "azb")),
        ("rki", "ကခဂငစဆ"),
        ("shi", "ⴰⴱⴳⴷⴼⴽ"),
        ("shi", "abcdef"),
        ("eng-GB", "abcdef"),
        ("nso", "abcdef"),
    ],
)
def test_script_is_detected_if_language_code_omits_it(tmp_path, code, letters):
    pairs = [*generate_pairs(100, letters), ("жук дом лес", "mno pqr stm")]
    cleaned = CleanedCorpus(tmp_path, pairs, (code, "fi"), valid=5, test=5, language=False)
    assert cleaned.dropped[["source", "reason"]].to_numpy().tolist() == [["жук дом лес", "script"]]


@pytest.mark.parametrize("content", ["de\ten\rJa.\tYes.\r", "de\ten\rJa.\tYes.\n", "de\ten\rJa.\tYes.\r\n"])
def test_carriage_returns_alone_end_lines(tmp_path, content):
    assert read_source(write_file(tmp_path, "c.tsv", content)) == [("Ja.", "Yes.")]


@pytest.mark.parametrize(("name", "compress"), [("train.tar", bytes), ("train.tar.gz", gzip.compress)])
def test_tarahumara_text_file_is_not_read_as_tar_archive(tmp_path, name, compress):
    files = {
        "es": str(write_file(tmp_path, "train.es", "Hola.\n")),
        "tar": str(write_file(tmp_path, name, compress(b"Kuira.\n"))),
    }
    assert read_source({"files": files}, ("es", "tar")) == [("Hola.", "Kuira.")]


def test_xlsx_error_cell_is_empty_and_strict_workbook_is_rejected(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [("de", "en"), ("Ja.", "#N/A"), ("Nein.", "No.")]:
        workbook.active.append(row)
    content = io.BytesIO()
    workbook.save(content)
    assert read_source(write_file(tmp_path, "c.xlsx", content.getvalue())) == [("Ja.", ""), ("Nein.", "No.")]
    namespaces = b"schemas.openxmlformats.org/officeDocument/2006/", b"purl.oclc.org/ooxml/officeDocument/"
    with zipfile.ZipFile(content) as original, zipfile.ZipFile(tmp_path / "strict.xlsx", "w") as strict:
        for name in original.namelist():
            strict.writestr(name, original.read(name).replace(*namespaces))
    with pytest.raises(DragomanError, match="Strict Open XML"):
        read_source(tmp_path / "strict.xlsx")


def test_a_tmx_line_break_separates_words_and_other_codes_do_not(tmp_path):
    segments = {"de": "Ein<bpt>&lt;b&gt;</bpt>gabe", "en": "Press<ph>&lt;br/&gt;</ph>Enter"}
    unit = "".join(f'<tuv xml:lang="{code}"><seg>{text}</seg></tuv>' for code, text in segments.items())
    assert read_source(write_file(tmp_path, "c.tmx", f"<tmx><tu>{unit}</tu></tmx>")) == [("Eingabe", "Press Enter")]


def test_misaligned_sides_are_rejected_with_row_number(tmp_path):
    sources, targets = zip(*generate_pairs(2000), strict=True)
    shifted = list(zip(sources[:1020] + sources[1021:], targets[:-1], strict=True))
    with pytest.raises(DragomanError, match=r"misaligned from about pair 1,020 on: .* target 1 below"):
        CleanedCorpus(tmp_path, shifted, ("fi", "et"), valid=5, test=5)


@pytest.mark.parametrize("seed", range(5))
def test_no_shift_is_detected_in_sorted_or_noisy_lengths(seed):
    generator = np.random.default_rng(seed)
    source = generator.integers(5, 200, 20_000)
    for lengths in (source, np.sort(source)):
        for noise in (0.1, 1.0, 3.0):
            assert find_shift(lengths, (lengths * generator.lognormal(0, noise, len(lengths))).astype(int)) is None


def test_a_corpus_in_one_language_with_mostly_equal_pairs_splits(tmp_path):
    pairs = [(source, source.capitalize() + ".") for source, _ in generate_pairs(200)]
    cleaned = CleanedCorpus(tmp_path, pairs, ("fi-FI", "fi-SE"), valid=10, test=10)
    assert (len(cleaned.train), len(cleaned.valid), len(cleaned.test)) == (180, 10, 10)


def test_only_turkish_is_lowercased_with_a_dotless_i(tmp_path):
    cleaned = CleanedCorpus(tmp_path, [("ISPARTA İLİ", "ISPARTA PROVINCE")], ("tr", "en"), lowercase=True)
    assert cleaned.train == [("ısparta ili", "isparta province")]
    codec = build_codec(cleaned)
    assert codec.tokenizers.source.decode(codec.encode_segments([Segment("ISPARTA İLİ")])[0][0].ids) == "ısparta ili"


@pytest.mark.parametrize(
    "template", ["{} &apos;s &quot; ok &quot;", "{}\u200bone\u200btwo", "{}\xa0: oui\u202f!", '{} it\'s "ok"']
)
def test_codec_round_trips_target_spelling(tmp_path, template):
    pairs = [(source, template.format(target)) for source, target in generate_pairs(60)]
    cleaned = CleanedCorpus(tmp_path, pairs, ("fi", "et"), valid=5, test=5)
    assert set(cleaned.test) < set(pairs)
    codec = build_codec(cleaned)
    references = dict(pairs)
    for source, target in cleaned.train:
        [[sentence]] = codec.encode_segments([Segment(source)])
        assert codec.decode(codec.tokenizers.target.encode([target])[0], sentence).text == references[source]


def test_line_aligned_files_honour_header(tmp_path):
    files = {
        code: str(write_file(tmp_path, f"c.{code}", f"{code}\n{text}\n"))
        for code, text in (("de", "Ja"), ("en", "Yes"))
    }
    assert read_source({"files": files, "header": True}) == [("Ja", "Yes")]
    with pytest.raises(DragomanError, match="`separator` has no effect"):
        read_source({"files": files, "separator": ";"})


@pytest.mark.parametrize("key", ["sheet", "member"])
def test_key_that_tsv_ignores_is_rejected(tmp_path, key):
    with pytest.raises(DragomanError, match=f"`{key}` has no effect"):
        read_source({"file": str(write_file(tmp_path, "c.tsv", "de\ten\nJa\tYes\n")), key: "x"})


def test_no_sentence_of_a_held_out_line_is_in_train(tmp_path):
    single_sentence_pairs = generate_pairs(300)
    two_sentence_pairs = [
        (f"{first[0]}. {second[0]}", f"{first[1]}. {second[1]}")
        for first, second in zip(single_sentence_pairs[:100], single_sentence_pairs[100:200], strict=True)
    ]
    cleaned = CleanedCorpus(tmp_path, single_sentence_pairs + two_sentence_pairs, ("fi", "et"), valid=20, test=60)
    train = {sentence for line, _ in cleaned.train for sentence in line.split(". ")}
    held_out = {sentence for line, _ in cleaned.valid + cleaned.test for sentence in line.split(". ")}
    assert len(cleaned.train) > 200
    assert not train & held_out


def test_reversed_held_out_pair_with_another_tag_is_not_in_train(tmp_path):
    pairs = []
    for finnish, estonian in generate_pairs(200):
        pairs += [(f"<2et> {finnish}", estonian), (f"<2fi> {estonian}", finnish)]
    cleaned = CleanedCorpus(tmp_path, pairs, ("fi", "et"), valid=10, test=30)
    assert len(cleaned.train) >= 320
    assert not {target for _, target in cleaned.train} & {source[6:] for source, _ in cleaned.test}


def test_words_are_counted_as_documented():
    word_counts = {"你好": 2, "你好。": 2, "你 好 ok": 3, "用Python写": 3, "two words": 2, "": 0}
    assert CharacterArray(list(word_counts)).count_words().tolist() == list(word_counts.values())


def test_rare_entity_is_not_added_to_target_escapes(tmp_path):
    pairs = [
        (source, f"{target} &amp; x" if row < 5 else target)
        for row, (source, target) in enumerate(generate_pairs(1000))
    ]
    assert CleanedCorpus(tmp_path, pairs, ("fi", "et")).summary["text_settings"]["target_escapes"] == {}


def test_language_filter_keeps_translation_with_english_terms(tmp_path):
    pair = "Graphics Device Interface-Metadatei (GDI)", "Graphics Device Interface metafile (GDI)"
    assert pair in CleanedCorpus(tmp_path, [*generate_number_pairs(50), pair]).train


def test_filters_keep_long_help_texts_and_hyphenated_translations(tmp_path):
    help_texts = [
        (" ".join([source] * 30)[:900], " ".join([target] * 30)[:900]) for source, target in generate_pairs(15, seed=1)
    ]
    pairs = [*generate_pairs(1000), *help_texts, ("Script Fu Console", "Script-Fu-Console")]
    assert len(CleanedCorpus(tmp_path, pairs, ("fi", "et")).dropped) <= 1


@pytest.mark.parametrize(
    "pair",
    [
        ("Katso https://example.org/" + "sivu/" * 20, "Vaata https://example.org/" + "sivu/" * 20),
        ("16k (197 x 273)", "16k (197 x 273)"),
        ("%s tag %s - %s", "%s Tag %s - %s"),
        ("Pitkä ohje. " * 150, "Pikk juhend. " * 150),
    ],
)
def test_default_filters_keep_long_urls_codes_and_paragraphs(tmp_path, pair):
    cleaned = CleanedCorpus(tmp_path, [*generate_pairs(50), pair], ("fi", "et"), length_outliers=False)
    assert cleaned.dropped.empty
