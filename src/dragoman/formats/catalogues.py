"""What gettext catalogues and XLIFF files have in common: declared languages, and entries that are not finished."""

import re
from typing import NamedTuple

from dragoman.errors import DragomanError
from dragoman.params.languages import find_label_indices, is_same_language, parse_language_code
lazy from dragoman.formats.archives import InputFile
lazy from dragoman.params.data import DataParams

CATALOGUE_FORMATS = ("po", "mo", "xliff")
MAX_CATALOGUE_BYTES = 200_000_000  # of a file that is parsed in memory
DECLARED_LANGUAGE = re.compile(
    rb"""[\n"\0]Language: *([\w.@-]*)|<(?:file|xliff)\s[^<>]{0,2000}?(?:target-language|trgLang)=["']([\w-]+)"""
)
LANGUAGE_IN_PATH = re.compile(r"(?:^|[/.])([a-z]{2}(?:[_@-]\w+)?)(?:\.\w+|/LC_MESSAGES/[^/]+)$")


class SkippedEntry(NamedTuple):
    """An entry without a finished translation, which a reader yields so that it is counted."""

    line: int
    reason: str
    target: str = ""


def parse_locale(name: str | None) -> str | None:
    """Return the language code of a locale name such as de_DE.UTF-8 or sr@latin, or None if it has none."""
    code = re.sub(r"\.[^@]*", "", name or "").replace("@", "-")
    return code if parse_language_code(code) else None


def read_catalogue_bytes(file: InputFile) -> bytes:
    with file.open() as stream:
        content = stream.read(MAX_CATALOGUE_BYTES + 1)
    if len(content) > MAX_CATALOGUE_BYTES:
        raise DragomanError(f"{file} is larger than the limit of {MAX_CATALOGUE_BYTES:,} bytes. Split it into parts.")
    return content


def find_declared_language(file: InputFile) -> str | None:
    """Return the language of the translations, from the header or else the path, without parsing the file."""
    with file.open() as stream:
        # The header of an MO file comes after all of its source strings.
        head = stream.read(MAX_CATALOGUE_BYTES if file.name.suffix.lower() in (".mo", ".gmo") else 1 << 16)
    if (match := DECLARED_LANGUAGE.search(head)) and (language := parse_locale((match[1] or match[2] or b"").decode())):
        return language
    path_match = LANGUAGE_IN_PATH.search(file.member or file.location)
    return parse_locale(path_match[1]) if path_match else None


def select_catalogues(files: list[InputFile], data: DataParams) -> list[InputFile]:
    """Return the files that translate into one of the two languages, and those that declare no language."""
    labels = [find_declared_language(file) or "" for file in files]
    # English comes last: most programs are written in it, so en_GB.po has English on both sides.
    languages = sorted([data.target, data.source], key=lambda language: is_same_language(language, "en"))
    indices = set(find_label_indices(languages[0], labels) or find_label_indices(languages[1], labels))
    return [file for index, file in enumerate(files) if index in indices or not labels[index]]


def validate_direction(name: object, declared: tuple[str | None, str | None], languages: tuple[str, str]) -> None:
    """Raise if a catalogue declares a source or a target language other than the model's."""
    for side, declared_language, language in zip(("source", "target"), declared, languages, strict=True):
        if declared_language and not is_same_language(declared_language, language):
            raise DragomanError(
                f"{name} has the {side} language {declared_language}, but the model translates {languages[0]} to "
                f"{languages[1]}. Use a model for that language, or correct the file's header."
            )


def is_reversed(name: object, declared_source: str | None, declared_target: str | None, data: DataParams) -> bool:
    """Return whether a file translates data.target into data.source. Raise if it declares another language."""
    languages = [data.source, data.target]
    for declared in (declared_source, declared_target):
        if declared and not find_label_indices(declared, languages):
            raise DragomanError(
                f"{name} declares the language {declared}, which is neither {data.source} nor {data.target}. "
                "Name a file for those languages, or correct its header."
            )
    if declared_target:
        return find_label_indices(declared_target, languages) == [0]
    return find_label_indices(declared_source or "en", languages) == [1]
