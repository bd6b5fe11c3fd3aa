import re
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dragoman.errors import DragomanError
from dragoman.locations import remove_secrets
from dragoman.params.base import parse_yaml, read_mapping
from dragoman.params.clean import CleanParams
from dragoman.params.data import DataParams
from dragoman.params.evaluate import EvaluateParams
from dragoman.params.recipes import (
    build_run_name,
    format_inline_yaml,
    list_recipes,
    read_recipe,
    render_recipe,
    use_recipe,
)
from dragoman.params.schema import Params
from tests.helpers import ROOT

RECIPES = ROOT / "pipeline/recipes"
DATA = "data: {source: de, target: en, train: corpus.tsv}\n"


def parse_params(text):
    return Params.parse(parse_yaml(text, "params.yaml"))


def test_yaml_is_parsed_as_dvc_parses_it():
    params = parse_params("data: {source: no, target: en, train: a.tsv}\ntrain: {learning_rate: 1e-3}\nclean:")
    assert (params.data.source, params.train.learning_rate, params.clean.lowercase) == ("no", 0.001, False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATA + "decode: {beam_sise: 5}", "decode.beam_sise: no such key. Did you mean beam_size?"),
        (DATA + "train: {beam_size: 5}", "train.beam_size: no such key. Did you mean decode.beam_size?"),
        (DATA + "trian: {}", "trian: no such key. Did you mean train?"),
        (DATA + "train: {device: cpu}", "Set the environment variable DRAGOMAN_DEVICE"),
        (
            DATA + "train: {epochs: many}",
            "train.epochs: 'many' is not allowed. Use a valid number or 'auto'.",
        ),
        (DATA + "train: {steps: true}", "train.steps: True is not allowed"),
        (DATA + "train: {learning_rate: .nan}", "train.learning_rate: nan is not allowed"),
        (DATA + "model: {dropout: 1.5}", "model.dropout: 1.5 is not allowed. Use less than 1 or 'auto'."),
        (DATA + "model: {width: 250}", "Try 256"),
        (DATA + "clean: {lowercase: yes}", "clean.lowercase: 'yes' is not allowed. Use true or false."),
        (DATA + "decode: 4", "decode: 4 is not allowed. Use a mapping"),
        (DATA + "decode: {beam_size: 4\n", "params.yaml, line 3, is not valid YAML"),
        (DATA + "clean: {}\nclean: {}", "duplicate key"),
        ("data: {source: de, train: a.tsv}", "data.target: this key is required"),
        ("data: {source: German, target: en, train: a.tsv}", "data.source: 'German' is not a language code"),
        ("data: {source: de, target: en, train: []}", "data.train: list at least one source"),
        ("data: {source: de, target: en, train: a, test: 0}", "data.test: 0 is not allowed"),
        (
            "data: {source: de, target: en, train: a, valid: [{file: b, colums: [de, en]}]}",
            "data.valid[0].colums: no such key. Did you mean columns?",
        ),
        ("data: {source: de, target: en, train: {files: {de: a, fr: b}}}", "must name de and en once each"),
        ("data: {source: de, target: en, train: {file: a, sha256: abc}}", "64 hexadecimal digits"),
        ("data: {source: de, target: en, train: {file: a, encoding: ansi8}}", "'ansi8' is not a known encoding"),
    ],
)
def test_validation_error_names_the_key_and_the_fix(text, message):
    with pytest.raises(DragomanError, match=re.escape(message)) as error:
        parse_params(text)
    assert "\n" not in str(error.value)


def test_all_validation_errors_are_reported_together():
    with pytest.raises(DragomanError, match=r"train\.seed.*\ndecode\.beam_size"):
        parse_params(DATA + "train: {seed: -1}\ndecode: {beam_size: 0}")


@pytest.mark.parametrize("name", list_recipes(RECIPES))
def test_rendered_recipe_round_trips_and_is_reproducible(name):
    params = parse_params(render_recipe(RECIPES, name))
    assert params == Params.parse(read_recipe(RECIPES, name))
    assert params.train.minutes is None


