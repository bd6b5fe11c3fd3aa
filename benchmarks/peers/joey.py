"""Trains JoeyNMT's attention LSTM."""

import json
import re
import statistics
from pathlib import Path

from benchmarks.measure import LOG_FILE, PEER_ENVIRONMENT, install_peer, measure_command
from benchmarks.peers.multi30k import write_tokenized_corpus
from dragoman.files import write_lines

# The packages that JoeyNMT imports. Its declared requirements conflict with a current torch.
REQUIREMENTS = (
    "torch==2.16.0",
    "matplotlib",
    "numpy",
    "packaging",
    "pandas",
    "pyyaml",
    "sacrebleu",
    "sentencepiece",
    "subword-nmt",
    "tensorboard",
    "importlib_metadata",
)


def measure_lstm_throughput(directory: Path, width: int, layer_count: int, step_count: int) -> float:
    """Return the median target tokens per second in JoeyNMT's log, excluding the first entry."""
    python = install_peer("joeynmt", "3.15", *REQUIREMENTS, no_deps_requirement="joeynmt==2.3.0")
    write_lines(directory / "joey.vocab", write_tokenized_corpus(directory))
    side = {"level": "word", "voc_file": "joey.vocab"}
    stack = {
        "type": "recurrent",
        "rnn_type": "lstm",
        "num_layers": layer_count,
        "embeddings": {"embedding_dim": width},
        "dropout": 0.1,
    }
    config = {
        "name": "lstm",
        "model_dir": "joey_model",
        "use_cuda": False,
        "data": {"train": "train", "dev": "val", "src": side | {"lang": "de"}, "trg": side | {"lang": "en"}},
        "training": {
            "batch_type": "token",
            "batch_size": 2048,
            "updates": step_count,
            "logging_freq": 20,
            "learning_rate": 0.001,
            "label_smoothing": 0.1,
            "scheduling": "exponential",
            "overwrite": True,
        },
        "testing": {},
        "model": {
            "tied_embeddings": True,
            "tied_softmax": True,
            "encoder": stack | {"hidden_size": width // 2, "bidirectional": True},
            "decoder": stack | {"hidden_size": width, "attention": "luong", "input_feeding": False},
        },
    }
    (directory / "joey.yaml").write_text(json.dumps(config))
    measure_command([*PEER_ENVIRONMENT, python, "-m", "joeynmt", "train", "joey.yaml", "--skip-test"], directory)
    speeds = re.findall(r"Tokens per Sec: *(\d+)", (directory / LOG_FILE).read_text())
    return statistics.median(map(int, speeds[1:]))
