"""Converts a Transformer to an int8 CTranslate2 model, after verifying that both compute the same probabilities."""

import tempfile
from collections.abc import Callable
from operator import methodcaller
from pathlib import Path
from typing import Any

import ctranslate2
import numpy as np
import torch
import torch.nn.functional as F
from ctranslate2.specs import TransformerDecoderSpec, TransformerEncoderSpec, TransformerSpec
from ctranslate2.specs.model_spec import visit_spec
from torch import Tensor, nn

from dragoman.console import log_message
from dragoman.models import PRETRAINED_ARCHITECTURE
from dragoman.models.network import SOURCE_SIDE, TARGET_SIDE, shift_right
from dragoman.models.serialization import Model
from dragoman.models.transformer import MAX_DISTANCE, CrossAttention, SelfAttention, Transformer
from dragoman.text.tokenizers import Tokenizer

SUPPRESSED_LOGIT = -1e4  # the output bias of the tokens that must never be generated
# Not 127: a CPU without VNNI adds two 8-bit products in 16 bits, and those sums would saturate.
MAX_QUANTISED_WEIGHT = 63
PROBE_SHAPE = 4, 40  # sentences and tokens; the length exceeds MAX_DISTANCE
MAX_DIFFERENCE = 0.005  # in log-probability; fp32 rounding causes about 0.00001


def convert_model(model: Model, output_directory: Path, quantised: bool = True) -> bool:
    """Write the CTranslate2 model and return True, or return False if CTranslate2 cannot reproduce the network."""
    if model.network.architecture not in SPEC_BUILDERS:  # CTranslate2 has no LSTM
        return False
    with tempfile.TemporaryDirectory() as probe_directory:
        write_converted_model(model, Path(probe_directory), quantised=False)
        difference = measure_difference(model, Path(probe_directory))
    if difference > MAX_DIFFERENCE:
        log_message(
            f"CTranslate2's log-probabilities differ from the network's by {difference:.2g}, above the maximum "
            f"{MAX_DIFFERENCE}. The network's code has changed: update models/export.py to match it."
        )
        return False
    write_converted_model(model, output_directory, quantised)
    return True


@torch.inference_mode()
def measure_difference(model: Model, converted_directory: Path) -> float:
    """Return the largest difference in a token's log-probability between the network and its conversion."""
    generator = torch.Generator().manual_seed(0)
    source, source_tokens = draw_probe_sentences(model.codec.tokenizers.source, generator)
    target, target_tokens = draw_probe_sentences(model.codec.tokenizers.target, generator)
    network, special_tokens = model.network, model.network.special_tokens
    prefix = [model.codec.tokenizers.target.tokens[token_id] for token_id in special_tokens.forced_prefix]
    translator = ctranslate2.Translator(str(converted_directory))
    results = translator.score_batch(source_tokens, [prefix + tokens for tokens in target_tokens])
    actual = torch.tensor([result.log_probs[len(prefix) :] for result in results])

    source = F.pad(source, (0, 1), value=special_tokens.end_id)
    target = F.pad(target, (0, 1), value=special_tokens.end_id)
    logits = F.linear(network(source, shift_right(target, special_tokens)), network.projection, network.output_bias)
    logits[..., list(special_tokens.suppressed_ids)] += SUPPRESSED_LOGIT
    expected = logits.log_softmax(-1).gather(-1, target[..., None])[..., 0]
    return float((actual - expected).abs().max())


def draw_probe_sentences(tokenizer: Tokenizer, generator: torch.Generator) -> tuple[Tensor, list[list[str]]]:
    """Return random sentences without special tokens, both as ids of PROBE_SHAPE and as token strings."""
    text_ids = torch.tensor(list(tokenizer.ids.values()))
    ids = text_ids[torch.randint(len(text_ids), PROBE_SHAPE, generator=generator)]
    return ids, [[tokenizer.tokens[token_id] for token_id in row] for row in ids.tolist()]