def test_recipe_overrides_single_keys_of_its_base(tmp_path):
    (tmp_path / "a.yaml").write_text("data: {source: de, target: en, train: a.tsv}\ntrain: {epochs: 3, seed: 5}")
    (tmp_path / "b.yaml").write_text("based_on: a\ntrain: {epochs: 4}")
    (tmp_path / "c.yaml").write_text("based_on: b\ndata: {train: c.tsv}\ndecode: {beam_size: 2}")
    assert read_recipe(tmp_path, "c") == {
        "data": {"source": "de", "target": "en", "train": "c.tsv"},
        "train": {"epochs": 4, "seed": 5},
        "decode": {"beam_size": 2},
    }


@pytest.mark.parametrize(("base", "message"), [("mine", "mine is based on itself"), ("min", "Did you mean mine")])
def test_cyclic_or_unknown_base_is_rejected(tmp_path, base, message):
    (tmp_path / "mine.yaml").write_text(f"based_on: {base}")
    with pytest.raises(DragomanError, match=message):
        read_recipe(tmp_path, "mine")


def test_sample_recipe_sets_only_data():
    assert list(read_mapping(RECIPES / "sample.yaml")) == ["data"]


def test_overrides_are_parsed_as_yaml_and_strings_round_trip():
    path_with_yaml_syntax = "a b: #c, [d]'.tsv"
    overrides = ["train.learning_rate=1e-3", "data.source=no", f'data.train=[{{file: "{path_with_yaml_syntax}"}}]']
    params = parse_params(render_recipe(RECIPES, "sample", overrides))
    assert params.train.learning_rate == 0.001
    assert params.data.source == "no"
    assert params.data.train[0].file == path_with_yaml_syntax


def test_use_recipe_backs_up_only_edited_params(tmp_path):
    file = tmp_path / "params.yaml"
    assert use_recipe(RECIPES, "sample", [], file) is None
    assert use_recipe(RECIPES, "tatoeba-de-en", [], file) is None
    backups = []
    for edit in ("# mine", "# mine too"):
        file.write_text(edit)
        backups.append(use_recipe(RECIPES, "sample", [], file))
    assert [backup.read_text() for backup in backups] == ["# mine", "# mine too"]


@pytest.mark.parametrize(
    ("name", "overrides", "message"),
    [
        ("multi30k", [], "Did you mean multi30k-"),
        ("sample", ["epochs=3"], "section.key"),
        ("sample", ["a.b=1"], "a: no"),
    ],
)
def test_invalid_use_leaves_params_unchanged(tmp_path, name, overrides, message):
    (tmp_path / "params.yaml").write_text("mine")
    with pytest.raises(DragomanError, match=message):
        use_recipe(RECIPES, name, overrides, tmp_path / "params.yaml")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize(("source", "name"), [("de", "de-en"), ("ZH-cn", "en-zh_CN"), ("deu", "de-en")])
def test_opus_url_has_language_codes_in_alphabetical_order(source, name):
    data = DataParams.parse({"source": source, "target": "en", "train": {"opus": "Europarl", "version": "v8"}})
    assert list(data.get_checksums()) == [f"https://object.pouta.csc.fi/OPUS-Europarl/v8/moses/{name}.txt.zip"]


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("zh_cn", "en-zh_cn"),
        ("zh-cn", "en-zh_CN"),
        ("cmn", "cmn-en"),
        ("zh_Hant", "en-zh_Hant"),
        ("zh-hant", "en-zh_Hant"),
    ],
)
def test_opus_url_uses_the_opus_spelling_of_codes(code, name):
    data = DataParams.parse({"source": code, "target": "en", "train": {"opus": "Tatoeba", "version": "v1"}})
    assert next(iter(data.get_url_checksums())).endswith(f"/{name}.txt.zip")


@pytest.mark.parametrize(
    "url",
    [
        "me:hunter2@host/a",
        "hunter2@host/a",
        "host/a?v=1&token=hunter2",
        "host/a?X-Amz-Signature=hunter2",
        "host/a?api_key=hunter2",
        "host/a?x-api-key=hunter2",
        "host/a?clientSecret=hunter2",
        "host/a?subscriptionKey=hunter2",
        "me:hunter2/x@host/a",
    ],
)
def test_secret_in_a_url_is_rejected_and_not_echoed(url):
    with pytest.raises(DragomanError, match=r"would reach dvc\.lock") as error:
        DataParams.parse({"source": "de", "target": "en", "train": f"https://{url}"})
    assert "hunter2" not in str(error.value)


