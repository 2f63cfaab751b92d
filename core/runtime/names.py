"""The names of the default models, and what downloading them takes."""

from pathlib import Path
from typing import NamedTuple

from evenhand.assets import ASSETS

PRACTICE, PRACTICE_FLOW = "practice", "practice-flow"
PRACTICE_MODELS = {PRACTICE: ASSETS / "practice" / "pipeline", PRACTICE_FLOW: ASSETS / "practice" / "flow"}
SIGLIP = "google/siglip-base-patch16-224"
DETR = "facebook/detr-resnet-50"
KOSMOS = "microsoft/kosmos-2-patch14-224"
SMOLLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
READER = "sentence-transformers/paraphrase-multilingual-mpnet-base-v2"
SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
QWEN_VL = "Qwen/Qwen3-VL-2B-Instruct"
PRACTICE_ATTRIBUTES = ("skin_tone", "gender")


class Size(NamedTuple):
    """The `gigabytes` of a model's download, and the number of its `weights`."""

    gigabytes: float
    weights: float


KNOWN_SIZES = {
    SIGLIP: Size(0.8, 203e6),
    DETR: Size(0.2, 42e6),
    KOSMOS: Size(6.7, 1664e6),
    SMOLLM: Size(0.3, 135e6),
    READER: Size(1.1, 278e6),
    SMOLVLM: Size(0.5, 256e6),
    QWEN_VL: Size(4.3, 2128e6),
}


class Download(NamedTuple):
    """A model that is not yet on this computer, with its size if that is known."""

    model: str
    gigabytes: float | None


def downloads_for(model: str, gigabytes: float | None = None) -> list[Download]:
    """What using this model would download: nothing if it is bundled, a folder, or in Hugging Face's cache."""
    patterns = "*.safetensors", "*.bin"
    weights = (file for folder in snapshots_of(model) for pattern in patterns for file in folder.rglob(pattern))
    if model in PRACTICE_MODELS or Path(model).exists() or any(weights):
        return []
    return [Download(model, gigabytes or (KNOWN_SIZES[model].gigabytes if model in KNOWN_SIZES else None))]


def snapshots_of(model: str) -> list[Path]:
    """The folders in Hugging Face's cache that hold a model's revisions."""
    from huggingface_hub.constants import HF_HUB_CACHE

    return list(Path(HF_HUB_CACHE, "--".join(["models", *model.split("/")]), "snapshots").glob("*"))


def absolute(model: str) -> str:
    """A file's or folder's full path, so that a job still finds it when another process resumes it."""
    folder = Path(model).expanduser()
    return str(folder.resolve()) if model and model not in PRACTICE_MODELS and folder.exists() else model


def pipeline_source(name: str) -> str:
    """What diffusers loads for an image model's name."""
    return str(PRACTICE_MODELS.get(name, name))
