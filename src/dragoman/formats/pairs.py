"""Reads a glossary or a translation memory: pairs in any corpus format, from a path with no entry in params.yaml."""

import os
from pathlib import Path

from dragoman.errors import DragomanError
from dragoman.formats.columns import MissingHeaderError, get_codes_by_name, normalise_name
from dragoman.formats.directories import is_file_set
from dragoman.formats.encodings import detect_encoding
from dragoman.formats.sources import FORMATS_BY_KEY, SourceReader
from dragoman.locations import is_url, remove_secrets, resolve_local_path
from dragoman.params.data import DataParams


def read_text_pairs(location: str | os.PathLike[str], languages: tuple[str, str]) -> list[tuple[str, str]]:
    """Return the raw pairs that have text on both sides. A table without a header is in the order of `languages`."""
    location = os.fspath(location)
    if is_url(location):
        raise DragomanError(f"{remove_secrets(location)} is a URL. Download the file, and name its path.")
    if not (resolve_local_path(location).exists() or is_file_set(location)):
        raise DragomanError(f"There is no file {location}.")
    try:
        return read_with_optional_header(location, languages)
    except DragomanError as error:
        if "`" not in str(error):  # only the advice about the keys of a source needs an alternative
            raise
        raise DragomanError(
            f"{error}\nOnly params.yaml has such keys. For a glossary or a memory, "
            f"save the file as UTF-8 CSV with the header {','.join(languages)}."
        ) from error


def read_with_optional_header(location: str, languages: tuple[str, str]) -> list[tuple[str, str]]:
    source: dict[str, object] = {"file": location}
    if has_utf16_byte_order_mark(resolve_local_path(location)):
        source["encoding"] = "utf-16"
    reader = create_reader(source, languages)
    try:
        return list_complete_pairs(reader)
    except MissingHeaderError:
        if not set(reader.list_formats()) <= set(FORMATS_BY_KEY["header"]):
            raise
    pairs = list_complete_pairs(create_reader(source | {"columns": list(languages)}, languages))
    codes_by_name = get_codes_by_name(*languages)
    language_labels = {*codes_by_name, *codes_by_name.values()}
    if pairs and all(normalise_name(cell) in language_labels for cell in pairs[0]):
        raise DragomanError(
            f"{location} has the header {list(pairs[0])}, but the model translates {languages[0]} to {languages[1]}. "
            f"Name a file for those languages or, if that row is a pair, add the header {','.join(languages)}."
        )
    return pairs


def has_utf16_byte_order_mark(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return detect_encoding(file.read(2)).startswith("utf-16")


def create_reader(source: dict[str, object], languages: tuple[str, str]) -> SourceReader:
    data = DataParams.parse({"source": languages[0], "target": languages[1], "train": [source]})
    return SourceReader(data.train[0], data, Path())


def list_complete_pairs(reader: SourceReader) -> list[tuple[str, str]]:
    return [(source, target) for _, source, target in reader.read_rows() if source.strip() and target.strip()]
