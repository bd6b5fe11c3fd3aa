"""Chooses the device and the precision, and tunes the process for training on a CPU."""

import os
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import psutil
import torch

from dragoman.console import log_message
from dragoman.errors import DragomanError
from dragoman.process import keep_freed_memory

# The compute capabilities of torch's CUDA 12.6 build. The default build, for CUDA 13, starts at 7.5.
CUDA_12_6_MIN_CAPABILITY = (5, 0)
CUDA_12_6_MAX_CAPABILITY = (9, 0)
CUDA_12_6_INDEX = "https://download.pytorch.org/whl/cu126"
CGROUP_MEMORY_LIMITS = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]


def choose_device(requested: str | None = None) -> torch.device:
    """Return the requested device, or the one that DRAGOMAN_DEVICE names, or else a usable NVIDIA GPU or the CPU.

    `auto` never chooses MPS, which keeps a compiled graph for each tensor shape, without bound.
    """
    name = (requested or os.environ.get("DRAGOMAN_DEVICE") or "auto").lower()
    if name == "cpu":
        return torch.device("cpu")
    usable_gpus = [f"cuda:{index}" for index in list_usable_gpus()]
    if name in ("auto", "cuda") and usable_gpus:
        return torch.device(usable_gpus[0])
    if name == "auto":
        warn_about_unusable_gpu()
        return torch.device("cpu")
    validate_device_name(name, usable_gpus)
    return torch.device(name)


def warn_about_unusable_gpu() -> None:
    """Log why the machine's first GPU cannot be used, if it has one."""
    gpu_name = torch.cuda.get_device_name(0) if count_gpus() else find_nvidia_gpu()
    if gpu_name:
        log_message(
            f"This machine has a GPU ({gpu_name}), but torch cannot use it. {explain_unusable_gpu(0)} Using the CPU."
        )


def validate_device_name(name: str, usable_gpus: list[str]) -> None:
    """Raise an error that lists the usable devices, unless `name` is one of them."""
    other_devices = ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    usable_devices = usable_gpus + other_devices
    if name in usable_devices:
        return
    # GPU 0 is listed even if torch sees none, so that the message explains a missing driver or CUDA build.
    gpu_indices = {"cuda": 0} | {f"cuda:{index}": index for index in range(max(1, count_gpus()))}
    reason = f" {explain_unusable_gpu(gpu_indices[name])}" if name in gpu_indices else ""
    raise DragomanError(
        f"The device {name!r} is not available.{reason} "
        f"Set DRAGOMAN_DEVICE or --device to one of: auto, {', '.join(usable_devices)}."
    )


def count_gpus() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def list_usable_gpus() -> list[int]:
    """Return the indices of the GPUs that this torch has kernels for. `is_available` is true for the others too."""
    return [index for index in range(count_gpus()) if torch.version.hip or has_kernels(index)]


def has_kernels(gpu_index: int) -> bool:
    """Return whether this torch build has kernels that run on the GPU.

    A binary (sm) runs on later minor versions of its architecture, and PTX (compute) on all later versions.
    """
    capability = torch.cuda.get_device_capability(gpu_index)
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list())):
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return True
    return False


def find_nvidia_gpu() -> str | None:
    """Return the name of the first GPU that nvidia-smi reports, or None."""
    if not shutil.which("nvidia-smi"):
        return None
    command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    return result.stdout.partition("\n")[0] if result.returncode == 0 else None


def explain_unusable_gpu(gpu_index: int) -> str:
    """Return the reason why torch cannot use the GPU, and the fix."""
    if torch.version.cuda is None:
        return f"torch {torch.__version__} has no CUDA support: install a CUDA build."
    if not count_gpus():
        return f"Check that a driver for CUDA {torch.version.cuda} is installed, and CUDA_VISIBLE_DEVICES."
    capability = torch.cuda.get_device_capability(gpu_index)
    if capability < CUDA_12_6_MIN_CAPABILITY:
        advice = "No current build of torch supports it."
    elif capability <= CUDA_12_6_MAX_CAPABILITY:
        release = torch.__version__.partition("+")[0]
        advice = f"The CUDA 12.6 build has them: pip install torch=={release}+cu126 --index-url {CUDA_12_6_INDEX}."
    else:
        advice = "Install the latest torch, built for CUDA 13 or later."
    cause = f"torch {torch.__version__} has no kernels for compute capability {capability[0]}.{capability[1]}."
    return f"{cause} {advice}"


def has_fast_bf16(device: torch.device) -> bool:
    """Return whether the device has native bf16 matrix multiplication. Emulation is ten times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    capabilities = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def describe_device(device: torch.device) -> str:
    if device.type == "cuda":
        return f"the GPU {device} ({torch.cuda.get_device_name(device)})"
    return f"the CPU (threads: {torch.get_num_threads()})" if device.type == "cpu" else "the Apple GPU"


def tune_process_for_training() -> None:
    """Configure oneDNN and malloc. Call it before the first matrix product: oneDNN reads its setting only once."""
    # oneDNN builds a kernel for each batch shape, and an epoch has more shapes than its default cache holds.
    os.environ.setdefault("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "16384")
    keep_freed_memory()


def get_memory_bytes(device: torch.device) -> int:
    """Return the size of the device's memory, or of the container's share of it."""
    if device.type == "cuda":
        return int(torch.cuda.get_device_properties(device).total_memory)
    cgroup_values = [path.read_text().strip() for path in CGROUP_MEMORY_LIMITS if path.exists()]
    container_limits = [int(value) for value in cgroup_values if value.isdigit()]  # "max" means unlimited
    return int(min([psutil.virtual_memory().total, *container_limits]))


def limit_memory_to_physical() -> None:
    """Make an allocation beyond the machine's memory raise an error. Linux would grant it, then kill the process."""
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_DATA)
    if sys.platform != "linux" or soft_limit != resource.RLIM_INFINITY:
        return
    available_bytes = get_memory_bytes(torch.device("cpu"))
    reserved_bytes = psutil.Process().memory_info().data  # thread stacks and the like, mostly never touched
    resource.setrlimit(resource.RLIMIT_DATA, (reserved_bytes + available_bytes, hard_limit))
