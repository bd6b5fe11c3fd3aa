"""Writes a transformers model as an ordinary model directory, for one direction. It runs no code of the model's."""

import json
import os
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import huggingface_hub
import torch
import transformers

from dragoman.errors import DragomanError, get_first_line
from dragoman.models import CTRANSLATE2_DIRECTORY
from dragoman.models.export import convert_model
from dragoman.models.families import FAMILIES, LanguageMarkers, Languages
from dragoman.models.pretrained import Pretrained, PretrainedConfig
from dragoman.models.serialization import Model
from dragoman.text.codec import Codec
from dragoman.text.lexicon import Lexicon
from dragoman.text.normalisation import Normaliser, TextSettings
from dragoman.text.pretrained_tokenizer import PretrainedTokenizer, read_files
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.text.tokenizers import SpecialTokens

LONGEST_SOURCE = 160  # in tokens; these models were trained on single sentences
UNSTORED_KEYS = {"_name_or_path", "auto_map", "transformers_version"}


def import_model(name: str, revision: str | None, languages: Languages, output_directory: Path) -> None:
    """Convert the hub's model `name` at a revision, or without one the local directory `name`."""
    os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"  # transformers would ask a hub service to convert a pickle
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options: dict[str, Any] = {"revision": revision, "trust_remote_code": False}
    try:
        model_type = transformers.PreTrainedConfig.get_config_dict(name, revision=revision)[0].get("model_type")
        if model_type not in FAMILIES:
            raise DragomanError(f"its model_type is {model_type!r}. Use a Marian (OPUS-MT), NLLB, M2M100 or T5 model.")
        config = transformers.AutoConfig.from_pretrained(name, **options)
        tokenizer = transformers.AutoTokenizer.from_pretrained(name, **options)
        markers = FAMILIES[model_type](tokenizer, config, languages)  # before the weights are downloaded
        # With weights_only, torch refuses a pickle that holds anything but tensors.
        original = transformers.AutoModelForSeq2SeqLM.from_pretrained(
            name, dtype=torch.float32, weights_only=True, **options
        )
    except Exception as error:  # transformers and the hub raise many types
        reason = error if isinstance(error, DragomanError) else f"{type(error).__name__}: {get_first_line(error)}"
        raise DragomanError(f"The model {name} cannot be used: {reason}") from error

    base_model = {
        "name": name if revision else Path(name).name,
        "revision": revision,
        "licence": read_licence(name, revision),
        "is_trained_on_direction": markers.is_trained,
    }
    tokenizers = build_tokenizers(tokenizer, original.config, markers)
    text = TextSettings(*languages, Normaliser())
    codec = Codec(tokenizers, text, LONGEST_SOURCE, 1.0, Lexicon.from_tokenizer(tokenizers.source))
    model = Model(build_network(original, base_model).eval(), codec)
    del original
    convert_model(model, output_directory / CTRANSLATE2_DIRECTORY)
    model.save(output_directory)


def read_licence(name: str, revision: str | None) -> str | None:
    """Return the licence that the model card states, or None if there is none."""
    with suppress(OSError, ValueError):
        card = (
            huggingface_hub.hf_hub_download(name, "README.md", revision=revision) if revision else f"{name}/README.md"
        )
        licence = (huggingface_hub.metadata_load(card) or {}).get("license")
        return str(licence) if licence else None
    return None


def build_network(original: Any, base_model: dict[str, Any]) -> Pretrained:
    values = json.loads(original.config.to_json_string(use_diff=False))
    config = PretrainedConfig(
        vocabulary_sizes=[original.config.vocab_size] * 2,
        width=original.config.d_model,
        dropout=0.0,
        transformers={key: value for key, value in values.items() if key not in UNSTORED_KEYS},
        has_output_layer=not torch.equal(original.lm_head.weight, original.get_input_embeddings().weight),
        base_model=base_model,
    )
    network = Pretrained(config)
    network.load_weights(original.state_dict())
    return network


def build_tokenizers(tokenizer: Any, config: Any, markers: LanguageMarkers) -> TokenizerPair:
    ids = tokenizer.get_vocab() | {code: tokenizer.convert_tokens_to_ids(code) for code in markers.all_codes}
    tokens_by_id = {token_id: token for token, token_id in ids.items()}
    tokens = [tokens_by_id.get(token_id, f"<unused {token_id}>") for token_id in range(config.vocab_size)]
    suppressed_ids = {*tokenizer.all_special_ids, *(ids[code] for code in markers.all_codes)}
    suppressed_ids |= set(range(len(tokens))) - tokens_by_id.keys()
    suppressed_ids = suppressed_ids.intersection(range(len(tokens))) - {tokenizer.eos_token_id}
    special_tokens = SpecialTokens(
        pad_id=tokenizer.pad_token_id,
        unknown_id=tokenizer.unk_token_id,
        start_id=getattr(config, "decoder_start_token_id", tokenizer.pad_token_id),
        end_id=tokenizer.eos_token_id,
        suppressed_ids=tuple(sorted(suppressed_ids)),
        forced_prefix=tuple(ids[token] for token in markers.target_prefix),
    )
    with tempfile.TemporaryDirectory() as directory:
        tokenizer.save_pretrained(directory)
        files = read_files(Path(directory))
    max_positions = getattr(config, "max_position_embeddings", None)
    sides = []
    for model_file, prefix in zip(markers.model_files, (markers.source_prefix, []), strict=True):
        settings = {
            "model_file": model_file,
            "prefix_ids": [ids[token] for token in prefix],
            "max_length": max_positions and max_positions - len(special_tokens.decoder_prefix),
            "special_tokens": special_tokens,
            "tokens": tokens,
        }
        sides.append(PretrainedTokenizer(json.dumps(settings, ensure_ascii=False).encode(), files))
    return TokenizerPair(*sides)
