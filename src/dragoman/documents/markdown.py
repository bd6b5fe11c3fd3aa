"""Markdown, with GitHub's extensions. A paragraph, a heading or a table cell is one text."""

import functools
import itertools
import re
from collections import Counter

from markdown_it import MarkdownIt
from markdown_it.parser_inline import RuleFuncInlineType
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.container import container_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.dollarmath import dollarmath_plugin
from mdit_py_plugins.footnote import footnote_plugin

from dragoman.documents import html
from dragoman.documents.spliced import LINE_ENDING, Replacement, SplicedDocument
from dragoman.formats.inline_codes import Content, InlineCode, Role, match_pairs

MAX_NESTING = 100  # markdown-it recurses for each level, and ignores deeper blocks
FRONT_MATTER = re.compile(
    r"(?s)\A(---|\+\+\+)[ \t]*(?>\r\n?|\n)(?![ \t]*[\r\n])(?:.*?[\r\n])??(?:\1|\.\.\.)[ \t]*(?![^\r\n])"
)
# The syntax of site generators: template code, attribute lists, wiki links and emoji.
EXTENSION = re.compile(
    html.TEMPLATE_CODE.pattern + r"|\{[#.:][^{}]*\}|\[\[[^][]+\]\]|\[TOC\]|(?<!\w):[a-z][\w+-]*:(?!\w)"
)
BARE_URL = re.compile(r"((?:https?://|www\.)[^\s<>\[\]`*\\]*[\w/#=])")
INLINE_SYNTAX = re.compile(r"[\\`*_~\[<&${:\n]|www\.")
# What would be markup: anywhere, and at the start of a block.
SPECIAL_CHARACTER = re.compile(r"[\\`*\[\]<~]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|\$(?!\d)|\{(?=[{%#.:])|[!#]$")
BLOCK_MARKER = re.compile(r"^(?:\d+(?=[.)](?: |$))|(?=[#>+=:|-]|!!!|\?\?\?))")
BLANK_LINE = re.compile(r"^[ \t>]*$", re.MULTILINE)
BRACKET = re.compile(r"\\.|`[^`]*`|<[^<>]*>|([][])")  # outside escapes, code spans and tags
CELL_TOKENS = ("th_open", "td_open")
RULES_WITHOUT_MARKUP = {
    "backticks",
    "link",
    "image",
    "autolink",
    "html_inline",
    "footnote_ref",
    "math_inline",
    "extension",
}
ROLES: dict[int, Role] = {1: "start", 0: "standalone", -1: "end"}


def record_markup(rule: RuleFuncInlineType) -> RuleFuncInlineType:
    """Return the rule with the source text of its match stored as `markup`, which markdown-it does not keep."""

    def apply_rule(state: StateInline, silent: bool) -> bool:
        start, token_count = state.pos, len(state.tokens)
        if not rule(state, silent):
            return False
        if not silent and len(state.tokens) > token_count:
            token = state.tokens[-1]
            token.markup = state.src[start : state.pos]
            if token.type == "image" or (token.type == "link_close" and token.info != "auto"):
                label_start = start + token.markup.index("[")
                label_end = state.md.helpers.parseLinkLabel(state, label_start)
                token.markup = state.src[label_end : state.pos]
                if token.markup in ("]", "][]"):  # the text is also the reference, and is about to change
                    token.markup = f"]{state.src[label_start:label_end]}]"
            token.markup = token.markup.replace("\n", " ")
        return True

    return apply_rule


def match_extension(state: StateInline, silent: bool) -> bool:
    if not (match := EXTENSION.match(state.src, state.pos, state.posMax)):
        return False
    if not silent:
        state.push("extension", "", 0)
    state.pos = match.end()
    return True


@functools.cache
def create_parser() -> MarkdownIt:
    parser = MarkdownIt("gfm-like2", {"linkify": False, "maxNesting": MAX_NESTING + 1}).disable("inline")
    parser.use(admon_plugin).use(deflist_plugin).use(container_plugin, "any", validate=lambda *_: True)
    parser.use(dollarmath_plugin, allow_space=False, allow_digits=False, double_inline=True)
    parser.use(footnote_plugin, inline=False, move_to_end=False, always_match_refs=True)
    ruler = parser.inline.ruler
    ruler.after("footnote_ref", "extension", match_extension)
    for name, rule in zip(ruler.get_active_rules(), ruler.getRules(""), strict=True):
        if name in RULES_WITHOUT_MARKUP:
            ruler.at(name, record_markup(rule))
    return parser


