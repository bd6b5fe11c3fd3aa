"""Device selection, with torch's hardware queries mocked."""

import pytest
import torch

from dragoman import Translator, hardware
from dragoman.decoding import ctranslate2_engine
from dragoman.errors import DragomanError
from dragoman.training import distributed

CUDA_13_BUILD = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]


@pytest.fixture
def mock_gpus(monkeypatch):
    """A function that makes torch report one GPU for each given compute capability."""

    def patch_torch(*capabilities, architectures=CUDA_13_BUILD):
        monkeypatch.setattr(torch.version, "cuda", "13.2")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(capabilities))
        monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
        monkeypatch.setattr(torch.cuda, "get_device_capability", lambda index: capabilities[index])
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda index: f"Card {index}")
        monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: architectures)
        monkeypatch.setattr(ctranslate2_engine, "has_cuda_device", lambda: bool(capabilities))
        monkeypatch.delenv("DRAGOMAN_DEVICE")

    return patch_torch


@pytest.mark.parametrize(
    ("capability", "architectures", "expected"),
    [
        ((7, 0), CUDA_13_BUILD, "cpu"),
        ((7, 5), CUDA_13_BUILD, "cuda:0"),
        ((8, 9), CUDA_13_BUILD, "cuda:0"),
        ((12, 1), CUDA_13_BUILD, "cuda:0"),
        ((13, 0), CUDA_13_BUILD, "cpu"),
        ((13, 0), [*CUDA_13_BUILD, "compute_120"], "cuda:0"),
        ((9, 0), ["sm_90a"], "cuda:0"),
    ],
)
def test_auto_selects_gpu_only_if_torch_has_kernels(mock_gpus, capability, architectures, expected):
    mock_gpus(capability, architectures=architectures)
    assert str(hardware.choose_device()) == expected


@pytest.mark.parametrize(
    ("capability", "advice"),
    [((6, 0), r"\+cu126 --index-url"), ((3, 7), "No current build"), ((13, 0), "latest torch")],
)
def test_unsupported_gpu_error_names_compatible_build(mock_gpus, capability, advice):
    mock_gpus(capability)
    with pytest.raises(DragomanError, match=rf"compute capability {capability[0]}\.{capability[1]}\..*{advice}"):
        hardware.choose_device("cuda")


def test_translator_falls_back_to_cpu_on_unsupported_gpu(mock_gpus, toy_model_directory, capsys):
    mock_gpus((7, 0))
    translator = Translator.load(toy_model_directory)
    assert translator.translate(["zwei acht."]) == ["two eight."]
    assert translator.describe()["engine"] == "ctranslate2"
    assert "cu126" in capsys.readouterr().err


def test_unsupported_gpu_is_skipped_among_supported_ones(mock_gpus):
    mock_gpus((6, 1), (8, 0), (8, 0))
    device = hardware.choose_device()
    assert device == hardware.choose_device("cuda") == torch.device("cuda:1")
    assert distributed.build_trainer_options(device, 2)["devices"] == [1, 2]
    with pytest.raises(DragomanError, match="asks for 3 GPUs"):
        distributed.build_trainer_options(device, 3)


def test_mps_is_used_only_on_request(mock_gpus, toy_model_directory, monkeypatch):
    mock_gpus()
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: True)
    assert str(hardware.choose_device()) == Translator.load(toy_model_directory).engines.device == "cpu"
    monkeypatch.setenv("DRAGOMAN_DEVICE", "mps")
    assert str(hardware.choose_device()) == Translator.load(toy_model_directory).engines.device == "mps"


def test_unavailable_device_error_lists_usable_devices():
    with pytest.raises(DragomanError, match=r"'cuda:99' is not available.*auto, .*cpu"):
        hardware.choose_device("cuda:99")


def test_gpu_without_usable_driver_is_logged(mock_gpus, tmp_path, monkeypatch, capsys):
    mock_gpus()
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho Some GPU\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert hardware.choose_device().type == "cpu"
    assert "a GPU (Some GPU), but torch cannot use it" in capsys.readouterr().err
