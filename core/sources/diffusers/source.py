"""A diffusers pipeline on this computer: a preset, a Hub id, a folder, a single file, or a pipeline object."""

import json
import time
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import numpy as np
from pydantic import Field, field_validator

from evenhand.assets import ASSETS
from evenhand.core.errors import BadInput
from evenhand.core.plan import Drawn, ImageSpec, Prediction, Sampling, Scheduler
from evenhand.core.prompts.insertion import Rewrite
from evenhand.core.runtime.hardware import likely_device
from evenhand.core.runtime.names import PRACTICE_MODELS, Download, absolute, downloads_for, pipeline_source
from evenhand.core.sources.base import Source
from evenhand.core.sources.diffusers import checkpoints
from evenhand.core.sources.diffusers.distilled import Settings, suggested_by_loras, suggested_by_model
from evenhand.core.sources.diffusers.families import family_of
from evenhand.core.sources.diffusers.handles import GIVEN_PIPELINES, Pipeline, Tensors, tokenizer_of, with_limit_of
from evenhand.core.sources.diffusers.token_limit import truncation_warning
from evenhand.core.sources.diffusers.training_memory import memory_for_files, memory_for_pipeline
from evenhand.core.sources.features import Feature, LatentSpace, TrainingMemory
from evenhand.core.sources.hooks import Hook, Model

T = TypeVar("T")
_PRESETS: dict[str, dict[str, Any]] = json.loads((ASSETS / "presets.json").read_bytes())
_GPU_TERAFLOPS = {"cuda": 20.0, "mps": 2.0}  # what an ordinary one sustains
_SHORTER_THAN_ANY_LIMIT = 30
_SD2_V_SIZE = 768  # the SD 2 models that predict v are those of this size
_LEFT_TO_THE_MODEL: dict[str, Any] = {"steps": None, "guidance": None, "scheduler": "auto"}


