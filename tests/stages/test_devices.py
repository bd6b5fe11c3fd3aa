"""Distributed training, with two CPU processes on the loopback interface that simulate two GPUs or two nodes."""

import sys

import pytest
import safetensors.torch
import torch

from tests.dvc_project import (
    SMALL_MODEL_OVERRIDES,
    Project,
    find_free_port,
    list_process_tree,
    terminate_after_validation,
)

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    overrides = [
        *SMALL_MODEL_OVERRIDES,
        "data.valid=21",
        "train.steps=200",
        "train.devices=2",
        "train.batch_tokens=256",
        "train.precision=fp32",
        "train.validate_every=40",
    ]
    project = Project(tmp_path_factory.mktemp("devices") / "project", "sample", *overrides)
    project.environment |= {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}
    project.repro("train")
    project.weights = load_weights(project)
    project.curves = project.read_json("reports/training/summary.json")["curves"]
    assert project.log.count("Training ") == len(project.list_runs()) == 1
    return project


def load_weights(project):
    return safetensors.torch.load_file(project.root / "models/trained/weights.safetensors")


def start_training_from_scratch(project):
    """Return the DVC process, after deleting the run cache and the checkpoints, which would restore the result."""
    project.run("rm", "-rf", ".dragoman/checkpoints", ".dvc/cache/runs", "models/trained", "dvc.lock")
    project.repro("vocabulary")
    return project.start("dvc", "repro", "train")


def test_two_processes_match_one_process_that_accumulates_two_batches(project):
    with (
        project.edit_temporarily("params.yaml", "devices: 2", "devices: 1"),
        project.edit_temporarily("params.yaml", "accumulate: 1", "accumulate: 2"),
    ):
        project.repro("train")
    curves = project.read_json("reports/training/summary.json")["curves"]
    for key in ("loss", "epoch"):
        assert curves["train"][0][key] == pytest.approx(project.curves["train"][0][key], rel=0.005)


@pytest.mark.parametrize("select_recipients", [lambda dvc: dvc.children(recursive=True)[-1:], list_process_tree])
def test_resuming_after_sigterm_to_one_or_all_processes_gives_same_weights(project, select_recipients):
    process = start_training_from_scratch(project)
    step = terminate_after_validation(process, select_recipients)
    assert process.returncode
    project.repro("train")
    assert f"Resuming from step {step}\n" in project.log
    assert 0 < step < 200
    torch.testing.assert_close(load_weights(project), project.weights, rtol=0, atol=0)


def test_two_torchrun_nodes_give_same_weights(project, monkeypatch):
    rendezvous_options = f"--nnodes 2 --nproc-per-node 1 --master-addr 127.0.0.1 --master-port {find_free_port()}"
    monkeypatch.setitem(project.environment, "DRAGOMAN_TORCHRUN", f"{rendezvous_options} --node-rank 0")
    first_node = start_training_from_scratch(project)
    project.run("torchrun", *rendezvous_options.split(), "--node-rank", "1", "-m", "pipeline.train")
    assert first_node.wait() == 0, first_node.communicate()[0]
    assert "in 2 processes" in first_node.communicate()[0]
    torch.testing.assert_close(load_weights(project), project.weights, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("old", "new", "param_name"),
    [
        ("learning_rate: auto", "learning_rate: 1.0e+20", "train.learning_rate"),
        ("width: 64", "width: 640000", "model.width"),
    ],
)
def test_divergence_and_out_of_memory_errors_name_the_param(project, old, new, param_name):
    with project.edit_temporarily("params.yaml", old, new):
        log = project.run("dvc", "repro", "train", succeeds=False)
    assert param_name in next(line for line in log.splitlines() if line.startswith("Error: "))
    assert not (project.root / "models/trained").exists()
