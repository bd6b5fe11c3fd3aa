"""Loads a translator from an MLflow model, for `--model URI` and for MLflow's `load_model` and server."""

import re
from pathlib import Path
from typing import Any

import mlflow
from mlflow.exceptions import MlflowException
lazy import numpy as np
lazy import pandas as pd

from dragoman.decoding.translator import Translator, validate_lines
from dragoman.errors import DragomanError
from dragoman.files import read_json
from dragoman.params.decode import DecodeParams
from dragoman.tracking import SETTINGS_FILE, TRANSLATOR_DIRECTORY
from dragoman.tracking.lookup import RunFinder
from dragoman.tracking.models import UNSET_VALUES, download_model_data
from dragoman.tracking.store import describe_error, resolve_tracking_uri

MAX_REQUEST_CHARACTERS = 100_000
LINES_PER_CHUNK = 128  # a long request blocks other requests for at most this many lines
TEXT_COLUMNS = ("text", "source", "sentence", "input", "inputs")


def load_translator_from_uri(uri: str, project_root: Path | None, device: str | None, trust_code: bool) -> Translator:
    """Load a translator from the model's data alone, so that no code that its MLmodel file names is run."""
    if project_root or uri.startswith(("runs:", "models:")):
        mlflow.set_tracking_uri(resolve_tracking_uri(project_root))
    if match := re.fullmatch(r"runs:/(\w{1,31})(/.*)", uri):  # `compare` and `sweep` print abbreviated ids
        id_prefix, artifact_path = match.groups()
        run = RunFinder(project_root or Path()).find_run(id_prefix)
        uri = f"runs:/{run.info.run_id}{artifact_path}"
    return load_translator_from_data(fetch_model_data(uri), device, trust_code)


def fetch_model_data(uri: str) -> Path:
    """Return the downloaded data directory of the model at `uri`. Raise if it is not a Dragoman model."""
    try:
        data_directory = download_model_data(uri)
    except MlflowException as error:
        raise DragomanError(
            f"MLflow cannot download the model {uri}: {describe_error(error)}. Check the URI and MLFLOW_TRACKING_URI."
        ) from error
    if not (data_directory / SETTINGS_FILE).is_file():
        raise DragomanError(f"{uri} is not a Dragoman model. A run's model is runs:/ID/model.")
    return data_directory


def load_translator_from_data(data_directory: Path, device: str | None = None, trust_code: bool = False) -> Translator:
    settings = read_json(data_directory / SETTINGS_FILE)
    if holder_uri := settings.get("files_in"):  # in a store that cannot be migrated, another model may hold the files
        data_directory = fetch_model_data(holder_uri)
    translator = Translator.load(data_directory / TRANSLATOR_DIRECTORY, device, trust_code=trust_code)
    translator.defaults = DecodeParams.parse(settings["decoding"])
    return translator


class ServedTranslator:
    """Adapts a Translator to MLflow's pyfunc interface."""

    def __init__(self, translator: Translator) -> None:
        self.translator = translator

    def predict(self, model_input: Any, params: dict[str, Any] | None = None) -> list[str]:
        """Return a translation of each input line. MLflow passes every param, even if the request did not set it."""
        options = {name: value for name, value in (params or {}).items() if value not in UNSET_VALUES.values()}
        try:
            lines = extract_lines(model_input, self.translator.codec.text.source_language)
            validate_request(lines, options)
            translations = []
            for start in range(0, len(lines), LINES_PER_CHUNK):
                chunk = lines[start : start + LINES_PER_CHUNK]
                translations += self.translator.translate(chunk, first_line=start, **options)
            return translations
        except (DragomanError, TypeError) as error:
            raise MlflowException.invalid_parameter_value(str(error)) from error


def validate_request(lines: list[str], options: dict[str, Any]) -> None:
    character_count = sum(len(line) + 1 for line in lines)
    if character_count > MAX_REQUEST_CHARACTERS:
        raise DragomanError(
            f"The request has {character_count:,} characters, over the limit of {MAX_REQUEST_CHARACTERS:,}. Split it."
        )
    if options.get("n_best", 1) != 1:
        raise DragomanError(
            f"n_best={options['n_best']}, but a served model returns one translation per line. Omit it."
        )


def extract_lines(model_input: Any, source_language: str) -> list[str]:
    """Return the sentences of a string, a list, a table of one row or column, or a table's one text column."""
    if isinstance(model_input, dict):
        model_input = {name: np.atleast_1d(values) for name, values in model_input.items()}
    elif isinstance(model_input, str) or getattr(model_input, "ndim", None) == 0:
        model_input = [model_input]
    table = pd.DataFrame(model_input)
    text_columns = [name for name in table.columns if str(name).lower() in (*TEXT_COLUMNS, source_language.lower())]
    has_named_columns = any(isinstance(name, str) for name in table.columns)
    if len(text_columns) == 1:
        table = table[text_columns]
    elif len(table.columns) > 1 and (len(table) > 1 or has_named_columns):
        raise DragomanError(
            f"The request has the columns {list(table.columns)}. Send a flat list, or name one column `text`."
        )
    cells = table.to_numpy(object).flat
    return validate_lines(cell.item() if isinstance(cell, np.ndarray) else cell for cell in cells)


def _load_pyfunc(path: str) -> ServedTranslator:
    """Load the model for MLflow, which looks this function up by name."""
    return ServedTranslator(load_translator_from_data(Path(path)))
