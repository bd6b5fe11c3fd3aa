"""Adds CTranslate2's files. It is separate from `export`, so that an edit to `decode` need not load torch."""

from dragoman.console import log_message
from dragoman.models import CTRANSLATE2_DIRECTORY
from dragoman.models.export import convert_model
from dragoman.models.serialization import Model
from dragoman.params.base import ParamsFile
from dragoman.project.paths import ProjectPaths


def convert_trained_model(params: ParamsFile, paths: ProjectPaths) -> None:
    model = Model.load(paths.trained_model, trust_code=True)  # any code in it is what `train` ran
    if convert_model(model, paths.converted_model / CTRANSLATE2_DIRECTORY):
        log_message("Converted to CTranslate2, in int8")
    else:
        log_message("CTranslate2 cannot run this network, so PyTorch will")
    model.save(paths.converted_model)
