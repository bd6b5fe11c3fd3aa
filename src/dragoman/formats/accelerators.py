"""Removes and inserts keyboard accelerators: the marker in a label such as _Open, &File or Sa~ve."""

import re
from collections.abc import Container
from typing import NamedTuple

import regex

from dragoman.text.segmentation import UNSPACED_SCRIPT

MARKERS = "_&~"
ANY_MARKER = re.compile(f"[{MARKERS}]")
MAX_LABEL_CHARACTERS = 120
# Tags, entities, URLs and placeholders, in which a marker is not an accelerator.
CODE = (
    r"""</?\w[^<>]*>|&#?\w+;|\S+://\S+|\{[^{}]*\}|\$\(?\w+|%[A-Z_]{2,}%?"""
    r"|%(?:\(\w+\)|\d+\$)?[-+#\d.*]*(?:<\w+>|[hlLjzt]*[a-zA-Z])?"
)
MARKED_WORD = regex.compile(
    rf"(?:{CODE}|__+|&&|~~)(*SKIP)(*FAIL)"
    r"|(?<![\p{L}\p{M}\d])(?P<prefix>[\p{L}\p{M}\d]*+)(?!&#?\w+;|&&)"
    rf"(?P<marker>[{MARKERS}])(?=(?P<suffix>[\p{{L}}\p{{M}}\d]*))"
)
KEY_CHARACTER = regex.compile(rf"(?:{CODE}|\w+_\w+)(*SKIP)(*FAIL)|[\p{{L}}\d]")
# Chinese and Japanese append the key in parentheses, as in 打开(_O).
APPENDED_KEY = re.compile(rf" ?[(（][{MARKERS}]\w[)）]")
LABEL_END = re.compile(r"(?:[.…:：\s]|</\w+>)*$")
IDENTIFIER_PREFIXES = ("db", "is", "my", "no", "to", "x", "y")


class Accelerator(NamedTuple):
    marker: str
    key: str


def find_marked_words(text: str) -> list[regex.Match[str]]:
    return list(MARKED_WORD.finditer(text)) if ANY_MARKER.search(text) else []


def split_accelerator(text: str, known_words: Container[str] = ()) -> tuple[str, Accelerator | None]:
    """Return a label without its marker, and its accelerator. Any other text is returned unchanged, with None.

    known_words, the lower-case words of the text's catalogue, tell hori_zontal from file_name.
    """
    if len(text) > MAX_LABEL_CHARACTERS:
        return text, None
    matches = find_marked_words(text)
    for match in matches:
        is_only_marker = sum(other["marker"] == match["marker"] for other in matches) == 1
        if is_only_marker and match["suffix"] and is_accelerator(text, match, known_words):
            return remove_marker(text, match), Accelerator(match["marker"], match["suffix"][0])
    return text, None


def is_accelerator(text: str, match: regex.Match[str], known_words: Container[str]) -> bool:
    """Return whether the marker selects a key, as opposed to file_name, R&D, ~5 or Scheme's ~a."""
    prefix, marker, suffix = match.group("prefix", "marker", "suffix")
    follows_syntax = text[: match.start()].endswith((*"\"'`.=?\\", "--")) and (prefix or not suffix.istitle())
    if follows_syntax or text[match.end() + len(suffix) :].startswith("()"):
        return False
    if not prefix:
        return marker != "~" or (suffix[0].isalpha() and suffix not in ("a", "s", "d", "f"))
    if not (prefix.isalpha() and suffix.isalpha() and suffix[0].islower()):
        return False
    if prefix.istitle() or marker != "_":
        return True
    # In a lower-case word, an underscore more often joins the parts of an identifier.
    if re.search(r"\w\.(?:\s|$)|\n", text) or not (text[0].isupper() or text == f"{prefix}_{suffix}:"):
        return False
    if prefix + suffix in known_words and suffix not in known_words:
        return True
    return min(len(prefix), len(suffix)) <= 2 and prefix not in IDENTIFIER_PREFIXES and suffix != "id"


def remove_marker(text: str, match: regex.Match[str]) -> str:
    if APPENDED_KEY.search(text):
        return APPENDED_KEY.sub("", text, count=1)
    return text[: match.start("marker")] + text[match.end("marker") :]


def remove_accelerators(source: str, target: str) -> tuple[str, str]:
    """Return a pair without accelerators. A side that has one shows that the other's marker is one too."""
    source, source_accelerator = split_accelerator(source)
    target, target_accelerator = split_accelerator(target)
    if source_accelerator and not target_accelerator:
        target = remove_only_marker(target, source_accelerator.marker)
    elif target_accelerator and not source_accelerator:
        source = remove_only_marker(source, target_accelerator.marker)
    return source, target


def remove_only_marker(text: str, marker: str) -> str:
    matches = [match for match in find_marked_words(text) if match["marker"] == marker]
    return remove_marker(text, matches[0]) if len(matches) == 1 and matches[0]["suffix"] else text


def insert_accelerator(text: str, accelerator: Accelerator) -> str:
    """Return the text with the marker before the original key if it has that, and else before another letter."""
    marker, key = accelerator
    for match in reversed(find_marked_words(text)):
        if match["marker"] == marker and match["suffix"]:  # a second accelerator, which the model wrote
            text = text[: match.start("marker")] + text[match.end("marker") :]
    indices = [match.start() for match in KEY_CHARACTER.finditer(text) if match[0].isalpha() or match[0] == key]
    if not indices or UNSPACED_SCRIPT.search(text):
        label_end = next(LABEL_END.finditer(text)).start()
        return f"{text[:label_end]}({marker}{key.upper()}){text[label_end:]}"

    def rank_position(index: int) -> tuple[bool, bool, bool]:
        is_accented = "À" <= text[index] <= "ɏ"  # such a Latin letter may need a dead key
        return text[index].lower() != key.lower(), is_accented, text[index - 1 : index].isalpha()

    index = min(indices, key=rank_position)
    return text[:index] + marker + text[index:]
