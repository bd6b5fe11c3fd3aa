"""Reads, writes and verifies the files of a model directory.

This module does not import torch, so commands that need no weights start quickly.
"""

import hashlib
import importlib.util
import mmap
import os
import shutil
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from safetensors import SafetensorError

from dragoman.errors import DragomanError, get_first_line, is_out_of_memory
from dragoman.files import hash_file, read_json, replace_atomically, write_json
from dragoman.models import ARCHITECTURE_FILE, CONFIG_FILE, CTRANSLATE2_DIRECTORY, PRETRAINED_ARCHITECTURE, WEIGHTS_FILE
from dragoman.text.codec import Codec
from dragoman.text.lexicon import Lexicon
from dragoman.text.normalisation import TextSettings
from dragoman.text.pretrained_tokenizer import TOKENIZER_DIRECTORY
from dragoman.text.tokenizer_pair import TokenizerPair

FORMAT_VERSION = 2
CUSTOM_ARCHITECTURE = "custom"  # its code is the directory's ARCHITECTURE_FILE


@dataclass(frozen=True)
class ModelMetadata:
    """Everything in a model directory except the weights."""

    architecture: str
    network: dict[str, Any]  # the fields of its NetworkConfig
    codec: Codec
    decoding: dict[str, Any] = field(default_factory=dict)  # the default search options
    checksums: dict[str, str] = field(default_factory=dict)  # of the files that it was loaded with

    def save(self, directory: Path, foreign_config: dict[str, Any]) -> None:
        """Write the vocabulary's files and config.json. Call it last, since it records the other files' checksums."""
        self.codec.tokenizers.save(directory)
        self.codec.lexicon.save(directory)
        config = {
            "format_version": FORMAT_VERSION,
            "architecture": self.architecture,
            "network": self.network,
            "text": asdict(self.codec.text),
            "longest_source": self.codec.longest_source,
            "length_ratio": self.codec.length_ratio,
            "decoding": self.decoding,
            "sha256": compute_checksums(directory),
        }
        write_json(directory / CONFIG_FILE, foreign_config | config)

    @classmethod
    def load(cls, directory: Path) -> Self:
        """Read the metadata, after verifying the checksum of every file that config.json lists."""
        if not (directory / CONFIG_FILE).is_file():
            raise DragomanError(
                f"{directory} holds no model. Train one with `dvc repro`, or pass a directory with a {CONFIG_FILE}. "
                "Write a public model as hf://NAME."
            )
        with explain_corruption(directory):
            config = read_json(directory / CONFIG_FILE)
            if config["format_version"] > FORMAT_VERSION:
                raise DragomanError(
                    f"{directory} was written by a newer Dragoman: format_version={config['format_version']} exceeds "
                    f"the supported {FORMAT_VERSION}. Upgrade Dragoman to load it."
                )
            if config["architecture"] == PRETRAINED_ARCHITECTURE:
                require_transformers(str(directory))
            verify_checksums(directory, config["sha256"])
            tokenizers = TokenizerPair.load(directory)
            text_settings = TextSettings.from_dict(config["text"])
            if list(map(len, tokenizers.distinct)) != config["network"]["vocabulary_sizes"]:
                raise ValueError("the vocabulary belongs to another model")
            lengths = int(config["longest_source"]), float(config["length_ratio"])
            codec = Codec(tokenizers, text_settings, *lengths, Lexicon.load(directory, tokenizers.source))
            return cls(config["architecture"], config["network"], codec, dict(config["decoding"]), config["sha256"])


class ModelFiles:
    """Holds a model's files open, so that lazily read weights match the metadata even if the directory is replaced."""

    def __init__(self, directory: Path, metadata: ModelMetadata, trust_code: bool) -> None:
        if metadata.architecture == CUSTOM_ARCHITECTURE and not (trust_code or is_code_trusted_by_environment()):
            raise DragomanError(
                f"The model in {directory} has a custom architecture. Loading it would run its {ARCHITECTURE_FILE}. "
                "If you trust that code, set DRAGOMAN_TRUST_CODE=1. To translate, you can instead pass --trust-code "
                "or trust_code=True."
            )
        self.directory = directory
        self.checksums = metadata.checksums
        self.descriptors: dict[str, int] = {}
        with explain_corruption(directory):
            for name in self.checksums:
                self.descriptors[name] = os.open(directory / name, os.O_RDONLY)
                weakref.finalize(self, os.close, self.descriptors[name])

    def read_file(self, name: str) -> bytes:
        """Return the file's content, after verifying its checksum."""
        # mmap instead of read, because threads and forked processes share a descriptor's offset.
        with mmap.mmap(self.descriptors[name], 0, access=mmap.ACCESS_READ) as mapping:
            content = mapping.read()
        if hashlib.sha256(content).hexdigest() != self.checksums[name]:
            raise DragomanError(f"{self.directory / name} was overwritten after the model was loaded. Load it again.")
        return content


def require_transformers(location: str) -> None:
    if not importlib.util.find_spec("transformers"):
        raise DragomanError(
            f"{location} needs transformers, which is not installed. In Dragoman's checkout, run: "
            "pip install '.[pretrained]'"
        )


def is_code_trusted_by_environment() -> bool:
    return os.environ.get("DRAGOMAN_TRUST_CODE", "").lower() in ("1", "true")


@contextmanager
def explain_corruption(directory: Path) -> Iterator[None]:
    """Convert any error from loading the model in `directory` to a DragomanError that states the fix."""
    try:
        yield
    except (OSError, ValueError, LookupError, AttributeError, TypeError, RuntimeError, SafetensorError) as error:
        if is_out_of_memory(error):
            raise DragomanError(
                f"There is not enough memory to load the model in {directory}. Close other programs."
            ) from error
        reason = f"{type(error).__name__}: {get_first_line(error)}"
        raise DragomanError(
            f"The model in {directory} is corrupt ({reason}). Copy it again, or restore it with `dvc repro`."
        ) from error


def compute_checksums(directory: Path) -> dict[str, str]:
    """Return the SHA-256 of each model file except config.json, by relative path."""
    patterns = [
        WEIGHTS_FILE,
        ARCHITECTURE_FILE,
        "vocabulary.*",
        f"{TOKENIZER_DIRECTORY}/*",
        f"{CTRANSLATE2_DIRECTORY}/*",
    ]
    files = sorted(file for pattern in patterns for file in directory.glob(pattern))
    return {file.relative_to(directory).as_posix(): hash_file(file) for file in files}


def verify_checksums(directory: Path, checksums: dict[str, str]) -> None:
    """Raise ValueError for a missing or changed file. CTranslate2 crashes on some corruption and misses the rest."""
    for name, sha256 in checksums.items():
        if not (directory / name).is_file() or hash_file(directory / name) != sha256:
            raise ValueError(f"{name} is missing or has changed")


def copy_with_decode_params(directory: Path, destination: Path, decode_params: dict[str, Any]) -> None:
    """Replace `destination` with a complete copy of the model directory, or leave it as it was."""
    with replace_atomically(destination) as temporary:
        shutil.copytree(directory, temporary, copy_function=shutil.copyfile)
        write_json(temporary / CONFIG_FILE, read_json(directory / CONFIG_FILE) | {"decoding": decode_params})
