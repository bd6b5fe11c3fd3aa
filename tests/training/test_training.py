"""The training loop, the loss, the optimiser, initialisation and automatic hyperparameters."""

import subprocess
import sys

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from scipy.sparse import csr_array

from dragoman.decoding.translator import Translator
from dragoman.errors import DragomanError
from dragoman.evaluation.metrics import compute_bleu
from dragoman.models import loss
from dragoman.models.layers import PooledDropout
from dragoman.models.serialization import Model
from dragoman.models.transformer import RelativePositionBias, TransformerConfig
from dragoman.params.model import ModelParams
from dragoman.params.train import TrainParams
from dragoman.text.token_arrays import TokenPairs, TrainingSource, write_token_arrays
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.text.tokenizer_training import train_counted_tokenizer
from dragoman.training.embedding_init import compute_truncated_svd, initialise_from_cooccurrence
from dragoman.training.fit import validate_vocabulary_coverage
from dragoman.training.hyperparameters import HyperparameterResolver
from dragoman.training.optimiser import MuonWithAdamW, orthogonalise_matrices
from tests.helpers import (
    CPU,
    NUMBERS,
    PAD_ID,
    ToyTask,
    build_random_network,
    has_same_weights,
    save_and_load_translator,
)


def test_model_learns_toy_task(toy, toy_model_directory):
    translations = Translator.load(toy_model_directory).translate(toy.unseen.sources)
    assert np.mean(np.array(translations) == toy.unseen.references) >= 0.9


def test_seed_determines_weights(toy):
    first, same_seed, other_seed = (toy.train(steps=12, seed=seed)[0] for seed in (1, 1, 2))
    assert has_same_weights(first, same_seed)
    assert not has_same_weights(first, other_seed)


def test_position_bias_gradient_is_deterministic_on_several_threads():
    bias = RelativePositionBias(8, causal=False)
    x = torch.zeros(1, 300, 1)
    output_gradient = torch.randn(1, 8, 300, 300)
    thread_count = torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        first, *others = (torch.autograd.grad(bias(x), bias.table, output_gradient)[0] for _ in range(5))
    finally:
        torch.set_num_threads(thread_count)
    assert all(torch.equal(first, other) for other in others)


def test_run_shorter_than_validation_interval_validates_and_translates(toy, tmp_path):
    model, result = toy.train(steps=1)
    assert [point["step"] for point in result.curves["valid"]] == [1]
    assert len(save_and_load_translator(model, tmp_path).translate(["eins zwei."])) == 1


def test_epoch_limit_ends_run_and_learning_rate_decays_to_zero(toy):
    _, result = toy.train(epochs=2)
    last_point = result.curves["train"][-1]
    assert last_point["epoch"] == 2
    assert 0 < last_point["learning_rate"] < 0.0003


def test_accumulated_batches_form_one_step(toy):
    _, single = toy.train(steps=40, validate_every=20, batch_tokens=256, accumulate=1)
    _, accumulated = toy.train(steps=40, validate_every=20, batch_tokens=64, accumulate=4)
    for curve in ("train", "valid"):
        assert [point["step"] for point in accumulated.curves[curve]] == [20, 40]
    for key in ("epoch", "loss", "learning_rate"):
        assert accumulated.curves["train"][0][key] == pytest.approx(single.curves["train"][0][key], rel=0.1)


def test_time_limit_ends_run(toy):
    _, result = toy.train(minutes=1e-9, epochs=1000)
    assert result.counts["steps"] == 1


def test_early_stopping_keeps_best_weights(toy, monkeypatch):
    scores = iter([5.0, 30.0, 20.0, 10.0, 99.0])
    weights = []

    def fake_validation_step(module, batch):
        module.valid_bleu = next(scores)
        weights.append(module.network.projection.detach().clone())

    monkeypatch.setattr("dragoman.training.module.TranslationModule.validation_step", fake_validation_step)
    model, result = toy.train(steps=100, validate_every=2, patience=2)
    assert (result.counts["best_step"], result.counts["steps"]) == (4, 8)
    assert torch.equal(model.network.projection, weights[1])
    assert not torch.equal(weights[1], weights[3])


def test_validation_bleu_matches_greedy_search(toy, tmp_path):
    model, result = toy.train(steps=60)
    translator = save_and_load_translator(model, tmp_path)
    translations = translator.translate(toy.valid.sources, method="greedy", max_length_ratio=2.0)
    score = round(compute_bleu(translations, toy.valid.references, tokenizer="13a"), 2)
    assert result.curves["valid"][-1]["greedy_bleu"] == score > 0


