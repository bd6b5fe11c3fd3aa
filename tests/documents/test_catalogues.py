"""PO files, checked with msgfmt, and XLIFF."""

import os
import re
import shutil
import subprocess

import polib
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from dragoman.decoding.memory import TranslationMemory
from dragoman.errors import DragomanError
from dragoman.formats.pairs import read_text_pairs
from tests.documents.stubs import MARKUP_FRAGMENTS, StubTranslator, translate_bytes, translate_text
from tests.writers import build_xliff

TEMPLATE_HEADER = r"""# A comment on the file
#, fuzzy
msgid ""
msgstr ""
"Project-Id-Version: demo 1\n"
"Language: \n"
"Content-Type: text/plain; charset=CHARSET\n"
"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\n"

"""
GERMAN_HEADER = r"""msgid ""
msgstr ""
"Language: de\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=2; plural=(n != 1);\n"

"""
EMPTY_ENTRIES = r"""#. A hint
#: src/a.c:1
msgctxt "menu"
msgid "_Open"
msgstr ""

#, c-format, no-wrap
msgid ""
"Error %d in \"%s\",\n"
"100%% lost\n"
msgstr ""

#, c-format
msgid "One file"
msgid_plural "%d files"
msgstr[0] ""
msgstr[1] ""
"""
FILLED_ENTRIES = r"""#. A hint
#: src/a.c:1
#, fuzzy
msgctxt "menu"
msgid "_Open"
msgstr "_OPEN"

#, fuzzy, c-format, no-wrap
msgid ""
"Error %d in \"%s\",\n"
"100%% lost\n"
msgstr ""
"ERROR %d IN \"%s\",\n"
"100%% LOST\n"

#, fuzzy, c-format
msgid "One file"
msgid_plural "%d files"
msgstr[0] "ONE FILE"
msgstr[1] "%d FILES"
"""
KEPT_ENTRIES = r"""
msgid "Door"
msgstr   "Tü"
 "r\a"

#, fuzzy
#| msgid "Closed"
msgid "Close"
msgstr "Zu"

msgid "translator-credits"
msgstr ""

#~ msgid "Old"
#~ msgstr ""
"""
XLIFF_UNITS = {
    "1.2": """
      <trans-unit id="1"><source>Click <g id="1">here<x id="2"/></g> <ph id="3">&lt;br></ph>now</source></trans-unit>
      <trans-unit id="2" translate="no"><source>Acme</source></trans-unit>
      <trans-unit id="3"><source>Door</source><target state="new">Tür</target></trans-unit>
      <trans-unit id="4"><source>&amp;File</source><target state="new">&amp;File</target><note>a</note></trans-unit>""",
    "2.0": """
      <unit id="1"><originalData><data id="d">x</data></originalData>
        <segment><source>Click <pc id="1">here<ph id="2"/></pc> <sc id="3"/>now</source></segment></unit>
      <unit id="2" translate="no"><segment><source>Acme</source></segment></unit>
      <unit id="3"><segment><source>Door</source><target>Tür</target></segment></unit>
      <unit id="4"><segment state="initial"><source>&amp;File</source><target/></segment></unit>""",
}
MARKUP_TEXTS = st.lists(st.sampled_from([*MARKUP_FRAGMENTS, "%s", "%d"]), min_size=1, max_size=6).map("".join)


def assert_compiles(content):
    if not shutil.which("msgfmt") and not os.environ.get("CI"):
        pytest.skip("gettext is not installed")
    result = subprocess.run(["msgfmt", "-c", "--use-fuzzy", "-o", os.devnull, "-"], input=content, capture_output=True)
    assert result.returncode == 0, result.stderr.decode()


def fill_entry(msgid, translator, flag="no-wrap", **options):
    output = translate_text(f'#, {flag}\nmsgid "{msgid}"\nmsgstr ""\n', "po", translator, **options)
    return polib.pofile(output)[0]


def build_english_xliff(body, version="1.2"):
    return build_xliff(body, version, ("en-US", "de"))


def list_targets(content):
    """Return the XML inside each target."""
    return re.findall(r"<target[^>]*>(.*?)</target>", content.decode(), re.DOTALL)


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\r\n", "utf-16")])
def test_only_empty_po_entries_are_filled_and_marked_fuzzy(newline, encoding):
    source = (GERMAN_HEADER + EMPTY_ENTRIES + KEPT_ENTRIES).replace("\n", newline).encode(encoding)
    output, report = translate_bytes(source, "po")
    assert output.decode() == (GERMAN_HEADER + FILLED_ENTRIES + KEPT_ENTRIES).replace("\n", newline)
    assert str(report) == "0 reused, 4 translated, 0 flagged"
    assert translate_bytes(output, "po")[0] == output
    assert_compiles(output)


def test_legacy_charset_becomes_utf8():
    source = (GERMAN_HEADER + EMPTY_ENTRIES + KEPT_ENTRIES).replace("UTF-8", "ISO-8859-1").encode("latin-1")
    assert translate_bytes(source, "po")[0].decode() == GERMAN_HEADER + FILLED_ENTRIES + KEPT_ENTRIES


