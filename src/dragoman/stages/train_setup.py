"""Builds the model and the plan that the params describe, for `train` and for back-translation's reverse model."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from dragoman import hardware
from dragoman.console import log_message
from dragoman.corpus.tables import read_pairs
from dragoman.errors import DragomanError
from dragoman.files import read_json
from dragoman.locations import resolve_local_path
from dragoman.models import CONFIG_FILE
from dragoman.models.network import SOURCE_SIDE, TARGET_SIDE
from dragoman.models.serialization import ARCHITECTURES, Model, import_architecture
from dragoman.params.base import ParamsFile
from dragoman.params.model import ModelParams
from dragoman.params.train import TrainParams
from dragoman.project.inputs import locate_input_file, resolve_start_model
from dragoman.project.paths import ProjectPaths
from dragoman.text.lexicon import Lexicon
from dragoman.text.normalisation import TextSettings
from dragoman.text.token_arrays import SOURCES_FILE, TokenPairs
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.text.tokenizers import SIDES
from dragoman.training.adapters import choose_lora_rank
from dragoman.training.callbacks import TrainingHooks
from dragoman.training.checkpoints import pin_initial_value
from dragoman.training.data import TextPairs
from dragoman.training.fit import (
    TrainingResult,
    create_fine_tuning_model,
    create_model,
    fit_model,
    summarise_network,
    validate_vocabulary_coverage,
)
from dragoman.training.hyperparameters import Hardware, HyperparameterResolver, estimate_speed
from dragoman.training.plan import TrainingPlan
from dragoman.training.word_vectors import WordVectors, initialise_from_vectors


class TrainingSetup:
    """A model that is ready to train on the token arrays in pairs_directory, and what `auto` resolved to."""

    def __init__(self, params: ParamsFile, paths: ProjectPaths, pairs_directory: Path, checkpoints: Path) -> None:
        self.checkpoints = checkpoints
        self.device = hardware.choose_device()
        train_params = params.parse_section(TrainParams)
        machine = describe_hardware(self.device, train_params.devices, checkpoints)

        tokenizers = TokenizerPair.load(paths.vocabulary)
        self.pairs = TokenPairs.load(pairs_directory, tokenizers)
        self.valid = TextPairs(*read_pairs(paths.get_table("valid")))
        start_directory = resolve_start_model(params, paths)
        public_family = read_json(start_directory / CONFIG_FILE).get("model_type") if start_directory else None
        resolver = HyperparameterResolver(len(self.pairs.target.ids), public_family)
        self.plan = resolver.resolve_plan(train_params, machine)
        model, vector_coverage = prepare_model(params, paths, resolver, self.plan, tokenizers, self.pairs)
        self.model = replace(
            model, codec=replace(model.codec, lexicon=Lexicon.load(paths.vocabulary, tokenizers.source))
        )
        if public_family:
            memory_bytes = hardware.get_memory_bytes(self.device)
            self.plan = plan_public_model(self.model, self.plan, train_params, resolver, memory_bytes)
        elif train_params.lora_rank not in ("auto", 0):
            raise DragomanError("train.lora_rank is for a public model in train.init_from. Set it to auto.")
        log_message(summarise_network(self.model.network))

        sizes = [str(len(tokenizer)) for tokenizer in tokenizers.distinct]
        self.resolved = {"vocabulary.size": " and ".join(sizes), "vocabulary.joint": len(sizes) == 1}
        self.resolved |= resolver.resolved
        self.details = {
            "resolved": self.resolved,
            "vector_coverage": vector_coverage,
            "device": hardware.describe_device(self.device),
            "sources": read_json(pairs_directory / SOURCES_FILE),
        }

    def fit(self, hooks: TrainingHooks) -> TrainingResult:
        return fit_model(self.model, self.pairs, self.valid, self.plan, self.device, self.checkpoints, hooks)


def describe_hardware(device: torch.device, process_count: int, checkpoints: Path) -> Hardware:
    has_fast_bf16 = hardware.has_fast_bf16(device)
    # Several processes may have different thread counts, and must still agree on the plan.
    unit_count = torch.get_num_threads() if device.type == "cpu" and process_count == 1 else process_count
    speed = estimate_speed(device.type, has_fast_bf16, unit_count)
    initial_device_type = pin_initial_value(checkpoints, "device-type", device.type)
    initial_speed = int(pin_initial_value(checkpoints, "tokens-per-second", str(speed)))
    return Hardware(device.type, initial_device_type, has_fast_bf16, initial_speed)


def prepare_model(
    params: ParamsFile,
    paths: ProjectPaths,
    resolver: HyperparameterResolver,
    plan: TrainingPlan,
    tokenizers: TokenizerPair,
    pairs: TokenPairs,
) -> tuple[Model, dict[str, Any]]:
    """Return the start model or a new one, and the coverage of each side's word vectors."""
    model_params = params.parse_section(ModelParams)
    if start_directory := resolve_start_model(params, paths):
        start_model = Model.load(start_directory)
        validate_vocabulary_coverage(pairs)
        resolver.resolved["model.architecture"] = start_model.network.architecture
        config = resolver.resolve_fine_tuning_config(start_model.network.config, model_params)
        return create_fine_tuning_model(start_model, config, pairs), {}

    if location := model_params.architecture_file:
        network_class = import_architecture(resolve_local_path(location).read_bytes(), location)
    else:
        network_class = ARCHITECTURES[model_params.architecture]
    vectors, coverage = {}, {}
    vector_locations = {SOURCE_SIDE: model_params.source_vectors, TARGET_SIDE: model_params.target_vectors}
    for side, location in vector_locations.items():
        if location:
            vectors[side] = WordVectors.read(locate_input_file(location, paths), tokenizers[side])
            coverage[SIDES[side]] = vectors[side].measure_coverage(SIDES[side], tokenizers[side], pairs[side])
    vector_size = max((side_vectors.vectors.size(1) for side_vectors in vectors.values()), default=None)
    vocabulary_sizes = list(map(len, tokenizers.distinct))
    config = resolver.resolve_config(model_params, network_class.config_class, vocabulary_sizes, vector_size)
    text = TextSettings.from_dict(read_json(paths.text_settings))
    model = create_model(network_class, config, tokenizers, text, pairs, plan.seed)
    initialise_from_vectors(model.network, vectors, model_params.freeze_vectors)
    return model, coverage


def plan_public_model(
    model: Model, plan: TrainingPlan, params: TrainParams, resolver: HyperparameterResolver, memory_bytes: int
) -> TrainingPlan:
    """Return the plan with the LoRA rank that fits in memory, and record the base model."""
    base_model = model.network.config.base_model
    log_message(f"The base model is {base_model['name']}, and its licence is {base_model['licence'] or 'not stated'}")
    resolver.resolved |= {f"base_model.{key}": base_model[key] for key in ("name", "revision", "licence")}
    rank = choose_lora_rank(model.network, params.lora_rank, plan.batch_tokens, memory_bytes)
    resolver.resolve_param("train.lora_rank", params.lora_rank, rank, f"for {memory_bytes / 1e9:.0f} GB of memory")
    return replace(plan, lora_rank=rank)