def test_divergence_error_names_learning_rate(toy):
    with pytest.raises(DragomanError, match=r"train\.learning_rate"):
        toy.train(steps=40, learning_rate=1e20)


def test_finite_divergence_raises(toy):
    with pytest.raises(DragomanError, match=r"diverged.*train\.learning_rate, which is 3"):
        toy.train(steps=40, learning_rate=3)


def test_chance_peak_of_bleu_does_not_select_the_weights(toy, monkeypatch):
    scores = iter([(6.0, 20.0), (4.4, 26.0), (4.5, 25.0)])

    def set_scores(module, batch):
        module.valid_bleu, module.valid_chrf = next(scores)

    monkeypatch.setattr("dragoman.training.module.TranslationModule.validation_step", set_scores)
    assert toy.train(steps=3, validate_every=1)[1].counts["best_step"] == 2


def test_fine_tuning_without_improvement_keeps_start_weights(toy, toy_model_directory):
    model, result = toy.train(model=Model.load(toy_model_directory), steps=5, learning_rate=1, validate_at_start=True)
    assert result.counts["best_step"] == 0
    assert has_same_weights(model, Model.load(toy_model_directory))


def test_fine_tuning_rejects_high_unknown_fraction(tmp_path):
    tokenizer = train_counted_tokenizer("word", [["a b"]], None, 1)
    tokenizers = TokenizerPair(tokenizer, tokenizer)
    write_token_arrays(tmp_path, [TrainingSource("corpus", [[["a x y b z"], ["a b"]]])], tokenizers)
    with pytest.raises(DragomanError, match="60% of the corpus's source tokens"):
        validate_vocabulary_coverage(TokenPairs.load(tmp_path, tokenizers))


def test_bf16_loss_is_close_to_fp32(toy):
    fp32_model, fp32_result = toy.train(steps=20, precision="fp32")
    bf16_model, bf16_result = toy.train(steps=20, precision="bf16")
    assert bf16_result.curves["train"][0]["loss"] == pytest.approx(fp32_result.curves["train"][0]["loss"], rel=0.02)
    assert not has_same_weights(fp32_model, bf16_model)
    assert {parameter.dtype for parameter in bf16_model.network.parameters()} == {torch.float32}


