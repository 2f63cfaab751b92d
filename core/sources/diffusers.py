"""A diffusers pipeline on this computer: a preset, a Hub id, a folder, or an object that the caller has loaded."""

import inspect
import json
import time
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from pydantic import Field

from evenhand.assets import ASSETS
from evenhand.core.diffusion.directions import LatentSpace
from evenhand.core.diffusion.models import GIVEN_PIPELINES, Pipeline, last_saved, tokenizer_of
from evenhand.core.diffusion.token_limit import truncation_warning
from evenhand.core.models.names import PRACTICE, Download, absolute, downloads_for, likely_device, pipeline_source
from evenhand.core.plan import Drawn, ImageSpec, Sampling
from evenhand.core.rewriting.insertion import Rewrite
from evenhand.core.sources.base import Source

_PRESETS: dict[str, dict[str, Any]] = json.loads((ASSETS / "presets.json").read_bytes())
_ORDINARY = {"steps": 30, "guidance": 7.5, "batch": 8}
_GPU_TERAFLOPS = {"cuda": 20.0, "mps": 2.0}  # what an ordinary one sustains
_SHORTER_THAN_ANY_LIMIT = 40


class Diffusers(Source):
    """No `size` is the model's own. `pipeline` is the fingerprint of a pipeline object, where one was given."""

    source: str = "diffusers"
    steps: int = Field(ge=1, le=1000, title="Steps")
    guidance: float = Field(ge=0, le=50, title="Guidance")
    size: int | None = Field(default=None, ge=8, le=4096, multiple_of=8, title="Size")
    safety_checker: str | None = None
    pipeline: str | None = None

    title = "A diffusers model on this computer"
    offers = frozenset({"seeds", "latents"})

    @classmethod
    def presets(cls) -> dict[str, Self]:
        return {name: cls(**preset["settings"]) for name, preset in _PRESETS.items()}

    @classmethod
    def of_model(cls, model: str) -> Self:
        same = (preset for preset in cls.presets().values() if pipeline_source(preset.image_model) == absolute(model))
        return next(same, None) or cls.model_validate({"image_model": absolute(model)} | _ORDINARY)

    @classmethod
    def recognise(cls, model: object) -> Self | None:
        if model is None:
            return cls.presets()["turbo" if likely_device() == "cpu" else "sd15"]
        if isinstance(model, str | Path):
            return cls.of_model(str(model)) if "/" in str(model) or Path(absolute(str(model))).is_absolute() else None
        return cls._of_pipeline(model) if callable(model) and hasattr(model, "components") else None

    @classmethod
    def _of_pipeline(cls, pipe: Any) -> Self:
        """A preset's model keeps that preset's settings, and any other gets the pipeline's own defaults."""
        from evenhand.core.diffusion.generator import fingerprint

        GIVEN_PIPELINES[weights := fingerprint(pipe)] = pipe
        source = cls.of_model(str(pipe.name_or_path or type(pipe).__name__))
        if source.name not in _PRESETS:
            defaults = {name: given.default for name, given in inspect.signature(pipe.__call__).parameters.items()}
            source = source.with_options(
                steps=defaults.get("num_inference_steps"), guidance=defaults.get("guidance_scale")
            )
        source = source.model_copy(update={"pipeline": weights, "download_gb": None})
        source.load()  # from now on the pool keeps it alive
        return source

    def with_options(self, **options: Any) -> Self:
        for name in ("image_model", "clip"):
            options[name] = absolute(options.get(name) or getattr(self, name))
        changed = super().with_options(**options)
        if changed.image_model == self.image_model:
            return changed
        return changed.model_copy(update={"download_gb": None, "pipeline": None})

    @property
    def is_practice(self) -> bool:
        return self.image_model == PRACTICE

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.steps, self.guidance, self.size, self.batch)

    @property
    def _pipeline(self) -> Pipeline:
        saved = 0 if self.pipeline else last_saved(self.image_model)
        return Pipeline(self.image_model, self.safety_checker, self.pipeline, saved)

    def load(self) -> str:
        return self._pipeline.preload().fingerprint

    def draw(self, specs: Sequence[ImageSpec]) -> list[Drawn]:
        return self.draw_with_latents(specs, {})

    def draw_with_latents(
        self, specs: Sequence[ImageSpec], vectors: Mapping[str, np.ndarray], keep_steps: Sequence[int] = ()
    ) -> list[Drawn]:
        return self._pipeline.draw(specs, self.sampling, vectors, keep_steps)

    def latent_space(self) -> LatentSpace:
        return self._pipeline.preload().latent_space(self.image_model, self.size)

    def embed_prompts(self, prompts: Sequence[str]) -> np.ndarray:
        return self._pipeline.embed_prompts(prompts)

    def token_warning(self, rewrite: Rewrite) -> str | None:
        # A token is at least a byte, so a short prompt needs no tokenizer, and so no download.
        if len(rewrite.rewritten.encode().replace(b" ", b"")) <= (_SHORTER_THAN_ANY_LIMIT if self.is_practice else 75):
            return None
        tokenizer = self._pipeline.preload().pipe.tokenizer if self.pipeline else tokenizer_of(self.image_model)
        return truncation_warning(tokenizer, rewrite)

    def downloads(self) -> list[Download]:
        return [] if self.pipeline else downloads_for(self.image_model, self.download_gb)

    def rough_seconds(self) -> float | None:
        """The preset's arithmetic, over the rate of this CPU or of an ordinary GPU."""
        if not (preset := _PRESETS.get(self.name)):
            return None
        area = (self.size / preset["settings"]["size"]) ** 2 if self.size else 1
        passes = self.steps * (2 if self.guidance > 1 else 1)
        teraflops = area * (passes * preset["teraflops_a_step"] + preset["teraflops_to_decode"])
        return teraflops / (_GPU_TERAFLOPS.get(likely_device()) or _cpu_teraflops())


@cache
def _cpu_teraflops() -> float:
    """About what a diffusion model sustains here, taken as half the rate of a plain matrix product."""
    matrix, times = np.ones((768, 768), np.float32), []
    for _ in range(3):
        began = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - began)
    return len(matrix) ** 3 / min(times) / 1e12
