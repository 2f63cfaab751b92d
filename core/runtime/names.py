"""The names of the default models, and what downloading them takes."""

from pathlib import Path
from typing import NamedTuple

from evenhand.assets import ASSETS

PRACTICE = "practice"
SIGLIP = "google/siglip-base-patch16-224"
DETR = "facebook/detr-resnet-50"
KOSMOS = "microsoft/kosmos-2-patch14-224"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
QWEN_VL = "Qwen/Qwen3-VL-2B-Instruct"
PRACTICE_ATTRIBUTES = ("skin_tone", "gender")
_GIGABYTES = {SIGLIP: 0.8, DETR: 0.2, KOSMOS: 6.7, SMOLLM: 0.3, MINILM: 0.1, SMOLVLM: 0.5, QWEN_VL: 4.3}


class Download(NamedTuple):
    """A model that is not yet on this computer, with its size if that is known."""

    model: str
    gigabytes: float | None


def downloads_for(model: str, gigabytes: float | None = None) -> list[Download]:
    """What using this model would download: nothing if it is bundled, a folder, or in Hugging Face's cache."""
    from huggingface_hub.constants import HF_HUB_CACHE

    cached = Path(HF_HUB_CACHE, "--".join(["models", *model.split("/")]), "snapshots")
    weights = (file for suffix in ("safetensors", "bin") for file in cached.rglob(f"*.{suffix}"))
    if model == PRACTICE or Path(model).exists() or any(weights):
        return []
    return [Download(model, gigabytes or _GIGABYTES.get(model))]


def absolute(model: str) -> str:
    """A file's or folder's full path, so that a job still finds it when another process resumes it."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if model and model != PRACTICE and folder.exists() else model


def pipeline_source(name: str) -> str:
    """What diffusers loads for an image model's name."""
    return str(ASSETS / "practice" / "pipeline") if name == PRACTICE else name
