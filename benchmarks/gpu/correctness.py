"""Checks that training and search give the same results on the device as on the CPU."""

import math
import signal
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from benchmarks.gpu.workbench import BEAM_4, CPU, DEFAULT_PLAN, Workbench, build_engine, translate_lines
from dragoman import hardware
from dragoman.models.lstm import LstmConfig
from dragoman.models.serialization import Model
from dragoman.models.transformer import TransformerConfig
from dragoman.training.callbacks import TrainingHooks

Measurements = Iterator[tuple[str, Any]]

ARCHITECTURES = {
    "transformer": TransformerConfig([], 128, 0.0, heads=2, feed_forward=256, encoder_layers=2, decoder_layers=2),
    "lstm-none": LstmConfig([], 128, 0.0, None, 1, 1, False, False, "none"),
    "lstm-dot": LstmConfig([], 128, 0.0, 64, 2, 1, True, True, "dot"),
    "lstm-bilinear": LstmConfig([], 128, 0.0, 128, 2, 2, True, True, "bilinear"),
    "lstm-additive": LstmConfig([], 128, 0.0, 128, 1, 1, True, True, "additive"),
}
SEARCHES = {
    "greedy": replace(BEAM_4, method="greedy"),
    "beam": BEAM_4,
    "sample": replace(BEAM_4, method="sample", top_k=20, top_p=0.9),
    "exhaustive": replace(BEAM_4, method="exhaustive", max_length=1),
}
SHORT_PLAN = replace(DEFAULT_PLAN, steps=20, batch_tokens=512, precision="fp32")
# Relative tolerances for a loss.
FP32_TOLERANCE = 0.002
BF16_TOLERANCE = 0.02
MIN_EQUAL_FRACTION = 0.95  # rounding may reorder two hypotheses that are nearly tied


def require_close(actual: float, expected: float, tolerance: float) -> dict[str, float]:
    """Return both values for the report, or raise if their relative difference exceeds `tolerance`."""
    if not math.isclose(actual, expected, rel_tol=tolerance):
        raise AssertionError(f"actual={actual} differs from expected={expected} by more than tolerance={tolerance}")
    return {"actual": actual, "expected": expected}


def describe_device(bench: Workbench) -> Measurements:
    """Report the device and the torch version, and verify one matrix product."""
    yield "device", hardware.describe_device(hardware.choose_device(str(bench.device)))
    yield "torch", str(torch.__version__)
    ones = torch.ones(64, 64, device=bench.device)
    yield "matrix product", require_close(float((ones @ ones).sum()), 64**3, 0)


def compare_training(bench: Workbench) -> Measurements:
    """Compare each architecture's loss with the CPU's, in eager mode and with CUDA graphs."""
    torch.backends.cudnn.allow_tf32 = False  # TF32 rounds an LSTM to 10 bits, which exceeds FP32_TOLERANCE
    corpus = bench.load_corpus("multi30k").limit_valid(4)
    variants = {
        "eager": (replace(SHORT_PLAN, cuda_graphs=False), FP32_TOLERANCE),
        "graphs": (SHORT_PLAN, FP32_TOLERANCE),
        "graphs in bf16": (replace(SHORT_PLAN, precision="bf16"), BF16_TOLERANCE),
    }
    for architecture, config in ARCHITECTURES.items():
        model = corpus.build_model(config)
        expected = bench.train_model(model, corpus, SHORT_PLAN, CPU).last_loss
        for variant, (plan, tolerance) in variants.items():
            actual = bench.train_model(model, corpus, plan).last_loss
            yield f"{architecture}, {variant}", require_close(actual, expected, tolerance)


def compare_training_options(bench: Workbench) -> Measurements:
    """Compare CUDA graphs with eager steps on the device, where both draw the same dropout masks."""
    corpus = bench.load_corpus("multi30k").limit_valid(4)
    model = corpus.build_model(replace(ARCHITECTURES["transformer"], dropout=0.1))
    plans = {
        "accumulate": replace(SHORT_PLAN, accumulate=3, validate_every=7),
        "consistency": replace(SHORT_PLAN, consistency=2.0),
        "adamw": replace(SHORT_PLAN, optimiser="adamw"),
        "teacher_forcing": replace(SHORT_PLAN, teacher_forcing_end=0.0),
    }
    for option, plan in plans.items():
        actual = bench.train_model(model, corpus, plan).last_loss
        expected = bench.train_model(model, corpus, replace(plan, cuda_graphs=False)).last_loss
        yield option, require_close(actual, expected, FP32_TOLERANCE)


def compare_search(bench: Workbench) -> Measurements:
    """Train each architecture on the device, load it from disk on the CPU, and compare the two in all SEARCHES."""
    torch.backends.cudnn.allow_tf32 = False
    corpus = bench.load_corpus("multi30k")
    sources, references = (side[:60] for side in corpus.valid)
    plan = replace(DEFAULT_PLAN, steps=100, batch_tokens=2048)
    for architecture, config in ARCHITECTURES.items():
        trained_model = bench.train_model(corpus.build_model(config), corpus.limit_valid(4), plan).model
        model_directory = bench.make_directory()
        trained_model.save(model_directory)
        loaded_model = Model.load(model_directory)
        engines = build_engine(trained_model, bench.device), build_engine(loaded_model, CPU)
        equal_fractions = {}
        for method, options in SEARCHES.items():
            lines = sources[:3] if method == "exhaustive" else sources
            actual, expected = (translate_lines(loaded_model, engine, lines, options) for engine in engines)
            equal_count = sum(map(str.__eq__, actual, expected))
            equal_fractions[method] = round(equal_count / len(lines), 3)
        yield f"{architecture}, equal translations", equal_fractions
        require_close(min(equal_fractions.values()), 1, 1 - MIN_EQUAL_FRACTION)

        token_ids = loaded_model.codec.encode_pairs(sources, references)
        scores = [np.array(engine.score_pairs(*token_ids)) for engine in engines]
        yield f"{architecture}, largest difference in log-probability", float(abs(scores[0] - scores[1]).max())
        np.testing.assert_allclose(*scores, rtol=1e-3)
        if loaded_model.network.list_source_attentions():
            attention_maps = [engine.compute_attention_maps(*token_ids)[0] for engine in engines]
            np.testing.assert_allclose(*attention_maps, atol=1e-2)


def compare_resumed_runs(bench: Workbench) -> Measurements:
    """Stop a run with SIGTERM, resume it on the device or on the CPU, and compare it with an uninterrupted one."""
    corpus = bench.load_corpus("multi30k").limit_valid(4)
    plan = replace(SHORT_PLAN, steps=60)
    sigterm_hooks = TrainingHooks(on_point=lambda *_: signal.raise_signal(signal.SIGTERM))
    # The CPU draws different dropout masks, so its run needs dropout=0.
    for name, device, dropout in (("the same device", bench.device, 0.1), ("the CPU", CPU, 0.0)):
        model = corpus.build_model(replace(ARCHITECTURES["transformer"], dropout=dropout))
        directory = bench.make_directory()
        with suppress(SystemExit):
            bench.train_model(model, corpus, plan, checkpoint_directory=directory, hooks=sigterm_hooks)
            raise AssertionError("SIGTERM did not stop the run")
        (checkpoint,) = directory.glob("*.ckpt")
        yield "stopped at step", int(checkpoint.name.partition("-")[0])
        actual = bench.train_model(model, corpus, plan, device, directory).last_loss
        expected = bench.train_model(model, corpus, plan).last_loss
        yield f"resumed on {name}", require_close(actual, expected, FP32_TOLERANCE)
