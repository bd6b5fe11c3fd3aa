"""An LSTM encoder-decoder, defined bottom-up: the three attentions, the layers, and the network.

One config covers everything from a single layer on one-hot characters to a deep model with attention.

Design choices:

- The decoder starts from the encoder's final hidden states, so both have the same width. A bidirectional encoder
  gives half of that width to each direction.
- No input feeding: attention follows each decoder layer and is not fed back into it, so whole sequences run in the
  fused LSTM kernels.
- Pre-norm: layer norm precedes each layer. Its bias replaces the LSTM's own.
- The encoder moves the padding in front of each sentence instead of using packed sequences (see `EncoderLayer`).
- With `skip_connections`, a layer has a residual connection if its input and output have the same width.
- Tied weights: the target embedding is also the output layer if `embedding_size` equals `width`.
- In search, a sentence's hypotheses share one copy of its attention keys and values.
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.hardware import has_fast_bf16
from dragoman.models.layers import (
    MATRIX_GAIN,
    Embedding,
    PooledDropout,
    SourceAttention,
    build_linear,
    cast_to_autocast_dtype,
)
from dragoman.models.network import SOURCE_SIDE, TARGET_SIDE, Network, NetworkConfig, get_hypothesis_rows


@dataclass(frozen=True)
class LstmConfig(NetworkConfig):
    """The shape of an LSTM encoder-decoder."""

    embedding_size: int | None  # None for one-hot input
    encoder_layers: int
    decoder_layers: int
    bidirectional: bool
    skip_connections: bool
    attention: str  # "none", or a key of ATTENTION_CLASSES


class LstmHiddenState(NamedTuple):
    """The (h, c) of one LSTM layer, both [1, rows, width]."""

    hidden: Tensor
    cell: Tensor

    def select_rows(self, rows: Tensor) -> "LstmHiddenState":
        return LstmHiddenState(self.hidden[:, rows], self.cell[:, rows])


class AttentionMemory(NamedTuple):
    """The keys and values of one attention layer, both [sentences, source length, width]."""

    keys: Tensor
    values: Tensor

    def select_rows(self, rows: Tensor) -> "AttentionMemory":
        return AttentionMemory(self.keys[rows], self.values[rows])


class LstmState(NamedTuple):
    """The encoded source and the recurrent state, which the decoder keeps between steps."""

    source_mask: Tensor  # [sentences, source length], false at padding
    memories: list[AttentionMemory]  # for each attention layer, with one row per sentence
    hidden_states: list[LstmHiddenState]  # for each decoder layer, with one row per hypothesis


class DotAttention(SourceAttention):
    """Scores a key as q · k / √width (Luong, Pham and Manning 2015, with scaling). Subclasses change only the score."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.combine = build_linear(2 * width, width)
        self.keys: nn.Module = nn.Identity()

    def project_keys_values(self, encoded: Tensor) -> AttentionMemory:
        return AttentionMemory(self.keys(encoded), encoded)

    def compute_scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        """Return the attention logits, [sentences, target length, source length]."""
        scores: Tensor = queries @ keys.mT * keys.size(-1) ** -0.5
        return scores

    def compute_weights(self, x: Tensor, memory: AttentionMemory, mask: Tensor) -> Tensor:
        # In search, x is [sentences * beam, 1, width], and the beam becomes the length dimension.
        queries = self.norm(x).view(len(mask), -1, x.size(-1))
        scores = self.compute_scores(queries, memory.keys)
        return scores.masked_fill(~mask[:, None], -torch.inf).softmax(-1)

    def forward(self, x: Tensor, memory: AttentionMemory, mask: Tensor) -> Tensor:
        """Return Luong's attentional hidden state, tanh(W[x; context]), in the shape of x."""
        context = (self.compute_weights(x, memory, mask) @ memory.values).view(x.shape)
        return torch.tanh(self.combine(torch.cat([self.norm(x), context], -1)))


