"""Checkpoints and resuming, and a run's use of disk, memory, locks and devices."""

import errno
import itertools
import os
import signal
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses import FakeTensorMode

from dragoman import errors
from dragoman.errors import DragomanError, explain_out_of_memory
from dragoman.locks import lock_directory, remove_unlocked_directories
from dragoman.models import layers
from dragoman.models.serialization import Model
from dragoman.params.train import TrainParams
from dragoman.training import checkpoints, data
from dragoman.training.data import BatchStream, StreamPosition, TranslationDataModule, pad_pairs
from dragoman.training.hyperparameters import Hardware, HyperparameterResolver
from dragoman.training.module import TranslationModule
from dragoman.training.optimiser import MuonWithAdamW
from tests.helpers import ARCHITECTURES, build_network, build_toy_plan, has_same_weights

RUN_SETTINGS = {"steps": 30, "validate_every": 12, "accumulate": 2, "batch_tokens": 400, "teacher_forcing": 0.8}


@pytest.fixture
def train_until_signal(toy, tmp_path, monkeypatch):
    """A function that trains with checkpoints in tmp_path, and sends a signal during the given step."""

    def run_training(step, signal_number=signal.SIGTERM, **plan_overrides):
        compute_loss = TranslationModule.compute_loss

        def compute_loss_with_signal(module, *arguments):
            is_first_batch_of_step = module.trainer.fit_loop.epoch_loop.batch_idx % RUN_SETTINGS["accumulate"] == 0
            if module.global_step + 1 == step and is_first_batch_of_step:
                os.kill(os.getpid(), signal_number)
            return compute_loss(module, *arguments)

        with monkeypatch.context() as patch:
            patch.setattr(TranslationModule, "compute_loss", compute_loss_with_signal)
            with pytest.raises(SystemExit) as exit_info:
                toy.train(checkpoints=tmp_path, **RUN_SETTINGS | plan_overrides)
        assert exit_info.value.code == 128 + signal_number

    return run_training


def list_points_without_speed(result):
    return [{**point, "tokens_per_second": 0} for points in result.curves.values() for point in points]


@pytest.mark.parametrize(
    "settings",
    [{"architecture": "transformer"}, {"architecture": "dot lstm"}, {"fixed_shapes": True, "teacher_forcing": 1.0}],
)
def test_repeatedly_interrupted_run_matches_uninterrupted_run_exactly(
    toy, train_until_signal, tmp_path, capsys, monkeypatch, settings
):
    monkeypatch.setattr(data, "PAIRS_PER_SHARD", 700)
    monkeypatch.setattr(layers, "MIN_POOL_SIZE", 1)
    uninterrupted, expected = toy.train(**RUN_SETTINGS | settings)
    for step, signal_number in zip([1, 11, 12, 13, 23, 30], itertools.cycle([signal.SIGTERM, signal.SIGINT])):
        train_until_signal(step, signal_number, **settings)
        assert f"will resume from step {step}." in capsys.readouterr().err
    resumed, result = toy.train(checkpoints=tmp_path, **RUN_SETTINGS | settings)
    assert has_same_weights(uninterrupted, resumed)
    assert list_points_without_speed(result) == list_points_without_speed(expected)
    assert result.counts == expected.counts
    assert len(list(tmp_path.iterdir())) == 2


