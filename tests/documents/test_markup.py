"""HTML and Markdown, checked with parsers other than the ones that the formats use to find their texts."""

import re

import html5lib
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from dragoman.documents.html import TEMPLATE_CODE
from dragoman.errors import DragomanError
from tests.documents.stubs import MARKUP_FRAGMENTS, ROOT, StubTranslator, translate_bytes, translate_text

HTML = """<!DOCTYPE html>
<html lang=en><head><title>Fish &amp; chips</title>
<meta name="description" content='A "menu"'><meta name=viewport content="width=device-width">
<style>p > a { color: red }</style><script>if (a < b) write("<p>text</p>")</script></head>
<body><!-- a comment -->
<p class=intro>Read the <a href="/a?b=1&amp;c=2" title="the guide">short
   <b>guide</b></a>, then run <code>make <i>all</i></code>.<br>Thanks!
<p translate="no">Brand <img alt="brand"><p>See <img src=a.png alt=dog> and <span class="x notranslate">Acme</span>.
<div translate=no>Keep <p translate=yes>Change</p></div>
<ul><li translate=no>one<li> <em>two</em> </ul>
<pre>some code</pre><input placeholder="Your name" value="text"><textarea>typed</textarea>
<p>Hello {{ user.name | default("you") }}, write &lt;x1&gt; here.
</body></html>
"""
UPPER_CASE_HTML = """<!DOCTYPE html>
<html lang=en><head><title>FISH &amp; CHIPS</title>
<meta name="description" content='A &quot;MENU&quot;'><meta name=viewport content="width=device-width">
<style>p > a { color: red }</style><script>if (a < b) write("<p>text</p>")</script></head>
<body><!-- a comment -->
<p class=intro>READ THE <a href="/a?b=1&amp;c=2" title="THE GUIDE">SHORT <b>GUIDE</b></a>, THEN RUN \
<code>make <i>all</i></code>.<br>THANKS!
<p translate="no">Brand <img alt="brand"><p>SEE <img src=a.png alt="DOG"> AND <span class="x notranslate">Acme</span>.
<div translate=no>Keep <p translate=yes>CHANGE</p></div>
<ul><li translate=no>one<li> <em>TWO</em> </ul>
<pre>some code</pre><input placeholder="YOUR NAME" value="text"><textarea>typed</textarea>
<p>HELLO {{ user.name | default("you") }}, WRITE &lt;x1&gt; HERE.
</body></html>
"""
MARKDOWN = """---
title: Front matter
---
# The *title* {#top}

A paragraph with a [link](docs/a_b.md "tip") that is
wrapped over `three lines`, as
are __many__ of <kbd>them</kbd>.

```python
print("code")
```

| Name | Meaning |
|---|--:|
| a \\| b | a |

> [!NOTE]
> 1. First line\\
>    second, see [the guide] and <https://example.org/a>

- [x] ![a dog](dog.png) at https://example.org/a_b_ costs $5[^note] or $x_1$

<p align="center">Some html</p>

[^note]: The footnote.

[the guide]: https://example.org
"""
UPPER_CASE_MARKDOWN = """---
title: Front matter
---
# THE *TITLE* {#top}

A PARAGRAPH WITH A [LINK](docs/a_b.md "tip") THAT IS WRAPPED OVER `three lines`, AS ARE __MANY__ OF <kbd>them</kbd>.

```python
print("code")
```

| NAME | MEANING |
|---|--:|
| A \\| B | A |

> [!NOTE]
> 1. FIRST LINE\\
>    SECOND, SEE [THE GUIDE][the guide] AND <https://example.org/a>

- [x] ![A DOG](dog.png) AT https://example.org/a_b_ COSTS $5[^note] OR $x_1$

<p align="center">SOME HTML</p>

[^note]: THE FOOTNOTE.

[the guide]: https://example.org
"""
SAMPLES = {"html": (HTML, UPPER_CASE_HTML), "markdown": (MARKDOWN, UPPER_CASE_MARKDOWN)}
MARKUP_TEXTS = st.lists(st.sampled_from(MARKUP_FRAGMENTS), min_size=1, max_size=6).map("".join)


def render_markdown(text):
    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)


def list_elements(page):
    elements = html5lib.parse(page).iter()
    return [(element.tag, len(element), sorted(element.keys()), element.get("href")) for element in elements]


