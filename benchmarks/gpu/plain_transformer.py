"""The GPU baseline: `nn.Transformer` in a plain loop, with autocast, fused AdamW and batches sorted by length."""

import time

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from benchmarks.gpu.workbench import Corpus
from dragoman import hardware
from dragoman.models.network import shift_right
from dragoman.models.transformer import TransformerConfig
from dragoman.text.tokenizers import DEFAULT_SPECIAL_TOKENS
from dragoman.training.data import pad_pairs

MAX_POSITIONS = 1024
PAD_ID = DEFAULT_SPECIAL_TOKENS.pad_id
ATTENTION_BACKENDS = {
    "torch's choice": [
        SDPBackend.CUDNN_ATTENTION,
        SDPBackend.FLASH_ATTENTION,
        SDPBackend.EFFICIENT_ATTENTION,
        SDPBackend.MATH,
    ],
    "without cuDNN": [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH],
}


class PlainTransformer(nn.Module):
    """`nn.Transformer` with learned positions and an untied output layer."""

    def __init__(self, config: TransformerConfig, vocabulary_size: int) -> None:
        super().__init__()
        self.tokens = nn.Embedding(vocabulary_size, config.width)
        self.positions = nn.Embedding(MAX_POSITIONS, config.width)
        layer_counts = config.encoder_layers, config.decoder_layers
        self.transformer = nn.Transformer(
            config.width, config.heads, *layer_counts, config.feed_forward, config.dropout, batch_first=True
        )
        self.output = nn.Linear(config.width, vocabulary_size, bias=False)

    def embed_tokens(self, tokens: Tensor) -> Tensor:
        return self.tokens(tokens) + self.positions.weight[: tokens.size(1)]

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        """Return the mean loss for padded token ids, [sentences, length]."""
        hidden = self.transformer(
            self.embed_tokens(source),
            self.embed_tokens(shift_right(target, DEFAULT_SPECIAL_TOKENS)),
            tgt_mask=nn.Transformer.generate_square_subsequent_mask(target.size(1), target.device),
            src_key_padding_mask=source == PAD_ID,
            memory_key_padding_mask=source == PAD_ID,
            tgt_is_causal=True,
        )
        return F.cross_entropy(
            self.output(hidden).flatten(0, 1),
            target.flatten(),
            ignore_index=PAD_ID,
            label_smoothing=0.1,
        )


def sample_batches(corpus: Corpus, batch_tokens: int, batch_count: int, device: torch.device) -> list[list[Tensor]]:
    """Return `batch_count` pairs of source and target ids on `device`, evenly spaced over one epoch's batches."""
    pair_indices = np.arange(len(corpus.pairs.source))
    source_lengths, target_lengths = (side.get_lengths(pair_indices) for side in corpus.pairs)
    layouts = pad_pairs(pair_indices, source_lengths, target_lengths, batch_tokens, np.random.default_rng(1))
    batches = []
    for index in np.linspace(0, len(layouts), 2 * batch_count + 1, dtype=int)[1::2]:
        batches.append([torch.from_numpy(layouts[index].gather_tokens(side)).to(device) for side in corpus.pairs])
    return batches


def measure_plain_loop(
    config: TransformerConfig, corpus: Corpus, batch_tokens: int, batch_count: int, device: torch.device
) -> dict[str, int]:
    """Return target tokens per second for each choice of attention kernels.

    The batches are already on the device, and are timed on their second pass, when no shape is new.
    """
    batches = sample_batches(corpus, batch_tokens, batch_count, device)
    token_count = sum(int((target != PAD_ID).sum()) for _, target in batches)
    network = PlainTransformer(config, len(corpus.tokenizers.target)).to(device)
    optimiser = torch.optim.AdamW(network.parameters(), 1e-4, fused=True)

    def time_pass() -> float:
        start_time = time.perf_counter()
        for source, target in batches:
            with torch.autocast(device.type, torch.bfloat16, enabled=hardware.has_fast_bf16(device)):
                loss = network(source, target)
            loss.backward()
            optimiser.step()
            optimiser.zero_grad()
        loss.item()  # synchronises with the device
        return time.perf_counter() - start_time

    speeds = {}
    for name, backends in ATTENTION_BACKENDS.items():
        with sdpa_kernel(backends):
            time_pass()  # warm-up
            speeds[name] = round(token_count / time_pass())
    return speeds
