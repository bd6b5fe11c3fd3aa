"""Reads translation memories in TMX."""

import functools
from collections.abc import Iterator
from typing import Any

from dragoman.errors import DragomanError
from dragoman.formats.archives import InputFile
from dragoman.formats.inline_codes import SEPARATING_CODE, Content, InlineCode, Role, build_text_pair
from dragoman.formats.lines import Row
from dragoman.formats.xml_parser import XML_LANG, get_local_name, iterate_elements
from dragoman.params.data import DataParams, Source
from dragoman.params.languages import find_label_indices

# These elements contain the original file's markup, not its text.
ROLES: dict[str, Role] = {"bpt": "start", "ept": "end", "it": "standalone", "ph": "standalone", "ut": "standalone"}


def read_tmx(file: InputFile, source: Source, data: DataParams) -> Iterator[Row]:
    """Yield a row for each unit. One that lacks a language has an empty side, so that it is accounted for."""
    languages_seen: set[str] = set()
    has_pair = False

    @functools.lru_cache(maxsize=1024)
    def find_variant_indices(languages: tuple[str, ...]) -> list[list[int]]:
        languages_seen.update(languages)
        source_indices = find_label_indices(data.source, list(languages))
        target_indices = find_label_indices(data.target, list(languages))
        return [[], []] if source_indices == target_indices else [source_indices, target_indices]

    for unit in iterate_elements(file, source, ["{*}tu"]):
        variants = unit.findall("{*}tuv")
        languages = tuple(variant.get(XML_LANG) or variant.get("lang") or "" for variant in variants)
        sides = []
        for indices in find_variant_indices(languages):
            codes = sorted({languages[index].lower() for index in indices})
            if len(codes) > 1:
                raise DragomanError(
                    f"{file}, line {unit.sourceline:,}, has the variants {codes}. "
                    "Set data.source or data.target to one of them."
                )
            sides.append(extract_content(variants[indices[0]].find("{*}seg")) if indices else [])
        source_text, target_text = build_text_pair(*sides)
        has_pair = has_pair or bool(source_text and target_text)
        yield unit.sourceline, source_text, target_text
    if not has_pair:
        raise DragomanError(
            f"{file} has no unit with both {data.source} and {data.target}. Its languages are "
            f"{sorted(languages_seen)}: check data.source and data.target."
        )


def extract_content(element: Any) -> Content:
    """Return an element's text and codes. `x` links codes across languages, and `i` links a start to its end."""
    if element is None:
        return []
    content: Content = [element.text or ""]
    keys_by_start: dict[str | None, str | None] = {}
    for child in element:
        if role := ROLES.get(get_local_name(child)):
            key = child.get("x") or child.text
            if role == "start":
                keys_by_start[child.get("i")] = key
            elif role == "end":
                key = keys_by_start.get(child.get("i"), key)
            separator = " " if SEPARATING_CODE.search(f"{child.get('type', '')} {child.text or ''}") else ""
            content.append(InlineCode(child, role, key, separator))
        else:  # <hi>, which highlights its text
            key = child.get("x") or child.get("type")
            content += [InlineCode(child, "start", key), *extract_content(child), InlineCode(child, "end", key)]
        content.append(child.tail or "")
    return content
