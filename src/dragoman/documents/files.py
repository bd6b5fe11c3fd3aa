"""Chooses a format for each file, and writes translated documents without destroying anything."""

import re
from collections.abc import Callable, Iterable, Sequence
from os import PathLike, fspath, sep
from pathlib import Path
from typing import Any

from dragoman.decoding.options import ProgressCallback, ignore_progress
from dragoman.decoding.translator import Translator
from dragoman.errors import DragomanError
from dragoman.files import replace_atomically
from dragoman.locations import resolve_local_path
lazy from dragoman.documents.base import Document
lazy from dragoman.documents.html import HtmlDocument
lazy from dragoman.documents.markdown import MarkdownDocument
lazy from dragoman.documents.po import PoDocument
lazy from dragoman.documents.spliced import TextDocument
lazy from dragoman.documents.subtitles import SubRipDocument, WebVttDocument
lazy from dragoman.documents.translation import DocumentReport, translate_documents
lazy from dragoman.documents.xliff import XliffDocument
lazy from dragoman.formats.directories import expand_location
lazy from dragoman.formats.pairs import read_text_pairs

MAX_DOCUMENT_BYTES = 100_000_000

# Functions, so that only the library of the format in use is imported.
DOCUMENT_CLASSES: dict[str, Callable[[], Callable[[bytes, str, tuple[str, str]], Document]]] = {
    "po": lambda: PoDocument,
    "xliff": lambda: XliffDocument,
    "html": lambda: HtmlDocument,
    "markdown": lambda: MarkdownDocument,
    "srt": lambda: SubRipDocument,
    "vtt": lambda: WebVttDocument,
    "text": lambda: TextDocument,
}
FORMAT_ALIASES = {"pot": "po", "xlf": "xliff", "htm": "html", "xhtml": "html", "md": "markdown", "webvtt": "vtt"}
FORMAT_BY_EXTENSION = {name: name for name in DOCUMENT_CLASSES} | FORMAT_ALIASES | {"txt": "text"}
CATALOGUE_EXTENSIONS = (".po", ".xlf", ".xliff")
BINARY_EXTENSION = re.compile(r"\.(?:pdf|docx?|xlsx?|pptx?|od[tsp]|epub|idml|pages|rtf|g?mo|qm|zip)", re.IGNORECASE)

type Location = str | PathLike[str]


def parse_format_name(name: str) -> str:
    if name.lower() not in FORMAT_BY_EXTENSION:
        raise DragomanError(f"The format {name!r} is not supported. Use one of {', '.join(DOCUMENT_CLASSES)}.")
    return FORMAT_BY_EXTENSION[name.lower()]


def get_format_by_extension(path: Path) -> str | None:
    return FORMAT_BY_EXTENSION.get(path.suffix.lower().removeprefix("."))


def detect_format(path: Path) -> str:
    """Return the format that the extension implies, which is `text` if it is unknown. Raise for a binary format."""
    if BINARY_EXTENSION.fullmatch(path.suffix):
        is_compiled = path.suffix.lower().endswith("mo")
        advice = "Translate its PO file, which msgunfmt recovers" if is_compiled else "Convert it to XLIFF or HTML"
        raise DragomanError(
            f"{path} is in the format {path.suffix[1:].upper()}, which Dragoman does not handle. {advice}. "
            "If it is plain text, add --format text."
        )
    return get_format_by_extension(path) or "text"


def parse_document(read: Callable[[int], bytes], name: str, format_name: str, languages: tuple[str, str]) -> Document:
    content = read(MAX_DOCUMENT_BYTES + 1)
    if len(content) > MAX_DOCUMENT_BYTES:
        raise DragomanError(f"{name} is larger than the limit of {MAX_DOCUMENT_BYTES:,} bytes. Split it into parts.")
    return DOCUMENT_CLASSES[format_name]()(content, name, languages)


def get_file_id(path: Path) -> tuple[int, int]:
    """Return the device and the inode, which are the same for all links to a file."""
    status = path.stat()
    return status.st_dev, status.st_ino


def collect_input_ids(inputs: Iterable[Path], options: dict[str, Any]) -> set[tuple[int, int]]:
    """Return the ids of the inputs, and of the files that the options `memory` and `glossary` name."""
    locations = (options.get(name) for name in ("memory", "glossary"))
    files = (file for item in locations if isinstance(item, str | PathLike) for file in expand_location(fspath(item)))
    return {get_file_id(path) for path in (*inputs, *map(resolve_local_path, files)) if path.exists()}


def names_directory(output: Location) -> bool:
    return fspath(output).endswith(("/", sep)) or Path(output).expanduser().is_dir()


