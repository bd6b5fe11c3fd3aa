"""Small corpora, networks and training runs that many test modules use."""

import random
import tempfile
from dataclasses import replace
from pathlib import Path

import pandas as pd
import torch

from dragoman import Translator
from dragoman.corpus.clean import clean_corpus
from dragoman.formats.sources import SourceReader
from dragoman.models import serialization
from dragoman.models.lstm import LstmConfig
from dragoman.models.transformer import TransformerConfig
from dragoman.params.clean import CleanParams
from dragoman.params.data import DataParams
from dragoman.text.augmentation import augment_pairs
from dragoman.text.lexicon_training import train_lexicon
from dragoman.text.normalisation import Normaliser, TextSettings
from dragoman.text.token_arrays import TokenPairs, TrainingSource, write_token_arrays
from dragoman.text.tokenizer_pair import TokenizerPair
from dragoman.text.tokenizer_training import train_counted_tokenizer, train_subword_tokenizer
from dragoman.text.tokenizers import DEFAULT_SPECIAL_TOKENS
from dragoman.training.callbacks import TrainingHooks
from dragoman.training.data import TextPairs
from dragoman.training.fit import create_model, fit_model
from dragoman.training.hyperparameters import Hardware
from dragoman.training.plan import TrainingPlan

PAD_ID, UNKNOWN_ID, START_ID, END_ID = DEFAULT_SPECIAL_TOKENS[:4]
ROOT = Path(__file__).parents[1]
CPU = Hardware("cpu", "cpu", has_fast_bf16=False, tokens_per_second=5000)
NUMBERS = {
    "eins": "one",
    "zwei": "two",
    "drei": "three",
    "vier": "four",
    "fünf": "five",
    "sechs": "six",
    "sieben": "seven",
    "acht": "eight",
    "neun": "nine",
    "zehn": "ten",
}


def generate_number_pairs(count, seed=0):
    """Return `count` distinct pairs such as ("zwei acht eins.", "two eight one.")."""
    generator = random.Random(seed)
    pairs = {}
    while len(pairs) < count:
        words = generator.sample(list(NUMBERS), generator.randint(2, 5))
        pairs[" ".join(words) + "."] = " ".join(NUMBERS[word] for word in words) + "."
    return list(pairs.items())


def unzip_pairs(pairs):
    """Return a list of the source sentences and a list of the target sentences."""
    return [list(side) for side in zip(*pairs, strict=True)]


def write_pairs(path, pairs, header=("de", "en")):
    """Write a TSV file, and return its path as a string."""
    path.write_bytes("".join("\t".join(pair) + "\n" for pair in [header, *pairs]).encode())
    return str(path)


def read_source(source, languages=("de", "en")):
    """Return a source's pairs, as the clean stage reads them."""
    source = {"file": str(source)} if isinstance(source, Path) else source
    data = DataParams.parse({"source": languages[0], "target": languages[1], "train": [source]})
    return [row[1:] for row in SourceReader(data.train[0], data, Path()).read_rows()]


class CleanedCorpus:
    """Runs `clean_corpus` with `params` as the `clean` section, and holds the resulting tables."""

    def __init__(self, directory, pairs, languages=("de", "en"), valid=None, test=None, **params):
        default_held_out = [("Gültig hier", "Valid here")]
        data = {"source": languages[0], "target": languages[1]}
        splits = {"train": pairs, "valid": valid or default_held_out, "test": test or default_held_out}
        for split, value in splits.items():
            is_pairs = isinstance(value, list) and isinstance(value[0], tuple)
            data[split] = write_pairs(directory / f"{split}.tsv", value, languages) if is_pairs else value
        self.output = directory / "clean"
        self.summary = clean_corpus(
            DataParams.parse(data), CleanParams.parse(params), directory, directory, self.output
        )
        self.train = self.read_split("train")
        self.valid = self.read_split("valid")
        self.test = self.read_split("test")
        self.dropped = pd.read_parquet(self.output / "dropped.parquet")

    def read_split(self, split):
        return list(pd.read_parquet(self.output / f"{split}.parquet").itertuples(index=False, name=None))


def define_lstm(attention, **overrides):
    """Return a config factory for ARCHITECTURES."""
    defaults = {
        "embedding_size": 64,
        "encoder_layers": 1,
        "decoder_layers": 1,
        "bidirectional": True,
        "skip_connections": True,
    }
    return lambda sizes, dropout: LstmConfig(
        sizes, width=64, dropout=dropout, attention=attention, **defaults | overrides
    )


