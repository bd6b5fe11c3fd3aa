"""Sweeps, DVC's queue, comparisons, servers and the browser, on a corpus that git ignores."""

import json
import os
import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from playwright.sync_api import sync_playwright

from dragoman import Translator
from tests.dvc_project import SMALL_MODEL_OVERRIDES, Project, find_free_port, read_until
from tests.helpers import generate_number_pairs, write_pairs

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    data = "data.train=.dragoman/numbers.tsv", "data.valid=20", "data.test=20"
    root = tmp_path_factory.mktemp("experiments") / "my project"
    project = Project(root, "sample", *data, *SMALL_MODEL_OVERRIDES, "train.steps=40")
    (project.root / ".dragoman").mkdir()
    write_pairs(project.root / ".dragoman/numbers.tsv", generate_number_pairs(300))
    project.repro()
    return project


def test_beam_size_sweep_does_not_retrain_and_continues_after_failure(project):
    original_contents = [(project.root / name).read_bytes() for name in ("params.yaml", "dvc.lock")]
    log = project.run("dragoman", "sweep", "decode.beam_size=1,0,2,3", succeeds=False)
    assert "Running stage 'train'" not in log
    assert [(project.root / name).read_bytes() for name in ("params.yaml", "dvc.lock")] == original_contents
    runs = {run.data.params["decode.beam_size"]: run for run in project.list_runs()}
    assert sorted(runs) == ["1", "2", "3", "4"]
    rows = re.findall(r"(?m)^(\d) +([\d.]+) ± ", log.rpartition("valid chrF")[2])
    printed_scores = {size: float(bleu) for size, bleu in rows}
    assert printed_scores == {size: runs[size].data.metrics["valid.bleu"] for size in "123"}
    assert rows == sorted(rows, key=lambda row: -float(row[1]))
    assert "Failed: decode.beam_size=0" in log

    valid_comparison = project.run("dragoman", "compare")
    assert re.search(r"decode\.beam_size +2 +3\n", valid_comparison)
    assert "On valid" in valid_comparison
    reference_path = "reports/translations/test.reference.txt"
    run_id_prefix = runs["4"].info.run_id[:8]
    test_comparison = project.run(
        "dragoman", "compare", "beam_size=1", run_id_prefix, reference_path, "--split", "test"
    )
    assert f"{runs['1'].data.metrics['test.bleu']:.2f} ± " in test_comparison
    assert "100.00" in test_comparison
    assert "Add --split test" in project.run("dragoman", "compare", "beam_size=4", reference_path, succeeds=False)


def test_sweep_ignores_concurrent_edits_and_adopt_changes_only_params(project):
    process = project.start("dragoman", "sweep", "decode.length_penalty=0.5,0.7")
    read_until(process, "Running stage 'decode'")
    with project.edit_temporarily("params.yaml", "beam_size: 4", "beam_size: 7"):
        log = process.communicate()[0]
    assert process.returncode == 0, log
    assert [run.data.params["decode.beam_size"] for run in project.list_runs()[:2]] == ["4", "4"]

    (experiment,) = re.findall(r"(?m)^0\.7 .* (\S+)$", log)
    tracked_file = "data/sample/synthetic-de-en.tsv"
    with (
        project.edit_temporarily(tracked_file, "\n", "\nNeu.\tNew.\n"),
        project.edit_temporarily("params.yaml", "seed: 1", "seed: 3"),
    ):
        project.run("dragoman", "adopt", experiment)
        assert "Neu." in (project.root / tracked_file).read_text()
        assert "length_penalty: 0.7" in (project.root / "params.yaml").read_text()
        assert "seed: 3" in (project.root / "params.yaml.bak").read_text()


def test_sweep_works_in_non_ascii_path(tmp_path):
    project = Project(
        tmp_path / "projèct", "sample", "data.valid=5", "data.test=5", *SMALL_MODEL_OVERRIDES, "train.steps=2"
    )
    assert "Ranked by BLEU" in project.run("dragoman", "sweep", "decode.beam_size=1")


def test_queued_experiment_logs_to_project_store(project):
    project.run("dvc", "exp", "run", "--queue", "-S", "train.seed=2", "--name", "second-seed")
    project.run("dvc", "exp", "run", "--run-all")
    (run,) = (run for run in project.list_runs() if run.data.params["train.seed"] == "2")
    assert (run.data.tags["dvc.experiment"], run.info.status) == ("second-seed", "FINISHED")
    assert (project.root / "mlartifacts" / run.info.run_id / "artifacts/evaluation.html").exists()
    assert "Over 2 seeds" in project.run("dragoman", "compare", run.info.run_id, project.list_runs()[-1].info.run_id)


