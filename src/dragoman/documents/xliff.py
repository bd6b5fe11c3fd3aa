"""XLIFF 1.2 and 2. Untranslated segments get a target, in a state that asks for review."""

import copy
import io
import re
from typing import Any

from lxml import etree

from dragoman.decoding.lines import Translation
from dragoman.documents.base import TaggedText, build_review_notes
from dragoman.errors import DragomanError
from dragoman.formats import xliff
from dragoman.formats.catalogues import validate_direction
from dragoman.formats.inline_codes import Content
from dragoman.formats.xml_parser import PARSER_OPTIONS, XML_SPACE, explain_xml_error, get_local_name

INDENTED_LINE = re.compile(r"\n[ \t]")


class XliffDocument:
    is_catalogue = True

    def __init__(self, content: bytes, name: str, languages: tuple[str, str]) -> None:
        self.content = content
        self.target_language = languages[1].replace("_", "-")
        self.is_changed = False
        with explain_xml_error(name, "save it in that encoding"):
            self.tree = etree.parse(io.BytesIO(content), etree.XMLParser(strip_cdata=False, **PARSER_OPTIONS))
        root = self.tree.getroot()
        if get_local_name(root) != "xliff":
            raise DragomanError(f"{name} is not XLIFF: its root element is <{get_local_name(root)}>.")
        for file in root.iterchildren("{*}file"):
            validate_direction(name, xliff.get_languages(file), languages)
        self.segments: list[tuple[Any, TaggedText]] = []
        for segment in root.iter(xliff.SEGMENT_TAGS):
            source = next(segment.iterchildren("{*}seg-source"), segment.find("{*}source"))
            if source is None:
                raise xliff.build_missing_source_error(name, segment)
            if xliff.is_translatable(segment) and not xliff.is_empty(source) and needs_translation(segment, source):
                is_wrapped = any(map(INDENTED_LINE.search, source.itertext()))
                is_reflowed = is_wrapped and xliff.get_inherited_attribute(source, XML_SPACE) != "preserve"
                self.segments.append((source, TaggedText(xliff.extract_content(source), is_reflowed)))
        self.sources = [tagged_text.source for _, tagged_text in self.segments]

    def set_translation(self, index: int, translation: Translation) -> bool:
        source, tagged_text = self.segments[index]
        content = tagged_text.parse_translation(translation.text)
        if content is None:
            return False
        segment = source.getparent()
        target = segment.find("{*}target")
        if target is None:
            target = insert_sibling(source, "target")
        fill_target(target, content)
        notes = build_review_notes([translation])
        if get_local_name(segment) == "trans-unit":
            target.set("state", "needs-review-translation")
            target.set("state-qualifier", "exact-match" if translation.reused else "mt-suggestion")
            for note in reversed(notes):
                insert_sibling(target, "note", {"from": "dragoman"}).text = note
            language_element, language_attribute = next(segment.iterancestors("{*}file"), segment), "target-language"
        else:
            segment.set("state", "translated")
            segment.set("subState", xliff.MEMORY_SUBSTATE if translation.reused else xliff.MACHINE_SUBSTATE)
            for note in notes:
                add_unit_note(segment.getparent(), note)
            language_element, language_attribute = self.tree.getroot(), "trgLang"
        if not language_element.get(language_attribute):
            language_element.set(language_attribute, self.target_language)
        self.is_changed = True
        return True

    def serialise(self) -> bytes:
        if not self.is_changed:
            return self.content
        text = etree.tostring(self.tree, encoding="UTF-8", xml_declaration=True) + b"\n"
        return bytes(text.replace(b"\n", b"\r\n") if b"\r\n" in self.content else text)


def needs_translation(segment: Any, source: Any) -> bool:
    """Return whether the target is empty, or is a copy of the source that its state declares untranslated."""
    target = segment.find("{*}target")
    if xliff.is_empty(target):
        return True
    is_copy = "".join(target.itertext()).split() == "".join(source.itertext()).split()
    return is_copy and xliff.get_state(segment, target) in xliff.UNTRANSLATED_STATES


def qualify_name(element: Any, name: str) -> str:
    """Return the tag for `name` in the element's namespace."""
    return str(element.tag.removesuffix(get_local_name(element))) + name


def insert_sibling(element: Any, name: str, attributes: dict[str, str] | None = None) -> Any:
    """Insert a new element after this one, with the same indentation, and return it."""
    sibling = element.makeelement(qualify_name(element, name), attributes or {})
    previous = element.getprevious()
    indentation = element.getparent().text if previous is None else previous.tail
    element.addnext(sibling)
    sibling.tail, element.tail = element.tail, indentation
    return sibling


def add_unit_note(unit: Any, text: str) -> None:
    """Add a note in version 2, where a unit's notes must precede its other core elements."""
    notes = unit.find(qualify_name(unit, "notes"))
    if notes is None:
        notes = unit.makeelement(qualify_name(unit, "notes"))
        next(unit.iterchildren(qualify_name(unit, "*"))).addprevious(notes)
    etree.SubElement(notes, qualify_name(unit, "note"), category="dragoman", appliesTo="target").text = text


def fill_target(target: Any, content: Content) -> None:
    target.text = None
    del target[:]
    parent = target
    for piece in content:
        if isinstance(piece, str):
            if len(parent):
                parent[-1].tail = piece
            else:
                parent.text = piece
        elif piece.role == "standalone" or get_local_name(piece.markup) not in xliff.CONTAINERS:
            parent.append(copy.deepcopy(piece.markup))
            parent[-1].tail = None
        elif piece.role == "start":
            parent = etree.SubElement(parent, piece.markup.tag, piece.markup.attrib)
        else:
            parent = parent.getparent()
