"""End-to-end tests with the real DVC, MLflow and Lightning. They share one project, which each test restores."""

import json
import os
import re
import shutil
from contextlib import ExitStack

import lxml.html
import pytest
import requests

from dragoman import Translator
from dragoman.corpus.tables import read_pairs
from dragoman.files import read_json, read_lines, write_lines
from dragoman.text.checks import CHECKS
from dragoman.tracking.store import Store
from tests.dvc_project import SMALL_MODEL_OVERRIDES, Project, list_process_tree, read_until, terminate_after_validation
from tests.helpers import generate_number_pairs, write_pairs

ALWAYS_RUN_STAGES = {"check", "track"}
DECODE_DEPENDENT_STAGES = {"export", "decode", "evaluate", "report"}
TRANSLATING_STAGES = {"decode", "probe", "evaluate"}  # the last for a baseline that is a model
CLEAN_DEPENDENT_STAGES = {
    "clean",
    "vocabulary",
    "test_sets",
    "profile",
    "train",
    "convert",
    "probe",
} | DECODE_DEPENDENT_STAGES
SAMPLE_PATH = "data/sample/synthetic-de-en.tsv"


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("pipeline")
    external_corpus = write_pairs(directory / "more pairs.tsv", generate_number_pairs(20))
    data = [f"data.train={json.dumps([SAMPLE_PATH, external_corpus])}", "data.valid=20", "data.test=30"]
    project = Project(directory / "my project", "sample", *data, *SMALL_MODEL_OVERRIDES, "train.steps=100")
    project.first_stages, project.first_log = project.repro(), project.log
    project.metrics = (project.root / "reports/metrics.json").read_bytes()
    return project


@pytest.fixture(autouse=True)
def restore_lock_file(project):
    lock = (project.root / "dvc.lock").read_bytes()
    yield
    if (project.root / "dvc.lock").read_bytes() != lock:
        (project.root / "dvc.lock").write_bytes(lock)
        (project.root / "reports/metrics.json").write_bytes(project.metrics)
        project.run("dvc", "checkout", "--force")


def test_first_repro_logs_one_complete_mlflow_run(project):
    assert project.first_stages == ALWAYS_RUN_STAGES | CLEAN_DEPENDENT_STAGES | {"download"}
    (run,) = project.list_runs()
    assert run.info.status == "FINISHED"
    assert run.data.metrics["test.bleu"] == project.read_json("reports/metrics.json")["test"]["bleu"] > 0
    expected_params = {
        "decode.beam_size": "4",
        "model.size": "auto",
        "resolved.model.feed_forward": "256",
        "clean.lowercase": "false",
    }
    assert run.data.params.items() >= expected_params.items()
    assert run.data.tags["mlflow.source.git.commit"] == project.run("git", "rev-parse", "HEAD").strip()
    assert len(run.data.tags["data.sha256"]) == 64
    artifacts = {artifact.path for artifact in Store.open(project.root).client.list_artifacts(run.info.run_id)}
    assert artifacts >= {"translations", "training", "corpus.html", "evaluation.json", "evaluation.html"}
    dataset_names = {dataset_input.dataset.name for dataset_input in run.inputs.dataset_inputs}
    assert dataset_names == {"synthetic-de-en+ de-en", "valid", "test"}


def test_log_is_plain_text_and_sample_scores_are_labelled_synthetic(project):
    assert "\x1b" not in project.first_log
    assert project.first_log.index("stage 'train'") < project.first_log.index("stage 'profile'")
    assert "Warning" not in project.first_log
    assert "leaked" not in project.first_log
    assert not re.search("(?i)back-transl|monolingual|teacher|distil", project.first_log)
    assert "synthetic" in next(line for line in project.first_log.splitlines() if line.startswith("test "))
    assert "synthetic" in project.run("dvc", "metrics", "show")
    assert "synthetic" in project.list_runs()[0].info.run_name


