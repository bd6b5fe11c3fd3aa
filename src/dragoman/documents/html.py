"""HTML. A run of text and inline elements is one text, and so is each attribute that people read."""

import html
import re
from html.parser import HTMLParser
from typing import NamedTuple

from dragoman.documents.spliced import MAX_NESTING, Replacement, SplicedDocument
from dragoman.formats.encodings import detect_encoding
from dragoman.formats.inline_codes import Content, InlineCode

INLINE_CODE_ELEMENTS = {"code", "kbd", "math", "samp", "svg", "tt", "var"}
CODE_ELEMENTS = INLINE_CODE_ELEMENTS | {"plaintext", "pre", "textarea", *HTMLParser.CDATA_CONTENT_ELEMENTS}
INLINE_ELEMENTS = INLINE_CODE_ELEMENTS | {
    "a", "abbr", "acronym", "b", "bdi", "bdo", "big", "br", "cite", "data", "del", "dfn", "em", "font", "i", "img",
    "input", "ins", "mark", "nobr", "q", "s", "small", "span", "strike", "strong", "sub", "sup", "time", "u", "wbr",
}  # fmt: skip
VOID_ELEMENTS = {"area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr"}
# A start tag ends an open element of its own group, unless one of the group's containers is nearer.
IMPLIED_END_TAGS = {
    tag: (group.split(), containers.split())
    for group, containers in [
        ("li", "ul ol menu"),
        ("dt dd", "dl"),
        ("td th", "table"),
        ("tr", "table"),
        ("thead tbody tfoot", "table"),
        ("option", "select"),
        ("a", "td th"),
    ]
    for tag in group.split()
}
ENDS_PARAGRAPH = re.compile(
    r"p|h[1-6r]|[dou]l|li|d[dt]|div|pre|table|form|blockquote|section|article|aside|header|footer|nav|main|figure"
)
READABLE_ATTRIBUTES = ("alt", "title", "placeholder", "aria-label", "label")
READABLE_METADATA = re.compile(r"(?i)description|keywords|(?:og|twitter):(?:title|description)")
ATTRIBUTE = re.compile(r"""([^\s/>][^\s/=>]*)(?:\s*=\s*("[^"]*"|'[^']*'|[^\s>]*))?""")
CHARSET = re.compile(rb"(?is)\A.{0,4096}?<(?:meta[^<>]{0,200}?charset|\?xml[^<>]{0,50}?encoding)\s*=\s*[\"']?([\w-]+)")
# The syntax of Jinja, Liquid, Handlebars, Vue, ERB and PHP. The search takes linear time, because a scan stops at the
# next opening delimiter, or at the fourth level of braces.
TEMPLATE_DELIMITERS = [(r"\{\{", r"\}\}"), (r"\{%", r"%\}"), (r"\{#", r"#\}"), ("<%", "%>"), (r"<\?(?:php|=)", r"\?>")]
TEMPLATE_CODE = re.compile(
    r"(?s:\{\{(?!</\w)(?:[^{}]|\{(?:[^{}]|\{(?:[^{}]|\{[^{}]*+\})*+\})*+\})*+\}\}|"
    + "|".join(rf"{start}(?!</\w)(?:(?!{start}|{end}).)*+{end}" for start, end in TEMPLATE_DELIMITERS)
    + ")"
)
TEMPLATE_STATEMENT = re.compile(r"\{\{?%|<%(?![=#])|<\?php|\{\{[~-]?\s*(?:[#/^]|(?:if|else|end|range|with)\b)")


class OpenElement(NamedTuple):
    tag: str
    is_translatable: bool
    is_opaque: bool  # whether it is, or is inside, an inline element that is copied whole


def get_translate_setting(attributes: dict[str, str]) -> bool | None:
    """Return what the `translate` attribute or the class `notranslate` says, or None if the element inherits it."""
    if "notranslate" in attributes.get("class", "").split():
        return False
    return attributes["translate"].lower() != "no" if "translate" in attributes else None


class HtmlTokenizer(HTMLParser):
    """Lists each token as its offset, its kind, its tag and its attributes."""

    def __init__(self, text: str) -> None:
        super().__init__()
        self.line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        self.tokens: list[tuple[int, str, str, dict[str, str]]] = []
        self.feed(text)
        self.close()

    def add_token(self, kind: str, tag: str = "", attributes: list[tuple[str, str | None]] | None = None) -> None:
        line, column = self.getpos()
        values = {name: value or "" for name, value in reversed(attributes or [])}
        self.tokens.append((self.line_starts[line - 1] + column, kind, tag, values))

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.add_token("void" if tag in VOID_ELEMENTS else "start", tag, attrs)

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.add_token("void", tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self.add_token("end", tag)

    def handle_data(self, data: str) -> None:
        if not self.tokens or self.tokens[-1][1] != "text":
            self.add_token("text")

    def handle_comment(self, data: str) -> None:
        self.add_token("comment")

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]