def test_corrupt_checkpoint_falls_back_to_previous_one(toy, train_until_signal, tmp_path, capsys):
    train_until_signal(5)
    train_until_signal(9)
    newest = max(tmp_path.iterdir())
    content = bytearray(newest.read_bytes())
    content[len(content) // 2] ^= 1
    newest.write_bytes(content)
    capsys.readouterr()
    assert has_same_weights(toy.train(checkpoints=tmp_path, **RUN_SETTINGS)[0], toy.train(**RUN_SETTINGS)[0])
    assert "Resuming from step 5\n" in capsys.readouterr().err


def test_full_disk_keeps_last_checkpoint(train_until_signal, tmp_path, monkeypatch, capsys):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    train_until_signal(3)
    monkeypatch.setattr(checkpoints.os, "fsync", raise_disk_full)
    train_until_signal(6)
    assert "No space left on device" in capsys.readouterr().err
    assert [path.name[:12] for path in tmp_path.iterdir()] == ["000000000003"]


def test_write_is_retried_until_disk_has_space(monkeypatch, capsys):
    failures = [errno.ENOSPC, errno.EFBIG]
    written = []

    def write_result():
        if failures:
            raise OSError(failures.pop(), "No space")
        written.append(True)

    monkeypatch.setattr(errors, "SECONDS_BETWEEN_WRITE_ATTEMPTS", 0)
    errors.retry_while_disk_is_full(write_result)
    assert written == [True]
    assert capsys.readouterr().err.count("held in memory") == 1


def test_time_limit_resumes_with_remaining_time(toy, train_until_signal, tmp_path, monkeypatch):
    # The fake clock advances by one second on each call, and each step calls it once.
    clock = itertools.count()
    monkeypatch.setattr("dragoman.training.module.time", SimpleNamespace(monotonic=lambda: next(clock)))
    train_until_signal(12, steps=None, minutes=20 / 60)
    clock = itertools.count(5000)
    _, result = toy.train(checkpoints=tmp_path, **RUN_SETTINGS | {"steps": None, "minutes": 20 / 60})
    assert (result.counts["steps"], result.timings["seconds"]) == (20, 20)


def test_checkpoints_are_saved_periodically(toy, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    toy.train(checkpoints=tmp_path, steps=5)
    assert sorted(int(path.name[:12]) for path in tmp_path.iterdir()) == [4, 5]


def test_loaded_optimiser_state_is_on_network_device(toy):
    saved, loaded = (
        MuonWithAdamW(toy.create_model().network.to(device).group_parameters(), 0.1, 0, torch.float32)
        for device in ("cpu", "meta")
    )
    saved.step()
    loaded.load_state_dict(saved.state_dict())
    assert {value.device.type for state in loaded.state.values() for value in state.values()} == {"meta"}


def test_only_unlocked_directories_are_removed(tmp_path):
    for timestamp, name in enumerate(["old", "new"]):
        (tmp_path / name).mkdir()
        os.utime(tmp_path / name, (timestamp, timestamp))
    with lock_directory(tmp_path / "locked"):
        remove_unlocked_directories(tmp_path, kept_count=2)
        assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == {"locked", "new"}
        remove_unlocked_directories(tmp_path)
        assert {path.name for path in tmp_path.iterdir() if path.is_dir()} == {"locked"}


def test_ranks_partition_one_batch_stream(toy):
    def take_batches(count, rank, devices):
        stream = BatchStream(toy.pairs, build_toy_plan(devices=devices), pad_pairs, rank, StreamPosition(0, 0))
        return list(itertools.islice(stream, count))

    expected_batches = take_batches(120, rank=0, devices=1)
    batches_by_rank = [take_batches(40, rank, devices=3) for rank in range(3)]
    for index, expected in enumerate(expected_batches):
        actual = batches_by_rank[index % 3][index // 3]
        assert (actual.source.tolist(), actual.seed) == (expected.source.tolist(), expected.seed)
    expected_token_count = sum(batch.target_token_count for batch in expected_batches)
    assert sum(batch.target_token_count for batch in batches_by_rank[1]) == expected_token_count


def test_out_of_memory_error_includes_advice():
    with pytest.raises(DragomanError, match=r"not enough memory\. Lower it"), explain_out_of_memory("Lower it"):
        torch.empty(1 << 50)


@pytest.mark.parametrize("teacher_forcing", [1.0, 0.5])
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_training_step_never_synchronises_with_host(toy, architecture, teacher_forcing):
    """Fake tensors have no values, so any operation that copies a value to the host fails on them."""
    real_model = toy.create_model(architecture)
    with FakeTensorMode(), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        model = Model(build_network(real_model.network.config), real_model.codec)
        plan = build_toy_plan(fixed_shapes=True, teacher_forcing=teacher_forcing)
        module = TranslationModule(model, plan, 1).eval()  # a GPU does not use the dropout pool
        source = torch.zeros(5, 7, dtype=torch.long)
        module.compute_loss(source, source).backward()
        with pytest.raises(RuntimeError):
            source.sum().item()
    assert all(parameter.grad is not None for parameter in module.parameters())


def test_resumed_run_keeps_batch_settings_of_initial_device(tmp_path):
    def resolve_plan(device_type):
        initial_device_type = checkpoints.pin_initial_value(tmp_path, "device-type", device_type)
        return HyperparameterResolver(500_000).resolve_plan(
            TrainParams(cuda_graphs=True), Hardware(device_type, initial_device_type, False, 5000)
        )

    cpu_plan, gpu_plan = resolve_plan("cpu"), resolve_plan("cuda")  # without a checkpoint, each run is new
    assert gpu_plan.batch_tokens > cpu_plan.batch_tokens
    assert (gpu_plan.cuda_graphs, gpu_plan.fixed_shapes) == (True, True)
    assert (cpu_plan.cuda_graphs, cpu_plan.fixed_shapes) == (False, False)
    (tmp_path / "1.ckpt").touch()
    assert resolve_plan("cpu") == replace(gpu_plan, cuda_graphs=False)
    assert resolve_plan("cuda") == gpu_plan

    (tmp_path / "1.ckpt").unlink()
    resolve_plan("cpu")
    (tmp_path / "1.ckpt").touch()
    assert resolve_plan("cuda") == cpu_plan


def test_gpu_data_loader_has_no_worker_processes(toy):
    """A SIGTERM to the uninterrupted job would kill a worker before the checkpoint is saved."""
    data_module = TranslationDataModule(toy.pairs, toy.valid, build_toy_plan(), pad_pairs)
    data_module.trainer = SimpleNamespace(global_rank=0, strategy=SimpleNamespace(root_device=torch.device("cuda")))
    loader = data_module.train_dataloader()
    assert (loader.num_workers, loader.pin_memory) == (0, True)
