"""Utilities for the checks: reading and encoding the corpora, and training and translating on a device."""

import copy
import gzip
import tarfile
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import torch

from dragoman import hardware
from dragoman.decoding.lines import join_sentences, search_lines
from dragoman.decoding.options import SearchOptions
from dragoman.decoding.pytorch_engine import PyTorchEngine
from dragoman.files import read_json, write_json
from dragoman.models.network import NetworkConfig
from dragoman.models.serialization import ARCHITECTURES, Model
from dragoman.text.normalisation import Normaliser, TextSettings
from dragoman.text.token_arrays import TokenPairs, TrainingSource, write_token_arrays
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.text.tokenizer_training import train_subword_tokenizer
from dragoman.training.callbacks import TrainingHooks
from dragoman.training.data import TextPairs
from dragoman.training.fit import TrainingResult, create_model, fit_model
from dragoman.training.plan import TrainingPlan

CPU = torch.device("cpu")
BEAM_4 = SearchOptions(beam_size=4, length_penalty=1.0, max_length_ratio=3.0)
MAX_CHARACTERS = 3000  # the default of clean.max_characters
QUICK_TRAIN_PAIRS = 2000
QUICK_HELD_OUT_PAIRS = 4
DEFAULT_PLAN = TrainingPlan(
    epochs=None,
    steps=None,
    minutes=None,
    seed=1,
    batch_tokens=1024,
    accumulate=1,
    devices=1,
    optimiser="muon",
    learning_rate=0.008,
    weight_decay=0.15,
    label_smoothing=0.1,
    consistency=0.0,
    teacher_forcing=1.0,
    teacher_forcing_end=None,
    precision="bf16",
    compile=False,
    cuda_graphs=True,
    fixed_shapes=True,
    validate_every=1_000_000,
    validate_at_start=False,
    patience=None,
)


class Corpus(NamedTuple):
    """The training pairs as token ids, and the held-out splits as raw text."""

    text: TextSettings
    tokenizers: TokenizerPair
    pairs: TokenPairs
    valid: TextPairs
    test: TextPairs

    def build_model(self, config: NetworkConfig, seed: int = 1) -> Model:
        config = replace(config, vocabulary_sizes=[len(tokenizer) for tokenizer in self.tokenizers.distinct])
        (network_class,) = (network for network in ARCHITECTURES.values() if network.config_class is type(config))
        return create_model(network_class, config, self.tokenizers, self.text, self.pairs, seed)

    def limit_valid(self, pair_count: int) -> "Corpus":
        """Return a copy with only the first `pair_count` validation pairs."""
        return self._replace(valid=truncate_pairs(self.valid, pair_count))


class TrainingRun(NamedTuple):
    """A trained model, with its curves and its wall time."""

    model: Model
    result: TrainingResult
    seconds: float  # of `fit_model`, including start-up, graph capture, validations and the last checkpoint

    @property
    def last_loss(self) -> float:
        return self.result.curves["train"][-1]["loss"]


