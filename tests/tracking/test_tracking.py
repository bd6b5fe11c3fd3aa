import os
import re
import shutil
import socket
import subprocess
import sys
import time
import uuid
from dataclasses import replace
from types import SimpleNamespace

import mlflow
import pytest

from dragoman.errors import DragomanError
from dragoman.models.metadata import copy_with_decode_params
from dragoman.params.decode import DecodeParams
from dragoman.stages.track import publish_once
from dragoman.tracking.live import LiveRun, close_abandoned_runs
from dragoman.tracking.lookup import RunFinder
from dragoman.tracking.result import RunResult
from dragoman.tracking.runs import get_git_tags, publish_result
from dragoman.tracking.serving import load_translator_from_uri
from dragoman.tracking.store import Store
from tests.dvc_project import delete_run_permanently, translate_with_uri

CURVES = {"train": [{"step": 20, "loss": 3.0}, {"step": 40, "loss": 2.0}]}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tracking") / "odd %20 name?"
    directory.mkdir()
    (directory / "report.html").write_text("first")
    return directory


@pytest.fixture
def store(root, request, monkeypatch):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", request.node.name)
    return Store.open(root)


@pytest.fixture
def result(root, toy_model_directory):
    params = {
        "train": {"seed": 1},
        "decode": {"beam_size": 4},
        "data": {"train": ["https://me:pw@host/a?key=1"]},
    }
    return RunResult(
        name="de-en",
        weights="abc",
        params=params,
        metrics={"test": {"bleu": 30.0}},
        timings={},
        curves=CURVES,
        tags={},
        datasets={},
        model=toy_model_directory,
        directories=[],
        reports=[root / "report.html"],
    )


def list_runs(store):
    return store.client.search_runs([store.experiment_id])


def list_statuses(store):
    return [run.info.status for run in list_runs(store)]


def wait_for_metrics(store, timeout_seconds=30):
    deadline = time.monotonic() + timeout_seconds
    while not list_runs(store)[0].data.metrics and time.monotonic() < deadline:
        time.sleep(0.05)


def start_live_run(root, params=None, id_file_name=None):
    return LiveRun(root, "de-en", params or {}, root / (id_file_name or uuid.uuid4().hex))


def simulate_training(root):
    """Log CURVES to a new run, finish it with the weights of the `result` fixture, and return its id."""
    with start_live_run(root, {"train": {"seed": 1}}) as live_run:
        for point in CURVES["train"]:
            live_run.log_point("train", point)
        live_run.finish("abc")
    return live_run.id


def test_store_is_created_at_the_default_path_of_mlflow_ui(store, root):
    assert (root / "mlflow.db").stat().st_size
    assert list(root.parent.iterdir()) == [root]


def test_curves_are_logged_during_training(store, root):
    with start_live_run(root) as live_run:
        live_run.log_point("train", CURVES["train"][0])
        assert [(run.info.status, run.data.metrics) for run in list_runs(store)] == [("RUNNING", {"train.loss": 3.0})]


def test_each_result_is_one_run_with_the_curves(store, root, result):
    live_id = simulate_training(root)
    assert [publish_result(store, result, root) for _ in range(2)] == [(live_id, True), (live_id, False)]
    publish_result(store, replace(result, params=result.params | {"decode": {"beam_size": 2}}), root)
    assert sorted(run.data.params["decode.beam_size"] for run in list_runs(store)) == ["2", "4"]
    for run in list_runs(store):
        history = store.client.get_metric_history(run.info.run_id, "train.loss")
        assert [(point.step, point.value) for point in history] == [(20, 3.0), (40, 2.0)]
        assert (run.info.status, run.data.params["data.train"]) == ("FINISHED", '["https://host/a"]')


def test_receipt_skips_mlflow_only_while_the_store_is_unchanged(store, root, result, tmp_path, monkeypatch):
    receipt = tmp_path / "receipt"
    run_id, _ = publish_once(result, root, receipt)
    with monkeypatch.context() as patch:
        patch.delattr(Store, "open")
        assert publish_once(result, root, receipt) == (run_id, False)
    time.sleep(0.05)  # file times are coarse
    store.client.delete_run(run_id)
    assert publish_once(result, root, receipt)[1]
    assert publish_once(replace(result, weights="other"), root, receipt)[1]
    assert len(list_runs(store)) == 2


def test_training_the_same_weights_again_leaves_one_run(store, root, result):
    for _ in range(2):
        simulate_training(root)
        publish_result(store, result, root)
    assert len(list_runs(store)) == 1


