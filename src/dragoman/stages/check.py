"""Validates all params before any long work starts, and writes each stage's fingerprint."""

from dragoman.console import log_message
from dragoman.errors import DragomanError
from dragoman.files import write_json
from dragoman.params.base import ParamsFile
from dragoman.params.recipes import render_section
from dragoman.params.schema import Params
from dragoman.project.fingerprints import compute_fingerprint, list_fingerprinted_stages
from dragoman.project.paths import ProjectPaths


def check_params(params: ParamsFile, paths: ProjectPaths) -> None:
    try:
        parsed = Params.parse(params.values)
    except DragomanError as error:
        raise DragomanError(f"{paths.params} is not valid.\n{error}") from None
    # DVC refuses to run a stage whose section is absent.
    missing_sections = {name: section for name, section in parsed if name not in params.values}
    if missing_sections:
        with paths.params.open("a", encoding="utf-8") as file:
            file.writelines(f"\n{render_section(section, {})}\n" for section in missing_sections.values())
        log_message(f"Added the defaults of {', '.join(missing_sections)} to {paths.params}")
    for stage in list_fingerprinted_stages(paths):
        write_json(paths.get_fingerprint_file(stage), compute_fingerprint(stage, params, paths))
    log_message("The params are valid")
