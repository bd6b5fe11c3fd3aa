"""The decoder protocol that search uses, and the base classes that implement it for training and translating."""

import copy
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Protocol

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.errors import DragomanError
from dragoman.models.layers import Embedding, SourceAttention
from dragoman.models.loss import compute_summed_loss
from dragoman.text.tokenizers import DEFAULT_SPECIAL_TOKENS, SpecialTokens

# Indices into `embeddings` and `vocabulary_sizes`. With a joint vocabulary, both select the only entry.
SOURCE_SIDE = 0
TARGET_SIDE = -1


class Decoder[State](Protocol):
    """The interface through which search uses a model. Every sentence has the same number of hypotheses, its beam."""

    @property
    def device(self) -> torch.device: ...

    @property
    def vocabulary_size(self) -> int: ...

    @property
    def special_tokens(self) -> SpecialTokens: ...

    def start(self, source: Tensor) -> State:
        """Encode padded source ids, [sentences, length], and return a state with one hypothesis for each sentence.

        The first `step` takes the last token of `special_tokens.decoder_prefix`.
        """

    def step(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        """Append tokens, [sentences, beam], and return the next logits, [sentences, beam, vocabulary]."""

    def reorder(self, state: State, sentences: Tensor, parents: Tensor) -> State:
        """Keep `sentences`, which are in ascending order, and continue their hypotheses `parents`, [kept, beam]."""


@dataclass(frozen=True)
class NetworkConfig:
    """The arguments of a network, which config.json stores. A subclass adds the fields of its architecture."""

    vocabulary_sizes: list[int]  # the source's and the target's, or the joint vocabulary's
    width: int
    dropout: float


class ParameterGroups(NamedTuple):
    """A network's parameters, grouped by their update rule."""

    embeddings: list[nn.Parameter]  # AdamW, with weight decay on the rows that have a gradient
    matrices: list[nn.Parameter]  # Muon, with weight decay
    others: list[nn.Parameter]  # AdamW, without weight decay


class Network[State](nn.Module, ABC):
    """An encoder-decoder that decodes incrementally. A subclass implements `encode`, `decode` and `reorder`."""

    architecture: ClassVar[str]  # its name in config.json
    config_class: ClassVar[type[NetworkConfig]] = NetworkConfig
    source_code: ClassVar[bytes | None] = None  # of a custom architecture, for the model directory
    supports_packing: ClassVar[bool] = False  # whether it implements `forward_packed`
    embeddings: nn.ModuleList  # the source's and the target's, or one for a joint vocabulary

    def __init__(self, config: Any) -> None:
        super().__init__()
        self.config = config
        self.special_tokens = DEFAULT_SPECIAL_TOKENS  # `Model` sets those of its tokenizer

    @abstractmethod
    def encode(self, source: Tensor) -> State:
        """Encode padded source ids, [sentences, length], and return the state before the first decoder input."""

    @abstractmethod
    def decode(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        """Append tokens, [hypotheses, length], and return the hidden state after each, [hypotheses, length, width]."""

    @abstractmethod
    def reorder(self, state: State, sentences: Tensor, parents: Tensor) -> State:
        """See `Decoder.reorder`."""

    @property
    def projection(self) -> Tensor:
        """The output layer, [target vocabulary, width]. By default it is tied to the target embedding."""
        return self.embeddings[TARGET_SIDE].get_parameter("weight")

    @property
    def output_bias(self) -> Tensor | None:
        """A constant that the output layer adds, [target vocabulary]."""
        return None

    @property
    def device(self) -> torch.device:
        return self.projection.device

    @property
    def vocabulary_size(self) -> int:
        return len(self.projection)

    def start(self, source: Tensor) -> State:
        state = self.encode(source)
        if prefix := self.special_tokens.decoder_prefix[:-1]:
            _, state = self.decode(state, source.new_tensor(prefix).expand(len(source), -1))
        return state

    def step(self, state: State, tokens: Tensor) -> tuple[Tensor, State]:
        hidden, state = self.decode(state, tokens.reshape(-1, 1))
        return F.linear(hidden.view(*tokens.shape, -1), self.projection, self.output_bias), state

    def forward(self, source: Tensor, previous_tokens: Tensor) -> Tensor:
        """Return the hidden state after each of previous_tokens, for whole sequences at once."""
        return self.decode(self.start(source), previous_tokens)[0]

    def forward_packed(self, source: Tensor, target: Tensor) -> Tensor:
        """Return the hidden state that predicts each target token, for rows that hold several concatenated pairs."""
        raise NotImplementedError

    def compute_loss(
        self, source: Tensor, target: Tensor, previous_tokens: Tensor | None, label_smoothing: float, consistency: float
    ) -> Tensor:
        """Return the loss, summed over the target tokens. Without previous_tokens, the rows are packed.

        With `consistency` (R-Drop), each pair runs twice under different dropout masks.
        """
        view_count = 2 if consistency else 1
        if previous_tokens is None:
            hidden = self.forward_packed(source.repeat(view_count, 1), target.repeat(view_count, 1))
        else:
            hidden = self(source.repeat(view_count, 1), previous_tokens.repeat(view_count, 1))
        hidden = hidden.unflatten(0, (view_count, -1)).movedim(0, 2)  # [rows, length, views, width]
        targets = target[..., None].expand(-1, -1, view_count)
        pad_id = self.special_tokens.pad_id
        projection = self.projection
        if self.output_bias is not None:  # as the weights of a feature that is always 1
            hidden, projection = F.pad(hidden, (0, 1), value=1), torch.cat([projection, self.output_bias[:, None]], 1)
        return compute_summed_loss(hidden, projection, targets, pad_id, label_smoothing, consistency) / view_count

    def group_parameters(self) -> ParameterGroups:
        """Return the trained parameters, grouped by the update rule that suits them."""
        embeddings, matrices = [], []
        for module in self.modules():
            if isinstance(module, Embedding | nn.Embedding):
                embeddings.append(module.get_parameter("weight"))
            elif isinstance(module, nn.Linear | nn.RNNBase):
                matrices += [parameter for parameter in module.parameters() if parameter.ndim == 2]
        embeddings = list(dict.fromkeys(embeddings))  # modules may share a weight
        matrices = [matrix for matrix in dict.fromkeys(matrices) if matrix not in set(embeddings)]
        grouped = {*embeddings, *matrices}
        others = [parameter for parameter in self.parameters() if parameter not in grouped]
        groups = embeddings, matrices, others
        return ParameterGroups(*([parameter for parameter in group if parameter.requires_grad] for group in groups))

    def get_weights(self) -> dict[str, Tensor]:
        """Return the tensors that the weights file holds, by name."""
        return self.state_dict()

    def load_weights(self, weights: dict[str, Tensor]) -> None:
        self.load_state_dict(weights)

    def get_foreign_config(self) -> dict[str, Any]:
        """Return the keys with which another library can read config.json as its own."""
        return {}

    def list_layers(self) -> list[nn.Module]:
        """Return the members of the module lists `encoder` and `decoder`, which `train.compile` compiles."""
        stacks = [getattr(self, name, None) for name in ("encoder", "decoder")]
        return [layer for stack in stacks if isinstance(stack, nn.ModuleList) for layer in stack]

    def list_source_attentions(self) -> list[SourceAttention]:
        return [module for module in self.modules() if isinstance(module, SourceAttention)]

    @torch.inference_mode()
    def compute_attention_map(self, source: Tensor, target: Tensor) -> Tensor:
        """Return the mean of all layers' and heads' weights, [sentences, target length, source length]."""
        weights: list[Tensor] = []
        # Hooks on this network would also see other threads' calls. The copy shares the parameters.
        network = copy.deepcopy(self, {id(parameter): parameter for parameter in self.parameters()})
        state = network.start(source)
        for attention in network.list_source_attentions():
            attention.register_forward_pre_hook(lambda layer, inputs: weights.append(layer.compute_weights(*inputs)))
        network.decode(state, shift_right(target, self.special_tokens))
        return torch.stack(weights).mean(0)


class PrefixState(NamedTuple):
    """The decoder state of a network without a cache."""

    source: Tensor  # [sentences, source length]
    tokens: Tensor  # [hypotheses, length], the decoder's inputs so far


class SimpleNetwork(Network[PrefixState]):
    """The quickest way to try an architecture: implement `compute_hidden_states`.

    Search calls it on the whole prefix for each new token, so translating is slower than with a cache.
    """

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.embeddings = nn.ModuleList(Embedding(size, config.width) for size in config.vocabulary_sizes)

    @abstractmethod
    def compute_hidden_states(self, source: Tensor, previous_tokens: Tensor) -> Tensor:
        """Map ids, [rows, source length] and [rows, length], to [rows, length, width].

        Position i must not depend on later positions of previous_tokens, nor on the source's padding.
        """

    def encode(self, source: Tensor) -> PrefixState:
        return PrefixState(source, source[:, :0])

    def decode(self, state: PrefixState, tokens: Tensor) -> tuple[Tensor, PrefixState]:
        prefix = torch.cat([state.tokens, tokens], 1)
        source = state.source.repeat_interleave(len(tokens) // len(state.source), 0)
        hidden = self.compute_hidden_states(source, prefix)
        expected_shape = [*prefix.shape, self.projection.size(1)]
        if list(hidden.shape) != expected_shape:
            raise DragomanError(
                f"{type(self).__name__}.compute_hidden_states returned the shape {list(hidden.shape)}. "
                f"Return hidden states of shape [rows, length, width], which is {expected_shape} here."
            )
        return hidden[:, -tokens.size(1) :].contiguous(), state._replace(tokens=prefix)

    def reorder(self, state: PrefixState, sentences: Tensor, parents: Tensor) -> PrefixState:
        rows = get_hypothesis_rows(sentences, parents, beam_size=len(state.tokens) // len(state.source))
        return PrefixState(state.source[sentences], state.tokens[rows])


def shift_right(target: Tensor, special_tokens: SpecialTokens) -> Tensor:
    """Return the decoder's input for each target token under teacher forcing: the token before it."""
    return F.pad(target[..., :-1], (1, 0), value=special_tokens.decoder_prefix[-1])


def get_hypothesis_rows(sentences: Tensor, parents: Tensor, beam_size: int) -> Tensor:
    """Return the rows that `reorder` keeps of a tensor with beam_size rows for each sentence."""
    return (sentences[:, None] * beam_size + parents).flatten()
