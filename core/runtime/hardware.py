"""Which device models will run on, and why. It spares importing torch, which takes seconds."""

import platform
import re
import shutil
import subprocess
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

CUDA_ADVICE = "Install a CUDA build of PyTorch: the README says how."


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
    if not _torch_has_cuda():
        return Hardware("cpu", "CPU", f"There is an {card}, but this PyTorch is built for the CPU only. {CUDA_ADVICE}")
    return Hardware("cuda", card, "PyTorch is built for CUDA, and the driver lists this card.")


def likely_device() -> str:
    """It chooses defaults, and never the device itself."""
    return likely_hardware().device


def _nvidia_card() -> str | None:
    if not (program := shutil.which("nvidia-smi")):
        return None
    try:
        listed = subprocess.run([program, "-L"], capture_output=True, text=True, timeout=10, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    found = re.search(r"GPU \d+: (?:NVIDIA )?(.+?)(?: \(UUID|$)", listed, re.MULTILINE)
    return f"NVIDIA {found[1]}" if found else None


def _torch_has_cuda() -> bool:
    """PyPI's torch for Windows has none."""
    torch = find_spec("torch")
    assert torch and torch.origin
    return bool(re.search(r"^cuda\b.*= *['\"]\d", Path(torch.origin).with_name("version.py").read_text(), re.MULTILINE))
