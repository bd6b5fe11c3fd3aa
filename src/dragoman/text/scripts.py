"""Detects the script of a text, and the script that a language code implies."""

import functools
from collections import Counter
from collections.abc import Callable

import regex
from fontTools.unicodedata import script as get_script

from dragoman.params.languages import get_registry_entry, parse_language_code

SCRIPT_COMPONENTS = {"Hans": ["Hani"], "Hant": ["Hani"], "Jpan": ["Hani", "Hira", "Kana"], "Kore": ["Hang", "Hani"]}
SECONDARY_SCRIPTS = {"sr": "Latn", "kk": "Latn", "bs": "Cyrl", "uz": "Cyrl", "ku": "Arab", "pa": "Arab"}


def count_scripts(text: str) -> Counter[str]:
    """Count the text's letters by their ISO 15924 script code, such as Latn or Hani."""
    script_counts: Counter[str] = Counter()
    for character, count in Counter(text).items():
        if character.isalpha():
            script_counts[get_script(character)] += count
    return script_counts


def has_same_script(first: list[str], second: list[str]) -> bool:
    """Return whether most letters of both texts share a script. Names in Latin letters occur in every language."""
    first_counts = count_scripts("".join(first))
    second_counts = count_scripts("".join(second))
    overlap = sum(
        min(first_counts[script] / first_counts.total(), second_counts[script] / second_counts.total())
        for script in first_counts & second_counts
    )
    return overlap > 0.5


@functools.cache
def build_script_predicate(code: str) -> Callable[[str], int] | None:
    """Return a predicate for the characters of a language's script, or None if the language or script is unknown."""
    language = parse_language_code(code)
    if not language or not language.is_valid():
        return None
    script = language.maximize().script
    if not script:
        return None
    scripts = SCRIPT_COMPONENTS.get(script, [script])
    if not language.script and language.language in SECONDARY_SCRIPTS:
        scripts = [*scripts, SECONDARY_SCRIPTS[language.language]]
    try:
        pattern = regex.compile("|".join(rf"\p{{Script={name}}}" for name in scripts))
    except regex.error:
        return None
    return functools.cache(lambda character: bool(pattern.match(character)))


def add_majority_script(code: str, text: str) -> str:
    """Return the code with the script of most of the text's letters, if the code alone would rule that script out.

    The code is unchanged if it names a script, or if its language is only ever written in one.
    """
    language = parse_language_code(code)
    is_in_script = build_script_predicate(code)
    if not language or not is_in_script or language.script or "Suppress-Script" in get_registry_entry(code):
        return code
    letter_counts = {letter: count for letter, count in Counter(text).items() if letter.isalpha()}
    in_script_count = sum(count for letter, count in letter_counts.items() if is_in_script(letter))
    if 2 * in_script_count >= sum(letter_counts.values()):
        return code
    majority_script, _ = count_scripts(text).most_common(1)[0]
    return f"{language.language}-{majority_script}"
