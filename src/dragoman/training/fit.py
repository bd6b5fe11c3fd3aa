"""Creates a model for training or fine-tuning, and trains it with Lightning."""

import logging
import math
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytorch_lightning as lightning
import torch
from pytorch_lightning.utilities.exceptions import SIGTERMException
from pytorch_lightning.utilities.model_summary import ModelSummary
from torch import nn

from dragoman import hardware
from dragoman.console import format_duration, log_message
from dragoman.errors import DragomanError
from dragoman.models.network import Network, NetworkConfig
from dragoman.models.serialization import Model, NetworkClass
from dragoman.text.codec import Codec
from dragoman.text.normalisation import TextSettings
from dragoman.text.token_arrays import TokenPairs
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.text.tokenizers import SIDES
from dragoman.training import distributed
from dragoman.training.acceleration import GraphedTranslationModule, compile_layers
from dragoman.training.adapters import attach_lora
from dragoman.training.callbacks import BestWeights, CurvePoint, CurveRecorder, TrainingHooks
from dragoman.training.checkpoints import Checkpointer, CheckpointFiles
from dragoman.training.data import PAIRS_PER_SHARD, TextPairs, TranslationDataModule
from dragoman.training.embedding_init import initialise_from_cooccurrence
from dragoman.training.module import TranslationModule
from dragoman.training.plan import TrainingPlan

MIN_UNSPLIT_SOURCE = 32  # in tokens; a source of this length translates better unsplit, even if training had none
MAX_UNKNOWN_FRACTION = 0.25
TOKENS_TO_SAMPLE = 10_000_000  # to estimate the fraction of unknown tokens
MIN_RELIABLE_BLEU = 5  # below it, a few chance 4-grams decide the score
DIVERGED_LOSS_FACTOR = 2  # an untrained model has up to 1.3 times the loss of a uniform distribution


@dataclass(frozen=True)
class TrainingResult:
    """The curves, statistics and sample translations of a finished run."""

    curves: dict[str, list[CurvePoint]]
    counts: dict[str, int]
    timings: dict[str, float]
    samples: str


