"""Backward compatibility with the models, params and MLflow store of format version 1.

That release wrote the archive from the synthetic sample, in /srv/project. Its second run shares the weights of the
first, and is registered as de-en. Never regenerate the archive.
"""

import shutil
import subprocess
import sys
import tarfile

import pandas as pd
import pytest

from dragoman import Translator
from dragoman.corpus.clean import clean_corpus
from dragoman.decoding.options import Query
from dragoman.files import read_json
from dragoman.params.base import read_mapping
from dragoman.params.schema import Params
from dragoman.text.checks import LOOP
from dragoman.tracking.lookup import RunFinder
from tests.dvc_project import delete_run_permanently, translate_with_uri
from tests.helpers import ROOT


@pytest.fixture(scope="module")
def release_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("release")
    with tarfile.open(ROOT / "tests/data/release-1.tar.xz") as archive:
        archive.extractall(directory)
    return directory


@pytest.fixture(scope="module")
def expected(release_directory):
    return read_json(release_directory / "expected.json")


@pytest.mark.parametrize("name", ["transformer", "lstm-none", "lstm-dot", "lstm-bilinear", "lstm-additive"])
def test_released_model_gives_same_translations(release_directory, expected, name):
    translator = Translator.load(release_directory / "models" / name)
    codec, options = translator.codec, translator.resolve_options({})
    source_ids = codec.tokenizers.source.encode(expected["sources"])
    queries = [Query(ids, options.get_length_limit(len(ids) * max(1, codec.length_ratio))) for ids in source_ids]
    beams = translator.engines.pytorch.search(queries, options)
    assert [codec.tokenizers.target.decode(best.ids) for best, *_ in beams] == expected["models"][name]
    assert_equal_except_corrections(
        translator.translate(expected["sources"], engine="pytorch"), expected["models"][name]
    )


def assert_equal_except_corrections(translations, released_translations):
    """These tiny models loop, and end questions with a full stop. Both are now corrected."""
    comparable = [index for index, text in enumerate(released_translations) if not LOOP.search(text)]
    assert comparable
    for index in comparable:
        assert translations[index].rstrip(".?") == released_translations[index].rstrip(".?")


def test_released_params_give_same_held_out_pairs(release_directory, expected, tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    params = Params.parse(read_mapping(release_directory / "params.yaml"))
    clean_corpus(params.data, params.clean, tmp_path, tmp_path, tmp_path / "clean")
    for split, pairs in expected["held_out"].items():
        assert pd.read_parquet(tmp_path / f"clean/{split}.parquet").to_numpy().tolist() == pairs


def test_relocated_store_opens_and_registered_model_loads_after_run_deletion(release_directory, expected, tmp_path):
    project = shutil.copytree(release_directory, tmp_path / "project")
    run_finder = RunFinder(project)
    for run_id, recorded in expected["runs"].items():
        run = run_finder.find_run(run_id)
        assert (run.data.metrics, run.data.params) == (recorded["metrics"], recorded["params"])
        assert len(run_finder.load_system(run, "valid").texts.hypotheses) == 10
    (first_id, first_run), (_, second_run) = expected["runs"].items()
    translations = translate_with_uri(project, f"runs:/{first_id}/model", expected["sources"])
    assert_equal_except_corrections(translations, first_run["translations"])
    (first_model,) = run_finder.store.client.get_run(first_id).outputs.model_outputs
    delete_run_permanently(project, first_id)
    shutil.rmtree(project / "mlartifacts/models" / first_model.model_id, ignore_errors=True)
    translations = translate_with_uri(project, "models:/de-en/1", expected["sources"])
    assert_equal_except_corrections(translations, second_run["translations"])


def test_released_pipeline_fails_with_upgrade_command(tmp_path):
    """The release's pipeline/__init__.py makes this call before it imports any other name."""
    (tmp_path / "pipeline").mkdir()
    (tmp_path / "pipeline/copied.json").write_text('{"pipeline/support/stage.py": "0"}')
    script = "from dragoman.cli.scaffold import refuse_outdated_pipeline\nfrom dragoman.errors import exit_on_error\n"
    script += "with exit_on_error():\n    refuse_outdated_pipeline()"
    process = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert process.stderr.startswith("Error: ")
    assert "Run `dragoman init .`" in process.stderr
