"""The `train` section: duration, batching, optimisation and validation."""

from typing import Annotated, Literal

from pydantic import Field

from dragoman.params.base import (
    ACCEPT_SINGLE_PATH,
    Auto,
    Count,
    Fraction,
    ModelLocation,
    NonNegative,
    Positive,
    Section,
    Seed,
)

Ratio = Annotated[float, Field(ge=0, le=1)]


class TrainParams(Section):
    """The keys of `train` in params.yaml."""

    section = "train"

    init_from: ModelLocation | None = Field(
        None, description="a model to fine-tune: a directory, or a public one as hf://NAME"
    )
    teachers: Annotated[list[ModelLocation], ACCEPT_SINGLE_PATH] = Field(
        [], description="models to distil: train also on their translations of the training sources"
    )
    lora_rank: Annotated[int, Field(ge=0, le=1024)] | Auto = Field(
        "auto", description="a public model: 0 trains all weights; auto uses LoRA only if they do not fit in memory"
    )
    epochs: Positive | Auto = Field("auto", description="passes over the corpus; the learning rate schedule adapts")
    steps: Count | None = Field(None, description="the number of optimiser steps; overrides epochs")
    minutes: Positive | None = Field(
        None, description="a time budget; overrides epochs, and is not exactly reproducible"
    )
    seed: Seed = Field(1, description="the random seed for initialisation, batch order and dropout")
    batch_tokens: Count | Auto = Field("auto", description="the batch size in tokens per side, including padding")
    accumulate: Count = Field(
        1, description="gradient accumulation: batches per step; several small ones mix more lengths"
    )
    devices: Count = Field(1, description="data parallelism: GPUs or CPU processes, each with its own batches")
    optimiser: Literal["auto", "muon", "adamw"] = Field(
        "auto", description="muon, or adamw, which needs many more steps; auto is adamw only for a public model"
    )
    learning_rate: Positive | Auto = Field("auto", description="the peak learning rate")
    weight_decay: NonNegative | Auto = Field("auto", description="applied to the embeddings and the weight matrices")
    label_smoothing: Fraction = Field(0.1, description="the probability mass that is spread uniformly over all tokens")
    consistency: float = Field(
        0.0, ge=0, le=10, description="the R-Drop loss weight; for long runs, and doubles the cost of a step"
    )
    teacher_forcing: Ratio = Field(
        1.0, description="the fraction of decoder inputs that are reference tokens, not predictions"
    )
    teacher_forcing_end: Ratio | None = Field(
        None, description="scheduled sampling: the fraction changes linearly to this by the last step"
    )
    precision: Literal["auto", "bf16", "fp32"] = Field(
        "auto", description="bf16 or fp32; auto selects bf16 where the hardware supports it"
    )
    compile: bool = Field(False, description="torch.compile; for long runs on a GPU")
    cuda_graphs: bool = Field(False, description="on one NVIDIA GPU, replay each step as a CUDA graph")
    validate_every: Count | Auto = Field("auto", description="steps between validations, which select the best weights")
    patience: Count | None = Field(
        None, description="early stopping: stop after this many validations with no better score"
    )
