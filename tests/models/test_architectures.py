"""The Transformer and the LSTM variants: training, scheduled sampling, summaries and config validation."""

import re
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.nn.utils.rnn import pack_padded_sequence

from dragoman.errors import DragomanError
from dragoman.models.lstm import LstmConfig
from dragoman.models.network import shift_right
from dragoman.models.transformer import TransformerConfig
from dragoman.params.model import ModelParams
from dragoman.params.train import TrainParams
from dragoman.text.tokenizers import DEFAULT_SPECIAL_TOKENS
from dragoman.training.fit import count_parameters, summarise_network
from dragoman.training.hyperparameters import HyperparameterResolver
from dragoman.training.module import sample_decoder_inputs
from tests.helpers import ARCHITECTURES, CPU, ToyTask, build_random_network, save_and_load_translator

OUT_OF_VOCABULARY_SOURCES = ["eins 🙂 好 zwölf.", "<s> eins </s> <unk> START_ _END"]


@pytest.mark.parametrize(
    ("architecture", "kind", "plan_overrides"),
    [
        ("plain lstm", "word", {"steps": 500}),
        ("dot lstm", "subword", {}),
        ("bilinear lstm", "word", {"teacher_forcing": 1.0, "teacher_forcing_end": 0.3}),
        ("additive lstm", "char", {"batch_tokens": 400, "steps": 600}),
        ("transformer", "word", {"teacher_forcing": 0.5}),
    ],
)
def test_architecture_learns_toy_task_and_translates_identically_in_new_process(
    tmp_path, architecture, kind, plan_overrides
):
    task = ToyTask(tmp_path, kind)
    model, _ = task.train(architecture=architecture, **{"steps": 200} | plan_overrides)
    sources = task.unseen.sources + OUT_OF_VOCABULARY_SOURCES
    translations = save_and_load_translator(model, tmp_path / "model").translate(sources)
    assert np.mean(np.array(translations[:-2]) == task.unseen.references) >= 0.85
    assert all(translations)
    if kind == "char":
        command = [sys.executable, "-c", "from dragoman.cli.app import main; main()", "translate", "--model", "model"]
        output = subprocess.check_output(command, input="\n".join(sources), encoding="utf-8", cwd=tmp_path)
        assert output.splitlines() == translations


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
@pytest.mark.parametrize("architecture", ["transformer", "plain lstm", "additive lstm"])
def test_scheduled_sampling_updates_every_weight(toy, architecture, precision):
    initial_weights = toy.create_model(architecture).network.state_dict()
    model, _ = toy.train(architecture=architecture, steps=4, teacher_forcing=0.5, precision=precision, weight_decay=0)
    unchanged = [
        name for name, weight in model.network.state_dict().items() if torch.equal(weight, initial_weights[name])
    ]
    assert unchanged == []


def test_encoder_final_state_matches_packed_sequence_lstm():
    layer = build_random_network(9, "bilinear lstm").encoder[0]
    x = torch.randn(3, 5, 64)
    lengths = torch.tensor([5, 3, 1])
    _, (hidden, cell) = layer(x, torch.arange(5) < lengths[:, None])
    reference = torch.nn.LSTM(64, 32, bias=False, batch_first=True, bidirectional=True)
    reverse_weights = {f"{name}_reverse": weight for name, weight in layer.backwards.state_dict().items()}
    reference.load_state_dict(layer.forwards.state_dict() | reverse_weights)
    _, expected = reference(pack_padded_sequence(layer.norm(x), lengths, batch_first=True))
    torch.testing.assert_close([hidden[0], cell[0]], [torch.cat(list(directions), -1) for directions in expected])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_forcing_ratio_mixes_true_and_predicted_tokens(architecture):
    network = build_random_network(50, architecture)
    source, target = torch.randint(4, 50, (2, 100, 11))
    assert torch.equal(sample_decoder_inputs(network, source, target, 1.0), shift_right(target, DEFAULT_SPECIAL_TOKENS))
    for ratio in (0.0, 0.7):
        inputs = sample_decoder_inputs(network, source, target, ratio)
        predictions = (network(source, inputs) @ network.projection.T).argmax(-1)
        is_true = inputs[:, 1:] == target[:, :-1]
        is_predicted = inputs[:, 1:] == predictions[:, :-1]
        assert (is_true | is_predicted).all()
        assert (is_true & ~is_predicted).float().mean() == pytest.approx(ratio, abs=0.05)


def test_forcing_ratio_is_interpolated_linearly():
    plan = HyperparameterResolver(1000).resolve_plan(TrainParams(teacher_forcing=0.9, teacher_forcing_end=0.1), CPU)
    assert [plan.get_forcing_ratio(progress) for progress in (0, 0.5, 1.2)] == pytest.approx([0.9, 0.5, 0.1])


def test_summary_lists_layers_and_parameter_count():
    network = build_random_network(9, "dot lstm")
    summary = summarise_network(network)
    assert all(name in summary for name in ("encoder.0", "encoder.1", "decoder.0", "DotAttention"))
    assert re.search(rf"{count_parameters(network) / 1000:.1f} K +Total params", summary)


def test_attention_map_raises_for_model_without_attention(toy, tmp_path):
    with pytest.raises(DragomanError, match="no attention"):
        save_and_load_translator(toy.create_model("plain lstm"), tmp_path).attention(["eins"])


def test_incompatible_model_params_are_reported(capsys):
    resolver = HyperparameterResolver(1000)
    resolver.resolve_config(ModelParams(attention="dot"), TransformerConfig, [100])
    assert "model.attention has no effect on the architecture transformer" in capsys.readouterr().err
    with pytest.raises(DragomanError, match="at most 10,000 tokens, not 30,000"):
        resolver.resolve_config(ModelParams(architecture="lstm", embedding_size="one-hot"), LstmConfig, [100, 30_000])
    with pytest.raises(DragomanError, match="multiple of 2 for its directions"):
        ModelParams.parse({"architecture": "lstm", "width": 51})
