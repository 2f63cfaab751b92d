"""Handles on diffusers pipelines. torch is imported only when one is first used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from evenhand.core.errors import ModelUnavailable, loading
from evenhand.core.models.names import pipeline_source
from evenhand.core.models.pool import PooledModel, importing, model_call
from evenhand.core.plan import Drawn, ImageSpec, Sampling

if TYPE_CHECKING:
    from evenhand.core.diffusion.generator import Generator

# The pipeline objects that this process was given, by the fingerprint of their weights.
GIVEN_PIPELINES: WeakValueDictionary[str, Any] = WeakValueDictionary()


@dataclass(frozen=True)
class Pipeline(PooledModel["Generator"]):
    """`given` is the fingerprint of a pipeline object. `saved` tells new weights in one folder from the old."""

    name: str
    safety_checker: str | None = None
    given: str | None = None
    saved: int = 0
    kept = 2
    gigabytes = 5.0

    def load(self) -> "Generator":
        if self.given and self.given not in GIVEN_PIPELINES:
            raise ModelUnavailable(
                f"These images come from a pipeline object ({self.name}) that this process does not have. "
                "In Python, pass the same pipeline to Evenhand.models first."
            )
        with importing:
            from evenhand.core.diffusion.generator import Generator, SafetyChecker, load_pipeline

        pipe = GIVEN_PIPELINES[self.given] if self.given else load_pipeline(self.name)
        return Generator(pipe, SafetyChecker(self.safety_checker) if self.safety_checker else None)

    @model_call
    def draw(
        self,
        specs: Sequence[ImageSpec],
        sampling: Sampling,
        vectors: Mapping[str, np.ndarray],
        keep_steps: Sequence[int],
    ) -> list[Drawn]:
        return self.model.draw(specs, sampling, vectors, keep_steps)

    @model_call
    def embed_prompts(self, prompts: Sequence[str]) -> np.ndarray:
        return self.model.encoder.pooled(prompts)


def last_saved(name: str) -> int:
    """When a file in a model's folder last changed. Zero for a model that is no folder."""
    files = Path(name).glob("*/*") if Path(name).is_dir() else ()
    return max((file.stat().st_mtime_ns for file in files), default=0)


@lru_cache(maxsize=4)
def tokenizer_of(image_model: str) -> Any:
    """The tokenizer alone, which is a small download."""
    with importing:
        from transformers import CLIPTokenizer

    with loading(image_model):
        tokenizer = CLIPTokenizer.from_pretrained(pipeline_source(image_model), subfolder="tokenizer")
        # With no files to read, transformers returns an empty tokenizer and no error.
        if len(tokenizer) < 100:
            raise ValueError("it has no CLIP tokenizer, or that could not be downloaded")
    return tokenizer