def extract_content(tokens: list[Token], line_break: str) -> Content:
    """Return the text and the codes of inline tokens. line_break is the markup of a hard break."""
    content: Content = []
    is_in_autolink = False
    for token in tokens:
        pieces: Content
        if is_in_autolink or token.info == "auto":  # three tokens, of which the last has the markup
            is_in_autolink = token.type != "link_close"
            pieces = [] if is_in_autolink else [InlineCode(token.markup)]
        elif token.type in ("text", "text_special", "softbreak"):
            text = " " if token.type == "softbreak" else token.content
            parts = enumerate(BARE_URL.split(text))
            pieces = [InlineCode(part, key="url") if index % 2 else part for index, part in parts] if text else []
        elif token.type == "image":
            description = extract_content(token.children or [], " ")
            pieces = [InlineCode("![", "start", "image"), *description, InlineCode(token.markup, "end", "image")]
        elif token.type == "html_inline":
            pieces = [parse_html_tag(token.markup)]
        else:
            markup = {"link_open": "[", "hardbreak": line_break}.get(token.type, token.markup)
            is_boundary = token.type == "hardbreak" or bool(html.TEMPLATE_STATEMENT.match(markup))
            pieces = [InlineCode(markup, ROLES[token.nesting], token.tag or token.type, is_boundary=is_boundary)]
        content += pieces
    return merge_opaque_elements(content)


def parse_html_tag(markup: str) -> InlineCode:
    _, kind, tag, attributes = html.HtmlTokenizer(markup).tokens[0]
    if kind not in ("start", "end") or tag in html.VOID_ELEMENTS:
        return InlineCode(markup, is_boundary=tag == "br")
    is_opaque = kind == "start" and (tag in html.CODE_ELEMENTS or html.get_translate_setting(attributes) is False)
    return InlineCode(markup, "start" if kind == "start" else "end", f"<{tag}>", "opaque" if is_opaque else "")


def merge_opaque_elements(content: Content) -> Content:
    """Replace each HTML element whose text is not translated, such as <kbd>, with one code."""
    end_indices = match_pairs(content)
    merged: Content = []
    index = 0
    while index < len(content):
        piece = content[index]
        if isinstance(piece, InlineCode) and piece.plain_text and index in end_indices:
            merged.append(InlineCode(join_markdown(content[index : end_indices[index] + 1])))
            index = end_indices[index]
        else:
            merged.append(piece)
        index += 1
    return merged


def join_markdown(content: Content) -> str:
    parts: list[str] = []
    for piece in content:
        if isinstance(piece, InlineCode):
            touches_code_span = parts and parts[-1].endswith("`") and piece.markup.startswith("`")
            parts.append(f" {piece.markup}" if touches_code_span else piece.markup)
            continue
        text = SPECIAL_CHARACTER.sub(r"\\\g<0>", piece)
        text = re.sub(r"^\xa0|\xa0$", "&nbsp;", text)  # a parser strips the character at the edges of a block
        starts_line = not parts or LINE_ENDING.search(parts[-1])
        parts.append(BLOCK_MARKER.sub(r"\g<0>\\", text.lstrip(" ")) if starts_line else text)
    return "".join(parts)


