"""Layers and initialisation that the architectures share."""

from abc import ABC, abstractmethod
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

EMBEDDING_GAIN = 0.4  # with larger tied embeddings, an untrained model predicts that each token repeats
MATRIX_GAIN = 0.7
MIN_POOL_SIZE = 1 << 22  # elements in the pool of dropout masks


class Embedding(nn.Module):
    """An embedding that can also serve as the output layer: its weights are small, and lookups scale them by √width."""

    def __init__(self, vocabulary_size: int, width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(EMBEDDING_GAIN * width**-0.5 * torch.randn(vocabulary_size, width))

    def forward(self, tokens: Tensor) -> Tensor:
        vectors: Tensor = F.embedding(tokens, self.weight) * self.weight.size(1) ** 0.5
        return vectors


def build_linear(input_size: int, output_size: int, gain: float = MATRIX_GAIN) -> nn.Linear:
    """Return a linear layer without a bias, whose weights have the standard deviation gain / √input_size."""
    layer = nn.Linear(input_size, output_size, bias=False)
    nn.init.normal_(layer.weight, std=gain * input_size**-0.5)
    return layer


def cast_to_autocast_dtype(x: Tensor) -> Tensor:
    """Return x in autocast's dtype, if it is enabled. A residual stream in fp32 would need a cast in every layer."""
    device_type = x.device.type
    return x.to(torch.get_autocast_dtype(device_type)) if torch.is_autocast_enabled(device_type) else x


class PooledDropout(nn.Module):
    """Dropout that, on a CPU, slices each mask at a random offset from one precomputed pool.

    Share one instance between a model's layers, so that they share the pool.
    """

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.rate = rate
        self.pool = torch.empty(0)

    def forward(self, x: Tensor, residual: Tensor | None = None) -> Tensor:
        """Return dropout(x), plus the residual if there is one."""
        if self.training and self.rate and x.is_cpu and not torch.compiler.is_compiling():
            mask = self.draw_mask(x)
            return x * mask if residual is None else torch.addcmul(residual, x, mask)
        x = F.dropout(x, self.rate, self.training)
        return x if residual is None else residual + x

    def draw_mask(self, x: Tensor) -> Tensor:
        """Return a mask in the shape of x, whose values are 0 or 1 / (1 - rate)."""
        # A mask depends only on its size and offset, not on the pool's current size, so a resumed run reproduces it.
        pool_size = max(MIN_POOL_SIZE, 1 << (2 * x.numel()).bit_length())
        if len(self.pool) < pool_size or self.pool.dtype != x.dtype:
            noise = torch.rand(pool_size, generator=torch.Generator().manual_seed(0))
            self.pool = ((noise >= self.rate) / (1 - self.rate)).to(x.dtype)
        offset = int(torch.randint(pool_size - x.numel(), ()))
        return self.pool[offset : offset + x.numel()].view(x.shape)


class SourceAttention(nn.Module, ABC):
    """The base class of attention from the decoder to the source. Attention maps are computed from these layers."""

    @abstractmethod
    def project_keys_values(self, encoded: Tensor) -> Any:
        """Map the encoder's output, [sentences, source length, width], to the `memory` that `forward` takes."""

    @abstractmethod
    def compute_weights(self, x: Tensor, memory: Any, mask: Tensor) -> Tensor:
        """Return the attention weights for the arguments of `forward`, [sentences, target length, source length]."""