def validate_output(output: Path, input_ids: set[tuple[int, int]], overwrite: bool) -> None:
    """Raise unless writing the output destroys nothing, or `overwrite` allows it to replace another file."""
    if file := next((parent for parent in output.parents if parent.exists() and not parent.is_dir()), None):
        raise DragomanError(f"The output {output} needs the directory {file}, which is a file. Name another path.")
    if not output.exists():
        return
    if not output.is_file():
        raise DragomanError(f"The output {output} is not a regular file. Name a file.")
    if get_file_id(output) in input_ids:
        raise DragomanError(f"The output {output} is also an input, which is never overwritten. Name another file.")
    if output.stat().st_size and not overwrite:
        raise DragomanError(f"The output {output} exists. Name another file, or add --overwrite to replace it.")


def validate_no_finished_work(output: Path, source: Path | None, languages: tuple[str, str]) -> None:
    """Raise if an existing catalogue has finished translations that its replacement would lack."""
    if output.suffix.lower() in CATALOGUE_EXTENSIONS and output.is_file() and output.stat().st_size:
        kept_pairs = (
            read_text_pairs(source, languages) if source and source.suffix.lower() in CATALOGUE_EXTENSIONS else []
        )
        if lost_pairs := set(read_text_pairs(output, languages)) - set(kept_pairs):
            raise DragomanError(
                f"The output {output} has {len(lost_pairs):,} finished translations, which are never overwritten. "
                f"Name another file, and add --memory {output} to reuse them."
            )


def list_outputs(inputs: Sequence[Path], location: Location, format_name: str | None) -> dict[Path, Path]:
    """Map each output file to its input file. `location` is a directory, or a file if the input is one file."""
    output = Path(location).expanduser()
    if len(inputs) == 1 and not inputs[0].is_dir() and not names_directory(location):
        input_format = format_name or detect_format(inputs[0])
        if not format_name and detect_format(output) not in (input_format, "text"):
            raise DragomanError(f"The output {output} has another format's extension, but stays {input_format}.")
        return {output: inputs[0]}
    sources: dict[Path, Path] = {}
    for path in inputs:
        for file in list_documents(path, output, format_name) if path.is_dir() else [path]:
            name = file.relative_to(path if path.is_dir() else path.parent)
            destination = output / (name.with_suffix(".po") if name.suffix.lower() == ".pot" else name)
            if sources.setdefault(destination, file) != file:
                raise DragomanError(f"{sources[destination]} and {file} would both be written to {destination}.")
    return sources


def list_documents(directory: Path, output: Path, format_name: str | None) -> list[Path]:
    """Return the directory's files in the format, or in any format but `text`, without earlier output."""
    if directory.resolve() == output.resolve():
        raise DragomanError(
            f"The output {output} is also an input, which is never overwritten. Name another directory."
        )
    formats = {format_name} if format_name else DOCUMENT_CLASSES.keys() - {"text"}
    files = [file for file in map(Path, expand_location(str(directory))) if get_format_by_extension(file) in formats]
    if output.resolve().is_relative_to(directory.resolve()):
        files = [file for file in files if not file.resolve().is_relative_to(output.resolve())]
    if not files:
        raise DragomanError(f"{directory} has no file in the format {' or '.join(sorted(formats))}.")
    return files


def write_document(content: bytes, output: Path) -> None:
    with replace_atomically(output.resolve()) as temporary_path:
        temporary_path.write_bytes(content)


def translate_document(
    translator: Translator,
    source: Location | Sequence[Location],
    output: Location,
    *,
    format: str | None = None,
    overwrite: bool = False,
    on_progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> DocumentReport:
    """Translate a file into `output`, or a directory or several files into the directory `output`.

    `format` overrides the extension. `options` are those of `Translator.translate`, such as `memory` and `glossary`.
    Every file is parsed before any is written.
    """
    inputs = [Path(path).expanduser() for path in ([source] if isinstance(source, str | PathLike) else source)]
    for path in inputs:
        if not path.exists():
            raise DragomanError(f"There is no file {path}.")
    format_name = format and parse_format_name(format)
    languages = translator.codec.text.languages
    sources = list_outputs(inputs, output, format_name)
    input_ids = collect_input_ids(sources.values(), options)
    documents = {}
    for destination, path in sources.items():
        validate_output(destination, input_ids, overwrite)
        with path.open("rb") as file:
            documents[str(path)] = parse_document(file.read, str(path), format_name or detect_format(path), languages)
        validate_no_finished_work(destination, path, languages)
    report = translate_documents(translator, documents, options, on_progress)
    for destination, path in sources.items():
        write_document(documents[str(path)].serialise(), destination)
    return report