class HtmlScanner:
    """Adds the slots of ranges of HTML to a document. Open elements carry over from one range to the next."""

    def __init__(self, document: SplicedDocument) -> None:
        self.document = document
        self.stack = [OpenElement("", True, False)]
        self.run: Content = []
        self.run_start = 0

    def scan_range(self, range_start: int, range_end: int) -> None:
        tokens = HtmlTokenizer(mask_templates(self.document.text[range_start:range_end])).tokens
        ends = [*(range_start + offset for offset, *_ in tokens[1:]), range_end]
        self.run_start = range_start
        for (offset, kind, tag, attributes), end in zip(tokens, ends, strict=False):
            span = slice(range_start + offset, end)
            is_in_opaque = self.stack[-1].is_opaque
            if kind == "end":
                self.close_element([tag], [])
            elif tag:
                self.open_element(tag, attributes, span, is_void=kind == "void")
            current = self.stack[-1]
            is_boundary = bool(tag) and tag not in INLINE_ELEMENTS and not (is_in_opaque and current.is_opaque)
            if is_boundary or not (current.is_translatable or current.is_opaque):
                self.end_run(span.start, span.stop)
            elif is_in_opaque and self.run and isinstance(code := self.run[-1], InlineCode):
                self.run[-1] = InlineCode(slice(code.markup.start, end))
            elif kind == "text" and not current.is_opaque:
                self.run += split_text(self.document.text, span.start, span.stop)
            elif kind in ("start", "end") and not current.is_opaque:
                self.run.append(InlineCode(span, "start" if kind == "start" else "end", tag))
            else:
                self.run.append(InlineCode(span, is_boundary=tag == "br"))
        self.end_run(range_end, range_end)

    def end_run(self, end: int, next_start: int) -> None:
        if self.run:
            self.document.add_slot(self.run_start, end, self.run, render_text)
        self.run, self.run_start = [], next_start

    def open_element(self, tag: str, attributes: dict[str, str], span: slice, is_void: bool) -> None:
        if ENDS_PARAGRAPH.fullmatch(tag):
            self.close_element(["p"], ["button", "td", "th"])
        if tag in IMPLIED_END_TAGS:
            self.close_element(*IMPLIED_END_TAGS[tag])
        parent = self.stack[-1]
        setting = get_translate_setting(attributes)
        is_translatable = not parent.is_opaque and (parent.is_translatable if setting is None else setting)
        if is_translatable and attributes:
            self.add_attribute_slots(tag, attributes, span)
        if not is_void:
            is_translatable = is_translatable and tag not in CODE_ELEMENTS
            starts_opaque = tag in INLINE_ELEMENTS and parent.is_translatable and not is_translatable
            self.stack.append(OpenElement(tag, is_translatable, parent.is_opaque or starts_opaque))
        if len(self.stack) > MAX_NESTING:
            problem = f"nests elements over {MAX_NESTING} deep. Add the missing end tags."
            raise self.document.build_error(span.start, problem)

    def close_element(self, tags: list[str], containers: list[str]) -> None:
        """Close the innermost open element that has one of the tags, unless a container is inside it."""
        for depth in range(len(self.stack) - 1, 0, -1):
            if self.stack[depth].tag in tags:
                del self.stack[depth:]
                return
            if self.stack[depth].tag in containers:
                return

    def add_attribute_slots(self, tag: str, attributes: dict[str, str], span: slice) -> None:
        names = set(READABLE_ATTRIBUTES)
        if tag == "meta" and READABLE_METADATA.fullmatch(attributes.get("name") or attributes.get("property", "")):
            names.add("content")
        # A server may compare the value of a button that has a name.
        if tag == "input" and attributes.get("type") in ("submit", "button", "reset") and "name" not in attributes:
            names.add("value")
        if names.isdisjoint(attributes) or tag in ("link", "style"):
            return
        for match in ATTRIBUTE.finditer(mask_templates(self.document.text[span]), 1 + len(tag)):
            if match[1].lower() in names and match[2]:
                is_quoted = match[2][0] in "\"'"
                start, end = span.start + match.start(2) + is_quoted, span.start + match.end(2) - is_quoted
                render = render_attribute if is_quoted else render_unquoted_attribute
                self.document.add_slot(start, end, split_text(self.document.text, start, end), render)


def mask_templates(text: str) -> str:
    """Return text of the same length, in which the quotes and angle brackets of template code are not HTML."""
    return TEMPLATE_CODE.sub(lambda match: "x" * len(match[0]), text)


def split_text(text: str, start: int, end: int) -> Content:
    """Return text[start:end] decoded, with a code for each match of TEMPLATE_CODE."""
    content: Content = []
    for match in TEMPLATE_CODE.finditer(text, start, end):
        code = InlineCode(slice(*match.span()), is_boundary=bool(TEMPLATE_STATEMENT.match(match[0])))
        content += [html.unescape(text[start : match.start()]), code]
        start = match.end()
    return [*content, html.unescape(text[start:end])]


def render_text(content: Content, quote: bool = False) -> Replacement:
    return [
        html.escape(piece, quote).replace("\xa0", "&#160;") if isinstance(piece, str) else piece.markup
        for piece in content
    ]


def render_attribute(content: Content) -> Replacement:
    return render_text(content, quote=True)


def render_unquoted_attribute(content: Content) -> Replacement:
    return ['"', *render_attribute(content), '"']


class HtmlDocument(SplicedDocument):
    def find_encoding(self, content: bytes) -> str:
        encoding = detect_encoding(content, CHARSET)
        return "cp1252" if encoding in ("ascii", "iso8859-1") else encoding  # as browsers read those labels

    def find_slots(self) -> None:
        HtmlScanner(self).scan_range(0, len(self.text))
