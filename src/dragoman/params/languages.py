"""Parses and compares language codes in their common spellings: de, DE, de-AT, de_DE, deu or ger."""

import functools
import re
from typing import Any

import langcodes
from langcodes.registry_parser import parse_registry

LANGUAGE_CODE = re.compile(r"[a-z]{2,3}([-_][a-z0-9]{2,8})*", re.IGNORECASE)
WRITTEN_WITHOUT_SPACES = ("zh", "yue", "ja", "th", "km", "lo", "my", "bo")


@functools.lru_cache(maxsize=4096)
def parse_language_code(code: str) -> langcodes.Language | None:
    """Return the language, as its macrolanguage where that is the usual code, or None if the code is malformed."""
    if LANGUAGE_CODE.fullmatch(code):
        try:
            return langcodes.Language.get(code).prefer_macrolanguage()
        except langcodes.LanguageTagError:
            pass
    return None


def get_base_language(code: str) -> str:
    """Return `zh` for `zh-CN` and `cmn`. A malformed code is only lower-cased."""
    language = parse_language_code(code)
    return (language and language.language) or code.lower()


def is_same_language(first: str, second: str) -> bool:
    return get_base_language(first) == get_base_language(second)


@functools.cache
def get_registry_entry(code: str) -> dict[str, Any]:
    """Return a language's entry in IANA's subtag registry, or {}. `Description` lists its English names."""
    subtag = langcodes.Language.get(code).language if parse_language_code(code) else None
    return next((entry for entry in parse_registry() if entry["Type"] == "language" and entry["Subtag"] == subtag), {})


def find_label_indices(language: str, labels: list[str]) -> list[int]:
    """Return the indices of the labels that denote this language.

    Exact matches take precedence over matches of the base language, which distinguishes `pt-BR` from `pt-PT`.
    """
    labels = [label.strip() for label in labels]
    expected = parse_language_code(language) or language.lower()
    parsed_labels = [parse_language_code(label) or label.lower() for label in labels]
    exact_indices = [index for index, parsed_label in enumerate(parsed_labels) if parsed_label == expected]
    return exact_indices or [index for index, label in enumerate(labels) if is_same_language(label, language)]


def is_same_direction(first: tuple[str, str], second: tuple[str, str]) -> bool:
    """Return whether two pairs of a source and a target code name the same languages, in the same order."""
    return is_same_language(first[0], second[0]) and is_same_language(first[1], second[1])