class MarkdownDocument(SplicedDocument):
    def find_slots(self) -> None:
        self.parser = create_parser()
        self.environment: dict[str, object] = {}  # the link references
        self.line_starts = [0, *(match.end() for match in LINE_ENDING.finditer(self.text)), len(self.text)]
        body = FRONT_MATTER.sub(lambda match: "".join(LINE_ENDING.findall(match[0])), self.text)
        html_scanner = html.HtmlScanner(self)
        parent, position, html_start, has_skipped_text = "", 0, 0, False
        for token in self.parser.parse(body, self.environment):
            if token.level >= MAX_NESTING:
                raise self.build_error(position, f"nests blocks over {MAX_NESTING} deep. Remove some levels.")
            if token.map:
                start, end = self.line_starts[token.map[0]], self.line_starts[max(token.map[1], token.map[0] + 1)]
                position = max(position, start) if parent in CELL_TOKENS else start
                is_text = token.type == "inline" and token.content and not parent.endswith("title_open")
                if html_scanner.stack[-1].is_translatable:
                    html_start, has_skipped_text = start, False
                elif is_text:
                    is_text, has_skipped_text = False, True
                if is_text:
                    position = self.add_inline_slot(token.content, position, end, is_cell=parent in CELL_TOKENS)
                elif token.type == "html_block" and self.text[start:end].split() == token.content.split():
                    html_scanner.scan_range(start, end)
            parent = token.type
        if has_skipped_text and not html_scanner.stack[-1].is_translatable:
            tag = next(element.tag for element in html_scanner.stack if not element.is_translatable)
            raise self.build_error(html_start, f"opens <{tag}>, which excludes all later text. Add its end tag.")

    def add_inline_slot(self, source: str, block_start: int, block_end: int, is_cell: bool) -> int:
        """Add the slot of an inline token, which markdown-it locates only by its lines, and return its end."""
        changes = (1 if bracket == "[" else -1 for bracket in BRACKET.findall(source) if bracket)
        depths = itertools.accumulate(changes, lambda depth, change: max(depth + change, 0), initial=0)
        if max(depths) > MAX_NESTING:  # markdown-it would scan MAX_NESTING levels ahead from each bracket
            raise self.build_error(block_start, f"nests brackets over {MAX_NESTING} deep. Remove some levels.")
        lines = [line.strip() for line in source.split("\n")]
        line_break = ""
        if is_cell:
            cell = source.replace("|", r"\|")
            start = self.text.find(cell, block_start, block_end)
            end = start + len(cell)
        else:  # from the end, since a list or quote marker may look like the start of the text
            start = end = self.text.rfind(lines[-1], block_start, block_end)
            end += len(lines[-1])
            for line in reversed(lines[:-1]):
                next_start, start = start, self.text.rfind(line, block_start, max(start, 0))
                indentation = self.text[start + len(line) : next_start].lstrip(" \t")  # with any quote markers
                line_break = ("\\" if "\\\n" in source else "  ") + indentation
        if start < 0:
            raise self.build_error(block_start, "has Markdown that could not be located. Simplify that block.")
        render = functools.partial(self.render_inline, is_cell=is_cell)
        self.add_slot(start, end, self.parse_inline(source, line_break), render)
        return end

    def parse_inline(self, source: str, line_break: str) -> Content:
        if not INLINE_SYNTAX.search(source):
            return [source]
        return extract_content(self.parser.inline.parse(source, self.parser, self.environment, []), line_break)

    def render_inline(self, content: Content, is_cell: bool) -> Replacement | None:
        """Return the Markdown, or None if it would parse differently, since emphasis depends on its neighbours."""
        with_asterisks: Content = [
            piece._replace(markup=piece.markup.replace("_", "*")) if is_emphasis(piece) else piece  # type: ignore[union-attr]
            for piece in content
        ]
        for candidate in (content, with_asterisks):
            text = join_markdown(candidate)
            source = LINE_ENDING.sub("\n", text)
            if BLANK_LINE.search(source):
                return None
            if len(content) > 1 and count_codes(self.parse_inline(source, "")) != count_codes(content):
                continue
            if is_cell:
                return [text.replace("|", r"\|"), " " * text.endswith("\\")]  # which would escape the next bar
            # At the start of a line, a comment or a footnote reference may begin another kind of block.
            if not text.startswith(("<", "[^", "$$")) or self.parser.parse(text)[0].type == "paragraph_open":
                return [text]
        return None


def is_emphasis(piece: str | InlineCode) -> bool:
    return isinstance(piece, InlineCode) and piece.key in ("em", "strong")


def count_codes(content: Content) -> Counter[object]:
    return Counter((piece.role, piece.key) for piece in content if isinstance(piece, InlineCode))
