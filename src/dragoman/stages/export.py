"""Writes the model directory that users load: the converted model, with its decoding defaults."""

from dragoman.console import log_message
from dragoman.files import read_json
from dragoman.models.metadata import copy_with_decode_params
from dragoman.params.base import ParamsFile
from dragoman.params.decode import DecodeParams
from dragoman.project.paths import ProjectPaths


def export_translator(params: ParamsFile, paths: ProjectPaths) -> None:
    method = read_json(paths.decoding_summary)["method"]  # `decode` has resolved `auto`
    decode_params = params.parse_section(DecodeParams).model_copy(update={"method": method})
    for key in decode_params.list_ignored_keys(decode_params.model_dump(exclude_defaults=True)):
        log_message(f"decode.{key} has no effect on the method {decode_params.method}")
    copy_with_decode_params(paths.converted_model, paths.translator, decode_params.model_dump())
    log_message(f"The translator is in {paths.translator}")