def test_sacrebleu_command_gives_same_scores_on_raw_references(project):
    reference_path = "reports/translations/test.reference.txt"
    hypothesis_path = "reports/translations/test.hypothesis.txt"
    output = project.run("sacrebleu", reference_path, "-i", hypothesis_path, "-m", "bleu", "chrf", "-w", "2")
    scores = json.loads(output)
    metrics = project.read_json("reports/metrics.json")["test"]
    assert [score["score"] for score in scores] == [metrics["bleu"], metrics["chrf"]]
    signatures = project.read_json("reports/evaluation.json")["sets"]["test"]["signatures"]
    assert [score["signature"] for score in scores] == list(signatures.values())
    raw_targets = {line.split("\t")[1] for line in read_lines(project.root / SAMPLE_PATH)}
    raw_targets |= {target for _, target in generate_number_pairs(20)}
    assert set(read_lines(project.root / reference_path)) <= raw_targets


def test_flags_are_counted_and_the_report_shows_robustness(project):
    flags = project.read_json("reports/metrics.json")["test"]["flags"]
    assert tuple(flags) == CHECKS
    assert {check: project.list_runs()[-1].data.metrics[f"test.flags.{check}"] for check in CHECKS} == flags
    page = lxml.html.parse(project.root / "reports/evaluation.html")
    (bleu_in_capitals,) = page.xpath("//tr[td='In capitals']/td[3]/text()")
    assert (
        float(bleu_in_capitals)
        == project.read_json("reports/probe/robustness.json")["variants"]["capitals"]["bleu"]
        > 0
    )


def test_dvc_plots_draws_both_curves(project):
    plots = json.loads(project.run("dvc", "plots", "show", "--json"))
    assert list(plots) == ["data"]
    assert len(plots["data"]) == 2


def test_repro_without_changes_reruns_no_cached_stage(project):
    run_count = len(project.list_runs())
    project.environment["DRAGOMAN_MIRROR"] = "elsewhere"
    os.utime(project.root / SAMPLE_PATH)
    assert project.repro() == ALWAYS_RUN_STAGES
    assert len(project.list_runs()) == run_count


def test_decode_param_change_reruns_dependent_stages_and_revert_restores_outputs(project):
    original_metrics = project.read_json("reports/metrics.json")
    with project.edit_temporarily("params.yaml", "beam_size: 4", "beam_size: 1"):
        assert project.repro() == ALWAYS_RUN_STAGES | DECODE_DEPENDENT_STAGES
    assert project.repro() == ALWAYS_RUN_STAGES | {"export"}  # DVC never restores an output with `persist: true`
    assert project.read_json("reports/metrics.json") == original_metrics
    runs = [run for run in project.list_runs() if "test.bleu" in run.data.metrics]
    assert sorted(run.data.params["decode.beam_size"] for run in runs) == ["1", "4"]
    assert runs[0].data.params.keys() == runs[1].data.params.keys()
    assert runs[0].info.run_name == f"beam_size=1 {runs[1].info.run_name}"
    assert all("train.tokens_per_second" in run.data.metrics for run in runs)


@pytest.mark.parametrize(
    ("path", "old", "new", "stages"),
    [
        ("params.yaml", "lowercase: false", "lowercase: true", {"clean"}),
        (SAMPLE_PATH, "Tom", "Tim", {"clean"}),
        ("../more pairs.tsv", "one", "two", {"clean"}),
        ("params.yaml", "dropout: auto", "dropout: 0.2", {"train"}),
        ("params.yaml", "label_smoothing: 0.1", "label_smoothing: 0.2", {"train"}),
        ("params.yaml", "test_sets: {}", f"test_sets: {{news: {SAMPLE_PATH}}}", {"test_sets", "evaluate"}),
        ("params.yaml", "baselines: {}", f"baselines: [{SAMPLE_PATH}]", {"evaluate"}),
    ],
)
def test_param_or_file_edit_invalidates_only_dependent_stages(project, path, old, new, stages):
    with project.edit_temporarily(path, old, new):
        assert project.list_outdated_stages() == stages


@pytest.mark.parametrize(
    ("modules", "stages"),
    [
        (["corpus/filters"], {"clean", "test_sets"}),
        (["formats/tmx"], {"clean", "test_sets", *TRANSLATING_STAGES}),  # a translator can read a glossary
        (["models/transformer"], {"train", "convert", *TRANSLATING_STAGES}),
        (["training/optimiser", "stages/train"], {"train"}),
        (["params/decode", "decoding/translator", "decoding/ctranslate2_engine"], {"export", *TRANSLATING_STAGES}),
        (["evaluation/scorer", "reports/charts"], {"evaluate", "report", "profile"}),
        (["tracking/runs", "project/runner", "cli/app", "console", "stages/synthesis"], set()),
    ],
)
def test_code_edit_invalidates_only_dependent_stages(project, modules, stages):
    with ExitStack() as edits:
        for module in modules:
            path = f"src/dragoman/{module}.py"
            edits.enter_context(project.edit_temporarily(path, '"""\n\n', '"""\n\nEDITED = True\n'))
        assert project.list_outdated_stages() == stages


