"""Records the sentences that each model has trained on, to detect test pairs that a parent model has seen.

A record consists of sentence keys and is stored outside the model directory: with the keys in a published model,
anyone could test whether it was trained on a given sentence.
"""

from pathlib import Path

lazy import numpy as np
lazy from numpy.typing import NDArray

from dragoman.files import link_or_copy_file, read_json, replace_atomically
from dragoman.models import CONFIG_FILE, WEIGHTS_FILE

TRAIN_KEYS_FILE = "train_keys.bin"  # little-endian 64-bit keys of the training sentences, both sides


def get_record_directory(records_root: Path, model_directory: Path) -> Path:
    """Return the directory of a model's key files, which is named by the SHA-256 of its weights."""
    return records_root / str(read_json(model_directory / CONFIG_FILE)["sha256"][WEIGHTS_FILE])


def record_training_keys(
    records_root: Path, model_directory: Path, keys_file: Path, parent_directories: list[Path]
) -> None:
    """Record keys_file for the model, with the keys of its start model and teachers. If one has no record, do not."""
    record_directory = get_record_directory(records_root, model_directory)
    inherited_files = collect_key_files(records_root, parent_directories)
    if inherited_files is None:
        return
    if list_key_files(records_root, model_directory):  # already recorded
        return
    with replace_atomically(record_directory) as temporary_directory:
        for index, file in enumerate([*inherited_files, keys_file]):
            link_or_copy_file(file, temporary_directory / f"{index}.bin")


def list_key_files(records_root: Path, model_directory: Path) -> list[Path]:
    return sorted(get_record_directory(records_root, model_directory).glob("*.bin"))


def collect_key_files(records_root: Path, model_directories: list[Path]) -> list[Path] | None:
    """Return the key files of all the models, or None if one of them has no record."""
    files_by_model = [list_key_files(records_root, directory) for directory in model_directories]
    return [file for files in files_by_model for file in files] if all(files_by_model) else None


def find_seen_rows(key_files: list[Path], keys: NDArray[np.uint64]) -> list[int]:
    """Return the indices of the pairs that have a side in one of key_files. `keys` is [sides, pairs]."""
    is_seen = np.zeros(keys.shape, bool)
    for file in key_files:
        is_seen |= np.isin(keys, np.fromfile(file, "<u8"))
    return np.flatnonzero((is_seen & (keys != 0)).any(0)).tolist()
