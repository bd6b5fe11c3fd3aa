"""Data-parallel training: ranks, collectives, Trainer options and torchrun. A single process has no overhead."""

import os
import subprocess
import sys
from typing import Any

import torch
import torch.distributed as distributed
from pytorch_lightning.plugins.environments import LightningEnvironment, TorchElasticEnvironment

from dragoman.errors import DragomanError
from dragoman.hardware import list_usable_gpus


def is_under_torchrun() -> bool:
    return TorchElasticEnvironment.detect()


def is_rank_zero() -> bool:
    """Return whether this process writes the outputs and logs. Lightning starts the others with a LOCAL_RANK."""
    return os.environ.get("RANK" if is_under_torchrun() else "LOCAL_RANK", "0") == "0"


def gather_values[Value](value: Value) -> list[Value]:
    """Return every process's value, in the order of their ranks."""
    if not distributed.is_initialized():
        return [value]
    values = [value] * distributed.get_world_size()
    distributed.all_gather_object(values, value)
    return values


def build_trainer_options(device: torch.device, world_size: int) -> dict[str, Any]:
    """Return the arguments of a Trainer that runs world_size processes over all machines."""
    local_size = count_local_processes(world_size)
    gpu_indices = list_usable_gpus() if device.type == "cuda" else []
    gpu_count = 1 if device.type == "mps" else len(gpu_indices)
    if device.type != "cpu" and local_size > gpu_count:
        raise DragomanError(
            f"train.devices={world_size} asks for {local_size} GPUs on this machine, which has {gpu_count}. Lower it."
        )
    devices: list[int] | int
    if not gpu_indices:
        devices = local_size
    elif world_size == 1:
        devices = [device.index or 0]
    else:
        devices = gpu_indices[:local_size]
    return {
        "accelerator": device.type,
        "devices": devices,
        "num_nodes": world_size // local_size,
        "strategy": "ddp" if world_size > 1 else "auto",
        "use_distributed_sampler": False,
        # Explicit, because Lightning would otherwise treat a SLURM job's other tasks as ranks of this run.
        "plugins": [TorchElasticEnvironment() if is_under_torchrun() else LightningEnvironment()],
    }


def count_local_processes(world_size: int) -> int:
    """Return the number of processes on this machine. Raise if torchrun's total differs from world_size."""
    if not is_under_torchrun():
        return world_size
    started_count = int(os.environ["WORLD_SIZE"])
    if started_count != world_size:
        raise DragomanError(
            f"torchrun started {started_count} processes, but train.devices is {world_size}. "
            f"Set train.devices to {started_count}, or change torchrun's arguments."
        )
    return int(os.environ["LOCAL_WORLD_SIZE"])


def launch_torchrun(arguments: list[str], module: str) -> None:
    """Run a module under torchrun, and terminate torchrun if this process is stopped."""
    with subprocess.Popen([sys.executable, "-m", "torch.distributed.run", *arguments, "-m", module]) as torchrun:
        try:
            torchrun.wait()
        finally:
            torchrun.terminate()
            torchrun.wait()
    if torchrun.returncode:
        raise DragomanError(f"torchrun failed with exit code {torchrun.returncode}. See the first error above.")