@pytest.mark.parametrize(
    "header", ["", 'msgid ""\n""\nmsgstr ""\n\n', TEMPLATE_HEADER, GERMAN_HEADER.replace(": de", ": en")], ids=len
)
@pytest.mark.parametrize(
    ("language", "expected_forms"),
    [
        ("de", ["ONE FILE", "%d FILES"]),
        ("zh-CN", ["%d FILES"]),
        ("ru", ["%d FILES"] * 3),
        ("ar", ["%d FILES", "ONE FILE", *["%d FILES"] * 4]),
    ],
)
def test_template_gets_the_language_and_its_plural_rule(header, language, expected_forms):
    output = translate_text(header + EMPTY_ENTRIES, "po", StubTranslator(languages=("en", language)))
    catalogue = polib.pofile(output)
    assert catalogue.metadata["Language"] == language.replace("-", "_")
    assert list(catalogue[-1].msgstr_plural.values()) == expected_forms
    assert_compiles(output.encode())


@given(text=MARKUP_TEXTS)
def test_any_model_output_compiles(text):
    for translator in (StubTranslator(lambda _: text), StubTranslator(change_segment=lambda _: text)):
        assert_compiles(translate_bytes((TEMPLATE_HEADER + EMPTY_ENTRIES).encode(), "po", translator)[0])


@pytest.mark.parametrize(
    ("flag", "msgid", "translation", "is_accepted"),
    [
        ("c-format", "%d of %s", "%s: %d", False),
        ("c-format", "%2d of %.*s", "%.*s: %2d", False),
        ("c-format", "%1$d of %2$s", "%2$s: %1$d", True),
        ("c-format", "%d percent", "%d %", False),
        ("python-format", "%(a)s of %(b)s", "%(b)s: %(a)s", True),
        ("python-brace-format", "{} of {:d}", "{:d}: {}", False),
        ("qt-format", "%1 of %2", "%2: %1", True),
        ("scheme-format", "~a of ~d", "~d: ~a", False),
        ("sh-format", "$a of b", "$a von $b", False),
    ],
)
def test_translation_that_breaks_a_format_string_is_replaced(flag, msgid, translation, is_accepted):
    entry = fill_entry(msgid, StubTranslator(change_segment=lambda text: translation if text == msgid else text), flag)
    expected = (translation, "") if is_accepted else (msgid, "dragoman: failed checks: fragments")
    assert (entry.msgstr, entry.tcomment) == expected


def test_entry_stays_empty_if_no_translation_is_valid():
    source = b'#, c-format\nmsgid "%d percent"\nmsgstr ""\n'
    output, report = translate_bytes(source, "po", StubTranslator(lambda _: "%"))
    assert (output, str(report)) == (source, "0 reused, 0 translated, 1 flagged, 1 of them left untranslated")


@pytest.mark.parametrize(
    ("msgid", "expected"),
    [
        ("_Open", "nep_O"),
        ("&File", "eli&F"),
        ("~Save", "eva~S"),
        ("Fish & Chips", "spihC & hsiF"),
        ("file_name", "eman_elif"),
    ],
)
def test_model_does_not_see_an_accelerator(msgid, expected):
    assert fill_entry(msgid, StubTranslator(lambda text: text[::-1])).msgstr == expected


@pytest.mark.parametrize("msgid", ["Size of &lt;file&gt;", "Open&nbsp;the file", "Click &quot;Save&quot; now"])
def test_entity_is_not_an_accelerator(msgid):
    translator = StubTranslator()
    fill_entry(msgid, translator)
    assert translator.received_texts == [msgid]


@pytest.mark.parametrize("msgid", ["Save && Close", "&Save && Close", "&Save&&Close"])
def test_escaped_ampersand_is_a_code(msgid):
    translator = StubTranslator()
    assert fill_entry(msgid, translator).msgstr == msgid.upper()
    assert translator.received_texts == ["Save", "Close"]


@pytest.mark.parametrize(
    ("msgid", "expected"),
    [(r"a \303\244 \xc3\xb6", "A Ä Ö"), (r"a\42\134\12b", 'A"\\\nB'), (r"a \\303", r"A \303"), (r"a \344", "")],
)
def test_byte_escapes_are_decoded_or_left_untranslated(msgid, expected):
    assert fill_entry(msgid, StubTranslator()).msgstr == expected


def test_line_break_in_xliff_separates_texts_unless_the_memory_has_both():
    source = build_english_xliff('<trans-unit id="1"><source>Open<x id="1" ctype="lb"/>Close</source></trans-unit>')
    translator = StubTranslator()
    assert list_targets(translate_bytes(source, "xliff", translator)[0]) == ['OPEN<x id="1" ctype="lb"/>CLOSE']
    assert translator.received_texts == ["Open", "Close"]
    assert translate_bytes(source, "xliff", memory=TranslationMemory([("Open<x1/>Close", "Auf<x1/>Zu")]))[1].reused