def test_a_changed_report_replaces_the_runs_copy(store, root, result, tmp_path):
    run_id, _ = publish_result(store, result, root)
    (root / "report.html").write_text("second")
    assert publish_result(store, result, root) == (run_id, False)
    store.client.download_artifacts(run_id, "report.html", tmp_path)
    assert (tmp_path / "report.html").read_text() == "second"


@pytest.mark.parametrize("experiment", ["dragoman", "Default"])
def test_gc_in_a_copy_preserves_the_original_and_other_models(result, tmp_path, monkeypatch, experiment):
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", experiment)
    original = tmp_path / "original"
    original.mkdir()
    first_id, _ = publish_result(Store.open(original), result, original)
    second_id, _ = publish_result(Store.open(original), replace(result, params={}), original)
    copy = shutil.copytree(original, tmp_path / "copy")
    original_files = sorted(original.rglob("*"))
    delete_run_permanently(copy, first_id)
    assert sorted(original.rglob("*")) == original_files
    assert not (copy / "mlartifacts" / first_id / "artifacts/report.html").exists()

    shutil.rmtree(original)
    assert translate_with_uri(copy, f"runs:/{second_id}/model", ["eins zwei drei."]) == ["one two three."]
    assert publish_result(Store.open(copy), replace(result, params={"other": 1}), copy)[1]


def test_email_addresses_are_masked_in_artifacts(store, root, result, tmp_path):
    (tmp_path / "translations").mkdir()
    (tmp_path / "translations/test.source.txt").write_text("Schreib an anna@example.org.\nDanke.\n")
    with start_live_run(root) as live_run:
        live_run.log_text("source anna&#64;example.org", "training/samples.txt")
        live_run.finish("abc")
    run_id, _ = publish_result(store, replace(result, directories=[tmp_path / "translations"]), root)
    artifacts = root / "mlartifacts" / run_id / "artifacts"
    assert (artifacts / "translations/test.source.txt").read_text() == "Schreib an ✉.\nDanke.\n"
    assert (artifacts / "training/samples.txt").read_text() == "source ✉"


def test_reading_a_store_takes_no_lock(store, root, result):
    publish_result(store, result, root)
    (root / "mlflow.db.lock").unlink(missing_ok=True)
    modification_time = root.stat().st_mtime_ns
    assert len(RunFinder(root).runs) == 1
    assert root.stat().st_mtime_ns == modification_time


def test_a_run_records_whether_its_code_was_committed(tmp_path):
    (tmp_path / "stage.py").write_text("a = 1")
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for arguments in (["init"], ["add", "."], [*identity, "commit", "-m", "Test"]):
        subprocess.run(["git", *arguments], cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "params.yaml").touch()
    assert get_git_tags(tmp_path)["mlflow.source.git.dirty"] == "false"
    (tmp_path / "stage.py").write_text("a = 2")
    assert get_git_tags(tmp_path)["mlflow.source.git.dirty"] == "true"


def test_an_unresponsive_server_is_reported_and_times_out(tmp_path, monkeypatch, capsys):
    timeout_seconds = int(os.environ["MLFLOW_HTTP_REQUEST_TIMEOUT"])
    attempt_count = 1 + int(os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"])
    assert timeout_seconds * attempt_count <= 30
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_TIMEOUT", "1")
    with socket.create_server(("127.0.0.1", 0)) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.getsockname()[1]}")
        assert not start_live_run(tmp_path).is_store_available
    assert re.search("Connecting to MLflow at http://127.*\n.*training continues", capsys.readouterr().err)


@pytest.mark.parametrize(("error", "status"), [(ValueError, "FAILED"), (SystemExit, "KILLED")])
def test_an_exception_sets_the_run_status(store, root, error, status):
    with pytest.raises(error), start_live_run(root):
        raise error
    assert list_statuses(store) == [status]


def test_a_deleted_experiment_is_restored_without_its_runs(store, root):
    simulate_training(root)
    store.client.delete_experiment(store.experiment_id)
    assert list_runs(Store.open(root)) == []
    simulate_training(root)
    assert len(list_runs(store)) == 1


def test_training_continues_when_the_server_is_down(root, monkeypatch, capsys):
    with socket.socket() as bound_socket:  # it never listens, so connections are refused
        bound_socket.bind(("127.0.0.1", 0))
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{bound_socket.getsockname()[1]}")
        monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        with start_live_run(root) as live_run:
            live_run.log_point("train", CURVES["train"][0])
            live_run.finish("abc")
    assert capsys.readouterr().err.count("training continues without live curves") == 1


