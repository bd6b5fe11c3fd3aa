"""An encoder-decoder Transformer, defined bottom-up: attention, position bias, layers, packing, and the network.

Design choices:

- Pre-norm: layer norm precedes each block. Each block's output matrix is initialised to zero, so every block starts
  as the identity and early training is stable.
- No position embeddings. Positions enter only as a relative bias on self-attention, shared by the layers of a stack.
- Tied weights: the target embedding is also the output layer and, with a joint vocabulary, the source embedding.
- Linear layers have no biases, and the feed-forward block uses ReLU.
- Dropout applies to the embeddings and to each block's output, not to the attention weights.
- Masks are additive, so the padding mask, the causal mask and the position bias sum to one tensor.
- Search caches the keys and values. A sentence's hypotheses share one copy of its cross-attention keys and values.
- Training can pack several pairs into one row, with masks that keep the pairs apart.
"""

from contextlib import nullcontext
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from dragoman.models.layers import Embedding, PooledDropout, SourceAttention, build_linear, cast_to_autocast_dtype
from dragoman.models.network import SOURCE_SIDE, TARGET_SIDE, Network, NetworkConfig, get_hypothesis_rows, shift_right
from dragoman.text.tokenizers import SpecialTokens

MAX_DISTANCE = 16  # in tokens; all larger distances share one bias
BIAS_GAIN = 10  # the position biases are stored divided by this factor, which multiplies their learning rate by it

