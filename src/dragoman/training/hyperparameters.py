"""Resolves each `auto` in the `train` and `model` params to a value that suits the corpus and the hardware."""

import json
import math
from dataclasses import MISSING, asdict, fields, replace
from typing import Any, NamedTuple

from dragoman.console import log_message
from dragoman.errors import DragomanError
from dragoman.models.network import NetworkConfig
from dragoman.params.base import Auto
from dragoman.params.model import HEAD_WIDTH, SIZES, ModelParams, Size, SizeName
from dragoman.params.train import TrainParams
from dragoman.training.plan import TrainingPlan

# The rules scale from settings that suit Multi30k, which has about this many target tokens.
REFERENCE_TOKENS = 500_000
SIZE_BELOW_TOKENS: dict[SizeName, float] = {"tiny": 150e3, "mini": 1e6, "small": 5e6, "medium": 50e6, "base": math.inf}
RELATIVE_COSTS: dict[SizeName, float] = {"tiny": 0.8, "mini": 1, "small": 2, "medium": 7, "base": 25}  # of a token
EPOCH_EXPONENT = -0.35  # of the corpus scale
REFERENCE_EPOCHS = 10
CORE_TOKENS_PER_SECOND = {False: 2500, True: 7000}  # by whether the core has fast bf16
MAX_EFFECTIVE_CORES = 8
GPU_TOKENS_PER_SECOND = 200_000  # an assumption, not a measurement
VALIDATIONS_PER_RUN = 6
BATCH_TOKENS_MULTIPLE = 256
GPU_STEP_FACTOR = 2  # halves the step count, and with it the kernel launches, at no BLEU cost on Multi30k
FINE_TUNING_EPOCH_FRACTION = 1 / 3  # of the epochs that a new model would get
FINE_TUNING_LEARNING_RATE = 0.002
PUBLIC_MODEL_EPOCHS = 2
PUBLIC_MODEL_VALIDATIONS = 2  # each takes as long as training on a few hundred pairs
# T5's weights are several times larger than the other families', and so must its updates be.
PUBLIC_MODEL_LEARNING_RATES = {"t5": 0.0007, "marian": 0.0001, "m2m_100": 0.0001}
MAX_ONE_HOT_TOKENS = 10_000  # each is a column of the first matrices, and costs time at every step

# A config class receives those of these `model` params that it has a field for.
ARCHITECTURE_KEYS = {
    "encoder_layers", "decoder_layers", "feed_forward", "embedding_size", "bidirectional", "skip_connections",
    "attention",
}  # fmt: skip


class Hardware(NamedTuple):
    """The properties of the machine that affect the plan."""

    device_type: str
    initial_device_type: str  # the one that the run began on, which fixes its batches
    has_fast_bf16: bool
    tokens_per_second: int  # the estimate from when the run began


def estimate_speed(device_type: str, has_fast_bf16: bool, unit_count: int) -> int:
    """Return the target tokens a second of a `mini` model, to within a small factor, on this many cores or GPUs."""
    if device_type != "cpu":
        return GPU_TOKENS_PER_SECOND * unit_count
    return CORE_TOKENS_PER_SECOND[has_fast_bf16] * min(unit_count, MAX_EFFECTIVE_CORES)


def clamp_and_round(minimum: float, value: float, maximum: float, digits: int = 0) -> float:
    return round(min(maximum, max(minimum, value)), digits)