@pytest.mark.parametrize("format_name", SAMPLES)
@pytest.mark.parametrize(
    ("newline", "prefix", "encoding"),
    [("\n", "", "utf-8"), ("\r\n", "\ufeff", "utf-8"), ("\r", "", "utf-8"), ("\r\n", "\ufeff", "utf-16-be")],
)
def test_only_readable_text_changes(format_name, newline, prefix, encoding):
    source, expected = ((prefix + text.replace("\n", newline)).encode(encoding) for text in SAMPLES[format_name])
    assert translate_bytes(source, format_name)[0] == expected
    assert translate_bytes(source, format_name, StubTranslator(str))[0] == source


def test_sentence_is_translated_whole():
    translator = StubTranslator()
    translate_text(HTML, "html", translator)
    translate_text(MARKDOWN, "markdown", translator)
    assert {
        "Read the <x1>short <x2>guide</x2></x1>, then run <x3/>.",
        "A paragraph with a <x1>link</x1> that is wrapped over <x2/>, as are <x3>many</x3> of <x4/>.",
    } <= set(translator.received_texts)


@pytest.mark.parametrize("format_name", SAMPLES)
@pytest.mark.parametrize(
    ("source", "expected_texts"),
    [
        ("Save {% if a %}all{% else %}some{% endif %} files", ["Save", "all", "some", "files"]),
        ("Save {{#if a}}all{{else}}some{{/if}} <% if a <b %>files<% end %>", ["Save", "all", "some", "files"]),
        ("Open the file<br>Close it", ["Open the file", "Close it"]),
        ("<b>Open<br>Close</b> <br> <i>Print</i> it", ["Open", "Close", "<x4>Print</x4> it"]),
        ("<a>Open</a> <span>Save</span> | <a><b>Print</b></a>", ["Open", "Save", "Print"]),
        ("Menu: <a>Open</a> <a>Save</a>", ["Menu:", "Open", "Save"]),
        ("Read <b>this</b> <a>guide</a>", ["Read <x1>this</x1> <x2>guide</x2>"]),
        ("On {{ fmt(x, {short: {a: true}}) }} by <%= user.name %>{# note #}.", ["On <x1/> by <x2/><x3/>."]),
        ("On {{ '<b>}' }} or {{{ raw }}} by <?= $a->b ?>.", ["On <x1/> or <x2/> by <x3/>."]),
    ],
)
def test_boundaries_separate_texts_and_template_code_is_copied(format_name, source, expected_texts):
    translator = StubTranslator()
    expected = source
    for text in re.split(r" *</?x\d+/?> *", "<x0/>".join(expected_texts)):
        expected = expected.replace(text, text.upper())
    assert translate_text(source, format_name, translator) == expected
    assert translator.received_texts == expected_texts


@pytest.mark.parametrize(
    ("format_name", "source", "expected"),
    [
        ("html", '<img alt="a {% if x == "y" %}b c{% endif %}">', '<img alt="A {% if x == "y" %}C B{% endif %}">'),
        ("html", "<p><code>{{</code> a <code>}}</code>", "<p><code>{{</code> A <code>}}</code>"),
        ("html", "&nbsp;a&lrm;", "&#160;A\u200e"),
        ("markdown", "a b  \nc d", "B A  \nD C"),
        ("markdown", "[a b](x) [c](y)", "[B A](x) [C](y)"),
        ("markdown", "---\n\na\n\n---\n", "---\n\nA\n\n---\n"),
        ("markdown", "---\n---\na\n\n---\n", "---\n---\nA\n\n---\n"),
        ("markdown", "<div translate=no>\n\na\n\n</div>\n\nb", "<div translate=no>\n\na\n\n</div>\n\nB"),
        ("markdown", "&nbsp;a\u200f", "&nbsp;A\u200f"),
    ],
)
def test_reordered_words_stay_in_their_text(format_name, source, expected):
    translator = StubTranslator(lambda text: " ".join(reversed(text.upper().split())))
    assert translate_text(source, format_name, translator) == expected


@pytest.mark.parametrize("delimiter", ["{{", "{%", "{#", "<%", "<?=", "{{ {a}"])
def test_unclosed_template_delimiters_take_linear_time(delimiter):
    assert not TEMPLATE_CODE.search(f"{delimiter} a" * 50_000)


def test_fragments_keep_their_flags_and_are_reported_without_tags():
    translator = StubTranslator(change_segment=lambda text: text.replace("<x1>", ""), flags=("length",))
    _, report = translate_bytes(b"Go <a>Home</a><br>now", "html", translator)
    assert report.flagged == [("in", "Go Home now", ("fragments", "length"))]


def test_question_mark_is_not_a_byte_order_mark():
    assert translate_bytes(b"?<meta charset=cp1252>a", "html")[0] == b"?<meta charset=cp1252>A"


