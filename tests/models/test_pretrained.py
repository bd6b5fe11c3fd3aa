"""Public models, with transformers' own inputs, loss and search as the oracle."""

import os
import pickle
from dataclasses import replace
from types import SimpleNamespace

import huggingface_hub
import pytest
import torch
import transformers

from dragoman import Translator
from dragoman.cli.app import load_translator
from dragoman.cli.scaffold import init_project
from dragoman.decoding.ctranslate2_engine import CTranslate2Engine
from dragoman.decoding.options import Query, SearchOptions
from dragoman.decoding.pytorch_engine import PyTorchEngine
from dragoman.errors import DragomanError
from dragoman.files import read_json, write_json
from dragoman.models.export import convert_model
from dragoman.models.families import choose_code
from dragoman.models.hub import resolve_public_model, resolve_revision
from dragoman.models.network import shift_right
from dragoman.models.serialization import Model
from dragoman.text.token_arrays import TokenPairs, TrainingSource, write_token_arrays
from dragoman.training.adapters import AUTO_LORA_RANK, choose_lora_rank, estimate_bytes
from dragoman.training.callbacks import TrainingHooks
from dragoman.training.data import TextPairs
from dragoman.training.fit import fit_model
from tests.helpers import build_toy_plan, generate_number_pairs, has_same_weights, unzip_pairs
from tests.public_models import FAMILIES, write_public_model

SOURCES, TARGETS = unzip_pairs(generate_number_pairs(6))
LENGTH_LIMIT = 9
GREEDY = SearchOptions(beam_size=1, length_penalty=0.0, max_length_ratio=1.0)


def create_public_model(family, directory):
    original, tokenizer, prefix, forced_id = write_public_model(family, directory)
    imported = resolve_public_model(str(directory), ("de", "en"))
    inputs = tokenizer([prefix + source for source in SOURCES], text_target=TARGETS, padding=True, return_tensors="pt")
    return SimpleNamespace(**locals(), model=Model.load(imported))


@pytest.fixture(scope="module", params=FAMILIES)
def public(request, tmp_path_factory):
    return create_public_model(request.param, tmp_path_factory.mktemp("public") / request.param)


@pytest.fixture(scope="module")
def marian(tmp_path_factory):
    return create_public_model("marian", tmp_path_factory.mktemp("public") / "marian")


def test_inputs_and_loss_equal_those_of_transformers(public):
    network, inputs = public.model.network, public.inputs
    engine = PyTorchEngine(network)
    source, target = (engine.pad_rows(ids, range(6)) for ids in public.model.codec.encode_pairs(SOURCES, TARGETS))
    prefix_length = int(public.forced_id is not None)
    assert torch.equal(source, inputs["input_ids"])
    assert torch.equal(target, inputs["labels"][:, prefix_length:])

    logits = public.original(**inputs).logits[:, prefix_length:]
    pad_id = public.tokenizer.pad_token_id
    expected = torch.nn.functional.cross_entropy(
        logits.mT, target, ignore_index=pad_id, reduction="sum", label_smoothing=0.1
    )
    loss = network.compute_loss(source, target, shift_right(target, network.special_tokens), 0.1, 0.0)
    assert loss.item() == pytest.approx(expected.item(), rel=1e-4)
    expected.backward()
    loss.backward()
    expected_parameters = dict(public.original.named_parameters())
    for name, parameter in network.model.named_parameters():
        if parameter.requires_grad:
            assert torch.allclose(parameter.grad, expected_parameters[name].grad, atol=2e-3, rtol=1e-2), name