class HyperparameterResolver:
    """Resolves params for a corpus, logs each automatic value with its reason, and records all in `resolved`.

    Call `resolve_plan` first, because the automatic dropout depends on the length of the run.
    """

    def __init__(self, target_tokens: int, public_family: str | None = None) -> None:
        self.public_family = public_family  # the model_type of a public start model
        self.target_tokens = target_tokens
        self.corpus_scale = target_tokens / REFERENCE_TOKENS
        self.auto_epochs = int(clamp_and_round(4, REFERENCE_EPOCHS * self.corpus_scale**EPOCH_EXPONENT, 20))
        self.estimated_epochs: float = self.auto_epochs  # `resolve_plan` refines this
        self.corpus_reason = f"for {target_tokens:,} target tokens"
        self.resolved: dict[str, Any] = {}

    @property
    def run_length_reason(self) -> str:
        return f"for about {self.estimated_epochs:.3g} epochs"

    def resolve_param[Value](self, key: str, value: Value | Auto, auto_value: Value, reason: str | None = None) -> Any:
        """Return and record `value`, or auto_value if it is "auto". Log an automatic value if it has a reason."""
        self.resolved[key] = auto_value if value == "auto" else value
        if value == "auto" and reason:
            log_message(f"{key}: {auto_value} (auto, {reason})")
        return self.resolved[key]

    def resolve_plan(self, params: TrainParams, hardware: Hardware) -> TrainingPlan:
        """Return the plan for the `train` params."""
        began_on_gpu = hardware.initial_device_type == "cuda"
        epochs = self.resolve_epochs(params)
        self.estimated_epochs = epochs or self.auto_epochs
        if params.minutes and not params.steps and not params.init_from:
            self.fit_time_budget(params.minutes, hardware.tokens_per_second)
        batch_tokens = self.resolve_batch_tokens(params, began_on_gpu)
        steps_per_epoch = self.target_tokens / (batch_tokens * params.accumulate * params.devices)
        if params.steps:
            self.estimated_epochs = params.steps / steps_per_epoch

        fixed_shapes = params.compile or began_on_gpu
        supports_cuda_graphs = fixed_shapes and hardware.device_type == "cuda" and params.devices == 1
        values = params.model_dump(exclude={"init_from", "teachers", "lora_rank"})
        values |= {
            "epochs": epochs,
            "batch_tokens": batch_tokens,
            "optimiser": self.resolve_optimiser(params),
            "learning_rate": self.resolve_learning_rate(params),
            "weight_decay": self.resolve_weight_decay(params),
            "validate_every": self.resolve_validation_interval(params, self.estimated_epochs * steps_per_epoch),
            "precision": self.resolve_precision(params, hardware),
            "validate_at_start": bool(params.init_from),
            "fixed_shapes": fixed_shapes,
            "cuda_graphs": params.cuda_graphs and supports_cuda_graphs,
        }
        return TrainingPlan(**values)

    def fit_time_budget(self, minutes: float, tokens_per_second: int) -> None:
        """Estimate the epochs of a timed run. If they are few, scale the rules to a corpus that fits the budget."""
        budget_tokens = 60 * minutes * tokens_per_second
        affordable_scale = (budget_tokens / REFERENCE_EPOCHS / REFERENCE_TOKENS) ** (1 / (1 + EPOCH_EXPONENT))
        if affordable_scale < self.corpus_scale:
            self.corpus_scale = affordable_scale
            self.corpus_reason = f"for train.minutes={minutes:g} on this hardware"
        self.estimated_epochs = budget_tokens / RELATIVE_COSTS[self.auto_size] / self.target_tokens

    @property
    def auto_size(self) -> SizeName:
        return next(name for name, limit in SIZE_BELOW_TOKENS.items() if self.corpus_scale < limit / REFERENCE_TOKENS)

    def resolve_batch_tokens(self, params: TrainParams, began_on_gpu: bool) -> Any:
        # The corpus determines the tokens per step, not per batch. Otherwise more devices would mean too few steps.
        step_tokens = 1280 * self.corpus_scale**0.45
        reason = self.corpus_reason
        if began_on_gpu:
            step_tokens *= GPU_STEP_FACTOR
            reason += " on a GPU"
        batches_per_step = params.accumulate * params.devices
        min_multiplier = 2 if self.public_family else 3
        multiplier = int(clamp_and_round(min_multiplier, step_tokens / BATCH_TOKENS_MULTIPLE / batches_per_step, 64))
        return self.resolve_param("train.batch_tokens", params.batch_tokens, multiplier * BATCH_TOKENS_MULTIPLE, reason)

    def resolve_epochs(self, params: TrainParams) -> Any:
        """Return the epoch limit, or None if train.steps or train.minutes overrides it."""
        if self.public_family:
            self.auto_epochs = PUBLIC_MODEL_EPOCHS
        elif params.init_from:
            self.auto_epochs = math.ceil(self.auto_epochs * FINE_TUNING_EPOCH_FRACTION)
        if params.steps or params.minutes:
            return None
        return self.resolve_param("train.epochs", params.epochs, self.auto_epochs, self.corpus_reason)

    def resolve_optimiser(self, params: TrainParams) -> Any:
        # On the matrices of a public model, a step of Muon costs twice as much as a small batch's gradients.
        return self.resolve_param("train.optimiser", params.optimiser, "adamw" if self.public_family else "muon")

    def resolve_learning_rate(self, params: TrainParams) -> Any:
        if self.public_family:
            learning_rate = PUBLIC_MODEL_LEARNING_RATES[self.public_family]
            reason = "for fine-tuning a public model"
        elif params.init_from:
            learning_rate = FINE_TUNING_LEARNING_RATE
            reason = "for fine-tuning"
        else:
            learning_rate = clamp_and_round(0.003, 0.008 * self.corpus_scale**-0.2, 0.008, digits=4)
            reason = self.corpus_reason
        return self.resolve_param("train.learning_rate", params.learning_rate, learning_rate, reason)

    def resolve_weight_decay(self, params: TrainParams) -> Any:
        weight_decay = clamp_and_round(0.05, 0.015 * self.estimated_epochs, 0.2, digits=2)
        return self.resolve_param("train.weight_decay", params.weight_decay, weight_decay, self.run_length_reason)

    def resolve_validation_interval(self, params: TrainParams, estimated_steps: float) -> Any:
        max_interval = 500 if params.minutes and params.init_from else 5000  # such a run's steps are not estimated
        validation_count = PUBLIC_MODEL_VALIDATIONS if self.public_family else VALIDATIONS_PER_RUN
        interval = int(clamp_and_round(100, estimated_steps / validation_count, max_interval, digits=-2))
        return self.resolve_param("train.validate_every", params.validate_every, interval)

    def resolve_precision(self, params: TrainParams, hardware: Hardware) -> Any:
        if hardware.has_fast_bf16:
            return self.resolve_param("train.precision", params.precision, "bf16", "fast on this hardware")
        return self.resolve_param("train.precision", params.precision, "fp32", "as this hardware has no fast bf16")

    def resolve_dropout(self, params: ModelParams) -> Any:
        epochs = self.estimated_epochs - (PUBLIC_MODEL_EPOCHS if self.public_family else 0)
        dropout = clamp_and_round(0, 0.012 * epochs, 0.3, digits=2)
        return self.resolve_param("model.dropout", params.dropout, dropout, self.run_length_reason)

    def resolve_fine_tuning_config(self, config: NetworkConfig, params: ModelParams) -> NetworkConfig:
        """Return the start model's config with the resolved dropout. No other `model` param applies."""
        for key in params.model_dump(exclude_defaults=True, exclude={"dropout"}):
            log_message(f"model.{key} has no effect, as the model is that of train.init_from")
        self.resolved |= {
            f"model.{key}": value for key, value in asdict(config).items() if key in ModelParams.model_fields
        }
        return replace(config, dropout=self.resolve_dropout(params))

    def resolve_config(
        self,
        params: ModelParams,
        config_class: type[NetworkConfig],
        vocabulary_sizes: list[int],
        vector_size: int | None = None,
    ) -> NetworkConfig:
        """Fill each field of config_class from the `model` param of the same name, or else from model.options."""
        field_names = {field.name for field in fields(config_class)}
        unsupported_keys = ARCHITECTURE_KEYS - field_names
        for key in sorted(params.model_dump(exclude_defaults=True).keys() & unsupported_keys):
            log_message(f"model.{key} has no effect on the architecture {params.architecture}")

        size = self.resolve_size(params)
        width = self.resolve_param("model.width", params.width, size.width)
        auto_values = size._asdict() | {"feed_forward": 4 * width, "embedding_size": vector_size or width}
        values = {"vocabulary_sizes": vocabulary_sizes, "width": width, "dropout": self.resolve_dropout(params)}
        for key in sorted(field_names & ARCHITECTURE_KEYS):
            value = getattr(params, key)
            values[key] = self.resolve_param(f"model.{key}", value, auto_values[key]) if key in auto_values else value
        if "heads" in field_names and "heads" not in params.options:
            values["heads"] = max(1, width // HEAD_WIDTH)
        if values.get("embedding_size") == "one-hot":
            validate_one_hot_size(max(vocabulary_sizes))
            values["embedding_size"] = None

        validate_options(params, config_class, resolved_names=set(values))
        values |= params.options
        config = config_class(**values)
        validate_json_fields(config)
        return config

    def resolve_size(self, params: ModelParams) -> Size:
        """Return the preset for the width and the depths. A custom architecture uses the Transformer's presets."""
        name = self.auto_size
        if "auto" in (params.width, params.encoder_layers, params.decoder_layers):
            name = self.resolve_param("model.size", params.size, name, self.corpus_reason)
        return SIZES.get(params.architecture, SIZES["transformer"])[name]


def validate_one_hot_size(vocabulary_size: int) -> None:
    if vocabulary_size > MAX_ONE_HOT_TOKENS:
        raise DragomanError(
            f"One-hot input takes at most {MAX_ONE_HOT_TOKENS:,} tokens, not {vocabulary_size:,}. "
            "Set model.embedding_size to a number, or lower vocabulary.size."
        )


def validate_options(params: ModelParams, config_class: type[NetworkConfig], resolved_names: set[str]) -> None:
    """Check that model.options sets only the remaining fields of config_class, and all that have no default."""
    remaining_fields = {field.name: field for field in fields(config_class) if field.name not in resolved_names}
    for key in params.options.keys() - remaining_fields.keys():
        raise DragomanError(
            f"model.options.{key} is not an option of {params.architecture}, which has {list(remaining_fields)}. "
            "Remove it, or add that field to the network's config_class."
        )
    for key, field in remaining_fields.items():
        if key not in params.options and field.default is MISSING and field.default_factory is MISSING:
            raise DragomanError(f"{config_class.__name__}.{key} has no default. Set it in model.options.")


def validate_json_fields(config: NetworkConfig) -> None:
    """Raise for a value that config.json would not preserve, since the trained model could not be loaded."""
    for name, value in asdict(config).items():
        if json.loads(json.dumps(value, default=repr)) != value:
            raise DragomanError(
                f"{type(config).__name__}.{name} is {value!r}, which config.json cannot store. "
                "Use a number, a string, a boolean, None, or a list or dict of those."
            )
