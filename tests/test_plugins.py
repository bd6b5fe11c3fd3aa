"""The examples of docs/extending.md, in a project that `dragoman init` made."""

import re
import shutil

import pandas as pd
import pytest
import torch

from dragoman import Translator
from dragoman.errors import DragomanError
from dragoman.models.serialization import Model, import_architecture
from dragoman.params.clean import CleanParams
from dragoman.params.model import ModelParams
from dragoman.params.train import TrainParams
from dragoman.training.hyperparameters import HyperparameterResolver
from tests.dvc_project import Project
from tests.helpers import ROOT, CleanedCorpus, generate_number_pairs, write_pairs

FILTER, ARCHITECTURE = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs/extending.md").read_text())
SHOUTED_PAIR = "EINS UND ZWEI UND DREI.", "ONE AND TWO AND THREE."


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("plugins")
    corpus = write_pairs(directory / "numbers.tsv", [*generate_number_pairs(1500), SHOUTED_PAIR])
    overrides = [f"data.train={corpus}", "data.valid=20", "data.test=20", "model.width=64", "train.steps=300"]
    overrides += ["train.batch_tokens=256", "clean.filters=[shouting.py]", "model.architecture=gru.py"]
    project = Project(directory / "project", "sample", *overrides, uses_installed_package=True)
    (project.root / "shouting.py").write_text(FILTER)
    (project.root / "gru.py").write_text(ARCHITECTURE)
    project.repro()
    return project


def test_a_custom_filter_drops_its_pairs_and_is_named_in_the_report(project):
    dropped = pd.read_parquet(project.root / "data/clean/dropped.parquet")
    assert dropped.query("reason == 'shouting'")["source"].tolist() == [SHOUTED_PAIR[0]]
    assert "a side is all in capitals" in (project.root / "reports/corpus.html").read_text()


def test_a_custom_architecture_learns_and_translates_outside_its_project(project, tmp_path):
    assert project.read_json("reports/metrics.json")["test"]["bleu"] > 80
    assert project.run("dragoman", "translate", "--trust-code", "eins fünf drei.") == "one five three.\n"
    shipped = shutil.copytree(project.root / "models/translator", tmp_path / "shipped")
    assert Translator.load(shipped, trust_code=True).translate(["eins fünf drei."]) == ["one five three."]


def test_a_models_code_runs_only_on_request(project, tmp_path, monkeypatch):
    marker = tmp_path / "executed"
    translator = Translator.load(project.root / "models/translator", trust_code=True)
    network = translator.engines.pytorch.decoder
    monkeypatch.setattr(type(network), "source_code", f"{ARCHITECTURE}\nopen({str(marker)!r}, 'w')\n".encode())
    Model(network, translator.codec).save(tmp_path / "model")
    for load_model in (Translator.load, Model.load):
        with pytest.raises(DragomanError, match="pass --trust-code"):
            load_model(tmp_path / "model")
    (run,) = project.list_runs()
    uri = f"runs:/{run.info.run_id}/model"
    assert "--trust-code" in project.run("dragoman", "translate", "--model", uri, "eins zwei.", succeeds=False)
    assert not marker.exists()
    monkeypatch.setenv("DRAGOMAN_TRUST_CODE", "1")
    Model.load(tmp_path / "model")
    assert marker.exists()


@pytest.mark.parametrize(
    ("path", "old", "new", "stages"),
    [
        ("shouting.py", " or ", " and ", {"clean"}),
        ("gru.py", "torch.tanh", "torch.relu", {"train"}),
        ("gru.py", "# creates", "# makes", set()),
    ],
)
def test_an_edit_to_a_plugin_outdates_only_its_stage(project, path, old, new, stages):
    with project.edit_temporarily(path, old, new):
        assert project.list_outdated_stages() == stages


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("def keep(source, target): ...", "must define a function should_drop"),
        ("def should_drop(pair): ...", "must take two arguments"),
        ("import no_such_package", r"mine\.py, line 1, raised ModuleNotFoundError"),
        ("def should_drop(source, target):\n    return 1 / 0", r"mine\.py, line 2, raised ZeroDivisionError"),
        ("def should_drop(source, target): return True", r"clean\.filters drops 50 of its 50"),
    ],
)
def test_a_faulty_filter_is_explained(tmp_path, code, message):
    (tmp_path / "mine.py").write_text(code)
    with pytest.raises(DragomanError, match=message):
        CleanedCorpus(tmp_path, generate_number_pairs(50), filters=[str(tmp_path / "mine.py")])


