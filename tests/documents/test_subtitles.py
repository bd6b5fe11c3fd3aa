import pysubs2
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.errors import DragomanError
from tests.documents.stubs import MARKUP_FRAGMENTS, StubTranslator, translate_bytes, translate_text

SRT = """1
00:00:01,000 --> 00:00:02,500
{\\an8}A sentence runs
over <i>two</i> lines.

2
00:00:03,000 --> 00:00:04,000 X1:40 X2:600
- Who is it?
- It is me.
3
00:00:05,000 --> 00:00:06,000
<i>A year</i>
<i>1984</i>
"""
VTT = """WEBVTT - some title

NOTE a comment
over two lines

STYLE
::cue { color: red }

intro
00:01.000 --> 00:02.500 line:0 align:start
<v Tom>A sentence runs
over <c.loud>two</c> lines.

00:03.000 --> 00:04.000
Fish &amp; chips
"""
SAMPLES = {"srt": SRT, "vtt": VTT}
TRANSLATED_TEXTS = ["A sentence runs", "over <", ">two<", "lines.", "Who is it", "It is me", "A year", "Fish", "chips"]


def convert_cues_to_upper_case(text):
    for part in TRANSLATED_TEXTS:
        text = text.replace(part, part.upper())
    return text


def list_times(text, format_name):
    return [(cue.start, cue.end) for cue in pysubs2.SSAFile.from_string(text, format_=format_name)]


@pytest.mark.parametrize("format_name", SAMPLES)
@pytest.mark.parametrize(
    ("newline", "prefix", "encoding"),
    [("\r\r\n", "", "utf-8"), ("\n", "", "utf-8"), ("\r", "\ufeff", "utf-8"), ("\r\n", "\ufeff", "utf-16-le")],
)
def test_only_cue_text_changes(format_name, newline, prefix, encoding):
    texts = SAMPLES[format_name], convert_cues_to_upper_case(SAMPLES[format_name])
    source, expected = ((prefix + text.replace("\n", newline)).encode(encoding) for text in texts)
    translator = StubTranslator()
    assert translate_bytes(source, format_name, translator)[0] == expected
    assert "A sentence runs over <x1>two</x1> lines." in translator.received_texts
    assert translate_bytes(source, format_name, StubTranslator(str))[0] == source


@pytest.mark.parametrize(("translation", "expected"), [("Kurz.", "Kurz."), ("你好，世界。", "你好，\n世界。")])
def test_translation_is_broken_only_between_words(translation, expected):
    timing = "1\n00:00:01,000 --> 00:00:02,000\n"
    assert translate_text(f"{timing}a\nb\n", "srt", StubTranslator(lambda _: translation)) == f"{timing}{expected}\n"


@pytest.mark.parametrize("format_name", SAMPLES)
@pytest.mark.parametrize("mark", ["&nbsp;", "&lrm;", "\xa0", "\u200e", "\u200f"])
@pytest.mark.parametrize("cue", ["~x y~\n~y x~", "<i>~x y~</i>\n<i>~y x~</i>", "~- x~\n~- y~"])
def test_marks_at_the_edges_of_lines_are_kept(format_name, mark, cue):
    header = "WEBVTT\n\n00:01.000 --> 00:02.000\n"
    translator = StubTranslator(lambda text: text.upper().encode("ascii", "ignore").decode())
    expected = cue.replace("x", "X").replace("y", "Y").replace("~", mark)
    assert translate_text(header + cue.replace("~", mark), format_name, translator) == header + expected


@given(
    text=st.lists(st.sampled_from(MARKUP_FRAGMENTS), min_size=1, max_size=6).map("".join),
    format_name=st.sampled_from(list(SAMPLES)),
)
def test_model_output_creates_no_cue_and_no_tag(text, format_name):
    source = SAMPLES[format_name]
    translation = translate_text(source, format_name, StubTranslator(lambda _: text))
    assert list_times(translation, format_name) == list_times(source, format_name)
    for syntax in ("-->", "\n\n", "<b>", "</p>", *["{\\an8}"] * (format_name == "srt")):
        assert translation.count(syntax) == source.count(syntax)


@pytest.mark.parametrize(
    ("format_name", "text", "message"),
    [
        ("srt", SRT.replace("00:00:04,000", "soon"), "line 7, is not a timing line"),
        ("srt", SRT.replace("03,000 -->", "03,000 ->"), "line 7, is not a timing line"),
        ("srt", SRT.replace("03,000 -->", "03,000").replace("\n", "\r\r\n"), "line 7, is not a timing line"),
        ("vtt", VTT.replace("03.000 -->", "03.000 ->"), "line 14, is not a timing line"),
        ("vtt", VTT.replace("over two", "3 --> 4"), r"line 4, is not a timing line such as 00:01:02\.500"),
        ("srt", "Just some text.", "no line has a timing"),
        ("srt", SRT + "text\n" * 200, "line 12, starts a cue of over 100 lines"),
        ("vtt", SRT, "line 1, is not the header WEBVTT"),
    ],
    ids=["timing", "short arrow", "no arrow", "vtt arrow", "vtt note", "text", "long cue", "header"],
)
def test_malformed_file_is_refused(format_name, text, message):
    with pytest.raises(DragomanError, match=message):
        translate_text(text, format_name)