def test_report_template_edit_does_not_retrain(project):
    with project.edit_temporarily("src/dragoman/reports/corpus.html.jinja", "<h2>Filters", "<h2>The filters"):
        assert project.repro() == ALWAYS_RUN_STAGES | {"profile"}


def test_extra_test_sets_references_and_baselines_are_tracked_without_retraining(project):
    train_sources, _ = read_pairs(project.root / "data/clean/train.parquet")
    news_pairs = [(train_sources[0].upper(), "Something else"), ("Ein neuer Satz.", "A new sentence.")]
    write_pairs(project.root / "news.tsv", news_pairs)
    write_lines(project.root / "second.en", ["Anything", "A fresh sentence."])
    references = read_lines(project.root / "reports/translations/test.reference.txt")
    (project.root / "online.en").write_bytes("\r\n".join(references).encode("utf-8-sig"))
    with (
        project.edit_temporarily("params.yaml", "test_sets: {}", "test_sets: {news: news.tsv}"),
        project.edit_temporarily("params.yaml", "references: {}", "references: {news: second.en}"),
        project.edit_temporarily("params.yaml", "baselines: {}", "baselines: [online.en]"),
    ):
        assert project.repro() == ALWAYS_RUN_STAGES | {"test_sets", "probe"} | DECODE_DEPENDENT_STAGES
        sets = project.read_json("reports/evaluation.json")["sets"]
        assert sets["news"]["overlap"] == 1
        assert sets["news"]["signatures"]["bleu"].startswith("nrefs:2")
        assert sets["test"]["baselines"]["online"].items() >= {"bleu": 100, "bleu_1": 100, "p_value": 0.001}.items()
        assert project.list_runs()[0].data.metrics["test.baselines.online.bleu"] == 100
        write_lines(project.root / "online.en", references[:-1])
        assert "online.en has 29 lines, but" in project.run("dvc", "repro", succeeds=False)
    project.run("dvc", "checkout", "--force")


def test_fine_tuning_inherits_text_settings_and_shape_and_rejects_stage_output_as_start(project):
    with project.edit_temporarily("params.yaml", "init_from: null", "init_from: models/translator"):
        assert "cp -r models/translator models/start" in project.run("dvc", "repro", succeeds=False)
    start_directory = shutil.copytree(project.root / "models/translator", project.root / "models/start")
    initial_loss = project.read_json("reports/training/summary.json")["curves"]["train"][0]["loss"]
    with (
        project.edit_temporarily("params.yaml", "init_from: null", "init_from: models/start"),
        project.edit_temporarily("params.yaml", "steps: 100", "steps: 20"),
        project.edit_temporarily("params.yaml", "test: 30", "test: 100"),
        project.edit_temporarily("params.yaml", "lowercase: false", "lowercase: true"),
        project.edit_temporarily("params.yaml", "size: 600", "size: 500"),
        project.edit_temporarily("params.yaml", "width: 64", "width: 128"),
    ):
        project.repro("evaluate")
        evaluation = project.read_json("reports/evaluation.json")
        assert not evaluation["start_overlap_is_unknown"]
        # The larger test set has the 30 previous test pairs, and others that the start model was trained on.
        assert 20 <= evaluation["sets"]["test"]["unseen"]["sentences"] <= 35
        curves = project.read_json("reports/training/summary.json")["curves"]
        assert curves["valid"][0]["step"] == 0
        assert curves["train"][0]["loss"] < 0.7 * initial_loss
        start_config = read_json(start_directory / "config.json")
        tuned_config = project.read_json("models/trained/config.json")
        assert tuned_config["text"] == start_config["text"]
        assert tuned_config["network"]["width"] == 64
        assert tuned_config["sha256"]["vocabulary.model"] == start_config["sha256"]["vocabulary.model"]
        expected_params = {"model.width": "inherited", "resolved.model.width": "64", "clean.lowercase": "false"}
        assert project.list_runs()[0].data.params.items() >= expected_params.items()
        (start_directory / "weights.safetensors").write_bytes(b"other")
        assert project.list_outdated_stages() & {"clean", "vocabulary", "train"} == {"train"}


