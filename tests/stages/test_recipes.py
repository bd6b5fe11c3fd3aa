"""Recipes for corpora that are too large to download, run on small synthetic files in a local mirror."""

import hashlib
import random

import pytest

from dragoman.corpus.tables import read_pairs
from dragoman.files import read_lines
from dragoman.params.base import read_mapping
from tests.dvc_project import Project, translate_with_uri
from tests.helpers import ROOT, generate_number_pairs, write_pairs
from tests.public_models import write_public_model
from tests.writers import build_moses_files, build_tgz, build_tsv, build_zip

HINDI_NUMBERS = {"एक": "one", "दो": "two", "तीन": "three", "चार": "four", "पाँच": "five", "छह": "six", "सात": "seven"}


def generate_hindi_files(stem, pair_count):
    """Return the contents of two line-aligned files of number words, by file name."""
    generator = random.Random(stem)
    rows = [generator.choices(list(HINDI_NUMBERS), k=5) for _ in range(pair_count)]
    sides = {"hi": rows, "en": [map(HINDI_NUMBERS.get, words) for words in rows]}
    return {f"{stem}.{language}": build_tsv(words, " ") for language, words in sides.items()}


def set_up_mirror(project, files):
    for name, content in files.items():
        (project.root / "mirror" / name).parent.mkdir(parents=True, exist_ok=True)
        (project.root / "mirror" / name).write_bytes(content)
    project.environment["DRAGOMAN_MIRROR"] = "mirror"


def test_iitb_pipeline_completes_and_clean_param_change_reruns_from_clean(tmp_path):
    project = Project(tmp_path / "project", "iitb-hi-en", "train.steps=3", "model.width=64")
    dev_test = build_tgz(generate_hindi_files("dev_test/dev", 7) | generate_hindi_files("dev_test/test", 9))
    set_up_mirror(
        project,
        {
            "iitb/parallel.tgz": build_tgz(generate_hindi_files("parallel/IITB.en-hi", 200)),
            "iitb/dev_test.tgz": dev_test,
        },
    )
    official_checksum = read_mapping(ROOT / "pipeline/recipes/iitb-hi-en.yaml")["data"]["test"][0]["sha256"]
    params_path = project.root / "params.yaml"
    params_path.write_text(params_path.read_text().replace(official_checksum, hashlib.sha256(dev_test).hexdigest()))
    project.repro()
    sets = project.read_json("reports/evaluation.json")["sets"]
    assert (sets["valid"]["sentences"], sets["test"]["sentences"]) == (7, 9)
    assert list(project.read_json("reports/metrics.json")) == ["valid", "test", "train"]

    with (
        project.edit_temporarily("params.yaml", "duplicates: true", "duplicates: false"),
        project.edit_temporarily("params.yaml", "lowercase: false", "lowercase: true"),
    ):
        assert project.repro() >= {"clean", "vocabulary", "profile", "train", "decode", "evaluate"}
    assert "bleu_normalised" in project.read_json("reports/metrics.json")["test"]
    assert "This model writes no capitals" in project.log
    assert project.read_json("models/translator/config.json")["text"]["normaliser"]["lowercase"]
    assert len(project.list_runs()) == 2


def test_europarl_reads_opus_archive_with_only_data_params(tmp_path):
    project = Project(tmp_path / "project", "europarl-de-en")
    params_path = project.root / "params.yaml"
    params_path.write_text(params_path.read_text().partition("\nclean:")[0].rstrip())
    pairs = generate_number_pairs(9000)
    set_up_mirror(project, {"opus-Europarl-v8/de-en.txt.zip": build_zip(build_moses_files(pairs, "Europarl.de-en"))})
    project.repro("clean")
    test_pairs = set(zip(*read_pairs(project.root / "data/clean/test.parquet"), strict=True))
    assert len(test_pairs) == 2000
    assert test_pairs < set(pairs)


@pytest.mark.slow
def test_public_model_is_fine_tuned_compared_and_served_by_the_same_stages(tmp_path):
    write_public_model("m2m100", tmp_path / "m2m100")
    corpus = write_pairs(tmp_path / "corpus.tsv", generate_number_pairs(600))
    overrides = [f"data.train={corpus}", "data.valid=20", "data.test=20", "train.steps=150", "train.learning_rate=0.01"]
    overrides += [f"train.init_from={tmp_path}/m2m100", f"evaluate.baselines={{public: {{model: {tmp_path}/m2m100}}}}"]
    project = Project(tmp_path / "project", "sample", *overrides)
    project.repro()
    assert "Fine-tuning took greedy BLEU on valid from" in project.log
    assert "with the baseline public" in project.log
    evaluation = project.read_json("reports/evaluation.json")
    assert evaluation["decoding"]["engine"] == "ctranslate2"
    test = evaluation["sets"]["test"]
    assert test["scores"]["chrf"] > test["baselines"]["public"]["chrf"] + 10
    (run,) = project.list_runs()
    assert run.data.params["resolved.base_model.licence"] == "cc-by-4.0"
    sources, hypotheses = (
        read_lines(project.root / f"reports/translations/test.{role}.txt") for role in ("source", "hypothesis")
    )
    assert translate_with_uri(project.root, f"runs:/{run.info.run_id}/model", sources) == hypotheses

    with project.edit_temporarily("params.yaml", "beam_size: 4", "beam_size: 2"):
        assert "train" not in project.repro()
        assert "with the baseline public" not in project.log
    (tmp_path / "m2m100/README.md").write_text("---\nlicense: mit\n---\n")
    assert {"train", "evaluate"} <= project.list_outdated_stages()