def test_a_custom_filter_moves_no_held_out_pair(tmp_path):
    (tmp_path / "mine.py").write_text("def should_drop(source, target): return 'eins' in source")
    plain = CleanedCorpus(tmp_path, generate_number_pairs(300), valid=20, test=20)
    filtered = CleanedCorpus(
        tmp_path, generate_number_pairs(300), valid=20, test=20, filters=[str(tmp_path / "mine.py")]
    )
    assert (filtered.valid, filtered.test) == (plain.valid, plain.test)
    assert filtered.train == [pair for pair in plain.train if "eins" not in pair[0]] != plain.train


@pytest.mark.parametrize("filters", [["copies.py"], ["a/mine.py", "b/mine.py"], ["mine"]])
def test_a_filter_needs_a_python_file_with_an_unused_name(filters):
    with pytest.raises(DragomanError, match=r"clean\.filters"):
        CleanParams.parse({"filters": filters})


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("from dragoman.models.lstm import Lstm", "defines 0 subclasses"),
        (ARCHITECTURE.replace("compute_hidden_states", "forward"), "must implement compute_hidden_states"),
        (ARCHITECTURE.replace("@dataclass(frozen=True)", ""), "GruConfig in mine.py needs @dataclass"),
    ],
)
def test_a_file_without_a_complete_network_is_explained(code, message):
    with pytest.raises(DragomanError, match=message):
        import_architecture(code.encode(), "mine.py")


def test_model_options_set_the_configs_other_fields():
    config_class = import_architecture(ARCHITECTURE.encode(), "gru.py").config_class

    def resolve_config(options):
        params = ModelParams(architecture="gru.py", width=50, options=options)
        return HyperparameterResolver(1000).resolve_config(params, config_class, [100])

    assert (resolve_config({}).attention_heads, resolve_config({"attention_heads": 5}).attention_heads) == (2, 5)
    with pytest.raises(DragomanError, match=r"model\.options\.head is not an option .*attention_heads"):
        resolve_config({"head": 5})


def build_edited_network(old, new, vocabulary_size=100):
    network_class = import_architecture(ARCHITECTURE.replace(old, new).encode(), "gru.py")
    params = ModelParams(architecture="gru.py", width=64)
    config = HyperparameterResolver(1000).resolve_config(params, network_class.config_class, [vocabulary_size])
    return network_class(config)


@pytest.mark.parametrize("field", ["extra: tuple = (1, 2)", "extra: type = nn.ReLU"])
def test_a_config_value_that_json_would_change_is_rejected_before_training(field):
    with pytest.raises(DragomanError, match=r"GruConfig\.extra .* cannot store"):
        build_edited_network("int = 2", f"int = 2\n    {field}")


def test_hidden_states_of_the_wrong_shape_are_explained():
    network = build_edited_network("context)))", "context))).mT")
    with pytest.raises(DragomanError, match=r"compute_hidden_states returned the shape \[2, 64, 3\]"):
        network(torch.full((2, 5), 7), torch.full((2, 3), 7))


def test_tied_weights_are_saved_and_loaded(project, tmp_path):
    codec = Translator.load(project.root / "models/translator", trust_code=True).codec
    tie = "self.decoder.weight_hh_l0 = self.encoder.weight_hh_l0\n        self.norm = "
    network = build_edited_network("self.norm = ", tie, len(codec.tokenizers.target))
    Model(network, codec).save(tmp_path)
    loaded = Model.load(tmp_path, trust_code=True).network
    assert loaded.decoder.weight_hh_l0 is loaded.encoder.weight_hh_l0
    assert torch.equal(loaded.decoder.weight_hh_l0, network.encoder.weight_hh_l0)


@pytest.mark.parametrize(
    ("section", "key"), [(CleanParams, "filters"), (ModelParams, "architecture"), (TrainParams, "init_from")]
)
def test_a_url_in_place_of_a_local_path_is_rejected_without_its_secrets(section, key):
    with pytest.raises(DragomanError, match="a URL is not allowed") as error:
        section.parse({key: "https://user:hunter2@example.invalid/mine.py?token=hunter2"})
    assert "hunter2" not in str(error.value)