def test_both_engines_give_the_greedy_output_of_transformers(public, tmp_path):
    special_tokens = public.model.network.special_tokens
    prefix = torch.tensor([special_tokens.decoder_prefix] * len(SOURCES))
    generated = public.original.generate(
        public.inputs["input_ids"],
        attention_mask=public.inputs["attention_mask"],
        decoder_input_ids=prefix,
        max_new_tokens=LENGTH_LIMIT - 1,
        min_new_tokens=1,
        suppress_tokens=list(special_tokens.suppressed_ids),
    )
    assert special_tokens.forced_prefix == (() if public.forced_id is None else (public.forced_id,))
    outputs = generated[:, prefix.size(1) :].tolist()
    expected = [ids[: ids.index(special_tokens.end_id)] if special_tokens.end_id in ids else ids for ids in outputs]
    assert convert_model(public.model, tmp_path, quantised=False)
    tokenizers = public.model.codec.tokenizers
    queries = [Query(ids, LENGTH_LIMIT) for ids in tokenizers.source.encode(SOURCES)]
    converted = CTranslate2Engine({path.name: path.read_bytes() for path in tmp_path.iterdir()}, tokenizers)
    for engine in (PyTorchEngine(public.model.network), converted):
        assert [best.ids for (best,) in engine.search(queries, GREEDY)] == expected


def test_beam_search_scores_equal_forced_scores(public):
    translator = Translator.load(public.imported)
    tokenizers = translator.codec.tokenizers
    queries = [Query(ids, 5 + index) for index, ids in enumerate(tokenizers.source.encode(SOURCES))]
    for engine in (translator.engines.pytorch, translator.engines.ctranslate2):
        for query, beam in zip(queries, engine.search(queries, replace(GREEDY, beam_size=3)), strict=True):
            targets = [[*hypothesis.ids, tokenizers.target.special_tokens.end_id] for hypothesis in beam]
            expected = translator.engines.pytorch.score_pairs([query.ids] * 3, targets)
            # CTranslate2 normalises without the suppressed tokens, which a random model finds probable.
            tolerance = 1e-4 if engine.name == "pytorch" else 0.7
            assert [hypothesis.log_probability for hypothesis in beam] == pytest.approx(expected, rel=tolerance)


def test_model_directory_loads_in_plain_transformers(public):
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(public.imported)
    tokenizer = transformers.AutoTokenizer.from_pretrained(public.imported / "tokenizer")
    assert tokenizer(SOURCES)["input_ids"] == public.tokenizer(SOURCES)["input_ids"]
    assert torch.allclose(model(**public.inputs).logits, public.original(**public.inputs).logits, atol=1e-5)
    base_model = read_json(public.imported / "config.json")["network"]["base_model"]
    assert (base_model["name"], base_model["licence"]) == (public.family, "cc-by-4.0")


def test_guarantees_hold_and_a_missing_language_is_rejected(public):
    translator = Translator.load(public.directory, source="de", target="en")
    (text,) = translator.translate([" eins <b>zwei</b> %d 47,11 %s 😀 Łódź\t"], glossary={"eins": "uno"})
    assert [text.count(span) for span in ("<b>", "</b>", "%d", "%s", "47,11", "😀", "Łódź", "uno")] == [1] * 8
    with pytest.raises(DragomanError, match="has no target language 'tlh'"):
        Translator.load(public.directory, source="de", target="tlh")


def test_expected_length_does_not_count_the_prefix(public):
    codec = public.model.codec
    assert codec.estimate_target_length(*codec.tokenizers.source.encode([""])) == codec.length_ratio  # the end token


def test_command_uses_the_revision_of_its_project(tmp_path, monkeypatch):
    init_project(tmp_path)
    monkeypatch.chdir(tmp_path)
    write_json(tmp_path / "models.lock", {"hf://owner/name": "abc"})

    def import_model(name, revision, *_):
        raise DragomanError(f"importing {name}@{revision}")

    monkeypatch.setattr("dragoman.models.hub.import_model", import_model)
    with pytest.raises(DragomanError, match="importing owner/name@abc"):
        load_translator(["hf://owner/name"], None, False, None, None)


def test_code_is_chosen_by_language_and_script():
    codes = ["zho_Hans", "zho_Hant", "arb_Arab", "ary_Arab", "nob_Latn", "srp_Cyrl"]
    chosen = [choose_code(language, codes, "source") for language in ("zh", "zh-TW", "ar", "ary", "nb", "sr")]
    assert chosen == codes