def test_a_run_is_closed_as_killed_only_after_its_process_exits(store, root):
    imports = "import sys; from pathlib import Path; from dragoman.tracking.live import LiveRun"
    script = f"{imports}; run = LiveRun(Path(sys.argv[1]), 'x', {{}}, Path(sys.argv[1], 'id'))"
    command = [sys.executable, "-c", f"{script}; print(flush=True); input()", root]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        close_abandoned_runs(store, root)
        assert list_statuses(store) == ["RUNNING"]
        process.kill()
    close_abandoned_runs(store, root)
    assert list_statuses(store) == ["KILLED"]


def test_system_metrics_and_samples_are_logged_during_training(store, root, monkeypatch):
    monkeypatch.setenv("MLFLOW_SYSTEM_METRICS_SAMPLING_INTERVAL", "0.05")
    with start_live_run(root) as live_run:
        live_run.log_text("one two", "training/samples.txt")
        artifacts = store.client.list_artifacts(live_run.id, "training")
        assert [artifact.path for artifact in artifacts] == ["training/samples.txt"]
        wait_for_metrics(store)
        assert "system/cpu_utilization_percentage" in list_runs(store)[0].data.metrics
        live_run.finish("abc")


def test_system_metrics_include_the_gpus_memory_and_utilisation(store, root, monkeypatch):
    monkeypatch.setenv("MLFLOW_SYSTEM_METRICS_SAMPLING_INTERVAL", "0.05")
    return_values = {
        "nvmlInit": None,
        "nvmlDeviceGetCount": 1,
        "nvmlDeviceGetHandleByIndex": 0,
        "nvmlDeviceGetMemoryInfo": SimpleNamespace(used=2e9, total=8e9),
        "nvmlDeviceGetUtilizationRates": SimpleNamespace(gpu=93),
        "nvmlDeviceGetPowerUsage": 1,
        "nvmlDeviceGetEnforcedPowerLimit": 2,
    }
    for name, value in return_values.items():
        monkeypatch.setattr(f"pynvml.{name}", lambda *_, value=value: value)
    with start_live_run(root) as live_run:
        wait_for_metrics(store)
        live_run.finish("abc")
    expected = {"system/gpu_0_memory_usage_megabytes": 2000, "system/gpu_0_utilization_percentage": 93}
    assert list_runs(store)[0].data.metrics.items() >= expected.items()


def test_runs_with_equal_weights_store_them_once_and_keep_separate_defaults(result, tmp_path, monkeypatch):
    root = tmp_path / "my project"
    root.mkdir()
    store = Store.open(root)
    copy_with_decode_params(result.model, tmp_path / "greedy", DecodeParams(beam_size=1).model_dump())
    first_id, _ = publish_result(store, result, root)
    second_id, _ = publish_result(store, replace(result, params={}, model=tmp_path / "greedy"), root)
    assert [file.stat().st_nlink for file in root.rglob("*.safetensors")] == [2, 2]

    # `set_tracking_uri` sets both, and they must not outlast this test.
    monkeypatch.setattr("mlflow.tracking._tracking_service.utils._tracking_uri", None)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.client.tracking_uri)
    mlflow.register_model(f"runs:/{second_id}/model", "numbers")
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    root = root.rename(tmp_path / "moved")
    for uri, beam_size in {f"runs:/{first_id[:8]}/model": 4, "models:/numbers/1": 1}.items():
        assert load_translator_from_uri(uri, root, None, False).defaults.beam_size == beam_size
        model = mlflow.pyfunc.load_model(uri.replace(first_id[:8], first_id))
        assert model.predict(["eins zwei drei.", ""], {"beam_size": 2}) == ["one two three.", ""]
    with pytest.raises(DragomanError, match="cannot download the model"):
        load_translator_from_uri(f"runs:/{'0' * 32}/model", root, None, False)


def test_resumed_training_reuses_its_run_and_logs_no_point_twice(store, root):
    points = [{"step": step, "epoch": step / 10} for step in (20, 40)]
    with pytest.raises(SystemExit), start_live_run(root, id_file_name="resumed") as live_run:  # noqa: PT012
        live_run.log_point("train", points[0])
        raise SystemExit
    with start_live_run(root, id_file_name="resumed") as live_run:
        assert list_statuses(store) == ["RUNNING"]
        for point in points:
            live_run.log_point("train", point)
        live_run.finish("abc")
    assert [point.step for point in store.client.get_metric_history(live_run.id, "train.epoch")] == [20, 40]


def test_an_interrupted_publication_is_completed_in_the_same_run(store, root, result, monkeypatch):
    with monkeypatch.context() as patch:
        patch.delattr("dragoman.tracking.runs.log_model")
        with pytest.raises(NameError):
            publish_result(store, result, root)
    run_id, _ = publish_result(store, result, root)
    assert list_statuses(store) == ["FINISHED"]
    assert len(store.client.get_metric_history(run_id, "train.loss")) == 2
