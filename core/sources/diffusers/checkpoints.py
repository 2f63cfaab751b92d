"""What a checkpoint's name and small files say about it, without importing torch or reading its weights."""

import json
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from huggingface_hub import try_to_load_from_cache

from evenhand.core.runtime.names import pipeline_source

INDEX_FILE = "model_index.json"


class Settings(NamedTuple):
    """Sampling steps and guidance, and in words where they come from. `sure` is False for a pipeline's defaults."""

    steps: int
    guidance: float
    origin: str
    sure: bool = True


# What the makers of each kind of distilled model recommend. A number of steps in the name replaces these.
_DISTILLED = {
    "z.?image.?turbo": (9, 0.0),
    "schnell|lightning|hyper|dmd2?|turbo": (4, 0.0),
    "lcm|tcd": (4, 1.0),
    "sprint": (2, 4.5),
    "klein(?!.*base)": (4, 1.0),
}


def is_single_file(name: str) -> bool:
    return name.lower().endswith(".safetensors")


def scaled(lora: str) -> tuple[str, float]:
    """The name and the scale in FILE or FILE:SCALE."""
    found = re.fullmatch(r"(.+):(-?\d*\.?\d+)", lora)
    return (found[1], float(found[2])) if found else (lora, 1.0)


def settings_by_name(*names: str) -> Settings | None:
    """For a model or LoRA whose name says that it is distilled."""
    for name in (Path(name).name.lower() for name in names):
        for words, (steps, guidance) in _DISTILLED.items():
            if re.search(rf"(?<![a-z])(?:sd|xl|sdxl)?(?:{words})(?:xl|sd)?(?![a-z])", name):
                stated = re.search(r"(\d+)[ _-]?steps?", name)
                return Settings(int(stated[1]) if stated else steps, guidance, f"a distilled model's, as in {name}")
    return None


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
