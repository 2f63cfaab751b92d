"""What a model's files say about its weights, read from their headers without torch."""

from collections import Counter
from collections.abc import Collection
from functools import lru_cache
from math import prod
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open

from evenhand.core.runtime.names import KNOWN_SIZES, snapshots_of

_UNKNOWN_WEIGHTS = 1e9  # of a model that has yet to be downloaded, and that nothing else is known about
_HEADROOM = 1.1  # for what it computes


class TensorInfo(NamedTuple):
    """`dtype` is as safetensors names it, such as F16."""

    dtype: str
    shape: tuple[int, ...]


def tensors_in(file: Path) -> dict[str, TensorInfo]:
    """Each tensor of a safetensors file. Empty if it cannot be read, since loading it will then name the cause."""
    try:
        return _header(file, file.stat().st_mtime_ns)
    except (OSError, SafetensorError):
        return {}


@lru_cache(maxsize=64)
def _header(file: Path, changed: int) -> dict[str, TensorInfo]:
    with safe_open(file, "numpy") as tensors:
        slices = {name: tensors.get_slice(name) for name in tensors.keys()}  # noqa: SIM118
        return {name: TensorInfo(each.get_dtype(), tuple(each.get_shape())) for name, each in slices.items()}


def stored_dtype(file: Path) -> str:
    """The commonest among a file's tensors."""
    kinds = Counter(tensor.dtype for tensor in tensors_in(file).values())
    return kinds.most_common(1)[0][0] if kinds else "F32"


def count_weights(model: str, parts: Collection[str] = ()) -> int:
    """How many weights a file, a folder or a downloaded model has. One that is there in two precisions counts once.

    With `parts`, only those of a pipeline's folders count, and a file has none.
    """
    if Path(model).is_file() and not parts:
        return sum(prod(tensor.shape) for tensor in tensors_in(Path(model)).values())
    folders = [Path(model)] if Path(model).is_dir() else snapshots_of(model)
    sizes = {
        (file.parent.relative_to(folder), name): prod(tensor.shape)
        for folder in folders
        # Beside a pipeline's parts may lie single files of the whole.
        for file in folder.glob("*/*.safetensors" if (folder / "model_index.json").exists() else "*.safetensors")
        if not parts or file.parent.name in parts
        for name, tensor in tensors_in(file).items()
    }
    return sum(sizes.values())


def gigabytes_to_load(model: str, bytes_a_weight: int = 4, expected_weights: float | None = None) -> float:
    """The memory that a model takes once loaded. Until its files are here, that rests on its published size."""
    published = KNOWN_SIZES[model].weights if model in KNOWN_SIZES else expected_weights
    return _HEADROOM * bytes_a_weight * (count_weights(model) or published or _UNKNOWN_WEIGHTS) / 1e9