def write_converted_model(model: Model, output_directory: Path, quantised: bool) -> None:
    network, special_tokens = model.network, model.network.special_tokens
    spec = SPEC_BUILDERS[network.architecture](network)
    tokens = model.codec.tokenizers.target.tokens
    spec.register_source_vocabulary(model.codec.tokenizers.source.tokens)
    spec.register_target_vocabulary(tokens)
    spec.config.add_source_eos = True
    spec.config.decoder_start_token = spec.config.bos_token = tokens[special_tokens.start_id]
    spec.config.eos_token, spec.config.unk_token = tokens[special_tokens.end_id], tokens[special_tokens.unknown_id]
    bias = torch.zeros(network.vocabulary_size) if network.output_bias is None else network.output_bias.clone()
    bias[list(special_tokens.suppressed_ids)] += SUPPRESSED_LOGIT
    spec.decoder.projection.bias = bias.numpy()
    if quantised:
        visit_spec(spec, quantise_weight)
    spec.validate()
    spec.optimize()
    output_directory.mkdir(parents=True, exist_ok=True)
    spec.save(str(output_directory))


def build_transformer_spec(network: Transformer) -> Any:
    """Return CTranslate2's description of the network, filled with its weights."""
    config = network.config
    encoder = TransformerEncoderSpec(config.encoder_layers, config.heads, relative_attention_bias=True)
    decoder = TransformerDecoderSpec(config.decoder_layers, config.heads, relative_attention_bias=True)
    for stack_spec, bias in ((encoder, network.encoder_bias), (decoder, network.decoder_bias)):
        for layer_spec in stack_spec.layer:
            layer_spec.self_attention.relative_attention_bias = bias.build_buckets().numpy()
            layer_spec.self_attention.relative_attention_max_distance = np.int32(2 * MAX_DISTANCE)

    copy_weights(encoder.embeddings[0], network.embeddings[SOURCE_SIDE])
    copy_weights(decoder.embeddings, network.embeddings[TARGET_SIDE])
    copy_weights(decoder.projection, network.embeddings[TARGET_SIDE])
    copy_weights(encoder.layer_norm, network.encoder_norm)
    copy_weights(decoder.layer_norm, network.decoder_norm)
    for layer_spec, layer in zip([*encoder.layer, *decoder.layer], [*network.encoder, *network.decoder], strict=True):
        copy_layer_weights(layer_spec, layer)

    spec = TransformerSpec(encoder, decoder)
    spec.config.layer_norm_epsilon = network.encoder_norm.eps
    return spec


# An architecture that is not listed here runs in PyTorch.
SPEC_BUILDERS: dict[str, Callable[[Any], Any]] = {
    Transformer.architecture: build_transformer_spec,
    PRETRAINED_ARCHITECTURE: methodcaller("build_spec"),
}


def copy_layer_weights(spec: Any, layer: nn.Module) -> None:
    for block in layer.children():
        if isinstance(block, SelfAttention):
            copy_block_weights(spec.self_attention, spec.self_attention.linear, block)
        elif isinstance(block, CrossAttention):
            copy_block_weights(spec.attention, spec.attention.linear, block)
        elif isinstance(block, nn.Sequential):
            copy_block_weights(spec.ffn, [spec.ffn.linear_0, spec.ffn.linear_1], block)


def copy_block_weights(spec: Any, linear_specs: list[Any], block: nn.Module) -> None:
    """Copy a block's layer norm and then its linear layers, which both libraries list in the order of their use."""
    modules = [module for module in block.children() if isinstance(module, nn.LayerNorm | nn.Linear)]
    for module_spec, module in zip([spec.layer_norm, *linear_specs], modules, strict=True):
        copy_weights(module_spec, module)


def copy_weights(spec: Any, module: nn.Module) -> None:
    weights = {name: value.numpy() for name, value in module.state_dict().items()}
    if isinstance(module, nn.LayerNorm):
        spec.gamma, spec.beta = weights["weight"], weights["bias"]
    else:
        spec.weight = weights["weight"]


def quantise_weight(spec: Any, name: str, value: Any) -> None:
    """Quantise `value` to int8 if it is a weight matrix, with one scale for each row, as CTranslate2 does."""
    if name.endswith("/weight"):
        value = torch.as_tensor(value).detach().numpy()
        spec.weight_scale = MAX_QUANTISED_WEIGHT / np.abs(value).max(1).clip(1e-30)
        spec.weight = np.rint(value * spec.weight_scale[:, None]).astype(np.int8)