class Diffusers(Source):
    """Settings that are None or `auto` are left to the model, and a run stores them `resolved`.

    `guessed` says where they came from, if that may be wrong. `pipeline` is the fingerprint of a pipeline object.
    """

    source: str = "diffusers"
    steps: int | None = Field(default=None, ge=1, le=1000, title="Steps")
    guidance: float | None = Field(default=None, ge=0, le=50, title="Guidance")
    size: int | None = Field(default=None, ge=8, le=4096, multiple_of=8, title="Size")
    width: int | None = Field(default=None, ge=8, le=4096, multiple_of=8, title="Width")
    height: int | None = Field(default=None, ge=8, le=4096, multiple_of=8, title="Height")
    negative_prompt: str | None = Field(default=None, title="Negative prompt")
    scheduler: Literal["auto", Scheduler] = Field(
        default="own", title="Scheduler", description="A distilled model or LoRA needs the one that it was made for."
    )
    prediction: Literal["auto", Prediction] = Field(
        default="own", title="Prediction", description="What the model outputs. A single file often does not say."
    )
    lora: list[str] = Field(default=[], title="LoRAs, one a line", description="A file or a Hub id, or FILE:SCALE.")
    base: str | None = Field(
        default=None, title="Base model", description="For a single file: the pipeline that has its other parts."
    )
    safety_checker: str | None = None
    pipeline: str | None = None
    guessed: str | None = None

    title = "A diffusers model on this computer"

    @field_validator("lora", mode="before")
    @classmethod
    def _full_paths(cls, given: Any) -> list[str]:
        named = (checkpoints.scaled(str(lora)) for lora in ([given] if isinstance(given, str | Path) else given or ()))
        return [absolute(name) if scale == 1 else f"{absolute(name)}:{scale:g}" for name, scale in named]

    @classmethod
    def presets(cls) -> dict[str, Self]:
        return {name: cls(**preset["settings"]) for name, preset in _PRESETS.items()}

    @classmethod
    def of_model(cls, model: str) -> Self:
        name = absolute(model)
        same = (
            each for each in cls.presets().values() if name in (each.image_model, pipeline_source(each.image_model))
        )
        base = checkpoints.SD2_BASE if checkpoints.is_sd2_file(name) else None
        return next(same, None) or cls(image_model=name, base=base, scheduler="auto", prediction="auto")

    @classmethod
    def recognise(cls, model: object) -> Self | None:
        if model is None:
            return cls.presets()["turbo" if likely_device() == "cpu" else "sd15"]
        if isinstance(model, str | Path):
            name = absolute(str(model))
            is_model = "/" in name or Path(name).is_absolute() or checkpoints.is_single_file(name)
            return cls.of_model(name) if is_model else None
        return cls._of_pipeline(model) if callable(model) and hasattr(model, "components") else None

    @classmethod
    def _of_pipeline(cls, pipe: Any) -> Self:
        from evenhand.core.sources.diffusers.precision import fingerprint

        GIVEN_PIPELINES[weights := fingerprint(pipe)] = pipe
        source = cls.of_model(str(pipe.name_or_path or type(pipe).__name__))
        source = source.model_copy(
            update={"pipeline": weights, "download_gb": None, "scheduler": "own", "prediction": "own"}
        )
        source.load()  # from now on the pool keeps it alive
        return source

    def with_options(self, **options: Any) -> Self:
        """Steps, guidance and scheduler do not carry over to or from a distilled model, which they would ruin."""
        given = {name for name, value in options.items() if value not in (None, "")}
        for name in ("image_model", "clip", "base"):
            options[name] = absolute(options.get(name) or getattr(self, name) or "")
        changed, afresh = super().with_options(**options), dict[str, Any]()
        if changed.pipeline and changed.lora:
            raise BadInput("Load the LoRA into your pipeline object yourself, with pipe.load_lora_weights.")
        if changed.image_model != self.image_model:
            other = self.of_model(changed.image_model)
            afresh |= other.model_dump(include={"scheduler", "prediction", "download_gb", "pipeline"})
            afresh["base"] = other.base or changed.base
            if suggested_by_model(changed.image_model):
                afresh |= _LEFT_TO_THE_MODEL
        if changed._distilling_lora and (afresh or changed._distilling_lora != self._distilling_lora):
            afresh |= _LEFT_TO_THE_MODEL
        elif self._distilling_lora and not changed._distilling_lora:
            afresh |= self.of_model(changed.image_model).model_dump(include={*_LEFT_TO_THE_MODEL, "guessed"})
        if "steps" in given:
            afresh["guessed"] = None
        return changed.model_copy(update={name: value for name, value in afresh.items() if name not in given})

    @property
    def _distilling_lora(self) -> Settings | None:
        return suggested_by_loras([checkpoints.scaled(lora)[0] for lora in self.lora])

    def resolved(self) -> Self:
        if self.sampling:
            return self
        found, update = self._pipeline.settings(), dict[str, Any]()
        update |= {
            name: getattr(found, name) for name, left in _LEFT_TO_THE_MODEL.items() if getattr(self, name) == left
        }
        is_a_guess = not found.sure and ("steps" in update or update.get("scheduler", "own") != "own")
        update["guessed"] = found.origin if is_a_guess else None
        if self.prediction == "auto":
            update["prediction"] = (
                self._pipeline.prediction() if checkpoints.is_single_file(self.image_model) else "own"
            )
        if update.get("prediction", self.prediction) == "v" and checkpoints.is_sd2_file(self.image_model):
            update["size"] = self.size or _SD2_V_SIZE
        return self.model_copy(update=update)

    @property
    def is_preset(self) -> bool:
        return super().is_preset and not self.lora

    def as_accepted(self) -> Self:
        return super().as_accepted().model_copy(update={"guessed": None})

    @property
    def identity(self) -> dict[str, Any]:
        return {name: value for name, value in super().identity.items() if name != "guessed"}

    @property
    def offers(self) -> frozenset[Feature]:
        if given := GIVEN_PIPELINES.get(self.pipeline or ""):
            return family_of(type(given).__name__).offers
        if not self.base and checkpoints.is_transformer_file(self.image_model):
            return family_of(None).offers
        return family_of(self._pipeline_class).offers

    @property
    def _pipeline_class(self) -> str | None:
        listed = checkpoints.index_of(self.base or self.image_model).get("_class_name")
        return listed or _PRESETS.get(self.name, {}).get("class")

    def suits(self, method: str) -> dict[str, Any]:
        return _PRESETS.get(self.name, {}).get("methods", {}).get(method, {})

    def caveats(self, attributes: Sequence[str]) -> list[str]:
        guess = (
            f"The settings ({self.sampling}) are {self.guessed}. If they do not suit this model its images are ruined, "
            "so look at some, and set the steps, guidance and scheduler if need be."
        )
        return [*super().caveats(attributes), *([guess] if self.guessed else [])]

    @property
    def is_practice(self) -> bool:
        return any(name in PRACTICE_MODELS for name in (self.image_model, self.base))

    @property
    def sampling(self) -> Sampling | None:
        if self.steps is None or self.guidance is None or self.scheduler == "auto" or self.prediction == "auto":
            return None
        return Sampling(**{name: getattr(self, name) for name in Sampling._fields})

    @property
    def _sampling(self) -> Sampling:
        sampling = self.resolved().sampling
        assert sampling
        return sampling

    @property
    def _pipeline(self) -> Pipeline:
        files = self.image_model, *(checkpoints.scaled(lora)[0] for lora in self.lora)
        saved = 0 if self.pipeline else checkpoints.last_saved(*files)
        return Pipeline(
            self.image_model, self.safety_checker, self.pipeline, saved, tuple(self.lora), self.base, self.download_gb
        )

    def load(self) -> str:
        return self._pipeline.preload().fingerprints[0]

    def has_weights(self, fingerprint: str | None) -> bool:
        return fingerprint in (*self._pipeline.preload().fingerprints, None)

    def draw(self, specs: Sequence[ImageSpec]) -> list[Drawn]:
        return self.draw_with_latents(specs, ())

    def draw_with_latents(
        self, specs: Sequence[ImageSpec], hooks: Sequence[Hook], keep_steps: Sequence[int] = ()
    ) -> list[Drawn]:
        return self._pipeline.draw(specs, self._sampling, hooks, keep_steps)

    def with_model(self, function: Callable[[Model], T]) -> T:
        return self._pipeline.with_model(function, self._sampling)

    def training_memory(self) -> TrainingMemory:
        size = self.width or self.size, self.height or self.size
        if given := GIVEN_PIPELINES.get(self.pipeline or ""):
            return memory_for_pipeline(given, size)
        return memory_for_files(self._pipeline_class, pipeline_source(self.base or self.image_model), size)

    def require_room_to_train(self) -> None:
        if (memory := self.training_memory()).fits is False:  # which spares the download
            raise BadInput(str(memory))
        self._pipeline.try_training(self._sampling)

    def train_lora(self, weights: Tensors | None, optimiser: Any, batches: Sequence[Any]) -> tuple[Tensors, Any]:
        return self._pipeline.train_lora(weights, optimiser, batches, self._sampling)

    def latent_space(self) -> LatentSpace:
        return self._pipeline.preload().latent_space(self._sampling)

    def embed_prompts(self, prompts: Sequence[str]) -> np.ndarray:
        return self._pipeline.embed_prompts(prompts)

    def token_warning(self, rewrite: Rewrite) -> str | None:
        # A token is at least a byte, so a short prompt needs no tokenizer, and so no download.
        if len(rewrite.rewritten.encode().replace(b" ", b"")) <= (_SHORTER_THAN_ANY_LIMIT if self.is_practice else 75):
            return None
        if not self.pipeline and not checkpoints.is_single_file(self.image_model):
            return truncation_warning(tokenizer_of(self.image_model), rewrite)
        pipe = self._pipeline.preload().pipe
        furthest = max(name for name, part in pipe.components.items() if name.startswith("tokenizer") and part)
        return truncation_warning(with_limit_of(type(pipe), pipe.components[furthest]), rewrite)

    def downloads(self) -> list[Download]:
        return [] if self.pipeline else downloads_for(self.image_model, self.download_gb)

    def rough_seconds(self) -> float | None:
        """The preset's arithmetic, over the rate of this CPU or of an ordinary GPU."""
        if not (preset := _PRESETS.get(self.name)) or not (sampling := self.sampling):
            return None
        side = preset["settings"]["size"]
        area = (self.width or self.size or side) * (self.height or self.size or side) / side**2
        passes = sampling.steps * (2 if sampling.guidance > 1 else 1)
        teraflops = area * (passes * preset["teraflops_a_step"] + preset["teraflops_to_decode"])
        return teraflops / (_GPU_TERAFLOPS.get(likely_device()) or _cpu_teraflops())


@cache
def _cpu_teraflops() -> float:
    """About what a diffusion model sustains here, taken as half the rate of a plain matrix product."""
    # Many short trials, so that some are not interrupted by whatever else the computer is doing just then.
    matrix, times = np.ones((384, 384), np.float32), []
    for _ in range(24):
        began = time.perf_counter()
        matrix @ matrix
        times.append(time.perf_counter() - began)
    return len(matrix) ** 3 / min(times) / 1e12
