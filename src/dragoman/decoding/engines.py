"""Chooses the device and the engine for a model or an ensemble, and keeps the engines safe across a fork."""

import functools
import os
import weakref
from collections.abc import Sequence
from pathlib import Path
lazy import ctypes

lazy import torch

from dragoman.decoding import ctranslate2_engine
from dragoman.decoding.options import SearchOptions
from dragoman.errors import DragomanError
from dragoman.models import CTRANSLATE2_DIRECTORY
from dragoman.models.metadata import ModelFiles, ModelMetadata, explain_corruption
lazy from dragoman.decoding.ensemble import Ensemble
lazy from dragoman.decoding.pytorch_engine import PyTorchEngine
lazy from dragoman.hardware import choose_device
lazy from dragoman.models.serialization import Model


class EngineCache:
    """Chooses the device and the engine for a model, and loads each engine on first use."""

    def __init__(self, directory: Path, metadata: ModelMetadata, device: str | None, trust_code: bool) -> None:
        self.metadata = metadata
        self.files = ModelFiles(directory, metadata, trust_code)
        self.tokenizers = metadata.codec.tokenizers
        self.device = self.requested_device = (device or os.environ.get("DRAGOMAN_DEVICE") or "auto").lower()
        if self.device == "auto" and not ctranslate2_engine.has_cuda_device():
            self.device = "cpu"
        if self.device != "cpu":
            self.device = str(choose_device(self.device))
        self.converted_files = [name for name in metadata.checksums if name.startswith(f"{CTRANSLATE2_DIRECTORY}/")]
        LIVE_ENGINE_CACHES.add(self)

    def choose_engine(self, options: SearchOptions) -> ctranslate2_engine.CTranslate2Engine | PyTorchEngine:
        """Return the engine that options.engine names. `auto` prefers CTranslate2 if the device is the CPU."""
        limitation = self.find_ctranslate2_limitation(options)
        if options.engine == "ctranslate2":
            if limitation:
                raise DragomanError(f"engine=ctranslate2 cannot be used: {limitation}. Set engine to auto.")
            return self.ctranslate2
        if options.engine == "auto" and self.device == "cpu" and not limitation:
            return self.ctranslate2
        return self.pytorch

    def find_ctranslate2_limitation(self, options: SearchOptions) -> str | None:
        """Return the reason why CTranslate2 does not support this model, device or search, or None if it does."""
        if not self.converted_files:
            return "only an exported Transformer has the converted files"
        if self.requested_device not in ("auto", "cpu"):
            return f"it runs on the CPU, and the device is {self.requested_device}"
        return ctranslate2_engine.find_unsupported_option(options, self.tokenizers)

    @functools.cached_property
    def ctranslate2(self) -> ctranslate2_engine.CTranslate2Engine:
        with explain_corruption(self.files.directory):
            files = {Path(name).name: self.files.read_file(name) for name in self.converted_files}
            return ctranslate2_engine.CTranslate2Engine(files, self.tokenizers)

    @functools.cached_property
    def pytorch(self) -> PyTorchEngine:
        return PyTorchEngine(Model.from_files(self.metadata, self.files).network.to(self.device))


class EnsembleEngines:
    """The one engine of an ensemble, with the interface of `EngineCache`."""

    def __init__(self, members: Sequence[EngineCache | EnsembleEngines]) -> None:
        self.members = members  # keeps them in LIVE_ENGINE_CACHES
        self.pytorch: PyTorchEngine = PyTorchEngine(Ensemble([member.pytorch.decoder for member in members]))

    def choose_engine(self, options: SearchOptions) -> PyTorchEngine:
        if options.engine == "ctranslate2":
            raise DragomanError("engine=ctranslate2 cannot be used: it runs no ensemble. Set engine to auto.")
        return self.pytorch


def discard_inherited_thread_pools() -> None:
    """In a forked child, stop using thread pools, which would deadlock because only the parent has their threads."""
    for engines in LIVE_ENGINE_CACHES:
        if inherited_engine := vars(engines).pop("ctranslate2", None):
            # Leak the engine, because its destructor would wait for those threads.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(inherited_engine))
        if "pytorch" in vars(engines):
            torch.set_num_threads(1)  # GNU OpenMP cannot start a new pool


LIVE_ENGINE_CACHES: weakref.WeakSet[EngineCache] = weakref.WeakSet()
os.register_at_fork(after_in_child=discard_inherited_thread_pools)
