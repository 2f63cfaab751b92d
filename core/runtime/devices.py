"""Where models run, and in which precision."""

import gc
import platform
import re
from contextlib import AbstractContextManager

import psutil
import torch

from evenhand.core.runtime.names import PRACTICE_MODELS
from evenhand.core.runtime.pool import POOL


def best_device() -> torch.device:
    if torch.cuda.is_available() and has_kernels():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


def has_kernels() -> bool:
    """Whether this build of PyTorch can run on the CUDA card. It calls a card available even when it cannot.

    Compiled code runs on the later cards of its own generation, and PTX on all later cards. ROCm's builds list neither.
    """
    builds = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    card = torch.cuda.get_device_capability()
    return not builds or any(
        card >= (int(major), int(minor)) and (kind == "compute" or card[0] == int(major))
        for kind, major, minor in builds
    )


def device_for(model: str) -> torch.device:
    """On ZeroGPU, the practice models stay on the CPU, so that they cost a visitor none of their quota."""
    return torch.device("cpu") if model in PRACTICE_MODELS and POOL.practice_on_the_cpu else best_device()


def free_gigabytes_on(device: torch.device) -> float:
    if device.type == "cuda":
        # The driver counts as taken what PyTorch only keeps for reuse.
        cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
        return (torch.cuda.mem_get_info(device)[0] + cached) / 1e9
    if device.type == "mps":
        return (torch.mps.recommended_max_memory() - torch.mps.driver_allocated_memory()) / 1e9
    return psutil.virtual_memory().available / 1e9


def forbid_paging(device: torch.device) -> None:
    """Hold PyTorch to the memory that is free on the card, so that it raises an error when that runs out.

    On Windows and under WSL, NVIDIA's driver would spill into main memory instead, and run many times slower.
    """
    if device.type == "cuda" and (platform.system() == "Windows" or "microsoft" in platform.release().lower()):
        free, total = torch.cuda.mem_get_info(device)
        torch.cuda.set_per_process_memory_fraction(min(1.0, (free + torch.cuda.memory_reserved(device)) / total))


def release_memory() -> None:
    gc.collect()
    if torch.cuda.is_initialized():
        torch.cuda.empty_cache()
    elif torch.backends.mps.is_available():
        torch.mps.empty_cache()


def image_dtype(device: torch.device) -> torch.dtype:
    return torch.float16 if device.type == "cuda" else torch.float32


def has_fast_bfloat16(device: torch.device) -> bool:
    """Most CPUs only emulate bfloat16, which is slower than float32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def training_precision(device: torch.device) -> AbstractContextManager[object]:
    return torch.autocast(device.type, torch.bfloat16, enabled=has_fast_bfloat16(device))


def perception_dtype(device: torch.device) -> torch.dtype:
    """For encoders and detectors. Where a CPU has bfloat16, it is over twice as fast and labels all but the same."""
    return torch.bfloat16 if device.type == "cpu" and has_fast_bfloat16(device) else image_dtype(device)