def test_t5_translates_only_its_trained_directions(tmp_path):
    write_public_model("t5", tmp_path / "t5")
    with pytest.raises(DragomanError, match=r"was not trained to translate en to de\. Fine-tune it"):
        Translator.load(tmp_path / "t5", source="en", target="de")
    with pytest.raises(DragomanError, match="needs a direction"):
        Translator.load(tmp_path / "t5")


class CreatesFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_neither_a_pickle_nor_remote_code_runs(tmp_path):
    directory = tmp_path / "marian"
    write_public_model("marian", directory)
    (directory / "model.safetensors").unlink()
    (directory / "pytorch_model.bin").write_bytes(pickle.dumps(CreatesFile(tmp_path / "ran"), protocol=2))
    with pytest.raises(DragomanError, match="cannot be used"):
        resolve_public_model(str(directory), ("de", "en"))
    (directory / "custom.py").write_text(f"import os\nos.mkdir({str(tmp_path / 'ran')!r})")
    write_json(directory / "config.json", {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}})
    with pytest.raises(DragomanError, match="its model_type is 'custom'"):
        resolve_public_model(str(directory), ("de", "en"))
    assert not (tmp_path / "ran").exists()


def test_revision_is_resolved_once(tmp_path, monkeypatch):
    revisions = iter(["abc", "def"])
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, **__: f"snapshots/{next(revisions)}/config.json")
    assert [resolve_revision("hf://a/b", tmp_path / "models.lock") for _ in range(2)] == ["abc", "abc"]
    assert resolve_revision("hf://a/b@v2", tmp_path / "models.lock") == "def"


def fine_tune(public, directory, on_point=lambda curve, point: None, **overrides):
    model = Model.load(public.imported)
    pairs = generate_number_pairs(300)
    too_long = ("eins " * 100, "one")
    directory.mkdir(exist_ok=True)
    write_token_arrays(
        directory, [TrainingSource("corpus", [unzip_pairs([*pairs[10:], too_long])])], model.codec.tokenizers
    )
    token_pairs = TokenPairs.load(directory, model.codec.tokenizers)
    valid = TextPairs(*unzip_pairs(pairs[:10]))
    plan = build_toy_plan(**overrides)
    result = fit_model(
        model, token_pairs, valid, plan, torch.device("cpu"), directory / "checkpoints", TrainingHooks(on_point)
    )
    return model, result


@pytest.mark.parametrize("lora_rank", [0, 8])
def test_fine_tuning_learns_resumes_exactly_and_saves_plain_weights(marian, tmp_path, lora_rank, monkeypatch):
    settings = {"steps": 60, "validate_every": 20, "lora_rank": lora_rank}
    model, result = fine_tune(marian, tmp_path / "whole", **settings)
    losses = [point["loss"] for point in result.curves["train"]]
    assert losses[-1] < losses[0] - 0.2
    assert not has_same_weights(model, marian.model)
    assert model.network.get_weights().keys() == marian.model.network.get_weights().keys()

    def interrupt(curve, point):
        if point["step"] == 40:
            raise InterruptedError

    monkeypatch.setattr("dragoman.training.checkpoints.SECONDS_BETWEEN_CHECKPOINTS", 0)
    with pytest.raises(InterruptedError):
        fine_tune(marian, tmp_path / "resumed", interrupt, **settings)
    assert has_same_weights(model, fine_tune(marian, tmp_path / "resumed", **settings)[0])


def test_lora_is_chosen_or_training_is_refused_by_memory(marian):
    network = marian.model.network
    full_bytes, lora_bytes = (estimate_bytes(network, 4096, uses_lora) for uses_lora in (False, True))
    assert choose_lora_rank(network, "auto", 4096, full_bytes) == 0
    assert choose_lora_rank(network, "auto", 4096, lora_bytes) == AUTO_LORA_RANK
    with pytest.raises(DragomanError, match=r"Set train\.lora_rank: 32 and train\.batch_tokens: 1024"):
        choose_lora_rank(network, "auto", 4096, estimate_bytes(network, 1024, True))
    with pytest.raises(DragomanError, match="Choose a smaller model"):
        choose_lora_rank(network, 0, 4096, 1e6)
