"""Resolves the artifact locations `dragoman:/...` against the directory of the store that holds them.

MLflow's default locations are absolute paths, so `mlflow gc` in a copy of a project would delete the original's files.
MLflow loads this module through an entry point whenever it is imported, so it imports nothing else of Dragoman.
"""

import os
from pathlib import Path
from urllib.parse import unquote, urlsplit

lazy import mlflow
lazy from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository

ARTIFACT_DIRECTORY = "mlartifacts"
ARTIFACT_ROOT_URI = f"dragoman:/{ARTIFACT_DIRECTORY}"
SQLITE_PREFIX = "sqlite:///"


def open_repository(
    artifact_uri: str, tracking_uri: str | None = None, registry_uri: str | None = None
) -> LocalArtifactRepository:
    """Return the repository for artifact_uri, which must be inside the project's artifact directory."""
    tracking_uri = tracking_uri or mlflow.get_tracking_uri()
    if tracking_uri.startswith(SQLITE_PREFIX):
        store_file = Path(unquote(tracking_uri.removeprefix(SQLITE_PREFIX).partition("?")[0]))
        project_root = store_file.resolve().parent
    else:  # a client of a server on the project's store
        project_root = Path(os.environ.get("DRAGOMAN_PROJECT", ".")).resolve()
    artifact_root = project_root / ARTIFACT_DIRECTORY
    directory = project_root / unquote(urlsplit(artifact_uri).path).lstrip("/")
    if not Path(os.path.normpath(directory)).is_relative_to(artifact_root):
        raise mlflow.MlflowException.invalid_parameter_value(
            f"artifact_uri={artifact_uri!r} is outside {artifact_root}"
        )
    return LocalArtifactRepository(directory.as_uri(), tracking_uri, registry_uri)
