"""What a checkpoint's small files and headers say about it, without importing torch or reading its weights."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache

from evenhand.core.runtime.names import pipeline_source
from evenhand.core.runtime.weights import TensorInfo, tensors_in

INDEX_FILE = "model_index.json"
# diffusers would take the configuration of an SD 2 file from a repository that has been deleted. This has the same.
SD2_BASE = "stabilityai/sd-turbo"
_CROSS_ATTENTION = "model.diffusion_model.input_blocks.2.1.transformer_blocks.0.attn2.to_k.weight"
_SD2_TEXT_WIDTH = 1024


def is_single_file(name: str) -> bool:
    return name.lower().endswith(".safetensors")


def header_of(name: str) -> dict[str, TensorInfo]:
    """A single file's tensors. Empty for any other model."""
    return tensors_in(Path(name)) if is_single_file(name) else {}


def is_sd2_file(name: str) -> bool:
    found = header_of(name).get(_CROSS_ATTENTION)
    return found is not None and found.shape[-1] == _SD2_TEXT_WIDTH


def is_transformer_file(name: str) -> bool:
    """Whether it is a single file with weights in it, and no UNet."""
    tensors = header_of(name)
    return bool(tensors) and not any("input_blocks." in tensor for tensor in tensors)


def scaled(lora: str) -> tuple[str, float]:
    """The name and the scale in FILE or FILE:SCALE."""
    found = re.fullmatch(r"(.+):(-?\d*\.?\d+)", lora)
    return (found[1], float(found[2])) if found else (lora, 1.0)


def index_of(name: str) -> dict[str, Any]:
    """A pipeline's list of its parts. Empty until it is on this computer, and for a single file."""
    folder = Path(pipeline_source(name))
    if folder.exists() or not re.fullmatch(r"[\w.-]+/[\w.-]+", name):
        file: object = str(folder / INDEX_FILE)
    else:
        file = try_to_load_from_cache(name, INDEX_FILE)
    return _read(file, Path(file).stat().st_mtime_ns) if isinstance(file, str) and Path(file).is_file() else {}


@lru_cache(maxsize=32)
def _read(file: str, changed: int) -> dict[str, Any]:
    return json.loads(Path(file).read_bytes())


def last_saved(*names: str) -> int:
    """When any of these files, or a file in these folders, last changed. Zero for Hub ids."""
    paths = [Path(name) for name in names if Path(name).is_absolute()]
    files = [file for path in paths for file in (path, *path.glob("*"), *path.glob("*/*")) if file.is_file()]
    return max((file.stat().st_mtime_ns for file in files), default=0)
