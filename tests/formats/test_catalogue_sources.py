import re
import shutil
import subprocess

import pytest

from dragoman.decoding.memory import TranslationMemory
from dragoman.formats.accelerators import Accelerator, insert_accelerator, remove_accelerators, split_accelerator
from dragoman.text.placeholders import insert_placeholders
from tests.helpers import CleanedCorpus, generate_number_pairs, read_source
from tests.writers import build_po, build_tmx, build_xliff

PO = r"""msgid ""
msgstr ""
"Content-Type: text/plain; charset={charset}\n"
"Language: de_DE.UTF-8\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\n"

msgctxt "menu"
msgid "_Open"
msgstr "Ö_ffnen"

#, c-format
msgid "%d file"
msgid_plural "%d files"
msgstr[0] "%d Datei"
msgstr[1] "%d Dateien"

msgid "\033[1mBell\a \\a"
msgstr "\033[1mGlocke\a \\a"

#, fuzzy
msgid "Close"
msgstr "Nah"

msgid "Save"
msgstr ""

msgid "A dog"
msgid_plural "Dogs"
msgstr[0] "Ein Hund"
msgstr[1] ""

#~ msgid "Old"
#~ msgstr "Alt"
"""
PO_PAIRS = [
    ("_Open", "Ö_ffnen"),
    ("%d file", "%d Datei"),
    ("%d files", "%d Dateien"),
    ("\x1b[1mBell\a \\a", "\x1b[1mGlocke\a \\a"),
]


def write_file(directory, name, content):
    (directory / name).write_bytes(content)
    return directory / name


@pytest.mark.parametrize(
    ("charset", "encoding", "newline"),
    [
        ("UTF-8", "utf-8-sig", "\r\n"),
        ("ISO-8859-1", "latin-1", "\r"),
        ("CHARSET", "utf-8", "\n"),
        ("UTF-8", "utf-16", "\n"),
    ],
)
def test_po_gives_its_finished_entries_in_either_direction(tmp_path, charset, encoding, newline):
    path = write_file(tmp_path, "c.po", PO.format(charset=charset).replace("\n", newline).encode(encoding))
    assert read_source(path, ("en", "de")) == PO_PAIRS
    assert read_source(path, ("de", "en")) == [pair[::-1] for pair in PO_PAIRS]


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ("nplurals=1; plural=0;", [("day", "0"), ("days", "0")]),
        ("nplurals=3; plural=n==0 ? 0 : n==1 ? 1 : 2;", [("days", "0"), ("day", "1"), ("days", "2")]),
    ],
)
def test_plural_forms_are_paired_by_the_rule(tmp_path, rule, expected):
    forms = "".join(f'msgstr[{form}] "{form}"\n' for form in range(int(rule[9])))
    text = f'msgid ""\nmsgstr "Plural-Forms: {rule}\\n"\n\nmsgid "day"\nmsgid_plural "days"\n{forms}'
    assert read_source(write_file(tmp_path, "c.po", text.encode()), ("en", "de")) == expected


def test_cleaning_counts_skipped_entries_and_removes_accelerators(tmp_path, capsys):
    path = write_file(tmp_path, "c.po", PO.format(charset="UTF-8").encode())
    corpus = CleanedCorpus(tmp_path, str(path), ("en", "de"), language=False)
    assert corpus.summary["skipped_entries"] == {"fuzzy": 1, "unfinished": 2, "obsolete": 1}
    assert "1 fuzzy, 1 obsolete, 2 unfinished" in capsys.readouterr().err
    assert corpus.train[0] == ("Open", "Öffnen")


@pytest.mark.skipif(not shutil.which("msgfmt"), reason="gettext is not installed")
def test_compiled_catalogue_gives_the_same_pairs_and_counts_system_dependent_strings(tmp_path):
    text = PO.format(charset="UTF-8") + '\n#, c-format\nmsgid "%<PRIu64> rows"\nmsgstr "%<PRIu64> Zeilen"\n'
    subprocess.run(["msgfmt", "-o", tmp_path / "c.mo", "-"], input=text.encode(), check=True)
    assert set(read_source(tmp_path / "c.mo", ("en", "de"))) == set(PO_PAIRS)
    summary = CleanedCorpus(tmp_path, str(tmp_path / "c.mo"), ("en", "de"), language=False).summary
    assert summary["skipped_entries"]["system-dependent"] == 1


def test_xliff_gives_only_finished_translations(tmp_path):
    version_1 = """
        <trans-unit id="1"><source>a</source><target state="final">A</target>
          <alt-trans><source>x</source><target>X</target></alt-trans></trans-unit>
        <trans-unit id="2"><source>b</source><target state="needs-review-translation">B</target></trans-unit>
        <trans-unit id="3"><source>c</source><target state="new">c</target></trans-unit>
        <trans-unit id="4"><source>d</source></trans-unit>
        <group translate="no"><trans-unit id="5"><source>e</source><target>e</target></trans-unit></group>
        <trans-unit id="6"><source>f</source><target><mrk mtype="seg" mid="1">F</mrk></target></trans-unit>"""
    version_2 = """
        <unit id="1"><segment state="reviewed"><source>a</source><target>A</target></segment>
          <ignorable><source> </source></ignorable>
          <segment state="initial"><source>b</source><target>B</target></segment></unit>
        <unit id="2" translate="no"><segment><source>c</source><target>c</target></segment></unit>
        <unit id="3"><segment><source>f</source><target>F</target></segment></unit>"""
    for content in (build_xliff(version_1), build_xliff(version_2, "2.0")):
        path = write_file(tmp_path, "c.xlf", content)
        assert read_source(path) == [("a", "A"), ("f", "F")]
        assert read_source(path, ("en", "de")) == [("A", "a"), ("F", "f")]


