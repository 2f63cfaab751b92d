"""The table of model presets. Any Hub id or local folder can replace any entry."""

import json
import platform
import shutil
from pathlib import Path
from typing import Any

from pydantic import Field

from evenhand.assets import ASSETS
from evenhand.core.errors import BadInput
from evenhand.core.record import Record

PRACTICE = "practice"
SIGLIP = "google/siglip-base-patch16-224"
DETR = "facebook/detr-resnet-50"
PRACTICE_NOTE = (
    "Made with the practice models, which draw avatars with planted faults. This says nothing about real models."
)
PRACTICE_ATTRIBUTES = ("skin_tone", "gender")


class Models(Record):
    """`clip` is ARCHITECTURE:WEIGHTS as open_clip names them, a Hub id or a folder. No `size` is the model's own."""

    image_model: str = Field(min_length=1)
    clip: str = Field(min_length=1)
    steps: int = Field(ge=1, le=1000)
    guidance: float = Field(ge=0, le=50)
    size: int | None = Field(default=None, ge=8, le=4096, multiple_of=8)
    batch: int = Field(default=4, ge=1, le=256)
    download_gb: float | None = None
    safety_checker: str | None = None

    @property
    def is_practice(self) -> bool:
        return self.image_model == PRACTICE

    @property
    def name(self) -> str:
        return next(
            (name for name, preset in PRESETS.items() if preset.image_model == self.image_model), self.image_model
        )


PRESETS = {name: Models(**entry) for name, entry in json.loads((ASSETS / "presets.json").read_bytes()).items()}


def has_gpu() -> bool:
    """A guess that spares importing torch. It only chooses defaults, never the device."""
    return bool(shutil.which("nvidia-smi")) or (platform.system(), platform.machine()) == ("Darwin", "arm64")


def default_preset() -> str:
    return "sd15" if has_gpu() else "turbo"


def choose_models(name: str | None = None, **changes: Any) -> Models:
    """A preset, or an image model's Hub id or folder with ordinary sampling settings; then any changes."""
    name = (name or default_preset()).strip()
    changes = {field: value for field, value in changes.items() if value not in (None, "")}
    if name.lower() in PRESETS:
        entry = PRESETS[name.lower()].model_dump()
    elif "/" in name or Path(name).is_dir():
        entry = PRESETS["sd15"].model_dump() | {"size": None}
        changes = {"image_model": name} | changes
    else:
        raise BadInput(f"Unknown model '{name}'. Give a preset ({', '.join(PRESETS)}), a Hub id or a folder.")
    for field in {"image_model", "clip"} & changes.keys():
        changes[field] = absolute(changes[field])
        if changes[field] != entry[field]:
            entry["download_gb"] = None
    return Models.model_validate(entry | changes)


def absolute(model: str) -> str:
    """A folder's full path, so that a job still finds it when another process resumes it."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if model != PRACTICE and folder.is_dir() else model


def pipeline_source(name: str) -> str:
    return str(ASSETS / "practice" / "pipeline") if name == PRACTICE else name


def practice_notes(models: Models | None, attributes: list[str]) -> list[str]:
    if not (models and models.is_practice):
        return []
    undrawn = [name for name in attributes if name in ("ethnicity", "age")]
    return [
        PRACTICE_NOTE,
        *(f"The practice models draw no {name}, so it cannot be seen in their images." for name in undrawn),
    ]
