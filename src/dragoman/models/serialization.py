"""The registry of architectures, and the saving and loading of a whole model. No file is a pickle."""

import inspect
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import safetensors.torch

from dragoman.errors import DragomanError
from dragoman.models import ARCHITECTURE_FILE, PRETRAINED_ARCHITECTURE, WEIGHTS_FILE
from dragoman.models.lstm import Lstm
from dragoman.models.metadata import CUSTOM_ARCHITECTURE, ModelFiles, ModelMetadata, explain_corruption
from dragoman.models.network import Network
from dragoman.models.transformer import Transformer
from dragoman.plugins import explain_plugin_error, import_plugin
from dragoman.text.codec import Codec

NetworkClass = type[Network[Any]]

ARCHITECTURES: dict[str, NetworkClass] = {Transformer.architecture: Transformer, Lstm.architecture: Lstm}


def import_pretrained_class() -> NetworkClass:
    from dragoman.models.pretrained import Pretrained  # transformers is optional, and takes seconds to import

    return Pretrained


def import_architecture(source_code: bytes, filename: str) -> NetworkClass:
    """Run a user's file, and return the one concrete subclass of Network that it defines."""
    module = import_plugin(source_code, filename)
    subclasses = [
        member
        for _, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, Network) and member.__module__ == module.__name__
    ]
    concrete_classes = [subclass for subclass in subclasses if not inspect.isabstract(subclass)]
    if subclasses and not concrete_classes:
        missing_methods = ", ".join(sorted(subclasses[0].__abstractmethods__))
        raise DragomanError(f"{subclasses[0].__name__} in {filename} must implement {missing_methods}.")
    if len(concrete_classes) != 1:
        raise DragomanError(
            f"{filename} defines {len(concrete_classes)} subclasses of Network or SimpleNetwork. Define exactly one."
        )
    network_class: NetworkClass = concrete_classes[0]
    if "__dataclass_fields__" not in vars(network_class.config_class):
        raise DragomanError(f"{network_class.config_class.__name__} in {filename} needs @dataclass(frozen=True).")
    network_class.architecture = CUSTOM_ARCHITECTURE
    network_class.source_code = source_code
    # An inherited `forward_packed` would bypass the methods that the subclass overrides.
    network_class.supports_packing = vars(network_class).get("supports_packing", False)
    return network_class


@dataclass(frozen=True)
class Model:
    """A network, and the codec that converts between text and its token ids."""

    network: Network[Any]
    codec: Codec

    def __post_init__(self) -> None:
        self.network.special_tokens = self.codec.tokenizers.target.special_tokens

    def save(self, directory: Path) -> None:
        directory.mkdir(parents=True, exist_ok=True)
        # safetensors refuses tensors that share memory, as tied weights do.
        weights = {
            name: tensor.detach().cpu().contiguous().clone() for name, tensor in self.network.get_weights().items()
        }
        # `save_file` would make the file unreadable to other users.
        (directory / WEIGHTS_FILE).write_bytes(safetensors.torch.save(weights, {"format": "pt"}))
        if self.network.source_code:
            (directory / ARCHITECTURE_FILE).write_bytes(self.network.source_code)
        ModelMetadata(self.network.architecture, asdict(self.network.config), self.codec).save(
            directory, self.network.get_foreign_config()
        )

    @classmethod
    def load(cls, directory: Path, trust_code: bool = False) -> Self:
        """Load a model on the CPU, in evaluation mode. trust_code allows a custom architecture's code to run."""
        metadata = ModelMetadata.load(directory)
        return cls.from_files(metadata, ModelFiles(directory, metadata, trust_code))

    @classmethod
    def from_files(cls, metadata: ModelMetadata, files: ModelFiles) -> Self:
        with explain_corruption(files.directory), explain_plugin_error():
            if metadata.architecture == CUSTOM_ARCHITECTURE:
                filename = str(files.directory / ARCHITECTURE_FILE)
                network_class = import_architecture(files.read_file(ARCHITECTURE_FILE), filename)
            elif metadata.architecture == PRETRAINED_ARCHITECTURE:
                network_class = import_pretrained_class()
            else:
                network_class = ARCHITECTURES[metadata.architecture]
            network = network_class(network_class.config_class(**metadata.network))
            network.load_weights(safetensors.torch.load(files.read_file(WEIGHTS_FILE)))
        return cls(network.eval(), metadata.codec)
