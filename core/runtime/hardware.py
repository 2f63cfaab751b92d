"""Which device models will run on, and why. It spares importing torch, which takes seconds."""

import platform
import re
import shutil
import subprocess
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

import psutil

CUDA_ADVICE = "Install a CUDA build of PyTorch: the README says how."
KERNEL_ADVICE = "pytorch.org has other builds: CUDA 12.6 suits the GTX 10 series, and CUDA 13 the RTX 50 series."
# The oldest and the newest compute capability that PyTorch's builds have kernels for, from each CUDA version on.
_CAPABILITIES = {(13, 0): (7.5, 99.0), (12, 8): (7.0, 99.0), (0, 0): (5.0, 9.9)}


class Hardware(NamedTuple):
    """`name` is for people, and `why` is a sentence."""

    device: Literal["cuda", "mps", "cpu"]
    name: str
    why: str


@cache
def likely_hardware() -> Hardware:
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return Hardware("mps", "Apple GPU", "This Mac has Apple silicon.")
    if not (card := _nvidia_card()):
        return Hardware("cpu", "CPU", "No NVIDIA or Apple GPU was found.")
    if not (cuda := _torchs_cuda()):
        return Hardware("cpu", "CPU", f"There is an {card}, but this PyTorch is built for the CPU only. {CUDA_ADVICE}")
    oldest, newest = next(span for version, span in _CAPABILITIES.items() if cuda >= version)
    if (capability := _compute_capability()) and not oldest <= capability <= newest:
        return without_kernels(card)
    return Hardware("cuda", card, "PyTorch is built for CUDA, and the driver lists this card.")


def without_kernels(card: str) -> Hardware:
    """The CPU, in place of a card that this build of PyTorch cannot run on."""
    return Hardware("cpu", "CPU", f"This build of PyTorch has no kernels for the {card}. {KERNEL_ADVICE}")


def likely_device() -> str:
    """The device that models will probably run on. It is only for choosing defaults."""
    return likely_hardware().device


@cache
def likely_gigabytes() -> float | None:
    """All the memory of that device, which for a CPU or an Apple GPU is main memory. None if a card does not say."""
    if likely_device() != "cuda":
        return psutil.virtual_memory().total / 1e9
    mebibytes = re.match(r"\d+", _nvidia_smi("--query-gpu=memory.total", "--format=csv,noheader,nounits"))
    return int(mebibytes[0]) * 2**20 / 1e9 if mebibytes else None


def _nvidia_smi(*arguments: str) -> str:
    """What it prints, or nothing if it is missing or fails."""
    if not (program := shutil.which("nvidia-smi")):
        return ""
    try:
        return subprocess.run([program, *arguments], capture_output=True, text=True, timeout=10, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return ""


def _nvidia_card() -> str | None:
    found = re.search(r"GPU \d+: (?:NVIDIA )?(.+?)(?: \(UUID|$)", _nvidia_smi("-L"), re.MULTILINE)
    return f"NVIDIA {found[1]}" if found else None


def _compute_capability() -> float | None:
    """The first card's. Old drivers do not report it."""
    found = re.match(r"\d+\.\d", _nvidia_smi("--query-gpu=compute_cap", "--format=csv,noheader"))
    return float(found[0]) if found else None


def _torchs_cuda() -> tuple[int, int] | None:
    """The CUDA version that torch was built for. PyPI's torch for Windows has none."""
    torch = find_spec("torch")
    assert torch and torch.origin
    versions = Path(torch.origin).with_name("version.py").read_text()
    found = re.search(r"^cuda\b.*= *['\"](\d+)\.(\d+)", versions, re.MULTILINE)
    return (int(found[1]), int(found[2])) if found else None
