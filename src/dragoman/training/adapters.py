"""LoRA for a public model, and the estimate of memory that decides whether training needs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from dragoman.errors import DragomanError
from dragoman.models.network import Network

AUTO_LORA_RANK = 32
BYTES_PER_VALUE = 4
# Of each trained weight: its gradient, the optimiser's state and temporaries, and the best weights' copy.
TRAINING_COPIES = 4
ACTIVATIONS_PER_LAYER = 40  # stored for the backward pass, for each token, in units of the width
OVERHEAD_BYTES = 1.5e9  # the libraries, and validation
MIN_BATCH_TOKENS = 256


def estimate_bytes(network: Network[Any], batch_tokens: int, uses_lora: bool) -> float:
    """Return about the peak memory of training. LoRA's own weights are negligible."""
    weight_count = sum(parameter.numel() for parameter in network.parameters())
    trained_count = sum(parameter.numel() for parameter in network.parameters() if parameter.requires_grad)
    activation_count = batch_tokens * len(network.list_layers()) * ACTIVATIONS_PER_LAYER * network.config.width
    value_count = weight_count + activation_count + (0 if uses_lora else TRAINING_COPIES * trained_count)
    return float(OVERHEAD_BYTES + BYTES_PER_VALUE * value_count)


def choose_lora_rank(network: Network[Any], requested: int | str, batch_tokens: int, available_bytes: float) -> int:
    """Return the requested rank or, for auto, 0 if all weights can be trained. Raise if the run would not fit."""
    if isinstance(requested, int):
        rank = requested
    else:
        rank = 0 if estimate_bytes(network, batch_tokens, False) <= available_bytes else AUTO_LORA_RANK
    needed_bytes = estimate_bytes(network, batch_tokens, rank > 0)
    if needed_bytes <= available_bytes:
        return rank
    candidates = range(batch_tokens, MIN_BATCH_TOKENS - 1, -MIN_BATCH_TOKENS // 4)
    fitting = next((tokens for tokens in candidates if estimate_bytes(network, tokens, True) <= available_bytes), None)
    advice = (
        f"Set train.lora_rank: {rank or AUTO_LORA_RANK} and train.batch_tokens: {fitting}."
        if fitting
        else "Choose a smaller model for train.init_from."
    )
    raise DragomanError(
        f"Fine-tuning with train.lora_rank={rank} and train.batch_tokens={batch_tokens} needs about "
        f"{needed_bytes / 1e9:.1f} GB, and the device has {available_bytes / 1e9:.1f} GB. {advice}"
    )


@contextmanager
def attach_lora(network: Any, rank: int, seed: int) -> Iterator[None]:
    """Train only low-rank updates of the linear layers inside the block, and add them to the weights after it."""
    import peft  # an optional dependency; Python 3.12 has no `lazy import`

    torch.manual_seed(seed)
    adapted = peft.get_peft_model(network.model, peft.LoraConfig(r=rank, lora_alpha=rank, target_modules="all-linear"))
    yield
    adapted.merge_and_unload()