@pytest.mark.parametrize("smoothing", [0.0, 0.1])
def test_fused_loss_and_gradients_match_torch(smoothing, monkeypatch):
    monkeypatch.setitem(loss.LOGITS_PER_CHUNK, "cpu", 1)
    torch.manual_seed(0)
    hidden = torch.randn(30, 20, 8, requires_grad=True)
    projection = torch.randn(11, 8, requires_grad=True)
    targets = torch.randint(11, (30, 20))
    logits = (hidden @ projection.T).flatten(0, 1)
    expected = F.cross_entropy(
        logits, targets.flatten(), ignore_index=PAD_ID, label_smoothing=smoothing, reduction="sum"
    )
    actual = loss.compute_summed_loss(hidden, projection, targets, PAD_ID, smoothing)
    torch.testing.assert_close(actual, expected)
    gradients = [torch.autograd.grad(value / 7, [hidden, projection]) for value in (actual, expected)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


def test_consistency_adds_gradient_of_kl_divergence_between_views(monkeypatch):
    monkeypatch.setitem(loss.LOGITS_PER_CHUNK, "cpu", 11 * 301)  # an odd number of tokens
    torch.manual_seed(0)
    hidden = torch.randn(30, 20, 2, 8, requires_grad=True)
    projection = torch.randn(11, 8, requires_grad=True)
    targets = torch.randint(11, (30, 20, 1)).expand(-1, -1, 2)
    log_probabilities = (hidden @ projection.T).log_softmax(-1)
    divergence = F.kl_div(log_probabilities, log_probabilities.flip(2).detach(), log_target=True, reduction="none")[
        targets != PAD_ID
    ]
    plain = loss.compute_summed_loss(hidden, projection, targets, PAD_ID, 0.1, consistency=0.0)
    actual = loss.compute_summed_loss(hidden, projection, targets, PAD_ID, 0.1, consistency=3.0)
    torch.testing.assert_close(actual, plain)
    gradients = [torch.autograd.grad(value, [hidden, projection]) for value in (actual, plain + 3 * divergence.sum())]
    torch.testing.assert_close(*gradients, atol=1e-3, rtol=1e-4)


@pytest.mark.parametrize("architecture", ["transformer", "bilinear lstm"])
def test_consistency_has_no_effect_without_dropout(toy, architecture):
    def compute_final_loss(dropout, consistency):
        model = toy.create_model(architecture)
        model.network.dropout.rate = dropout
        return toy.train(model=model, steps=20, consistency=consistency)[1].curves["train"][-1]["loss"]

    assert compute_final_loss(0.0, 5.0) == pytest.approx(compute_final_loss(0.0, 0.0), rel=1e-3)
    assert compute_final_loss(0.3, 5.0) != pytest.approx(compute_final_loss(0.3, 1e-9), rel=1e-3)


@pytest.mark.parametrize("architecture", ["transformer", "bilinear lstm", "plain lstm"])
def test_bf16_allocates_dropout_pool_once(architecture):
    network = build_random_network(9, architecture).train()
    pools = set()
    network.dropout.rate = 0.1
    network.dropout.register_forward_hook(lambda dropout, *_: pools.add(dropout.pool))
    with torch.autocast("cpu", torch.bfloat16):
        network(*torch.randint(4, 9, (2, 3, 5)))
    assert len(pools) == 1


def test_fused_attention_matches_explicit_attention():
    network = build_random_network(9, "transformer")
    tokens = torch.tensor([[4, 5, 6, 7], [8, 4, PAD_ID, PAD_ID]])
    with torch.no_grad():
        fused = network(tokens, tokens)
    torch.testing.assert_close(network(tokens, tokens), fused, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", [(3, 16, 64), (3, 64, 16)])
def test_orthogonalisation_keeps_singular_vectors_and_equalises_singular_values(shape):
    matrices = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    singular_values = left.mT @ orthogonalise_matrices(matrices) @ right.mT
    diagonal = singular_values.diagonal(dim1=1, dim2=2)
    assert 0.6 < diagonal.min() <= diagonal.max() < 1.3
    torch.testing.assert_close(singular_values, diagonal.diag_embed(), atol=1e-4, rtol=0)


def test_optimiser_without_muon_matches_torch_adamw():
    actual, expected = build_random_network(10), build_random_network(10)
    decayed = [weight for name, weight in expected.named_parameters() if weight.ndim == 2 and "_bias" not in name]
    others = list(set(expected.parameters()) - set(decayed))
    optimisers = [
        MuonWithAdamW(actual.group_parameters(), 0.01, 0.3, torch.float32, use_muon=False),
        torch.optim.AdamW([{"params": decayed}, {"params": others, "weight_decay": 0}], 0.01, (0.9, 0.98), 1e-8, 0.3),
    ]
    for _ in range(3):
        for actual_weight, expected_weight in zip(actual.parameters(), expected.parameters(), strict=True):
            actual_weight.grad = expected_weight.grad = torch.randn_like(actual_weight)
        for optimiser in optimisers:
            optimiser.step()
    torch.testing.assert_close(actual.state_dict(), expected.state_dict())


def test_optimiser_param_changes_loss_curve(toy):
    muon, adamw = (toy.train(steps=40, optimiser=name)[1].curves["train"] for name in ("muon", "adamw"))
    assert adamw[1]["loss"] < adamw[0]["loss"] != muon[0]["loss"]


@pytest.mark.parametrize("architecture", ["transformer", "dot lstm"])
def test_initial_embeddings_are_closest_to_their_translations(tmp_path, architecture):
    task = ToyTask(tmp_path, "word")
    source_embedding, target_embedding = task.create_model(architecture).network.embeddings
    source_ids = [task.tokenizers.source.ids[word] for word in NUMBERS]
    target_ids = [task.tokenizers.target.ids[word] for word in NUMBERS.values()]
    source = F.normalize(source_embedding.weight[source_ids])
    target = F.normalize(target_embedding.weight[target_ids])
    assert (source @ target.T).argmax(1).tolist() == list(range(len(NUMBERS)))


@pytest.mark.parametrize("pairs", [[("a", "a")], [("a", "b"), ("a", "b")], [("a b c", "d"), ("e", "f g")]])
def test_tiny_corpus_yields_finite_initial_embeddings(tmp_path, pairs):
    sides = list(map(list, zip(*pairs, strict=True)))
    tokenizer = train_counted_tokenizer("word", sides, None, 1)
    tokenizers = TokenizerPair(tokenizer, tokenizer)
    write_token_arrays(tmp_path, [TrainingSource("corpus", [sides])], tokenizers)
    network = build_random_network(len(tokenizer))
    initialise_from_cooccurrence(network, TokenPairs.load(tmp_path, tokenizers), 1)
    assert network.projection.isfinite().all()


def test_pooled_dropout_matches_rate_and_preserves_mean():
    torch.manual_seed(0)
    dropout = PooledDropout(0.2)
    ones = torch.ones(500, 200)
    first, second = dropout(ones), dropout(ones)
    assert (first == 0).float().mean() == pytest.approx(0.2, abs=0.01)
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.04, abs=0.01)
    assert torch.equal(dropout.eval()(ones, residual=ones), 2 * ones)


def test_token_arrays_decode_to_original_sentences(toy):
    rows = np.array([0, 699, 700, len(toy.sides[0]) - 1])
    for side, sentences in zip(toy.pairs, toy.sides, strict=True):
        padded = side.pad_sentences(rows)
        assert [toy.vocabulary.decode(ids) for ids in padded.tolist()] == [sentences[row] for row in rows]
        assert side.concatenate_sentences(rows).tolist() == padded[padded != PAD_ID].tolist()


def test_auto_values_scale_with_corpus_and_explicit_values_override_them(capsys):
    def resolve_params(target_tokens, **model_params):
        resolver = HyperparameterResolver(target_tokens)
        resolver.resolve_plan(TrainParams(), CPU._replace(has_fast_bf16=True))
        resolver.resolve_config(ModelParams(**model_params), TransformerConfig, [4000])
        return resolver.resolved

    small, large = resolve_params(30_000), resolve_params(60_000_000)
    assert (small["model.size"], large["model.size"], small["train.precision"]) == ("tiny", "base", "bf16")
    assert small["train.epochs"] > large["train.epochs"]
    assert small["model.dropout"] > large["model.dropout"]
    assert "model.size: tiny (auto, for 30,000 target tokens)" in capsys.readouterr().err
    explicit = resolve_params(30_000, size="base", decoder_layers=1)
    assert (explicit["model.width"], explicit["model.decoder_layers"]) == (512, 1)


@pytest.mark.parametrize(
    ("train_params", "batch_tokens"),
    [({}, 10_240), ({"devices": 4}, 2560), ({"devices": 2, "accumulate": 2}, 2560), ({"accumulate": 64}, 768)],
)
def test_auto_batch_tokens_preserves_tokens_per_step(train_params, batch_tokens):
    assert (
        HyperparameterResolver(50_000_000).resolve_plan(TrainParams(**train_params), CPU).batch_tokens == batch_tokens
    )


@pytest.mark.skipif(sys.platform != "linux", reason="other builds of torch have another OpenMP")
@pytest.mark.parametrize(
    ("module_name", "variables", "spin_count"),
    [
        ("pipeline.train", {}, 1000),
        ("dragoman.decoding.pytorch_engine", {}, 1000),
        ("dragoman.decoding.pytorch_engine", {"OMP_WAIT_POLICY": "passive"}, 0),
    ],
)
def test_openmp_spin_count_is_limited_unless_wait_policy_is_set(module_name, variables, spin_count):
    environment = {"OMP_DISPLAY_ENV": "verbose", **variables}
    command = [sys.executable, "-c", f"import {module_name}"]
    process = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert f"GOMP_SPINCOUNT = '{spin_count}'" in process.stderr


def test_embedding_initialisation_converges_for_a_corpus_of_few_words():
    matrix = np.zeros((640, 640), np.float32)
    matrix[300:307, 300:307] = np.random.default_rng(0).random((7, 7))
    for seed in range(60):
        torch.manual_seed(seed)
        assert compute_truncated_svd(csr_array(matrix), width=64).isfinite().all()


def test_time_budget_sets_the_model_size_and_the_regularisation():
    def resolve_params(minutes, tokens_per_second=5000):
        resolver = HyperparameterResolver(4_000_000)
        resolver.resolve_plan(TrainParams(minutes=minutes), CPU._replace(tokens_per_second=tokens_per_second))
        resolver.resolve_config(ModelParams(), TransformerConfig, [4000])
        return resolver.resolved

    short, unlimited, long = resolve_params(15), resolve_params(None), resolve_params(600)
    assert (short["model.size"], unlimited["model.size"], long["model.size"]) == ("mini", "small", "small")
    assert short["model.dropout"] < unlimited["model.dropout"] < long["model.dropout"]
    assert short["train.batch_tokens"] < unlimited["train.batch_tokens"] == long["train.batch_tokens"]
    assert resolve_params(15, tokens_per_second=200_000) == long