# Excludes cuDNN, which torch prefers on Hopper: it takes up to a second to build a plan for each new shape.
CUDA_ATTENTION_BACKENDS = [SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


@dataclass(frozen=True)
class TransformerConfig(NetworkConfig):
    """The shape of a Transformer."""

    heads: int
    feed_forward: int  # the inner width of the feed-forward blocks
    encoder_layers: int
    decoder_layers: int


class KeysValues(NamedTuple):
    """The keys and values of one attention layer, both [rows, heads, length, head width]."""

    keys: Tensor
    values: Tensor

    def select_rows(self, rows: Tensor) -> "KeysValues":
        return KeysValues(self.keys.index_select(0, rows), self.values.index_select(0, rows))


class TransformerState(NamedTuple):
    """The encoded source and the key-value cache, which the decoder keeps between steps."""

    source_mask: Tensor  # [sentences, 1, 1, source length], -inf at padding and 0 elsewhere
    memories: list[KeysValues]  # each layer's cross-attention input, with one row per sentence
    caches: list[KeysValues]  # each layer's self-attention cache, with one row per hypothesis; initially empty


def compute_attention_weights(queries: Tensor, keys: Tensor, bias: Tensor) -> Tensor:
    """Return softmax(QKᵀ / √head_width + bias), [rows, heads, query length, key length]."""
    return torch.add(bias, queries @ keys.mT, alpha=queries.size(-1) ** -0.5).softmax(-1)


def compute_attention(queries: Tensor, keys_values: KeysValues, bias: Tensor) -> Tensor:
    """Map queries, [rows, heads, length, head width], to the concatenated heads' outputs, [rows, length, width]."""
    keys, values = keys_values
    if queries.is_cpu and queries.requires_grad:
        # On a CPU, the fused kernel's backward pass is up to ten times slower.
        context = compute_attention_weights(queries, keys.contiguous(), bias) @ values
    else:
        # `sdpa_kernel` sets a global flag. Search avoids that, because it runs in fp32, for which cuDNN is not used.
        could_use_cudnn = queries.is_cuda and queries.dtype != torch.float32
        with sdpa_kernel(CUDA_ATTENTION_BACKENDS) if could_use_cudnn else nullcontext():
            context = F.scaled_dot_product_attention(queries, keys, values, attn_mask=bias)
    return context.transpose(1, 2).flatten(2)


def build_additive_mask(is_masked: Tensor, dtype: torch.dtype) -> Tensor:
    """Map booleans, [rows, queries, keys], to [rows, 1, queries, keys], with -inf where masked and 0 elsewhere."""
    return torch.zeros_like(is_masked, dtype=dtype).masked_fill_(is_masked, -torch.inf)[:, None]


class RelativePositionBias(nn.Module):
    """A learned attention bias for each head and each offset from query to key, plus the causal mask if `causal`.

    Each head is initialised to attend to an adjacent token, which would otherwise take many steps to learn.
    """

    def __init__(self, heads: int, causal: bool) -> None:
        super().__init__()
        self.causal = causal
        head_indices = torch.arange(heads)[:, None]
        offsets = torch.arange(-MAX_DISTANCE, MAX_DISTANCE + 1)
        # The bias peaks at peak_offset, and is flatter in later heads. Encoder heads alternate between -1 and +1.
        peak_offset = -1 if causal else head_indices % 2 * 2 - 1
        slope = 0.5**head_indices if causal else 0.5 ** (head_indices // 2)
        self.table = nn.Parameter(-2 * slope * (offsets - peak_offset).abs().log1p() / BIAS_GAIN)  # [heads, offsets]

    def get_bias(self, offsets: Tensor) -> Tensor:
        """Return the biases, [heads, *offsets.shape], where an offset is the key's position minus the query's."""
        indices = offsets.clamp(-MAX_DISTANCE, MAX_DISTANCE) + MAX_DISTANCE
        # The backward pass of plain indexing sums in a nondeterministic order on several threads.
        biases = F.embedding(indices, BIAS_GAIN * self.table.T)
        return biases.movedim(-1, 0).contiguous()

    def forward(self, x: Tensor, cache_length: int = 0) -> Tensor:
        """Return [1, heads, length, cache_length + length] for x, [rows, length, width], which follows the cache."""
        key_positions = torch.arange(cache_length + x.size(1), device=x.device)
        query_positions = key_positions[cache_length:, None]
        offsets = key_positions - query_positions
        bias = self.get_bias(offsets)[None].to(x.dtype)
        return bias.masked_fill(offsets > 0, -torch.inf) if self.causal else bias

    def build_buckets(self) -> Tensor:
        """Return the table in T5's layout for export, [buckets, heads]: keys before the query, then any after it.

        Half of a direction's buckets hold single distances. The others hold ranges, here all beyond MAX_DISTANCE.
        """
        distances = torch.arange(2 * MAX_DISTANCE)
        offsets = -distances if self.causal else torch.cat([-distances, distances])
        return self.get_bias(offsets).detach().T.contiguous()


class SelfAttention(nn.Module):
    """Multi-head self-attention, with one matrix for the queries, keys and values."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.LayerNorm(config.width)
        self.queries_keys_values = build_linear(config.width, 3 * config.width)
        self.output = build_linear(config.width, config.width, gain=0)

    def forward(self, x: Tensor, bias: Tensor, cache: KeysValues | None = None) -> tuple[Tensor, KeysValues]:
        """Return the output for x, both [rows, length, width], and the cache extended by the keys and values of x."""
        projected = self.queries_keys_values(self.norm(x))
        projected = projected.unflatten(-1, (3, self.heads, -1))  # [rows, length, 3, heads, head width]
        queries, keys, values = (part.transpose(1, 2) for part in projected.unbind(2))
        if cache is not None:
            keys = torch.cat([cache.keys, keys], 2)
            values = torch.cat([cache.values, values], 2)
        keys_values = KeysValues(keys, values)
        return self.output(compute_attention(queries, keys_values, bias)), keys_values


class CrossAttention(SourceAttention):
    """Multi-head attention from the decoder to the encoder's output."""

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        self.heads = config.heads
        self.norm = nn.LayerNorm(config.width)
        self.queries = build_linear(config.width, config.width)
        self.keys_values = build_linear(config.width, 2 * config.width)
        self.output = build_linear(config.width, config.width, gain=0)

    def project_keys_values(self, encoded: Tensor) -> KeysValues:
        keys, values = self.keys_values(encoded).unflatten(-1, (2, self.heads, -1)).unbind(2)
        return KeysValues(keys.transpose(1, 2), values.transpose(1, 2))

    def project_queries(self, x: Tensor, sentence_count: int) -> Tensor:
        """Return the queries, [sentences, heads, length, head width].

        In search, x is [sentences * beam, 1, width]. The beam then becomes the length dimension, so that all of a
        sentence's hypotheses attend to the same keys.
        """
        queries: Tensor = self.queries(self.norm(x))
        return queries.view(sentence_count, -1, self.heads, x.size(-1) // self.heads).transpose(1, 2)

    def forward(self, x: Tensor, memory: KeysValues, mask: Tensor) -> Tensor:
        queries = self.project_queries(x, sentence_count=len(mask))
        output: Tensor = self.output(compute_attention(queries, memory, mask))
        return output.view(x.shape)

    def compute_weights(self, x: Tensor, memory: KeysValues, mask: Tensor) -> Tensor:
        queries = self.project_queries(x, sentence_count=len(mask))
        return compute_attention_weights(queries, memory.keys, mask).mean(1)


def build_feed_forward(config: TransformerConfig) -> nn.Sequential:
    return nn.Sequential(
        nn.LayerNorm(config.width),
        build_linear(config.width, config.feed_forward),
        nn.ReLU(inplace=True),
        build_linear(config.feed_forward, config.width, gain=0),
    )


class EncoderLayer(nn.Module):
    """Self-attention and a feed-forward block, each with a residual connection."""

    def __init__(self, config: TransformerConfig, dropout: PooledDropout) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config)
        self.feed_forward = build_feed_forward(config)
        self.dropout = dropout

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        attended, _ = self.self_attention(x, bias)
        x = self.dropout(attended, residual=x)
        output: Tensor = self.dropout(self.feed_forward(x), residual=x)
        return output


class DecoderLayer(nn.Module):
    """Self-attention, cross-attention and a feed-forward block, each with a residual connection."""

    def __init__(self, config: TransformerConfig, dropout: PooledDropout) -> None:
        super().__init__()
        self.self_attention = SelfAttention(config)
        self.cross_attention = CrossAttention(config)
        self.feed_forward = build_feed_forward(config)
        self.dropout = dropout

    def forward(
        self, x: Tensor, bias: Tensor, cache: KeysValues | None, memory: KeysValues, source_mask: Tensor
    ) -> tuple[Tensor, KeysValues]:
        attended, extended_cache = self.self_attention(x, bias, cache)
        x = self.dropout(attended, residual=x)
        x = self.dropout(self.cross_attention(x, memory, source_mask), residual=x)
        x = self.dropout(self.feed_forward(x), residual=x)
        return x, extended_cache


class PackedInputs(NamedTuple):
    """The inputs for rows of several pairs. A mask is [rows, queries, keys], and true at the keys of other pairs."""

    previous_tokens: Tensor  # [rows, length], with start_id before each sentence
    encoder_mask: Tensor
    decoder_mask: Tensor
    cross_mask: Tensor


def build_packed_inputs(source: Tensor, target: Tensor, special_tokens: SpecialTokens) -> PackedInputs:
    """Return the decoder inputs and masks for rows of concatenated sentences, each of which ends in end_id."""
    end_id = special_tokens.end_id
    previous_tokens = shift_right(target, special_tokens)
    # The index of each token's pair within its row. Padding follows the last end_id, so it belongs to no pair.
    source_pairs = (shift_right(source, special_tokens) == end_id).cumsum(1)
    target_pairs = (previous_tokens == end_id).cumsum(1)
    # Target padding attends to all keys: the source may have no padding, and a fully masked softmax returns NaN.
    is_target_token = (target != special_tokens.pad_id)[:, :, None]
    return PackedInputs(
        previous_tokens.masked_fill(previous_tokens == end_id, special_tokens.start_id),
        encoder_mask=source_pairs[:, :, None] != source_pairs[:, None],
        decoder_mask=target_pairs[:, :, None] != target_pairs[:, None],
        cross_mask=(target_pairs[:, :, None] != source_pairs[:, None]) & is_target_token,
    )


class Transformer(Network[TransformerState]):
    """The whole network. `Network` adds the output layer, the loss and the search interface."""

    architecture = "transformer"
    config_class = TransformerConfig
    supports_packing = True

    def __init__(self, config: TransformerConfig) -> None:
        super().__init__(config)
        self.embeddings = nn.ModuleList(Embedding(size, config.width) for size in config.vocabulary_sizes)
        self.dropout = PooledDropout(config.dropout)
        self.encoder_bias = RelativePositionBias(config.heads, causal=False)
        self.encoder = nn.ModuleList(EncoderLayer(config, self.dropout) for _ in range(config.encoder_layers))
        self.encoder_norm = nn.LayerNorm(config.width)
        self.decoder_bias = RelativePositionBias(config.heads, causal=True)
        self.decoder = nn.ModuleList(DecoderLayer(config, self.dropout) for _ in range(config.decoder_layers))
        self.decoder_norm = nn.LayerNorm(config.width)

    def embed_tokens(self, side: int, tokens: Tensor) -> Tensor:
        """Map one side's ids, [rows, length], to [rows, length, width]."""
        embedded: Tensor = self.dropout(cast_to_autocast_dtype(self.embeddings[side](tokens)))
        return embedded

    def run_encoder(self, x: Tensor, bias: Tensor) -> list[KeysValues]:
        """Return each decoder layer's cross-attention keys and values for the embedded source."""
        for layer in self.encoder:
            x = layer(x, bias)
        encoded = self.encoder_norm(x).to(x.dtype)  # CUDA's autocast returns fp32, which each layer would cast again
        return [attention.project_keys_values(encoded) for attention in self.list_source_attentions()]

    def run_decoder(self, x: Tensor, bias: Tensor, state: TransformerState) -> tuple[Tensor, TransformerState]:
        """Return the hidden states for the embedded decoder inputs, and the state with the extended caches."""
        extended_caches = []
        for index, layer in enumerate(self.decoder):
            cache = state.caches[index] if state.caches else None
            x, extended_cache = layer(x, bias, cache, state.memories[index], state.source_mask)
            extended_caches.append(extended_cache)
        return self.decoder_norm(x), state._replace(caches=extended_caches)

    def encode(self, source: Tensor) -> TransformerState:
        x = self.embed_tokens(SOURCE_SIDE, source)
        source_mask = build_additive_mask(source[:, None] == self.special_tokens.pad_id, x.dtype)
        memories = self.run_encoder(x, self.encoder_bias(x) + source_mask)
        return TransformerState(source_mask, memories, caches=[])

    def decode(self, state: TransformerState, tokens: Tensor) -> tuple[Tensor, TransformerState]:
        x = self.embed_tokens(TARGET_SIDE, tokens)
        cache_length = state.caches[0].keys.size(2) if state.caches else 0
        return self.run_decoder(x, self.decoder_bias(x, cache_length), state)

    def reorder(self, state: TransformerState, sentences: Tensor, parents: Tensor) -> TransformerState:
        source_mask, memories, caches = state
        rows = get_hypothesis_rows(sentences, parents, beam_size=len(caches[0].keys) // len(source_mask))
        if len(sentences) < len(source_mask):  # some sentences have finished
            source_mask = source_mask[sentences]
            memories = [memory.select_rows(sentences) for memory in memories]
        return TransformerState(source_mask, memories, [cache.select_rows(rows) for cache in caches])

    def forward_packed(self, source: Tensor, target: Tensor) -> Tensor:
        # The position bias depends only on offsets, so a sentence may start at any position of its row.
        packed = build_packed_inputs(source, target, self.special_tokens)

        x = self.embed_tokens(SOURCE_SIDE, source)
        memories = self.run_encoder(x, self.encoder_bias(x) + build_additive_mask(packed.encoder_mask, x.dtype))

        x = self.embed_tokens(TARGET_SIDE, packed.previous_tokens)
        state = TransformerState(build_additive_mask(packed.cross_mask, x.dtype), memories, caches=[])
        bias = self.decoder_bias(x) + build_additive_mask(packed.decoder_mask, x.dtype)
        hidden, _ = self.run_decoder(x, bias, state)
        return hidden
