"""Reads XLIFF 1.2 and 2."""

import functools
from collections.abc import Iterator
from typing import Any

from dragoman.errors import DragomanError
from dragoman.formats.catalogues import SkippedEntry, is_reversed, parse_locale
from dragoman.formats.inline_codes import SEPARATING_CODE, Content, InlineCode, Role, build_text_pair
from dragoman.formats.xml_parser import get_local_name, iterate_elements
lazy from dragoman.formats.archives import InputFile
lazy from dragoman.formats.lines import Row
lazy from dragoman.params.data import DataParams, Source

SEGMENT_TAGS = ["{*}trans-unit", "{*}segment"]  # in versions 1.2 and 2, the parent of a source and its target
CONTAINERS = ("g", "mrk", "pc")
ROLES: dict[str, Role] = dict.fromkeys(["bx", "bpt", "sc", "sm"], "start")
ROLES |= dict.fromkeys(["ex", "ept", "ec", "em"], "end")
UNTRANSLATED_STATES = ("new", "needs-translation", "initial")
# Version 2 has no state for a translation that needs review, so it gets one of these as its subState.
MACHINE_SUBSTATE, MEMORY_SUBSTATE = "dragoman:mt-suggestion", "dragoman:exact-match"


def read_xliff(file: InputFile, source: Source, data: DataParams) -> Iterator[Row]:
    is_swapped = functools.cache(lambda languages: is_reversed(file, languages[0], languages[1], data))
    for segment in iterate_elements(file, source, SEGMENT_TAGS):
        original, translation = segment.find("{*}source"), segment.find("{*}target")
        if original is None:
            raise build_missing_source_error(file, segment)
        if reason := find_skip_reason(segment, translation):
            yield SkippedEntry(segment.sourceline, reason)
            continue
        sides = [extract_content(original, keeps_markers=False), extract_content(translation, keeps_markers=False)]
        if is_swapped(get_languages(segment)):
            sides.reverse()
        yield segment.sourceline, *build_text_pair(*sides)


def build_missing_source_error(name: object, segment: Any) -> DragomanError:
    unit_id = segment.get("id") or segment.getparent().get("id")
    return DragomanError(f"{name}, line {segment.sourceline:,}, unit {unit_id!r}, has no <source>. Add one.")


def get_languages(element: Any) -> tuple[str | None, str | None]:
    """Return the declared source and target language of the file that contains the element."""
    source, target = (
        get_inherited_attribute(element, version_1) or get_inherited_attribute(element, version_2)
        for version_1, version_2 in (("source-language", "srcLang"), ("target-language", "trgLang"))
    )
    return parse_locale(source), parse_locale(target)


def get_inherited_attribute(element: Any, name: str) -> str | None:
    while element is not None:
        if value := element.get(name):
            return str(value)
        element = element.getparent()
    return None


def is_translatable(segment: Any) -> bool:
    is_header = segment.get("restype") == "x-gettext-domain-header"
    return not is_header and get_inherited_attribute(segment, "translate") != "no"


def is_empty(target: Any) -> bool:
    """Return whether a target is missing, or has no text and no element other than segmentation markers."""
    if target is None:
        return True
    has_text = any(text.strip() for text in target.itertext())
    return not has_text and all(get_local_name(child) in ("mrk", "") for child in target)


def get_state(segment: Any, target: Any) -> str:
    return str(target.get("state") or segment.get("state") or "")


def find_skip_reason(segment: Any, target: Any) -> str | None:
    """Return why a segment is not a finished translation, or None if it is one."""
    if not is_translatable(segment):
        return "untranslatable"
    if is_empty(target):
        return "unfinished"
    if segment.get("approved") == "yes":
        return None
    state = get_state(segment, target)
    if state in UNTRANSLATED_STATES:
        return "unfinished"
    is_suggestion = state == "translated" and segment.get("subState") in (MACHINE_SUBSTATE, MEMORY_SUBSTATE)
    return "fuzzy" if is_suggestion or state.startswith("needs-") else None


def extract_content(element: Any, keeps_markers: bool = True) -> Content:
    """Return the text and the codes of a source or a target. A marker, <mrk>, only annotates its text."""
    content: Content = [element.text or ""]
    for child in element:
        name = get_local_name(child)
        key = child.get("rid") or child.get("startRef") or child.get("id") or child.get("mid")
        is_protected = child.get("translate") == "no" or child.get("mtype") == "protected"
        if name == "mrk" and not keeps_markers:
            content += extract_content(child, keeps_markers)
        elif name in CONTAINERS and not is_protected:
            inner_content = extract_content(child, keeps_markers)
            content += [InlineCode(child, "start", key), *inner_content, InlineCode(child, "end", key)]
        else:
            code_type = child.get("ctype") or (child.get("subType") or "").removeprefix("xlf:")
            separator = SEPARATING_CODE.search(f"{code_type} {child.text or ''}")
            is_boundary = separator is not None and separator[0] != "&nbsp;"
            content.append(InlineCode(child, ROLES.get(name, "standalone"), key, " " * bool(separator), is_boundary))
        content.append(child.tail or "")
    return content
