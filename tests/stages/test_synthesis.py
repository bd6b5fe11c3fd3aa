"""Back-translation and distillation, with the real DVC, MLflow and Lightning."""

import shutil

import pandas as pd
import pytest

from dragoman import Translator
from dragoman.corpus.tables import PAIR_SCHEMA, TableWriter
from dragoman.files import read_json, write_lines
from dragoman.stages import synthesis
from dragoman.text.normalisation import Normaliser
from tests.dvc_project import SMALL_MODEL_OVERRIDES, Project, terminate_after_validation
from tests.helpers import ToyTask, generate_number_pairs, write_pairs

PAIRS = generate_number_pairs(1500)


def create_project(directory, *overrides):
    corpus = write_pairs(directory / "corpus.tsv", PAIRS[:340])
    data = [f"data.train={corpus}", "data.valid=20", "data.test=20"]
    return Project(directory / "project", "sample", *data, *SMALL_MODEL_OVERRIDES, *overrides)


def read_cached_pairs(project, step):
    files = project.root.glob(f".dragoman/synthetic/{step}-*/**/*.json")
    return {pair for file in files for pair in zip(*read_json(file), strict=True)}


@pytest.mark.slow
def test_back_translation_resumes_is_reported_and_repeats_only_the_affected_steps(tmp_path):
    write_lines(tmp_path / "news.en", [target for _, target in PAIRS])
    project = create_project(
        tmp_path, f"data.monolingual={tmp_path}/news.en", "train.steps=300", "train.validate_every=100"
    )
    with project.start("dvc", "repro") as process:
        saved_step = terminate_after_validation(process)
    project.repro()
    assert f"from step {saved_step}" in project.log
    pairs = read_cached_pairs(project, "back-translated")
    assert {target for _, target in pairs} <= {target for _, target in PAIRS[340:]}
    assert len(pairs & set(PAIRS)) > 0.8 * len(PAIRS[340:])
    (run,) = project.list_runs()
    assert (run.data.metrics["pairs.train"], run.data.metrics["pairs.back_translated"]) == (300, len(pairs))
    assert f"{len(pairs):,} back-translated" in (project.root / "reports/evaluation.html").read_text()
    assert "1,160 are kept for back-translation" in (project.root / "reports/corpus.html").read_text()

    with project.edit_temporarily("params.yaml", "beam_size: 4", "beam_size: 2"):
        assert project.list_outdated_stages() == {"decode", "export"}
    write_lines(tmp_path / "news.en", [target for _, target in PAIRS[:500]])
    assert project.repro("train") == {"check", "clean", "train"}
    assert "Back-translation: translating 160 sentences" in project.log
    assert "Back-translation: training" not in project.log


@pytest.mark.slow
def test_teachers_translate_once_for_all_students_and_processes(tmp_path, toy, toy_model_directory):
    shutil.copytree(toy_model_directory, tmp_path / "first")
    toy.create_model("dot lstm").save(tmp_path / "second")
    project = create_project(tmp_path, f"train.teachers=[{tmp_path}/first, {tmp_path}/second]", "train.steps=5")
    project.repro("train")
    assert f"translating train with {tmp_path}/first + {tmp_path}/second" in project.log
    pairs = read_cached_pairs(project, "distilled")
    assert len(pairs & set(PAIRS)) > 280
    counts = {
        source["origin"]: source["pairs"] for source in project.read_json("reports/training/summary.json")["sources"]
    }
    assert (counts["corpus"], counts["distilled"]) == (300, len(pairs))

    with project.edit_temporarily("params.yaml", "devices: 1", "devices: 2"):
        assert "train" in project.repro("train")
        assert "Distillation" not in project.log
    project.repro("train", "test_sets")
    assert project.read_json("data/test_sets/seen_by_start.json") is None  # the teachers were trained elsewhere
    with project.edit_temporarily("params.yaml", "source: de", "source: nl"):
        assert "first, which translates de to en" in project.run("dvc", "repro", "check", succeeds=False)
    toy.create_model("dot lstm", seed=2).save(tmp_path / "second")
    assert "train" in project.list_outdated_stages()


def test_interrupted_translation_keeps_its_finished_files(tmp_path, monkeypatch, toy_model_directory):
    monkeypatch.setattr(synthesis, "LINES_PER_FILE", 2)
    with TableWriter(tmp_path / "train.parquet", PAIR_SCHEMA) as writer:
        writer.add_rows(pd.DataFrame(PAIRS[:5], columns=PAIR_SCHEMA.names))
    write_lines(tmp_path / "step/00000000.json", ['[["früher"], ["earlier"]]'])
    translator = Translator.load(toy_model_directory)
    synthesis.translate_side(translator, tmp_path / "train.parquet", "source", Normaliser(), tmp_path / "step")
    pairs = [pair for chunk in synthesis.read_synthetic_pairs(tmp_path / "step") for pair in zip(*chunk, strict=True)]
    assert pairs == [("früher", "earlier"), *PAIRS[2:5]]


def test_only_teachers_with_one_vocabulary_form_an_ensemble(tmp_path, toy_model_directory):
    ToyTask(tmp_path, "char").create_model().save(tmp_path / "model")
    first, other, second = map(Translator.load, [toy_model_directory, tmp_path / "model", toy_model_directory])
    assert synthesis.group_by_vocabulary([first, other, second]) == [[first, second], [other]]