def test_unknown_evaluate_key_fails_check_stage(project):
    with project.edit_temporarily("params.yaml", "tokenizer: auto", "tokeniser: auto"):
        output = project.run("dvc", "repro", succeeds=False)
    assert "evaluate.tokeniser: no such key. Did you mean tokenizer?" in output
    assert "failed to reproduce 'check'" in output
    assert "Traceback" not in output
    project.repro("check")


def test_sigterm_to_dvc_or_all_processes_records_nothing_and_next_repro_resumes_same_run(project):
    with project.edit_temporarily("params.yaml", "steps: 100", "steps: 600"):
        process = project.start("dvc", "repro", "train")
        step = terminate_after_validation(process)
        assert "steps: 600" not in (project.root / "dvc.lock").read_text()
        assert not (project.root / "models/trained").exists()
        stopped_run = project.list_runs()[0].info
        assert stopped_run.status == "KILLED"
        process = project.start("dvc", "repro", "train")
        read_until(process, f"Resuming from step {step}\n")
        step = terminate_after_validation(process, list_process_tree)
        project.repro("train")
    assert f"Resuming from step {step}\n" in project.log
    resumed_run = project.list_runs()[0].info
    assert (resumed_run.run_id, resumed_run.status) == (stopped_run.run_id, "FINISHED")
    assert project.repro() == ALWAYS_RUN_STAGES
    assert not list((project.root / ".dragoman/checkpoints").rglob("*.ckpt"))


def test_stage_is_direct_child_of_dvc(project):
    """A stage detects the death of its parent. Without `exec`, that would be the project's shell, dash."""
    print_parent_code = "import psutil; print('parent:', psutil.Process().parent().name())\nSTAGE = "
    with project.edit_temporarily("pipeline/__init__.py", "STAGE = ", print_parent_code):
        stages = project.repro("--force", "--no-run-cache")
    assert re.findall(r"parent: (.*)", project.log) == ["dvc"] * len(stages)
    assert stages == project.first_stages


def test_edit_during_stage_is_not_recorded(project):
    with project.edit_temporarily("params.yaml", "steps: 100", "steps: 101"):
        process = project.start("dvc", "repro", "train")
        read_until(process, "Training ")
        with project.edit_temporarily("params.yaml", "steps: 101", "steps: 77777"):
            output, _ = process.communicate()
        assert "an edit to `train` in params.yaml while `train` ran" in output
        assert "77777" not in (project.root / "dvc.lock").read_text()
        assert project.list_runs()[0].info.status == "FAILED"
        project.repro("train")
    assert "Resuming from step 101\n" in project.log
    project.run("dvc", "checkout", "--force")


def test_failed_stage_leaves_translator_unchanged(project):
    config = project.read_json("models/translator/config.json")
    with project.edit_temporarily("params.yaml", "method: auto", "method: exhaustive"):
        assert "Exhaustive search would" in project.run("dvc", "repro", succeeds=False)
    with project.edit_temporarily("params.yaml", "beam_size: 4", "beam_size: 2"):
        project.repro("decode")
        assert "File too large" in project.run("sh", "-c", "ulimit -f 100; python -m pipeline.export", succeeds=False)
    assert project.read_json("models/translator/config.json") == config
    assert Translator.load(project.root / "models/translator").translate(["Hallo."])
    project.repro()


def test_incomplete_lock_file_is_discarded_without_retraining(project):
    project.run("python", "-m", "dragoman.project.make_steps", "before")
    assert (project.root / "dvc.lock").exists()
    (project.root / "dvc.lock").write_bytes(b"")
    project.run("python", "-m", "dragoman.project.make_steps", "before")
    assert "train" not in project.repro()


def test_ui_serves_runs_on_loopback(project):
    with project.run_server("dragoman", "ui") as url:
        assert f"{url}/#/experiments/1/runs" in project.log
        response = requests.post(f"{url}/api/2.0/mlflow/runs/search", json={"experiment_ids": ["1"]})
    assert len(response.json()["runs"]) == len(project.list_runs())