# Each value takes the vocabulary sizes and the dropout, and returns a network config.
ARCHITECTURES = {
    "transformer": lambda sizes, dropout: TransformerConfig(
        sizes, 64, dropout, heads=2, feed_forward=128, encoder_layers=1, decoder_layers=1
    ),
    "deep transformer": lambda sizes, dropout: TransformerConfig(
        sizes, 32, dropout, heads=2, feed_forward=64, encoder_layers=2, decoder_layers=2
    ),
    "plain lstm": define_lstm("none", embedding_size=None, bidirectional=False, skip_connections=False),
    "dot lstm": define_lstm("dot", embedding_size=24, encoder_layers=2),
    "bilinear lstm": define_lstm("bilinear", decoder_layers=2),
    "additive lstm": define_lstm("additive"),
}


def get_network_class(config):
    return next(network for network in serialization.ARCHITECTURES.values() if network.config_class is type(config))


def build_network(config):
    return get_network_class(config)(config)


class ToyTask:
    """A corpus of number words with its tokenizers, which a very small model learns in seconds."""

    def __init__(self, directory, kind="subword", augmented_pair_count=0):
        pairs = generate_number_pairs(1600)
        self.valid = TextPairs(*unzip_pairs(pairs[:40]))
        self.unseen = TextPairs(*unzip_pairs(pairs[40:100]))
        self.sides = sides = unzip_pairs(pairs[100:])
        if kind == "subword":
            self.vocabulary = train_subword_tokenizer(sides[0] + sides[1], len(pairs), 400)
            self.tokenizers = TokenizerPair(self.vocabulary, self.vocabulary)
        else:
            self.tokenizers = TokenizerPair(*(train_counted_tokenizer(kind, [side], None, None) for side in sides))
        self.lexicon = train_lexicon(*sides, copies_names=augmented_pair_count > 0)
        chunks = [
            [side[:700] for side in sides],
            [side[700:] for side in sides],
            augment_pairs(*sides, augmented_pair_count),
        ]
        write_token_arrays(directory, [TrainingSource("corpus", chunks)], self.tokenizers)
        self.pairs = TokenPairs.load(directory, self.tokenizers)

    def create_model(self, architecture="transformer", seed=1):
        vocabulary_sizes = [len(tokenizer) for tokenizer in self.tokenizers.distinct]
        config = ARCHITECTURES[architecture](vocabulary_sizes, dropout=0.05)
        text_settings = TextSettings("de", "en", Normaliser())
        model = create_model(get_network_class(config), config, self.tokenizers, text_settings, self.pairs, seed)
        return replace(model, codec=replace(model.codec, lexicon=self.lexicon))

    def train(
        self, on_point=lambda curve, point: None, architecture="transformer", model=None, checkpoints=None, **overrides
    ):
        """Train `model` or a new one, and return it with its `TrainingResult`. `overrides` are fields of the plan."""
        plan = build_toy_plan(**overrides)
        model = model or self.create_model(architecture, plan.seed)
        device = torch.device("cpu")
        with tempfile.TemporaryDirectory() as temporary_directory:
            checkpoints = checkpoints or Path(temporary_directory)
            result = fit_model(model, self.pairs, self.valid, plan, device, checkpoints, TrainingHooks(on_point))
        return model, result


def build_toy_plan(**overrides):
    defaults = {
        "epochs": None,
        "steps": None,
        "minutes": None,
        "seed": 1,
        "batch_tokens": 256,
        "accumulate": 1,
        "devices": 1,
        "optimiser": "muon",
        "learning_rate": 0.01,
        "weight_decay": 0.1,
        "label_smoothing": 0.1,
        "consistency": 0.0,
        "teacher_forcing": 1.0,
        "teacher_forcing_end": None,
        "precision": "fp32",
        "compile": False,
        "cuda_graphs": False,
        "fixed_shapes": False,
        "validate_every": 1000,
        "validate_at_start": False,
        "patience": None,
    }
    return TrainingPlan(**defaults | overrides)


def has_same_weights(first, second):
    pairs = zip(first.network.parameters(), second.network.parameters(), strict=True)
    return all(torch.equal(*pair) for pair in pairs)


def build_random_network(vocabulary_size, architecture="deep transformer"):
    """Return a network whose matrices and biases are all non-zero, so that every module affects its output."""
    torch.manual_seed(0)
    network = build_network(ARCHITECTURES[architecture]([vocabulary_size], dropout=0.0))
    for name, parameter in network.named_parameters():
        if parameter.ndim == 2 or name.endswith("bias"):
            torch.nn.init.normal_(parameter, std=1.4 * parameter.size(-1) ** -0.5)
    return network.eval()


def save_and_load_translator(model, directory):
    model.save(directory)
    return Translator.load(directory)