def test_other_query_parameters_and_environment_secrets_are_accepted():
    url = "https://host:8080/a@v1.tsv?download=1&monkey=2&token=$DRAGOMAN_SECRET_HOST"
    assert list(DataParams.parse({"source": "de", "target": "en", "train": url}).get_url_checksums()) == [url]


@pytest.mark.parametrize("setting", ["decode.method=sample", "model.architecture=lstm", "decode.stop_after=2"])
def test_unsupported_engine_settings_are_rejected_before_training(setting):
    with pytest.raises(DragomanError, match="ctranslate2 does not support"):
        render_recipe(RECIPES, "sample", ["decode.engine=ctranslate2", setting])


def test_optional_sacrebleu_tokenizers_are_accepted_and_name_their_packages(monkeypatch):
    assert EvaluateParams.parse({"tokenizer": "flores200"}).tokenizer == "flores200"
    monkeypatch.setitem(sys.modules, "MeCab", None)
    with pytest.raises(DragomanError, match=r"sacrebleu\[ja\]"):
        EvaluateParams.parse({"tokenizer": "ja-mecab"})


def test_remove_secrets_strips_credentials_and_queries_from_urls():
    assert remove_secrets('["https://me:pw@host/a.gz?token=1", "b?.tsv"]') == '["https://host/a.gz", "b?.tsv"]'


@pytest.mark.parametrize(
    ("recipe", "overrides", "name"),
    [
        ("attention-lstm-de-en", [], "attention-lstm-de-en"),
        ("multi30k-de-en", ["train.seed=2", "decode.beam_size=8"], "beam_size=8 train.seed=2 multi30k-de-en"),
        ("sample", ["data.train=https://host/a/law.tsv.gz?k=1"], "data.test=200 data.valid=200 law de-en"),
    ],
)
def test_run_name_lists_the_differences_from_its_recipe(recipe, overrides, name):
    params = Params.parse(parse_yaml(render_recipe(RECIPES, recipe, overrides), "params"))
    assert build_run_name(params, RECIPES) == name


@pytest.mark.parametrize(
    ("evaluate", "message"),
    [
        ({"test_sets": {"Test": "a.tsv"}}, "'Test' in test_sets is reserved"),
        ({"test_sets": {"../up": "a.tsv"}}, "is not a valid name"),
        ({"test_sets": {"news": {"file": "a.tsv", "columns": ["fr", "en"]}}}, r"evaluate\.test_sets\.news: columns"),
        ({"baselines": {"online": {"dev": "a.txt"}}}, "no set 'dev'"),
        ({"baselines": ["a/out.txt", "b/out.txt"]}, "two files have the same stem"),
    ],
)
def test_invalid_set_and_baseline_names_are_rejected(evaluate, message):
    with pytest.raises(DragomanError, match=message):
        Params.parse({"data": {"source": "de", "target": "en", "train": "a.tsv"}, "evaluate": evaluate})


@given(
    st.recursive(
        st.sampled_from([None, 1, 1e-3, True, "no", "a: b", "{", "x"]),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab"), inner),
    )
)
def test_inline_yaml_round_trips_on_one_line(value):
    assert parse_yaml(f"key: {format_inline_yaml(value)}  # comment", "params") == {"key": value}


def test_truncated_run_name_keeps_the_last_sections_and_stays_unique():
    limits = ["min_words", "max_words", "max_characters", "max_word_length", "max_length_ratio", "filters"]
    disabled_cleaning = dict.fromkeys(CleanParams.model_fields, False) | dict.fromkeys(limits, None)

    def build_name(**clean_overrides):
        params = {
            "data": {"source": "de", "target": "en", "train": "a.tsv"},
            "clean": disabled_cleaning | clean_overrides,
            "train": {"epochs": 3.0, "seed": 7, "patience": 2},
            "decode": {"beam_size": 8},
        }
        return build_run_name(Params.parse(params), RECIPES)

    name = build_name()
    assert name.startswith("beam_size=8 ")
    assert "…" in name
    assert name != build_name(lowercase=True)
    assert len(name) <= 250
