"""The precision in which a pipeline's weights are kept, and a fingerprint of them that does not depend on it."""

import hashlib
import re
from typing import Any, NamedTuple

import torch
from diffusers.hooks import apply_layerwise_casting

from evenhand.core.runtime.devices import free_gigabytes_on

_SHARE_OF_FREE_MEMORY = 0.8
_IN_A_REPEATED_BLOCK = re.compile(r"\.\d+\.")
_CASTS_ITS_INPUT = re.compile(r"lora_|\.wo$")  # to its weights' dtype, as peft and T5 do


class Precision(NamedTuple):
    """`half` is the pipeline's 16-bit type, and `loaded` that to load it in. `compact` is for a CPU with no room."""

    half: torch.dtype
    loaded: torch.dtype
    compact: bool = False


def choose_precision(device: torch.device, stored: str, has_unet: bool, weights: int) -> Precision:
    """Transformers that were trained in bfloat16 overflow in float16. A CPU always computes in float32."""
    half = torch.float16 if has_unet and stored != "BF16" else torch.bfloat16
    if device.type != "cpu":
        return Precision(half, half)
    if torch.float32.itemsize * weights / 1e9 < _SHARE_OF_FREE_MEMORY * free_gigabytes_on(device):
        return Precision(half, torch.float32)
    # A UNet's float32 file is mapped and not copied, so it can be fingerprinted unrounded at no cost in memory.
    return Precision(half, torch.float32 if has_unet and stored == "F32" else half, compact=True)


def make_compact(pipe: Any, half: torch.dtype) -> None:
    """Keep most weights in 16 bits, and widen each layer while it runs. Most CPUs are slow at 16-bit arithmetic."""
    for part_name, part in _parts(pipe):
        for name, layer in part.named_modules():
            is_bulky = isinstance(layer, torch.nn.Linear | torch.nn.Conv2d) and _IN_A_REPEATED_BLOCK.search(name)
            if is_bulky and part_name != "vae" and not _CASTS_ITS_INPUT.search(name):
                apply_layerwise_casting(layer, storage_dtype=half, compute_dtype=torch.float32)
                continue
            for values in (*layer.parameters(recurse=False), *layer.buffers(recurse=False)):
                if values.is_floating_point():
                    values.data = values.data.float()


def _parts(pipe: Any) -> list[tuple[str, torch.nn.Module]]:
    return [(name, part) for name, part in sorted(pipe.components.items()) if isinstance(part, torch.nn.Module)]


def fingerprint(pipe: Any, half: torch.dtype = torch.float16) -> str:
    """A digest of a pipeline's scheduler, any LoRA scales, and a sample of every weight tensor.

    Training moves every value of a tensor, so a few of each tell checkpoints apart. They are rounded to the pipeline's
    16-bit type, so that one checkpoint has one fingerprint on every device and with any amount of free memory.
    """
    digest = hashlib.sha256(type(pipe.scheduler).__name__.encode())
    for _, part in _parts(pipe):
        loras = [layer for layer in part.modules() if hasattr(layer, "lora_A")]
        digest.update(repr([(x.scaling, x.active_adapters, x.disable_adapters) for x in loras]).encode())
        for weights in filter(lambda weights: not weights.is_meta, part.parameters()):
            values = weights.detach().reshape(-1)
            digest.update(values[:: max(1, len(values) // 16)].to(half).half().cpu().numpy().tobytes())
    return digest.hexdigest()[:16]


def fingerprints(pipe: Any, half: torch.dtype) -> tuple[str, str]:
    """Its fingerprint, and that by the other 16-bit type, which stored runs may have from a CPU."""
    return fingerprint(pipe, half), fingerprint(pipe, torch.bfloat16 if half == torch.float16 else torch.float16)