@dataclass(frozen=True)
class Workbench:
    """The device, directories and settings that every check receives."""

    device: torch.device
    multi30k_directory: Path
    iwslt15_directory: Path | None
    work_directory: Path  # carries the prepared corpora and trained models from one check's process to the next
    output_directory: Path
    quick: bool  # shrinks the corpora and the runs, for a smoke test

    def store_corpus(
        self,
        name: str,
        languages: tuple[str, str],
        splits: list[TextPairs],
        vocabulary_size: int,
        joint: bool,
        copies: int = 1,
    ) -> dict[str, int]:
        """Encode `copies` copies of train in work_directory, and return its size. Valid and test stay raw text."""
        train, *held_out = splits
        pairs = clean_training_pairs(train, held_out)
        if self.quick:
            pairs = pairs[:QUICK_TRAIN_PAIRS]
            held_out = [truncate_pairs(split, QUICK_HELD_OUT_PAIRS) for split in held_out]
        sources, targets = map(list, zip(*pairs, strict=True))
        texts = [sources + targets] if joint else [sources, targets]
        distinct_tokenizers = [train_subword_tokenizer(text, len(pairs), vocabulary_size) for text in texts]
        tokenizers = TokenizerPair(distinct_tokenizers[0], distinct_tokenizers[-1])
        directory = self.work_directory / name
        tokenizers.save(directory)
        write_token_arrays(directory, [TrainingSource("corpus", [(sources, targets)] * copies)], tokenizers)
        write_json(directory / "corpus.json", {"languages": languages, "held_out": held_out})
        target_array = TokenPairs.load(directory, tokenizers).target
        return {"pairs": len(target_array), "target_tokens": len(target_array.ids)}

    def load_corpus(self, name: str) -> Corpus:
        directory = self.work_directory / name
        tokenizers = TokenizerPair.load(directory)
        pairs = TokenPairs.load(directory, tokenizers)
        metadata = read_json(directory / "corpus.json")
        valid, test = (TextPairs(*split) for split in metadata["held_out"])
        return Corpus(TextSettings(*metadata["languages"], Normaliser()), tokenizers, pairs, valid, test)

    def train_model(
        self,
        model: Model,
        corpus: Corpus,
        plan: TrainingPlan,
        device: torch.device | None = None,
        checkpoint_directory: Path | None = None,
        hooks: TrainingHooks | None = None,
    ) -> TrainingRun:
        """Train a copy of `model`, without bf16 or CUDA graphs if the device does not support them."""
        device = device or self.device
        model = replace(model, network=copy.deepcopy(model.network))
        plan = replace(
            plan,
            precision=plan.precision if hardware.has_fast_bf16(device) else "fp32",
            cuda_graphs=plan.cuda_graphs and device.type == "cuda",
        )
        if self.quick:
            plan = replace(plan, steps=3, epochs=None, batch_tokens=128, validate_every=1)
        directory = checkpoint_directory or self.make_directory()
        start_time = time.perf_counter()
        result = fit_model(model, corpus.pairs, corpus.valid, plan, device, directory, hooks or TrainingHooks())
        return TrainingRun(model, result, time.perf_counter() - start_time)

    def make_directory(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.work_directory))


def clean_training_pairs(train: TextPairs, held_out: list[TextPairs]) -> list[tuple[str, str]]:
    """Return the normalised pairs of `train`, except those with a side that is empty, too long or in `held_out`."""
    normalise = Normaliser()
    held_out_lines = {normalise(line) for split in held_out for side in split for line in side}
    pairs = []
    for pair in zip(map(normalise, train.sources), map(normalise, train.references), strict=True):
        if held_out_lines.isdisjoint(pair) and all(0 < len(side) <= MAX_CHARACTERS for side in pair):
            pairs.append(pair)
    return pairs


def truncate_pairs(pairs: TextPairs, pair_count: int) -> TextPairs:
    return TextPairs(pairs.sources[:pair_count], pairs.references[:pair_count])


def build_engine(model: Model, device: torch.device) -> PyTorchEngine:
    return PyTorchEngine(copy.deepcopy(model.network).to(device))


def translate_lines(
    model: Model, engine: PyTorchEngine, lines: list[str], options: SearchOptions = BEAM_4
) -> list[str]:
    searched_lines = search_lines(model.codec, engine, lines, options)
    return [join_sentences(model.codec, parts, options)[0].text for parts in searched_lines]


def read_multi30k(directory: Path) -> list[TextPairs]:
    """Return the train, valid and test splits for German to English."""
    splits = []
    for stem in ("train", "val", "test_2016_flickr"):
        sources = split_lines(gzip.decompress((directory / f"{stem}.de.gz").read_bytes()))
        references = split_lines(gzip.decompress((directory / f"{stem}.en.gz").read_bytes()))
        splits.append(TextPairs(sources, references))
    return splits


def read_iwslt15(directory: Path) -> list[TextPairs]:
    """Return the train, valid and test splits for English to Vietnamese."""
    splits = []
    for archive_name, stem in {"train": "train", "dev-2012": "tst2012", "test-2013": "tst2013"}.items():
        with tarfile.open(directory / f"{archive_name}-en-vi.tgz") as archive:
            sources = split_lines(archive.extractfile(f"{stem}.en").read())
            references = split_lines(archive.extractfile(f"{stem}.vi").read())
        splits.append(TextPairs(sources, references))
    return splits


def split_lines(content: bytes) -> list[str]:
    return content.decode().split("\n")[:-1]