def build_codec(tokenizers: TokenizerPair, text: TextSettings, pairs: TokenPairs, min_longest_source: int) -> Codec:
    """Return a codec with the corpus's length statistics. The longest source is estimated from a strided sample."""
    indices = np.arange(0, len(pairs.source), 1 + len(pairs.source) // PAIRS_PER_SHARD)
    longest_source = max(min_longest_source, int(pairs.source.get_lengths(indices).max()))
    source_token_count = len(pairs.source.ids) - len(pairs.source) * len(tokenizers.source.prefix_ids)
    length_ratio = round(len(pairs.target.ids) / source_token_count, 3)
    return Codec(tokenizers, text, longest_source, length_ratio)


def create_model(
    network_class: NetworkClass,
    config: NetworkConfig,
    tokenizers: TokenizerPair,
    text: TextSettings,
    pairs: TokenPairs,
    seed: int,
) -> Model:
    """Return an untrained model, whose weights depend only on the arguments."""
    torch.manual_seed(seed)
    network = network_class(config)
    initialise_from_cooccurrence(network, pairs, seed)
    return Model(network, build_codec(tokenizers, text, pairs, MIN_UNSPLIT_SOURCE))


def validate_vocabulary_coverage(pairs: TokenPairs) -> None:
    """Raise if the start model's word or character vocabulary maps too much of the corpus to unknown_id."""
    for name, side in zip(SIDES, pairs, strict=True):
        ids = side.ids[:: 1 + len(side.ids) // TOKENS_TO_SAMPLE]
        unknown_count = int((ids == side.special_tokens.unknown_id).sum())
        token_count = int((ids != side.special_tokens.end_id).sum())
        unknown_fraction = unknown_count / max(1, token_count)
        if unknown_fraction > MAX_UNKNOWN_FRACTION:
            raise DragomanError(
                f"{unknown_fraction:.0%} of the corpus's {name} tokens are not in the vocabulary of train.init_from, "
                f"and the limit is {MAX_UNKNOWN_FRACTION:.0%}. Start from a model with vocabulary.kind: subword, "
                "or set train.init_from: null."
            )


def create_fine_tuning_model(start_model: Model, config: NetworkConfig, pairs: TokenPairs) -> Model:
    """Return a copy of start_model with the dropout of `config` and the length statistics of `pairs`."""
    network = type(start_model.network)(config)
    network.load_weights(start_model.network.get_weights())
    codec = start_model.codec
    return Model(network, build_codec(codec.tokenizers, codec.text, pairs, codec.longest_source))


def validate_convergence(
    train_curve: list[CurvePoint], best_bleu: float, vocabulary_size: int, plan: TrainingPlan
) -> None:
    """Raise if the loss rose far above that of a uniform distribution and BLEU stayed below MIN_RELIABLE_BLEU."""
    peak = max(train_curve, key=lambda point: point["loss"])
    if peak["loss"] > DIVERGED_LOSS_FACTOR * math.log(vocabulary_size) and best_bleu < MIN_RELIABLE_BLEU:
        raise DragomanError(
            f"Training diverged: the loss reached {peak['loss']:.1f} at step {peak['step']:,}, and BLEU on valid "
            f"stayed at {best_bleu:.2f}. Lower train.learning_rate, which is {plan.learning_rate}."
        )


def fit_model(
    model: Model,
    pairs: TokenPairs,
    valid: TextPairs,
    plan: TrainingPlan,
    device: torch.device,
    checkpoint_directory: Path,
    hooks: TrainingHooks,
) -> TrainingResult:
    """Train the model in place, resuming from the latest checkpoint in checkpoint_directory if there is one.

    Afterwards the model is on the CPU, with the weights that scored best on `valid`.
    """
    with attach_lora(model.network, plan.lora_rank, plan.seed) if plan.lora_rank else nullcontext():
        model.network.train()
        device_options = distributed.build_trainer_options(device, plan.devices)
        log_training_start(model, plan, device)
        module_class = GraphedTranslationModule if plan.cuda_graphs else TranslationModule
        module = module_class(model, plan, tokens_per_epoch=len(pairs.target.ids))
        data_module = TranslationDataModule(pairs, valid, plan, module.layout_function)
        checkpoint_files = CheckpointFiles(checkpoint_directory)
        device_options["plugins"].append(checkpoint_files)
        recorder = CurveRecorder(module, hooks)
        best = BestWeights(module)

        compilation = compile_layers(model.network) if plan.compile else nullcontext()
        with silence_lightning(), recorder.progress, compilation:
            trainer = build_trainer(plan, device_options, [recorder, best, Checkpointer(module, checkpoint_files)])
            run_trainer(trainer, module, data_module, checkpoint_files.find_latest_valid())

        validate_convergence(recorder.points["train"], best.bleu, len(model.codec.tokenizers.target), plan)
        model.network.eval().load_state_dict(best.weights, strict=False)
    log_message(f"Trained for {format_duration(module.elapsed_seconds)}; keeping the weights of step {best.step:,}")
    if plan.validate_at_start:
        start_bleu = recorder.points["valid"][0]["greedy_bleu"]
        log_message(f"Fine-tuning took greedy BLEU on valid from {start_bleu:.2f} to {best.bleu:.2f}")
    counts = {"parameters": count_parameters(model.network), "steps": module.global_step, "best_step": best.step}
    timings = {
        "seconds": round(module.elapsed_seconds, 1),
        "target_tokens_per_second": round(module.tokens_seen / module.elapsed_seconds),
    }
    return TrainingResult(recorder.points, counts, timings, recorder.samples)


def log_training_start(model: Model, plan: TrainingPlan, device: torch.device) -> None:
    parameter_count = sum(parameter.numel() for parameter in model.network.parameters() if parameter.requires_grad)
    processes = f", in {plan.devices} processes" if plan.devices > 1 else ""
    log_message(
        f"Training {parameter_count:,} parameters on {hardware.describe_device(device)} in {plan.precision}{processes}"
    )


@contextmanager
def silence_lightning() -> Iterator[None]:
    """Hide Lightning's info messages, and its warnings, which advise against settings that are intentional here."""
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning")
        yield


def build_trainer(
    plan: TrainingPlan, device_options: dict[str, Any], callbacks: list[lightning.Callback]
) -> lightning.Trainer:
    return lightning.Trainer(
        **device_options,
        precision="bf16-mixed" if plan.precision == "bf16" else "32-true",
        max_epochs=1,  # the stream is infinite, and the module stops the run
        accumulate_grad_batches=plan.accumulate,
        val_check_interval=plan.validate_every * plan.accumulate,  # in batches, not steps
        check_val_every_n_epoch=None,
        num_sanity_val_steps=int(plan.validate_at_start),  # runs the same hooks as any validation
        callbacks=callbacks,
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )


def run_trainer(
    trainer: lightning.Trainer, module: TranslationModule, data_module: TranslationDataModule, checkpoint: Path | None
) -> None:
    """Call `trainer.fit`, exit with a failure code on SIGTERM, and restore the SIGINT handler afterwards."""
    previous_handler = signal.getsignal(signal.SIGINT)
    try:
        trainer.fit(module, datamodule=data_module, ckpt_path=checkpoint, weights_only=True)
    except SIGTERMException:
        # Lightning would exit with 0, and DVC would record the stage as done.
        sys.exit(128 + signal.SIGTERM)
    finally:
        signal.signal(signal.SIGINT, previous_handler)


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


def summarise_network(network: Network[Any]) -> str:
    """Return a table of the network's modules and their parameter counts."""
    container = lightning.LightningModule()
    for name, child in network.named_children():
        container.add_module(name, child)
    return str(ModelSummary(container, max_depth=2))
