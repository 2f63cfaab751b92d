"""Where models run, and in which precision."""

from contextlib import AbstractContextManager

import torch


def best_device() -> torch.device:
    if torch.cuda.is_available():
        return torch.device("cuda")
    return torch.device("mps" if torch.backends.mps.is_available() else "cpu")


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
