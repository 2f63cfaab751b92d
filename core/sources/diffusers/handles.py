"""Handles on diffusers pipelines. torch is imported only when one is first used."""

import inspect
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

import numpy as np

from evenhand.core.errors import ModelUnavailable, loading
from evenhand.core.plan import Drawn, ImageSpec, Prediction, Sampling
from evenhand.core.runtime.names import PRACTICE_MODELS, pipeline_source
from evenhand.core.runtime.pool import PooledModel, importing, model_call
from evenhand.core.runtime.weights import gigabytes_to_load
from evenhand.core.sources.diffusers.checkpoints import scaled
from evenhand.core.sources.diffusers.distilled import Settings
from evenhand.core.sources.hooks import Hook, Model

if TYPE_CHECKING:
    from evenhand.core.sources.diffusers.generator import Generator
    from evenhand.core.sources.features import Batch

T = TypeVar("T")
Tensors = dict[str, np.ndarray]
# The pipeline objects that this process was given, by the fingerprint of their weights.
GIVEN_PIPELINES: WeakValueDictionary[str, Any] = WeakValueDictionary()


@dataclass(frozen=True)
class Pipeline(PooledModel["Generator"]):
    """`given` is the fingerprint of a pipeline object. `saved` tells new weights in one place from the old."""

    name: str
    safety_checker: str | None = None
    given: str | None = None
    saved: int = 0
    loras: tuple[str, ...] = ()
    base: str | None = None
    download_gb: float | None = field(default=None, compare=False)
    kept = 2

    @property
    def gigabytes(self) -> float:
        if self.given:
            return 0.0
        with importing:
            from evenhand.core.runtime.devices import device_for

        bytes_a_weight = 4 if device_for(self.name).type == "cpu" else 2
        expected = self.download_gb and self.download_gb * 1e9 / 2  # downloads are in half precision
        return gigabytes_to_load(pipeline_source(self.name), bytes_a_weight, expected)

    @property
    def needs_a_gpu(self) -> bool:
        return self.name not in PRACTICE_MODELS

    def load(self) -> "Generator":
        if self.given and self.given not in GIVEN_PIPELINES:
            raise ModelUnavailable(
                f"These images come from a pipeline object ({self.name}) that this process does not have. "
                "In Python, pass the same pipeline to Evenhand.models first."
            )
        with importing:
            from evenhand.core.runtime.devices import device_for
            from evenhand.core.sources.diffusers.generator import Generator, SafetyChecker
            from evenhand.core.sources.diffusers.loading import load_pipeline

        checker = SafetyChecker(self.safety_checker) if self.safety_checker else None
        if self.given:
            return Generator(GIVEN_PIPELINES[self.given], (self.given,), checker, name=self.name)
        return Generator(*load_pipeline(self.name, self.loras, self.base), checker, device_for(self.name), self.name)

    def settings(self) -> Settings:
        """The steps, guidance and scheduler that seem to suit it."""
        pipe = self.preload().pipe
        from evenhand.core.sources.diffusers.inspection import settings_for

        return settings_for(pipe, self.name, [scaled(lora)[0] for lora in self.loras])

    @model_call
    def prediction(self) -> Prediction:
        generator = self.model
        from evenhand.core.sources.diffusers.inspection import prediction_of

        return prediction_of(generator, self.name)

    @model_call
    def draw(
        self, specs: Sequence[ImageSpec], sampling: Sampling, hooks: Sequence[Hook], keep_steps: Sequence[int]
    ) -> list[Drawn]:
        return self.model.draw(specs, sampling, hooks, keep_steps)

    @model_call
    def with_model(self, function: Callable[[Model], T], sampling: Sampling) -> T:
        return self.model.with_model(function, sampling)

    @model_call
    def train_lora(
        self, weights: Tensors | None, optimiser: Any, batches: Sequence["Batch"], sampling: Sampling
    ) -> tuple[Tensors, Any]:
        generator = self.model
        from evenhand.core.sources.diffusers.loading import denoiser_of
        from evenhand.core.sources.diffusers.lora import untrained
        from evenhand.core.sources.diffusers.lora_training import Student, train

        student = Student(weights, optimiser) if weights else Student(untrained(denoiser_of(generator.pipe)))
        return train(generator, student, batches, sampling)

    @model_call
    def try_training(self, sampling: Sampling) -> None:
        generator = self.model
        from evenhand.core.sources.diffusers.lora_training import try_a_step

        if "weights" in generator.family.offers:
            try_a_step(generator, sampling)

    @model_call
    def embed_prompts(self, prompts: Sequence[str]) -> np.ndarray:
        return self.model.encoder.pooled(prompts)


@lru_cache(maxsize=4)
def tokenizer_of(image_model: str) -> Any:
    """The tokenizer that reads the furthest, with the pipeline's own limit. It is a small download."""
    with importing:
        import diffusers
        from transformers import AutoTokenizer

    with loading(image_model):
        index = diffusers.DiffusionPipeline.load_config(source := pipeline_source(image_model))
        name = max(name for name, kind in index.items() if name.startswith("tokenizer") and kind[0])
        tokenizer = AutoTokenizer.from_pretrained(source, subfolder=name)
        # With no files to read, transformers returns an empty tokenizer and no error.
        if len(tokenizer) < 100:
            raise ValueError("its tokenizer could not be downloaded")
        return with_limit_of(getattr(diffusers, index["_class_name"]), tokenizer)


def with_limit_of(pipeline_class: Any, tokenizer: Any) -> Any:
    """CLIP stops at its own length. For any other text encoder the pipeline sets a limit too."""
    limit = inspect.signature(pipeline_class.__call__).parameters.get("max_sequence_length")
    if limit and "CLIP" not in type(tokenizer).__name__:
        tokenizer = copy(tokenizer)
        tokenizer.model_max_length = min(limit.default, tokenizer.model_max_length)
    return tokenizer
