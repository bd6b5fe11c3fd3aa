"""Logs each run's translator as an MLflow model, which can be registered, served and loaded by its URI.

Each model holds all of its files, so deleting one never damages another. In the project's store, equal files are
hard links.
"""

import atexit
import filecmp
import shutil
import tempfile
from importlib import metadata
from pathlib import Path

import mlflow
from mlflow.entities import LoggedModelOutput
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema

from dragoman.files import link_or_copy_file, read_json, write_json
from dragoman.mlflow_plugin import ARTIFACT_DIRECTORY
from dragoman.models import CONFIG_FILE
from dragoman.params.decode import DecodeParams
from dragoman.tracking import MODEL_DATA_DIRECTORY, SETTINGS_FILE, TRANSLATOR_DIRECTORY
from dragoman.tracking.store import Store

MODEL_NAME = "model"
MLFLOW_TYPES = {str: "string", int: "long", float: "double"}
# MLflow fills in each param that a request leaves out. These sentinels stand for the model's defaults.
UNSET_VALUES = {"string": "", "long": -1, "double": -1.0}


def log_model(store: Store, run_id: str, model_directory: Path, project_root: Path) -> None:
    """Log model_directory as the run's output model, unless the run already has one."""
    client = store.client
    outputs = client.get_run(run_id).outputs
    if outputs and outputs.model_outputs:
        return
    model_id = client.create_logged_model(store.experiment_id, MODEL_NAME, run_id).model_id
    with tempfile.TemporaryDirectory() as scratch_directory:
        data_directory = Path(scratch_directory, MODEL_DATA_DIRECTORY)
        pyfunc_directory = Path(scratch_directory, MODEL_NAME)
        write_json(data_directory / SETTINGS_FILE, {"decoding": read_json(model_directory / CONFIG_FILE)["decoding"]})
        shutil.copytree(model_directory, data_directory / TRANSLATOR_DIRECTORY)
        mlflow.pyfunc.save_model(
            pyfunc_directory,
            loader_module="dragoman.tracking.serving",
            data_path=data_directory,
            mlflow_model=mlflow.models.Model(run_id=run_id, model_id=model_id, signature=build_signature()),
            pip_requirements=[f"dragoman=={metadata.version('dragoman')}"],
        )
        client.log_model_artifacts(model_id, str(pyfunc_directory))
    link_equal_files(project_root / ARTIFACT_DIRECTORY / "models", model_id)
    client.finalize_logged_model(model_id, "READY")
    client.log_outputs(run_id, [LoggedModelOutput(model_id, step=0)])


def link_equal_files(models_directory: Path, model_id: str) -> None:
    """Replace each of the model's files with a hard link to an equal file of another model, if there is one."""
    model_directory = models_directory / model_id
    for file in list((model_directory / "artifacts" / MODEL_DATA_DIRECTORY).rglob("*")):
        for other_file in models_directory.glob(f"*/{file.relative_to(model_directory)}"):
            if other_file != file and filecmp.cmp(other_file, file, shallow=False):
                link_or_copy_file(other_file, file)
                break


def build_signature() -> ModelSignature:
    """Return a signature without an input schema, with which MLflow would keep only a table's first column.

    That column may hold ids instead of text.
    """
    # All `decode` params, because MLflow silently drops any param that the signature lacks.
    types = {name: MLFLOW_TYPES[value_type] for name, value_type in DecodeParams.get_value_types().items()}
    params = ParamSchema(
        [ParamSpec(name, mlflow_type, UNSET_VALUES[mlflow_type]) for name, mlflow_type in types.items()]
    )
    return ModelSignature(None, Schema([ColSpec("string")]), params)


def download_model_data(uri: str) -> Path:
    """Download a model and return its data directory, which is deleted when the process exits."""
    scratch_directory = tempfile.mkdtemp(prefix="dragoman-")
    atexit.register(shutil.rmtree, scratch_directory, ignore_errors=True)
    return Path(mlflow.artifacts.download_artifacts(uri, dst_path=scratch_directory)) / MODEL_DATA_DIRECTORY
