"""Batch layouts: each holds every pair once, and none plan_overrides a pair's loss."""

import functools
import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from dragoman.models.serialization import Model
from dragoman.training import acceleration, data
from dragoman.training.data import BatchStream, StreamPosition, bucket_pairs, pack_pairs, pad_pairs
from dragoman.training.module import TranslationModule
from tests.helpers import ARCHITECTURES, END_ID, PAD_ID, build_random_network, build_toy_plan

LAYOUT_FUNCTIONS = [pad_pairs, bucket_pairs, pack_pairs]


def build_stream(toy, layout_function, **plan_overrides):
    return BatchStream(toy.pairs, build_toy_plan(**plan_overrides), layout_function, 0, StreamPosition(0, 0))


def list_epoch_layouts(stream, epoch):
    shard_indices = range(epoch * stream.shard_count, (epoch + 1) * stream.shard_count)
    return [layout for shard_index in shard_indices for layout in stream.build_shard_batches(shard_index)]


@pytest.mark.parametrize("layout_function", LAYOUT_FUNCTIONS)
@pytest.mark.parametrize("shard_size", [200_000, 400])
def test_epoch_contains_each_pair_once_within_token_budget(toy, layout_function, shard_size, monkeypatch):
    monkeypatch.setattr(data, "PAIRS_PER_SHARD", shard_size)
    stream = build_stream(toy, layout_function, batch_tokens=200)
    first_epoch, second_epoch = list_epoch_layouts(stream, 0), list_epoch_layouts(stream, 1)
    first_order = np.concatenate([layout.indices for layout in first_epoch])
    second_order = np.concatenate([layout.indices for layout in second_epoch])
    assert sorted(first_order) == list(range(len(toy.pairs.source)))
    assert not np.array_equal(first_order, second_order)
    for layout, side in itertools.product(first_epoch, toy.pairs):
        tokens = layout.gather_tokens(side)
        assert tokens.size <= 200
        assert tokens[tokens != PAD_ID].tolist() == side.concatenate_sentences(layout.indices).tolist()


@pytest.mark.parametrize("layout_function", [bucket_pairs, pack_pairs])
@given(
    lengths=st.lists(st.tuples(st.integers(1, 300), st.integers(1, 300)), min_size=1, max_size=60),
    batch_tokens=st.integers(1, 2000),
)
def test_pairs_of_any_length_fit_their_rows(layout_function, lengths, batch_tokens):
    sides = np.array(lengths).T
    indices = np.arange(len(lengths))
    layouts = layout_function(indices, *sides, batch_tokens, np.random.default_rng(0))
    assert sorted(np.concatenate([layout.indices for layout in layouts])) == indices.tolist()
    for layout, side in itertools.product(layouts, sides):
        row_count, row_length = layout.shape
        assert layout.rows.max() < row_count
        assert np.bincount(layout.rows, side[layout.indices]).max() <= row_length
        assert row_count * row_length <= batch_tokens or row_count == 1


def test_packing_yields_one_shape_and_nearly_full_rows(toy):
    stream = build_stream(toy, pack_pairs, batch_tokens=256)
    sources = [stream.build_tensors(layout)[0] for layout in stream.build_shard_batches(0)]
    assert {source.shape for source in sources} == {(4, 64)}
    assert (torch.cat(sources) != PAD_ID).float().mean() > 0.85


@pytest.mark.parametrize("consistency", [0.0, 2.0])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_fixed_shapes_preserve_loss_and_gradients(toy, architecture, consistency):
    model = Model(build_random_network(len(toy.vocabulary), architecture), toy.create_model().codec)
    fixed = TranslationModule(model, build_toy_plan(fixed_shapes=True, consistency=consistency), 1)
    padded = TranslationModule(model, build_toy_plan(fixed_shapes=False, consistency=consistency), 1)
    assert fixed.layout_function is (pack_pairs if "transformer" in architecture else bucket_pairs)
    stream = build_stream(toy, fixed.layout_function, batch_tokens=1000)
    layout = min(stream.build_shard_batches(0), key=lambda layout: layout.rows.max() / layout.shape[0])
    assert layout.rows.max() + 1 < layout.shape[0]  # it has empty rows
    actual = fixed.compute_loss(*stream.build_tensors(layout))
    expected = padded.compute_loss(*stream.build_tensors(layout._replace(shape=None)))
    torch.testing.assert_close(actual, expected)
    gradients = [torch.autograd.grad(loss, list(model.network.parameters())) for loss in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_packed_row_with_full_source_and_padded_target_is_finite():
    source, target = torch.tensor([[4, END_ID, 5, END_ID]]), torch.tensor([[4, END_ID, END_ID, PAD_ID]])
    assert build_random_network(9).forward_packed(source, target).isfinite().all()


@pytest.mark.parametrize("architecture", ["transformer", "plain lstm"])
def test_graphed_module_matches_eager_training(toy, architecture, monkeypatch):
    monkeypatch.setattr(acceleration, "GraphedFunction", lambda function, *_: function)
    for name in ("Stream", "graph_pool_handle"):
        monkeypatch.setattr(torch.cuda, name, object)
    settings = {"architecture": architecture, "steps": 9, "accumulate": 2, "validate_every": 4, "fixed_shapes": True}
    actual, actual_result = toy.train(**settings, cuda_graphs=True)
    expected, expected_result = toy.train(**settings, cuda_graphs=False)
    torch.testing.assert_close(actual.network.state_dict(), expected.network.state_dict(), atol=1e-4, rtol=1e-3)
    expected_loss = expected_result.curves["train"][-1]["loss"]
    assert actual_result.curves["train"][-1]["loss"] == pytest.approx(expected_loss, abs=1e-3)


def test_each_layer_class_compiles_to_one_graph_for_training_only(toy, monkeypatch):
    compiled_graphs = []

    def record_graph(graph, _):
        compiled_graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", functools.partial(torch.compile, backend=record_graph, fullgraph=True))
    model, _ = toy.train(architecture="deep transformer", steps=4, validate_every=2, compile=True, fixed_shapes=True)
    assert len(compiled_graphs) == 2
    model.network(*torch.randint(4, 9, (2, 3, 5)))
    assert len(compiled_graphs) == 2
