"""`dragoman translate` for documents: decides whether the input is one, and reports the result."""

import os
import sys
from pathlib import Path
from typing import Any

from dragoman.cli.translate import open_output, write_bytes
from dragoman.console import Progress, log_message
from dragoman.decoding.translator import Translator
from dragoman.documents.files import detect_format, parse_document, parse_format_name, translate_document
from dragoman.errors import DragomanError
lazy from dragoman.documents.translation import DocumentReport, translate_documents

MAX_LISTED_FLAGS = 10
EXCERPT_CHARACTERS = 70


def is_document_input(arguments: list[str], format_name: str | None, line_options: list[str]) -> bool:
    """Return whether the arguments name documents. line_options are the given options that only apply to lines."""
    paths = [Path(argument) for argument in arguments if os.path.exists(argument)]  # noqa: PTH110  (may be a sentence)
    has_directory = any(path.is_dir() for path in paths)
    if format_name and parse_format_name(format_name) != "text":
        if line_options:
            raise DragomanError(f"{line_options[0]} applies to lines, and not to --format {format_name}. Remove one.")
        return True
    if "--text" in line_options:
        return False
    formats = {detect_format(path) for path in paths if not path.is_dir()} if not format_name else set()
    return not line_options and (has_directory or bool(formats - {"text"}))


def translate_document_input(
    translator: Translator,
    arguments: list[str],
    output: str | None,
    format_name: str | None,
    overwrite: bool,
    options: dict[str, Any],
) -> None:
    """Translate files, directories or standard input into `output`, or one document to standard output."""
    is_standard_input = arguments in ([], ["-"])
    for argument in [] if is_standard_input else arguments:
        if not os.path.exists(argument):  # noqa: PTH110
            raise DragomanError(f"There is no file {argument}. Sentences and documents need separate commands.")
    with Progress("translate") as progress:
        if output and not is_standard_input:
            report = translate_document(
                translator,
                arguments,
                output,
                format=format_name,
                overwrite=overwrite,
                on_progress=progress.update,
                **options,
            )
        elif len(arguments) > 1 or (arguments and Path(arguments[0]).is_dir()):
            raise DragomanError(
                "Several documents, or a directory, need --output DIRECTORY. To translate a sentence, add --text."
            )
        else:
            languages = translator.codec.text.languages
            name = "The input" if is_standard_input else arguments[0]
            format_name = parse_format_name(format_name) if format_name else detect_format(Path(name))
            with open_output(output, [], options, overwrite, languages) as stream:
                with sys.stdin.buffer if is_standard_input else Path(name).open("rb") as file:
                    document = parse_document(file.read, name, format_name, languages)
                report = translate_documents(translator, {name: document}, options, progress.update)
                write_bytes(document.serialise(), stream or sys.stdout.buffer)
    log_report(report)


def log_report(report: DocumentReport) -> None:
    for file, source, flags in report.flagged[:MAX_LISTED_FLAGS]:
        excerpt = source if len(source) <= EXCERPT_CHARACTERS else f"{source[: EXCERPT_CHARACTERS - 1]}…"
        log_message(f"{file}: {', '.join(flags)}: {excerpt!r}")
    if len(report.flagged) > MAX_LISTED_FLAGS:
        log_message(f"… and {len(report.flagged) - MAX_LISTED_FLAGS:,} more")
    log_message(str(report))
