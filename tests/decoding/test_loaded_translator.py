"""Tests a loaded translator with concurrent threads, forked processes, and writes to its directory."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from torch import nn

from dragoman import Translator
from dragoman.errors import DragomanError
from dragoman.models.export import convert_model
from dragoman.models.serialization import Model

SOURCE, EXPECTED = ["eins zwei drei."], ["one two three."]
FORKING_SCRIPT = """
import os, sys
from dragoman import Translator
translator = Translator.load(sys.argv[1])
def print_translations():
    lines = ["eins zwei drei."] * 200
    print(*(translator.translate(lines, engine=name)[0] for name in ("ctranslate2", "pytorch")), flush=True)
print_translations()
if not os.fork():
    print_translations()
    sys.exit()
sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""


@pytest.mark.parametrize("engine", ["ctranslate2", "pytorch"])
def test_replacing_the_directory_does_not_affect_a_loaded_translator(toy, toy_model_directory, tmp_path, engine):
    directory = shutil.copytree(toy_model_directory, tmp_path / "model")
    translator = Translator.load(directory)
    shutil.rmtree(directory)
    toy.create_model().save(directory)
    assert translator.translate(SOURCE, engine=engine) == EXPECTED


def test_weights_overwritten_in_place_are_rejected(toy, toy_model_directory, tmp_path):
    directory = shutil.copytree(toy_model_directory, tmp_path / "model")
    translator = Translator.load(directory)
    toy.create_model().save(directory)
    with pytest.raises(DragomanError, match="overwritten after the model was loaded"):
        translator.translate(SOURCE, engine="pytorch")


def test_forked_process_translates_and_exits(toy_model_directory):
    command = [sys.executable, "-c", FORKING_SCRIPT, toy_model_directory]
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    assert subprocess.check_output(command, env=environment, timeout=100) == b"one two three. one two three.\n" * 2


def test_attention_maps_are_thread_safe(toy, toy_model_directory):
    translator = Translator.load(toy_model_directory)
    lines = [[source] for source in toy.unseen.sources]
    expected = list(map(translator.attention, lines))
    with ThreadPoolExecutor(8) as pool:
        for (actual_map,), (expected_map,) in zip(pool.map(translator.attention, lines), expected, strict=True):
            np.testing.assert_allclose(actual_map.weights, expected_map.weights, atol=1e-5)


def test_seed_without_sampling_and_ctranslate2_on_a_gpu_are_rejected(toy_model_directory):
    translator = Translator.load(toy_model_directory)
    with pytest.raises(DragomanError, match="seed is for the method sample"):
        translator.translate(SOURCE, seed=3)
    translator.engines.requested_device = "cuda"
    with pytest.raises(DragomanError, match="runs on the CPU, and the device is cuda"):
        translator.translate(SOURCE, engine="ctranslate2")


def test_network_with_mismatched_ctranslate2_outputs_is_not_converted(toy_model_directory, tmp_path):
    model = Model.load(toy_model_directory)
    model.network.decoder[0].feed_forward[2] = nn.GELU()
    assert not convert_model(model, tmp_path / "converted")
    assert not (tmp_path / "converted").exists()


def test_short_write_to_unbuffered_output_fails(toy_model_directory, tmp_path):
    (tmp_path / "input.txt").write_text("eins zwei drei.\n" * 200)
    command = ["sh", "-c", 'ulimit -f 1; "$@" > output.txt', "sh", sys.executable]
    command += ["-uBc", "from dragoman.cli.app import main; main()"]
    process = subprocess.run(
        [*command, "translate", "input.txt", "--model", toy_model_directory], cwd=tmp_path, capture_output=True
    )
    assert process.returncode
    assert b"File too large" in process.stderr