def test_memory_match_is_marked_and_keeps_its_accelerator():
    memory = TranslationMemory([("_Open", "Ö_ffnen"), ("Save", "Speichern")])
    entries = [
        fill_entry(msgid, StubTranslator(flags=("length",)), memory=memory) for msgid in ("_Open", "&Save", "New")
    ]
    assert [(entry.msgstr, entry.tcomment, entry.fuzzy) for entry in entries] == [
        ("Ö_ffnen", "dragoman: reused from the translation memory", True),
        ("&Speichern", "dragoman: reused from the translation memory", True),
        ("NEW", "dragoman: failed checks: length", True),
    ]


def test_accelerator_is_neither_moved_in_an_unchanged_text_nor_added():
    assert fill_entry("1:_1 (100%)", StubTranslator()).msgstr == "1:_1 (100%)"
    assert fill_entry("Size", StubTranslator(), memory=TranslationMemory([("Size", "_Größe")])).msgstr == "Größe"


def test_syntax_of_an_icu_message_is_kept():
    message = "{count, plural, =0 {no file} other {# files of {name}}}"
    expected = "{count, plural, =0 {NO FILE} other {# FILES OF {name}}}"
    assert fill_entry(message, StubTranslator()).msgstr == expected


@pytest.mark.parametrize("version", XLIFF_UNITS)
def test_xliff_targets_have_the_codes_and_a_review_state(tmp_path, version):
    source = build_english_xliff(XLIFF_UNITS[version], version)
    output, _ = translate_bytes(source, "xliff", StubTranslator(flags=("numbers",)))
    first_source = re.search(r"<source>(.*?)</source>", output.decode())[1]
    expected = re.sub("Click|here|now", lambda match: match[0].upper(), first_source)
    assert list_targets(output) == [expected, "Tür", "&amp;FILE"]
    assert output.count(b'"needs-review-translation"' if version == "1.2" else b'state="translated"') == 2
    assert output.count(b">failed checks: numbers</note>") == 2
    first_unit = next(etree.fromstring(output).iter("{*}unit", "{*}trans-unit"))
    expected_order = ["source", "target", "note"] if version == "1.2" else ["notes", "originalData", "segment"]
    assert [etree.QName(child).localname for child in first_unit] == expected_order
    assert translate_bytes(output, "xliff")[0] == output
    (tmp_path / "out.xlf").write_bytes(output)
    assert set(read_text_pairs(tmp_path / "out.xlf", ("en", "de"))) <= {("Door", "Tür")}


def test_segmented_source_gives_a_segmented_target():
    segments = '<mrk mtype="seg" mid="1">One.</mrk> <mrk mtype="seg" mid="2">Two.</mrk>'
    unit = f'<trans-unit id="1"><source>One. Two.</source><seg-source>{segments}</seg-source></trans-unit>'
    output, _ = translate_bytes(build_english_xliff(unit).replace(b' target-language="de"', b""), "xliff")
    assert list_targets(output) == [segments.replace("One", "ONE").replace("Two", "TWO")]
    assert b'target-language="de"' in output


@given(text=MARKUP_TEXTS)
def test_model_output_is_text_in_xliff(text):
    output, _ = translate_bytes(build_english_xliff([("a", "")]), "xliff", StubTranslator(lambda _: text))
    target = etree.fromstring(output).find(".//{*}target")
    assert (target.text or "", len(target)) == (re.sub("[\0\x0b]", "", text).strip(), 0)


def build_entity_bomb():
    entities = "".join(f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(10))
    return f'<!DOCTYPE xliff [<!ENTITY e0 "text">{entities}]>'.encode() + build_english_xliff([("&e10;", "")])


@pytest.mark.parametrize(
    ("format_name", "content", "message"),
    [
        ("po", GERMAN_HEADER.replace(": de", ": fr").encode(), "target language fr, but the model translates en to de"),
        ("po", b'msgid "a"\nmsgstr ""\n\nmsgid "b"\n', "line 4, is not valid PO syntax"),
        ("po", b"Just some text.", "line 1, is not valid PO syntax"),
        ("xliff", build_xliff([("a", "")]), "source language de, but the model translates en to de"),
        ("xliff", b"<tmx/>", "is not XLIFF: its root element is <tmx>"),
        ("xliff", build_english_xliff([("a & b", "")]), "line 2, is not valid XML"),
        ("xliff", build_english_xliff([("<g>" * 5000 + "</g>" * 5000, "")]), "exceeds a limit of the XML parser"),
        ("xliff", build_entity_bomb(), "exceeds a limit of the XML parser"),
        (
            "xliff",
            b'<!DOCTYPE xliff [<!ENTITY e SYSTEM "other.txt">]>' + build_english_xliff([("&e;", "")]),
            "External entities are never read",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_file_is_refused(format_name, content, message):
    with pytest.raises(DragomanError, match=message):
        translate_bytes(content, format_name)
