"""A public encoder-decoder as a `Network`: transformers computes its layers, and Dragoman trains and searches it.

The embeddings, which are also the output layer, stay frozen. They hold up to half of the weights, and a small corpus
would update few of their rows.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import transformers
from ctranslate2.converters.transformers import BartLoader, M2M100Loader, T5Loader
from torch import Tensor, nn
from transformers.initialization import no_init_weights

from dragoman.models import PRETRAINED_ARCHITECTURE, WEIGHTS_FILE
from dragoman.models.network import Network, NetworkConfig, get_hypothesis_rows

DROPOUT_KEYS = ("dropout", "dropout_rate")
DISABLED_KEYS = ("attention_dropout", "activation_dropout", "encoder_layerdrop", "decoder_layerdrop")


@dataclass(frozen=True)
class PretrainedConfig(NetworkConfig):
    """A public model's shape and origin."""

    transformers: dict[str, Any]  # its own config
    has_output_layer: bool  # false if the output layer is the embedding
    base_model: dict[str, Any]  # its name, revision and licence, and whether it was trained on this direction


class PretrainedState(NamedTuple):
    """transformers keeps a row of every tensor for each hypothesis."""

    encoded: Tensor  # [hypotheses, source length, width]
    source_mask: Tensor  # [hypotheses, source length]
    cache: Any  # an EncoderDecoderCache, or None before the first token
    beam_size: int = 1


class Pretrained(Network[PretrainedState]):
    """A Marian, M2M100, NLLB or T5 model."""

    architecture = PRETRAINED_ARCHITECTURE
    config_class = PretrainedConfig

    def __init__(self, config: PretrainedConfig) -> None:
        super().__init__(config)
        rates = dict.fromkeys(DROPOUT_KEYS, config.dropout) | dict.fromkeys(DISABLED_KEYS, 0.0)
        values: dict[str, Any] = {key: rates.get(key, value) for key, value in config.transformers.items()}
        with no_init_weights():
            self.model: Any = transformers.AutoModelForSeq2SeqLM.from_config(
                transformers.AutoConfig.for_model(**values)
            )
        embedding = self.model.get_input_embeddings().weight.requires_grad_(False)
        self.model.base_model.shared.weight = embedding
        for stack in (self.model.get_encoder(), self.model.get_decoder()):
            stack.embed_tokens.weight = embedding
            if hasattr(stack, "embed_positions"):  # sinusoids
                stack.embed_positions.requires_grad_(False)
        output_layer = nn.Parameter(torch.empty_like(embedding), requires_grad=False)
        self.model.lm_head.weight = output_layer if config.has_output_layer else embedding

    @property
    def projection(self) -> Tensor:
        projection: Tensor = self.model.lm_head.weight
        return projection

    @property
    def output_bias(self) -> Tensor | None:
        bias: Tensor | None = getattr(self.model, "final_logits_bias", None)
        return None if bias is None else bias[0]

    def encode(self, source: Tensor) -> PretrainedState:
        mask = source != self.special_tokens.pad_id
        return PretrainedState(self.model.get_encoder()(source, attention_mask=mask).last_hidden_state, mask, None)

    def decode(self, state: PretrainedState, tokens: Tensor) -> tuple[Tensor, PretrainedState]:
        output = self.model.get_decoder()(
            tokens,
            encoder_hidden_states=state.encoded,
            encoder_attention_mask=state.source_mask,
            cache=state.cache,
            use_cache=True,
        )
        hidden = output.last_hidden_state
        if getattr(self.model.config, "scale_decoder_outputs", False):
            hidden = hidden * self.config.width**-0.5
        return hidden, state._replace(cache=output.cache)

    def reorder(self, state: PretrainedState, sentences: Tensor, parents: Tensor) -> PretrainedState:
        rows = get_hypothesis_rows(sentences, parents, state.beam_size)
        state.cache.self_attention_cache.reorder_cache(rows)
        if parents.size(1) == state.beam_size and len(rows) == len(state.encoded):
            return state  # a sentence's hypotheses have equal copies of its source
        state.cache.cross_attention_cache.reorder_cache(rows)
        return PretrainedState(state.encoded[rows], state.source_mask[rows], state.cache, parents.size(1))

    def list_layers(self) -> list[nn.Module]:
        stacks = self.model.get_encoder(), self.model.get_decoder()
        return [layer for stack in stacks for layer in getattr(stack, "block", None) or stack.layers]

    def get_weights(self) -> dict[str, Tensor]:
        """Return each tensor once, under transformers' name for it."""
        return dict(self.model.named_parameters()) | {
            name: buffer for name, buffer in self.model.named_buffers() if name == "final_logits_bias"
        }

    @torch.no_grad()
    def load_weights(self, weights: dict[str, Tensor]) -> None:
        for name, tensor in self.get_weights().items():
            tensor.copy_(weights[name])

    def get_foreign_config(self) -> dict[str, Any]:
        return {**self.config.transformers, "transformers_weights": WEIGHTS_FILE}

    def build_spec(self) -> Any:
        """Return CTranslate2's description of the network, filled with its weights."""
        config = self.model.config
        if config.model_type == "marian":
            # CTranslate2's Marian loader would drop the padding token, which is also the decoder's first input.
            config.normalize_before = config.normalize_embedding = False
        loader = {"marian": BartLoader, "m2m_100": M2M100Loader, "t5": T5Loader}[config.model_type]
        with torch.no_grad():
            return loader().get_model_spec(self.model)