def test_next_repro_publishes_result_after_server_outage(project, tmp_path, monkeypatch):
    port = find_free_port()
    monkeypatch.setitem(project.environment, "MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
    with project.edit_temporarily("params.yaml", "steps: 40", "steps: 41"):
        log = project.run("dvc", "repro", succeeds=False)
        assert "training continues" in log
        assert "the next `dvc repro` will publish" in log
        store_options = [
            "--backend-store-uri",
            f"sqlite:///{tmp_path}/server.db",
            "--artifacts-destination",
            tmp_path / "artifacts",
        ]
        with project.run_server("mlflow", "server", *store_options, "--workers", "1", port=port):
            assert project.repro() == project.repro() == {"check", "track"}
            monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
            (run,) = project.list_runs()
            assert run.data.metrics["test.bleu"] == project.read_json("reports/metrics.json")["test"]["bleu"]
            assert list((tmp_path / "artifacts").rglob("evaluation.html"))
            command = "dragoman", "translate", "eins zwei drei."
            assert project.run(*command, "--model", f"runs:/{run.info.run_id}/model") == project.run(*command)


def test_served_model_handles_concurrent_requests_and_rejects_malformed_ones(project):
    with project.edit_temporarily("params.yaml", "beam_size: 4", "beam_size: 5"):
        project.repro()
    (run_id,) = re.findall(r"MLflow run (\w+)", project.log)
    sentences = [source for source, _ in generate_number_pairs(40)]
    expected = Translator.load(project.root / "models/translator").translate(sentences)
    model_uri = f"runs:/{run_id}/model"
    with project.run_server("mlflow", "models", "serve", "-m", model_uri, "--env-manager", "local") as url:

        def post_request(body):
            return requests.post(f"{url}/invocations", body, headers={"Content-Type": "application/json"})

        for malformed_body in [
            "{",
            "[]",
            '{"inputs": ["a", null]}',
            '{"sentences": ["a"]}',
            '{"inputs": ["a"], "params": {"beam_size": 0}}',
            '{"inputs": ["a"], "params": {"n_best": 2}}',
            '{"inputs": ["a"], "params": {"top_k": 2, "method": "beam"}}',
            '{"inputs": [["a", "b"], ["c", "d"]]}',
            '{"dataframe_records": [{"id": "a17", "body": "a"}]}',
            json.dumps({"inputs": ["eins zwei."] * 10_000}),
        ]:
            assert post_request(malformed_body).status_code == 400, malformed_body
        for body in [
            {"inputs": [sentences[:3]]},
            {"inputs": [[sentence] for sentence in sentences[:3]]},
            {"inputs": {"text": sentences[:3]}},
            {"instances": sentences[:3]},
            {"inputs": [{"id": "a17", "text": sentence} for sentence in sentences[:3]]},
            {"dataframe_records": [{"id": "a17", "text": sentence} for sentence in sentences[:3]]},
        ]:
            assert post_request(json.dumps(body)).json() == {"predictions": expected[:3]}, body
        response = post_request(json.dumps({"inputs": sentences[:1], "params": {"max_length": 1}}))
        (truncated,) = response.json()["predictions"]
        assert 0 < len(truncated) < len(expected[0])
        with ThreadPoolExecutor(8) as pool:
            responses = pool.map(post_request, [json.dumps({"inputs": [sentence, ""]}) for sentence in sentences])
        assert [response.json()["predictions"] for response in responses] == [[text, ""] for text in expected]

        with ThreadPoolExecutor(1) as pool:
            long_body = json.dumps({"inputs": ["eins zwei."] * 9000, "params": {"beam_size": 20}})
            long_request = pool.submit(post_request, long_body)
            response_count = 0
            while post_request(json.dumps({"inputs": sentences[:1]})).ok and not long_request.done():
                response_count += 1
        assert long_request.result().ok
        assert response_count > 10  # if the long request blocked them, only those sent before it arrived would count


def test_reports_escape_text_and_render_offline_in_browser(project):
    browser_path = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not browser_path and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    special_texts = ["<script>alert(1)</script>", "=1+1", "यह मेरा घर है। 你好", "W" * 200]
    write_pairs(project.root / "odd.tsv", [(f"eins {text}", text) for text in special_texts])
    with project.edit_temporarily("params.yaml", "test_sets: {}", "test_sets: {odd: odd.tsv}"):
        project.repro()
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser_path).new_page(offline=True)
        events = []
        for event_type in ("dialog", "pageerror", "console"):
            page.on(event_type, lambda event: events.append(event))
        page.on("request", lambda request: request.is_navigation_request() or events.append(request))
        for name, chart_count in (("corpus", 4), ("evaluation", 2)):
            page.goto((project.root / f"reports/{name}.html").as_uri())
            heights = [chart.bounding_box()["height"] for chart in page.locator("svg").all()]
            assert len(heights) == chart_count
            assert min(heights) > 200
        page.get_by_text("odd", exact=True).last.click()
        assert set(special_texts) <= set(page.locator(".sentence td:visible").all_inner_texts())
        assert page.locator(".map td").first.is_visible()
        for width in (1200, 400):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert events == []
