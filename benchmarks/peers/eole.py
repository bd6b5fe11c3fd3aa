"""Trains Eole models on Multi30k, and translates with them."""

import json
import re
import shutil
import statistics
import time
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from benchmarks.corpora import WORK_DIRECTORY
from benchmarks.measure import LOG_FILE, PEER_ENVIRONMENT, install_peer, measure_command
from benchmarks.peers.multi30k import join_subwords, write_tokenized_corpus
from dragoman.files import read_lines, write_lines
from dragoman.hardware import has_fast_bf16

STEPS_PER_REPORT = 20
WEIGHTS_FILE = "model.00.safetensors"
# The Eole recipe with the shortest measured time to quality: a narrow model, rotary positions and small batches.
QUICK_SHAPE = {"width": 192, "feed_forward": 768, "encoder_layers": 3, "decoder_layers": 2}
QUICK_STEP_COUNT = 2400
STEPS_PER_CHECKPOINT = 200
QUICK_DIRECTORY = WORK_DIRECTORY / "eole-multi30k"
TIED_EMBEDDINGS = {"share_embeddings": True, "share_decoder_embeddings": True}
PRECISION = {"compute_dtype": "bf16" if has_fast_bf16(torch.device("cpu")) else "fp32"}
DEFAULT_TRAINING_OPTIONS = PRECISION | {
    "model_path": "eole_model",
    "bucket_size": 29_000,
    "num_workers": 0,
    "batch_type": "tokens",
    "batch_size": 2048,
    "normalization": "tokens",
    "optim": "adamw",
    "adam_beta2": 0.98,
    "learning_rate": 0.6,
    "decay_method": "noam",
    "warmup_steps": 400,
    "max_grad_norm": 0,
    "label_smoothing": 0.1,
    "param_init_method": "xavier_uniform",
    "dropout": [0.1],
    "attention_dropout": [0.0],
}


def build_command(*arguments: str) -> list[Any]:
    """Return an `eole` command, after installing Eole if necessary."""
    # The newest supported versions: pyonmttok has no wheel for a later Python, and Eole requires torch<2.15.
    python = install_peer("eole", "3.12", "torch==2.14.*", "eole==0.6.4", "aiohttp", "requests")
    return [*PEER_ENVIRONMENT, python.with_name("eole"), *arguments]


def build_transformer_config(
    width: int, feed_forward: int, encoder_layers: int, decoder_layers: int, **embedding_options: Any
) -> dict[str, Any]:
    return TIED_EMBEDDINGS | {
        "architecture": "transformer",
        "hidden_size": width,
        "heads": width // 64,
        "transformer_ff": feed_forward,
        "rope_config": {"rotary_interleave": False},
        "encoder": {"layers": encoder_layers},
        "decoder": {"layers": decoder_layers},
        "embeddings": {"word_vec_size": width, **embedding_options},
    }


def build_lstm_config(width: int, layer_count: int) -> dict[str, Any]:
    """Return the config of an LSTM without input feeding, so that whole sequences run in the fused kernel."""
    return TIED_EMBEDDINGS | {
        "architecture": "custom",
        "hidden_size": width,
        "input_feed": 0,
        "encoder": {"encoder_type": "brnn", "layers": layer_count},
        "decoder": {"decoder_type": "rnn", "layers": layer_count, "global_attention": "general"},
        "embeddings": {"word_vec_size": width},
    }


def prepare_training(directory: Path, model_config: dict[str, Any], **training_options: Any) -> list[Any]:
    """Write the corpus and the config to `directory`, and return the command that trains on Multi30k de-en."""
    tokens = write_tokenized_corpus(directory)
    write_lines(directory / "eole.vocab", (f"{token}\t1" for token in tokens))
    config = {
        "seed": 1,
        "share_vocab": True,
        "src_vocab": "eole.vocab",
        "vocab_size_multiple": 1,
        "report_every": STEPS_PER_REPORT,
        "data": {"corpus": {"path_src": "train.de", "path_tgt": "train.en"}},
        "training": DEFAULT_TRAINING_OPTIONS | training_options,
        "model": model_config,
    }
    (directory / "train.yaml").write_text(json.dumps(config))
    return build_command("train", "-config", "train.yaml")


def measure_throughput(directory: Path, model_config: dict[str, Any], step_count: int) -> float:
    """Return the median target tokens per second in Eole's log, excluding the first entry, which loads the corpus."""
    measure_command(prepare_training(directory, model_config, train_steps=step_count), directory)
    speeds = re.findall(r"/ *(\d+) tok/s", (directory / LOG_FILE).read_text())
    return statistics.median(map(int, speeds[1:]))


def train_quick_model() -> dict[Path, float]:
    """Train the QUICK_SHAPE model, and return for each checkpoint the seconds from start-up until it was saved."""
    shutil.rmtree(QUICK_DIRECTORY, ignore_errors=True)
    QUICK_DIRECTORY.mkdir(parents=True)
    command = prepare_training(
        QUICK_DIRECTORY,
        build_transformer_config(**QUICK_SHAPE, position_encoding_type="Rotary", normalize=True),
        batch_size=1024,
        learning_rate=0.5,
        train_steps=QUICK_STEP_COUNT,
        save_checkpoint_steps=STEPS_PER_CHECKPOINT,
    )
    start_time = time.time()
    measure_command(command, QUICK_DIRECTORY)
    steps = range(STEPS_PER_CHECKPOINT, QUICK_STEP_COUNT + 1, STEPS_PER_CHECKPOINT)
    checkpoints = map(get_checkpoint_directory, steps)
    return {checkpoint: (checkpoint / "config.json").stat().st_mtime - start_time for checkpoint in checkpoints}


def get_checkpoint_directory(step: int = QUICK_STEP_COUNT) -> Path:
    return QUICK_DIRECTORY / f"eole_model/step_{step}"


def average_checkpoints(checkpoints: list[Path]) -> Path:
    """Return the directory of a model with the mean weights, which compensates for a learning rate that stays high."""
    model_directory = shutil.copytree(checkpoints[-1], QUICK_DIRECTORY / "averaged", dirs_exist_ok=True)
    states = [safetensors.torch.load_file(checkpoint / WEIGHTS_FILE) for checkpoint in checkpoints]
    mean_state = {}
    for name in states[0]:
        mean_state[name] = torch.stack([state[name] for state in states]).mean(0)
    safetensors.torch.save_file(mean_state, model_directory / WEIGHTS_FILE)
    return model_directory


def translate_file(model_directory: Path, source_path: Path, batch_size: int) -> tuple[list[str], float]:
    """Run `eole predict` on a file of subwords, and return the detokenised translations and the seconds taken."""
    directory = source_path.parent
    config = PRECISION | {
        "model_path": str(model_directory),
        "src": source_path.name,
        "output": "eole.out",
        "batch_size": batch_size,
        "beam_size": 4,
        "self_attn_backend": "pytorch",
    }
    (directory / "predict.yaml").write_text(json.dumps(config))
    usage = measure_command(build_command("predict", "-config", "predict.yaml"), directory)
    return [join_subwords(line) for line in read_lines(directory / "eole.out")], usage.seconds
