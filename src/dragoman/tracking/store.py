"""Opens the MLflow store, which is the project's SQLite file or MLFLOW_TRACKING_URI, and migrates an older one."""

import contextlib
import os
import shutil
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import Self
from urllib.parse import quote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Run, ViewType

from dragoman.errors import DragomanError, get_first_line
from dragoman.files import link_or_copy_file, read_json, replace_atomically, write_json
from dragoman.locations import remove_secrets
from dragoman.mlflow_plugin import ARTIFACT_DIRECTORY, ARTIFACT_ROOT_URI
from dragoman.tracking import MODEL_DATA_DIRECTORY, SETTINGS_FILE, STORE_FILE, TRANSLATOR_DIRECTORY

DEFAULT_EXPERIMENT_NAME = "dragoman"
MAX_SEARCH_RESULTS = 50_000  # MLflow's limit
SQLITE_TIMEOUT_SECONDS = 30
MAX_ERROR_LENGTH = 300
# Each table and column of MLflow's database that holds artifact locations
ARTIFACT_COLUMNS = [
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
]


@dataclass(frozen=True)
class Store:
    """An MLflow client and the experiment that holds the project's runs."""

    client: MlflowClient
    experiment_id: str

    @classmethod
    def open(cls, root: Path) -> Self:
        """Connect to the store of the project in `root`, and create or restore the experiment if necessary."""
        is_remote = bool(os.environ.get("MLFLOW_TRACKING_URI"))
        client = MlflowClient(resolve_tracking_uri(root))
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or DEFAULT_EXPERIMENT_NAME
        experiment = client.get_experiment_by_name(name)
        if not experiment:
            artifact_location = None if is_remote else ARTIFACT_ROOT_URI
            # The tag makes the UI open on the runs, not on its view for language models.
            tags = {"mlflow.experimentKind": "custom_model_development"}
            return cls(client, client.create_experiment(name, artifact_location, tags))
        if experiment.lifecycle_stage == "deleted":  # a deleted experiment still reserves its name
            deleted_runs = client.search_runs([experiment.experiment_id], run_view_type=ViewType.DELETED_ONLY)
            client.restore_experiment(experiment.experiment_id)
            for run in deleted_runs:
                client.delete_run(run.info.run_id)
        return cls(client, experiment.experiment_id)

    def search_runs(self, query: str) -> list[Run]:
        """Return the runs that match an MLflow filter string, the latest first."""
        return list(self.client.search_runs([self.experiment_id], query, max_results=MAX_SEARCH_RESULTS))

    def find_runs_by_tag(self, tag: str, value: str) -> list[Run]:
        return self.search_runs(f"tags.`{tag}` = '{value}'")


def describe_error(error: Exception) -> str:
    """Return a short message without credentials. MLflow's can be pages long, and can quote a URI's password."""
    return remove_secrets(get_first_line(error))[:MAX_ERROR_LENGTH]


def resolve_tracking_uri(root: Path | None) -> str:
    """Return MLFLOW_TRACKING_URI if it is set, or else the URI of the store of the project in `root`."""
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    if root:
        return ensure_project_store(root)
    raise DragomanError("No MLflow store was found. Change to the project directory, or set MLFLOW_TRACKING_URI.")


def ensure_project_store(root: Path) -> str:
    """Create or migrate the project's store if necessary, and return its URI."""
    store_file = root / STORE_FILE
    # A read-only store is not migrated, and is read through its absolute locations.
    if not store_file.exists() or (os.access(root, os.W_OK) and find_absolute_locations(store_file)):
        with FileLock(f"{store_file}.lock"):
            if store_file.exists():
                migrate_store(store_file)
            else:
                # An interruption while MLflow creates its tables would leave a corrupt store.
                with replace_atomically(store_file) as temporary_file:
                    MlflowClient(build_sqlite_uri(temporary_file)).search_experiments()
                    migrate_store(temporary_file)
    return build_sqlite_uri(store_file)


def build_sqlite_uri(path: Path) -> str:
    # Unquoted, a `%` or `?` in the path would open another file.
    return f"sqlite:///{quote(path.resolve().as_posix(), safe='/: ')}"


def find_absolute_locations(store_file: Path) -> list[str]:
    """Return the experiments' artifact locations that are absolute `file:` URIs of an artifact directory."""
    with contextlib.closing(sqlite3.connect(store_file, timeout=SQLITE_TIMEOUT_SECONDS)) as database:
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE ?"
        return [location for (location,) in database.execute(query, (f"file:%/{ARTIFACT_DIRECTORY}",))]


def migrate_store(store_file: Path) -> None:
    """Make each model self-contained, and replace absolute artifact locations with ARTIFACT_ROOT_URI.

    The locations are rewritten last, so that an interrupted migration runs again. MLflow has no API that changes them.
    """
    locations = find_absolute_locations(store_file)
    link_shared_model_files(store_file.parent / ARTIFACT_DIRECTORY / "models")
    with contextlib.closing(sqlite3.connect(store_file, timeout=SQLITE_TIMEOUT_SECONDS)) as database, database:
        # MLflow creates the experiment Default with a different absolute location.
        is_unused = "experiment_id = 0 AND NOT EXISTS (SELECT 1 FROM runs WHERE experiment_id = 0)"
        database.execute(f"UPDATE experiments SET artifact_location = ? WHERE {is_unused}", (ARTIFACT_ROOT_URI,))
        for location in locations:
            for table, column in ARTIFACT_COLUMNS:
                statement = (
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE instr({column}, :old) = 1"
                )
                database.execute(statement, {"old": location, "new": ARTIFACT_ROOT_URI})


def link_shared_model_files(models_directory: Path) -> None:
    """Hard-link or copy the translator into each model whose `files_in` setting names another model that holds it."""
    for settings_file in models_directory.glob(f"*/artifacts/{MODEL_DATA_DIRECTORY}/{SETTINGS_FILE}"):
        settings = read_json(settings_file)
        holder_uri = settings.get("files_in")
        if not holder_uri:
            continue
        holder_id = holder_uri.removeprefix("models:/")
        source = models_directory / holder_id / "artifacts" / MODEL_DATA_DIRECTORY / TRANSLATOR_DIRECTORY
        if source.is_dir():
            destination = settings_file.with_name(TRANSLATOR_DIRECTORY)
            shutil.copytree(source, destination, copy_function=link_or_copy_file, dirs_exist_ok=True)
            with replace_atomically(settings_file) as temporary_file:
                write_json(temporary_file, settings | {"files_in": None})
