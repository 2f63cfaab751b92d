"""Every call into a model. Each takes and returns plain data and never touches the store, so it can run in a fork.

Models, and torch itself, load on first use.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

import numpy as np
from PIL import Image

from evenhand.core.errors import loading
from evenhand.core.imaging.directions import Canvas
from evenhand.core.imaging.plan import Drawn, ImageSpec
from evenhand.core.perception import finding
from evenhand.core.presets import SIGLIP, Models, pipeline_source
from evenhand.core.rewriting.card import adapter_fingerprint
from evenhand.core.rewriting.reading import Reading
from evenhand.core.targets.target import Target

if TYPE_CHECKING:
    from evenhand.core.imaging.generator import Generator
    from evenhand.core.perception.encoders import OpenClip, TransformersClip, VisionModel
    from evenhand.core.perception.objects import Detector, PersonDetector
    from evenhand.core.rewriting.expansion import PromptWriter
    from evenhand.core.rewriting.model import Rewriter

P = ParamSpec("P")
R = TypeVar("R")
_tasks: dict[str, Callable[..., Any]] = {}
_turns: dict[str, threading.Lock] = defaultdict(threading.Lock)
importing = threading.Lock()


def run_task(name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return _tasks[name](*args, **kwargs)


# The Spaces demo puts its GPU function here.
runner: Callable[[str, tuple[Any, ...], dict[str, Any]], Any] = run_task


def _task(model: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Models keep state while they run, so the calls into each take turns."""

    def register(function: Callable[P, R]) -> Callable[P, R]:
        _tasks[function.__name__] = function

        @wraps(function)
        def call(*args: P.args, **kwargs: P.kwargs) -> R:
            with _turns[model]:
                return runner(function.__name__, args, kwargs)

        return call

    return register


# Two threads that import transformers at once can each be handed a half-made module, hence importing.
@lru_cache(maxsize=2)
def generator(image_model: str, safety_checker: str | None) -> "Generator":
    with importing:
        from evenhand.core.imaging.generator import Generator, SafetyChecker, load_pipeline

    return Generator(load_pipeline(image_model), SafetyChecker(safety_checker) if safety_checker else None)


@lru_cache(maxsize=3)
def encoder(name: str) -> "OpenClip | VisionModel":
    with importing:
        from evenhand.core.perception.encoders import load_encoder

    return load_encoder(name)


@lru_cache(maxsize=1)
def person_detector(name: str) -> "PersonDetector":
    with importing:
        from evenhand.core.perception.objects import PersonDetector

    return PersonDetector(name)


@lru_cache(maxsize=1)
def detector(name: str) -> "Detector":
    with importing:
        from evenhand.core.perception.objects import Detector

    return Detector(name)


@lru_cache(maxsize=2)
def _rewriter(folder: Path, fingerprint: str) -> "Rewriter":
    with importing:
        from evenhand.core.rewriting.model import Rewriter

    return Rewriter.load(folder)


@lru_cache(maxsize=1)
def _writer(name: str) -> "PromptWriter":
    with importing:
        from evenhand.core.rewriting.expansion import PromptWriter

    return PromptWriter(name)


def rewriter(folder: Path) -> "Rewriter":
    return _rewriter(folder, adapter_fingerprint(folder))


@lru_cache(maxsize=4)
def image_tokenizer(image_model: str) -> Any:
    with importing:
        from transformers import CLIPTokenizer

    with loading(image_model):
        tokenizer = CLIPTokenizer.from_pretrained(pipeline_source(image_model), subfolder="tokenizer")
        # With no files to read, transformers returns an empty tokenizer and no error.
        if len(tokenizer) < 100:
            raise ValueError("it has no CLIP tokenizer, or that could not be downloaded")
    return tokenizer


def load_image_model(models: Models) -> None:
    with _turns["image"]:
        generator(models.image_model, models.safety_checker)


@_task("image")
def draw(
    models: Models,
    specs: Sequence[ImageSpec],
    vectors: Mapping[str, np.ndarray] | None = None,
    keep_steps: Sequence[int] = (),
) -> list[Drawn]:
    return generator(models.image_model, models.safety_checker).draw(specs, models, vectors, keep_steps)


def canvas(models: Models) -> Canvas:
    with _turns["image"]:
        return generator(models.image_model, models.safety_checker).canvas(models)


@_task("image")
def embed_prompts(models: Models, prompts: Sequence[str]) -> np.ndarray:
    """In the image model's own text encoder."""
    return generator(models.image_model, models.safety_checker).encoder.pooled(prompts)


@_task("encoder")
def embed_images(name: str, images: Sequence[Image.Image]) -> np.ndarray:
    return encoder(name).images(images)


@_task("encoder")
def embed_texts(name: str, texts: Sequence[str]) -> dict[str, np.ndarray]:
    return dict(zip(texts, encoder(name).texts(texts), strict=True))


@_task("encoder")
def find_people(detector: str, images: Sequence[Image.Image], texts: Mapping[str, np.ndarray]) -> list[finding.Found]:
    return finding.find_people(images, person_detector(detector), cast("TransformersClip", encoder(SIGLIP)), texts)


@_task("detector")
def detect(name: str, images: Sequence[Image.Image]) -> list[list[str]]:
    return detector(name).objects(images)


@_task("language")
def read_prompts(adapter: Path, prompts: Sequence[str]) -> list[Reading]:
    return rewriter(adapter).read(prompts)


@_task("language")
def slot_probabilities(adapter: Path, target: Target, slots: Sequence[tuple[str, int]]) -> np.ndarray:
    loaded = rewriter(adapter)
    from evenhand.core.rewriting.slots import Descriptors, Slot

    return Descriptors(loaded, target).probabilities([Slot(*slot) for slot in slots])


@_task("language")
def write_prompts(name: str, examples: Sequence[tuple[str, str]], roles: Sequence[str], seed: int) -> list[str]:
    return _writer(name).write(examples, roles, seed)