class BilinearAttention(DotAttention):
    """Scores a key as q · Wk / √width, which Luong calls "general"."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.keys = build_linear(width, width)


class AdditiveAttention(BilinearAttention):
    """Scores a key as v · tanh(Uq + Wk) (Bahdanau, Cho and Bengio 2015)."""

    def __init__(self, width: int) -> None:
        super().__init__(width)
        self.queries = build_linear(width, width)  # U
        self.direction = nn.Parameter(width**-0.5 * torch.randn(width))  # v

    def compute_scores(self, queries: Tensor, keys: Tensor) -> Tensor:
        # The sum is [sentences, target length, source length, width].
        return torch.tanh(self.queries(queries)[:, :, None] + keys[:, None]) @ self.direction


ATTENTION_CLASSES = {"dot": DotAttention, "bilinear": BilinearAttention, "additive": AdditiveAttention}


class OneHot(nn.Module):
    """Replaces an embedding: maps ids, [rows, length], to [rows, length, vocabulary_size]."""

    def __init__(self, vocabulary_size: int) -> None:
        super().__init__()
        self.vocabulary_size = vocabulary_size

    def forward(self, tokens: Tensor) -> Tensor:
        return F.one_hot(tokens, self.vocabulary_size).float()


def build_lstm(input_size: int, width: int) -> nn.LSTM:
    """Return one unidirectional layer without biases, initialised like `build_linear`."""
    lstm = nn.LSTM(input_size, width, bias=False, batch_first=True)
    for matrix in lstm.parameters():
        nn.init.normal_(matrix, std=MATRIX_GAIN * matrix.size(1) ** -0.5)
    return lstm


def run_lstm(lstm: nn.LSTM, x: Tensor, initial_state: LstmHiddenState | None = None) -> tuple[Tensor, LstmHiddenState]:
    """Return the outputs, [rows, length, width], and the final state, in a precision that has a fused kernel."""
    if x.is_cpu and has_fast_bf16(x.device):
        outputs, final_state = lstm(x, initial_state)
        return outputs, LstmHiddenState(*final_state)
    with torch.autocast(x.device.type, enabled=False):  # not every device has the fused kernel in bf16
        outputs, final_state = lstm(x.float(), initial_state)
    return cast_to_autocast_dtype(outputs), LstmHiddenState(*final_state)


def roll_rows(x: Tensor, shifts: Tensor) -> Tensor:
    """Roll each row of x, [rows, length, width], to the left by its entry in shifts, [rows]."""
    positions = (torch.arange(x.size(1), device=x.device) + shifts[:, None]) % x.size(1)
    return x.gather(1, positions[..., None].expand_as(x))


class EncoderLayer(nn.Module):
    """A unidirectional or bidirectional LSTM layer whose final state does not depend on the padding.

    Each direction reads the padding first, as zeros, which keep the state of an LSTM without biases at zero.
    `pack_padded_sequence` gives the same result, but disables the fused kernel on a CPU.
    """

    def __init__(self, input_size: int, config: LstmConfig) -> None:
        super().__init__()
        direction_width = config.width // 2 if config.bidirectional else config.width
        self.norm = nn.LayerNorm(input_size)
        self.forwards = build_lstm(input_size, direction_width)
        self.backwards = build_lstm(input_size, direction_width) if config.bidirectional else None

    def forward(self, x: Tensor, mask: Tensor) -> tuple[Tensor, LstmHiddenState]:
        """Map x, [sentences, length, input_size], to the outputs, [sentences, length, width], and the final state."""
        x = self.norm(x) * mask[..., None]
        lengths = mask.sum(1)
        forward_outputs, forward_state = run_lstm(self.forwards, roll_rows(x, lengths))  # padding first
        forward_outputs = roll_rows(forward_outputs, -lengths)  # padding last again
        if self.backwards is None:
            return forward_outputs, forward_state

        backward_outputs, backward_state = run_lstm(self.backwards, x.flip(1))
        outputs = torch.cat([forward_outputs, backward_outputs.flip(1)], -1)
        hidden = torch.cat([forward_state.hidden, backward_state.hidden], -1)
        cell = torch.cat([forward_state.cell, backward_state.cell], -1)
        return outputs, LstmHiddenState(hidden, cell)


class DecoderLayer(nn.Module):
    """A unidirectional LSTM layer that continues from a given state."""

    def __init__(self, input_size: int, config: LstmConfig) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(input_size)
        self.lstm = build_lstm(input_size, config.width)

    def forward(self, x: Tensor, hidden_state: LstmHiddenState) -> tuple[Tensor, LstmHiddenState]:
        return run_lstm(self.lstm, self.norm(x), hidden_state)


class Lstm(Network[LstmState]):
    """The whole network. `Network` adds the loss and the search interface."""

    architecture = "lstm"
    config_class = LstmConfig

    def __init__(self, config: LstmConfig) -> None:
        super().__init__(config)
        width = config.width
        embedding_size = config.embedding_size
        source_size = config.vocabulary_sizes[SOURCE_SIDE]
        target_size = config.vocabulary_sizes[TARGET_SIDE]
        has_attention = config.attention != "none"

        self.embeddings = nn.ModuleList(
            Embedding(size, embedding_size) if embedding_size else OneHot(size) for size in config.vocabulary_sizes
        )
        self.dropout = PooledDropout(config.dropout)

        encoder_input_sizes = [embedding_size or source_size] + [width] * (config.encoder_layers - 1)
        self.encoder = nn.ModuleList(EncoderLayer(input_size, config) for input_size in encoder_input_sizes)
        self.encoder_norm = nn.LayerNorm(width) if has_attention else None

        decoder_input_sizes = [embedding_size or target_size] + [width] * (config.decoder_layers - 1)
        self.decoder = nn.ModuleList(DecoderLayer(input_size, config) for input_size in decoder_input_sizes)
        self.attentions = nn.ModuleList()
        if has_attention:
            self.attentions.extend(ATTENTION_CLASSES[config.attention](width) for _ in self.decoder)
        self.decoder_norm = nn.LayerNorm(width)
        self.output = None if embedding_size == width else Embedding(target_size, width)

    @property
    def projection(self) -> Tensor:
        return (self.output or self.embeddings[TARGET_SIDE]).get_parameter("weight")

    def embed_tokens(self, side: int, tokens: Tensor) -> Tensor:
        """Map one side's ids, [rows, length], to the first layer's input. One-hot input gets no dropout."""
        x = cast_to_autocast_dtype(self.embeddings[side](tokens))
        return self.dropout(x) if self.config.embedding_size else x

    def add_residual(self, x: Tensor, output: Tensor) -> Tensor:
        """Return dropout(output), plus the layer's input x if the layer has a residual connection."""
        has_residual = self.config.skip_connections and x.shape == output.shape
        next_input: Tensor = self.dropout(output, residual=x if has_residual else None)
        return next_input

    def encode(self, source: Tensor) -> LstmState:
        source_mask = source != self.special_tokens.pad_id
        x = self.embed_tokens(SOURCE_SIDE, source)
        final_states = []
        for layer in self.encoder:
            outputs, final_state = layer(x, source_mask)
            x = self.add_residual(x, outputs)
            final_states.append(final_state)
        encoded = self.encoder_norm(x) if self.encoder_norm else x
        memories = [attention.project_keys_values(encoded) for attention in self.list_source_attentions()]

        # The two stacks are aligned at the top. Any further decoder layers reuse the first encoder layer's state.
        extra_layer_count = max(0, len(self.decoder) - len(self.encoder))
        initial_states = [final_states[0]] * extra_layer_count + final_states[-len(self.decoder) :]
        return LstmState(source_mask, memories, initial_states)

    def decode(self, state: LstmState, tokens: Tensor) -> tuple[Tensor, LstmState]:
        x = self.embed_tokens(TARGET_SIDE, tokens)
        hidden_states = []
        for index, layer in enumerate(self.decoder):
            outputs, hidden_state = layer(x, state.hidden_states[index])
            x = self.add_residual(x, outputs)
            hidden_states.append(hidden_state)
            if self.attentions:
                attended = self.attentions[index](x, state.memories[index], state.source_mask)
                x = self.add_residual(x, attended)
        return self.decoder_norm(x), state._replace(hidden_states=hidden_states)

    def reorder(self, state: LstmState, sentences: Tensor, parents: Tensor) -> LstmState:
        source_mask, memories, hidden_states = state
        rows = get_hypothesis_rows(sentences, parents, beam_size=hidden_states[0].hidden.size(1) // len(source_mask))
        if len(sentences) < len(source_mask):  # some sentences have finished
            source_mask = source_mask[sentences]
            memories = [memory.select_rows(sentences) for memory in memories]
        return LstmState(source_mask, memories, [hidden_state.select_rows(rows) for hidden_state in hidden_states])
