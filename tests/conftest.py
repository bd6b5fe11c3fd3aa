"""Isolates the tests from the environment, and provides the toy task and a model trained on it."""

import os
import tempfile

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=60,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")

# A developer's environment variables must not point the tests at a real project, store or mirror.
for name in list(os.environ):
    if name.startswith(("DVC_", "DRAGOMAN_", "MLFLOW_")):
        del os.environ[name]
os.environ["DRAGOMAN_DEVICE"] = "cpu"
IMPORTED_MODELS = tempfile.TemporaryDirectory()
os.environ["HF_ASSETS_CACHE"] = IMPORTED_MODELS.name
os.environ["no_proxy"] = "127.0.0.1"

import dragoman.tracking  # noqa: E402, F401  (turns MLflow's telemetry off before any test imports it)


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    from tests.helpers import ToyTask

    return ToyTask(tmp_path_factory.mktemp("toy"), augmented_pair_count=300)


@pytest.fixture(scope="session")
def toy_model_directory(toy, tmp_path_factory):
    """Return the directory of an exported model that was trained on the toy task."""
    from dragoman.models import CTRANSLATE2_DIRECTORY
    from dragoman.models.export import convert_model
    from dragoman.models.metadata import copy_with_decode_params
    from dragoman.params.decode import DecodeParams

    model, _ = toy.train(steps=400)
    converted_directory = tmp_path_factory.mktemp("model")
    convert_model(model, converted_directory / CTRANSLATE2_DIRECTORY)
    model.save(converted_directory)
    exported_directory = tmp_path_factory.mktemp("exported")
    copy_with_decode_params(converted_directory, exported_directory, DecodeParams().model_dump())
    return exported_directory