def test_manual_keeps_its_structure():
    for path in ROOT.glob("docs/[a-d]*.md"):
        source = path.read_text()
        assert translate_text(source, "markdown", StubTranslator(str)) == source
        assert list_elements(render_markdown(translate_text(source, "markdown"))) == list_elements(
            render_markdown(source)
        )


@given(text=MARKUP_TEXTS)
def test_model_output_creates_no_markup(text):
    translator = StubTranslator(lambda _: text)
    assert list_elements(translate_text(HTML, "html", translator)) == list_elements(HTML)
    source = "# a\n\nb\n\n- c *d* [e](f)\n\ng\n===\n\n|h|i|\n|-|-|\n|j|k|\n\n> l\n\nm`n`o<br>p  \nq\n\n[word]: x"
    translation = translate_text(source, "markdown", translator)
    assert list_elements(render_markdown(translation)) == list_elements(render_markdown(source))


@given(text=MARKUP_TEXTS)
def test_model_output_is_displayed_as_it_is(text):
    expected = re.sub("[\0\x0b]", "", text).split() or ["a"]
    translator = StubTranslator(lambda _: text)
    for page in (translate_text("a", "html", translator), render_markdown(translate_text("a", "markdown", translator))):
        assert "".join(html5lib.parse(page).itertext()).split() == expected


@pytest.mark.parametrize(
    ("translation", "expected"),
    [
        ("<x2/> und<x1> b </x1>", "`c` und _b_"),
        ("x<x1>b</x1>y <x2/>", "x*b*y `c`"),
        ("x<x1>„b“</x1>y <x2/>", "A _B_ `c`"),
        ("</x1>b<x1> <x2/>", "A _B_ `c`"),
        ("<x1>b</x1>", "A _B_ `c`"),
        ("b <x1> </x1> <x2/>", "A _B_ `c`"),
    ],
)
def test_moved_codes_are_kept_and_broken_ones_fall_back_to_fragments(translation, expected):
    translator = StubTranslator(change_segment=lambda text: translation if "<" in text else text.upper())
    output, report = translate_bytes(b"a _b_ `c`", "markdown", translator)
    assert output.decode() == expected
    assert [flagged.flags for flagged in report.flagged] == [("fragments",)] * expected.startswith("A")


def test_moved_comment_does_not_turn_a_paragraph_into_html():
    translator = StubTranslator(change_segment=lambda text: "<x1/> a" if "<" in text else text.upper())
    assert translate_text("a <!-- b -->", "markdown", translator) == "A <!-- b -->"


def test_adjacent_code_spans_do_not_merge():
    translator = StubTranslator(change_segment=lambda _: "<x2/><x1/> c")
    assert translate_text("`a` and `b`", "markdown", translator) == "`b` `a` c"


def test_html_keeps_its_declared_encoding():
    page = '<meta charset="iso-8859-1"><p title="x">Tür – {}</p>'
    translator = StubTranslator(lambda text: text.replace("door", "门"))
    assert translate_bytes(page.format("door").encode("cp1252"), "html", translator)[0] == (
        page.format("&#38376;").encode("cp1252")
    )


def test_omitted_end_tags_do_not_count_as_nesting():
    page = "<p>a" * 600 + "<ul>" + "<li><b>a" * 600 + "</ul><table>" + "<tr><td>a<td>a" * 600
    assert translate_text(page, "html") == page.replace(">a", ">A")


@pytest.mark.parametrize(
    ("format_name", "content", "message"),
    [
        ("html", b"\n" + b"<div>" * 5000, "line 2, nests elements over 512 deep"),
        ("markdown", b"a\n\n" + b">" * 5000 + b" b", "line 3, nests blocks over 100 deep"),
        ("markdown", b"- " * 5000 + b"b", "nests blocks over 100 deep"),
        ("markdown", b"*a " * 600 + b"b" + b" a*" * 600, "line 1, nests markup over 512 deep"),
        ("markdown", b"![" * 5000 + b"a" + b"](b)" * 5000, "line 1, nests brackets over 100 deep"),
        ("markdown", b"[[a" * 30000, "line 1, nests brackets over 100 deep"),
        ("markdown", b"[`]`" * 30000, "line 1, nests brackets over 100 deep"),
        ("markdown", b"a\n\n<div><code>\n\nb\n\n<p>c</p>", "line 3, opens <code>, which excludes all later text"),
        ("html", b"<p>\n\nT\xfcr", "line 3, is not utf-8 text"),
        ("markdown", "text".encode("utf-16-le"), "null bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_malformed_file_is_refused(format_name, content, message):
    with pytest.raises(DragomanError, match=message):
        translate_bytes(content, format_name)