@pytest.mark.parametrize(
    ("name", "build", "start", "end", "standalone"),
    [
        ("c.tmx", build_tmx, "<bpt i='1'>&lt;b></bpt>", "<ept i='1'>&lt;/b></ept>", "<ph x='2'>{0}</ph>"),
        ("c.xlf", build_xliff, "<g id='1'>", "</g>", "<x id='2'/>"),
        ("c.xlf", build_xliff, "<bx id='1' rid='r'/>", "<ex id='3' rid='r'/>", "<ph id='2'>{0}</ph>"),
        ("c.xlf", lambda pairs: build_xliff(pairs, "2.0"), "<sc id='1'/>", "<ec startRef='1'/>", "<ph id='2'/>"),
    ],
)
def test_inline_codes_become_tags_in_train_and_in_a_memory(tmp_path, name, build, start, end, standalone):
    pairs = [
        (f"{start}Öffne{end} {standalone} hier", f"Here {standalone} {start}opens{end}"),
        (f"Ja{standalone}", "Yes"),
    ]
    path = write_file(tmp_path, name, build(pairs))
    expected = ("<x1>Öffne</x1> <x2/> hier", "Here <x2/> <x1>opens</x1>")
    assert CleanedCorpus(tmp_path, str(path)).train == [expected, ("Ja", "Yes")]
    (source,), (target,) = insert_placeholders([expected[0]], [expected[1]])
    assert "x" not in source + target
    assert TranslationMemory.load(path, ("de", "en")).find(expected[0]) == expected[1]


def test_tmx_codes_change_no_held_out_pair(tmp_path):
    pairs = generate_number_pairs(300)
    coded_pairs = [[re.sub(r"^(\w+) ", r"<hi>\1</hi> <ph>{1}</ph>", text) for text in pair] for pair in pairs]
    plain, coded = (
        CleanedCorpus(tmp_path, str(write_file(tmp_path, "c.tmx", build_tmx(units))), valid=20, test=20)
        for units in (pairs, coded_pairs)
    )
    assert (coded.valid, coded.test) == (plain.valid, plain.test)
    assert len(coded.train) == len(plain.train)
    assert all(text.startswith("<x1>") for pair in coded.train for text in pair)


def test_memory_matches_a_label_with_and_without_its_accelerator(tmp_path):
    path = write_file(
        tmp_path, "c.po", build_po([("_Open", "Ö_ffnen"), ("~Save", "~Sichern"), ("Save", "Speichern")], "de")
    )
    memory = TranslationMemory.load(path, ("en", "de"))
    assert list(map(memory.find, ["_Open", "Open", "Save"])) == ["Ö_ffnen", "Öffnen", "Speichern"]


@pytest.mark.parametrize(
    "label",
    ["_Open", "&File", "~Save", "Save _As…", "E_xit", "Hidden te_xt", "Fish && &Chips", "<b>_Size</b>", "Zoom _1:2"],
)
def test_accelerator_is_split_off(label):
    text, accelerator = split_accelerator(label)
    assert text == re.sub(r"(?<!&)[_&~](?=\w)", "", label)
    assert accelerator.marker + accelerator.key in label


@pytest.mark.parametrize(
    "text",
    [
        *["Fish & Chips", "file_name", "Invalid file_name", "Set user_id", "R&D", "AT&T", "a &amp; b", "~/.config"],
        *["~5 cm", "From ~a", "LC_ALL", "%(user_name)s", "{a_b}", "__init__", "_so_ what", "Call _exit()", "%s_%d"],
    ],
)
def test_other_markers_are_text(text):
    assert split_accelerator(text, {"filename", "name"}) == (text, None)


def test_known_words_reveal_an_accelerator_inside_a_word():
    assert split_accelerator("Smooth hori_zontally", {"horizontally"})[0] == "Smooth horizontally"


def test_one_side_reveals_the_accelerator_of_the_other():
    assert remove_accelerators("Minor inter_val", "_Hilfsintervall") == ("Minor interval", "Hilfsintervall")
    assert remove_accelerators("_Open", "打开(_O)") == ("Open", "打开")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Aus Ordner", "Aus _Ordner"),
        ("Vor", "V_or"),
        ("%s <b>Laden</b>", "%s <b>_Laden</b>"),
        ("Ändern 2", "Ä_ndern 2"),
        ("La_den", "_Laden"),
        ("打开…", "打开(_O)…"),
    ],
)
def test_accelerator_is_inserted_before_a_letter(text, expected):
    assert insert_accelerator(text, Accelerator("_", "O")) == expected
