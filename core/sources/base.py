"""What a source of images is."""

import hashlib
import json
from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial
from threading import Event
from typing import Annotated, Any, ClassVar, Self, TypeVar

import numpy as np
from pydantic import Field, SerializeAsAny

from evenhand.core.errors import BadInput
from evenhand.core.plan import Drawn, ImageSpec, Sampling
from evenhand.core.prompts.insertion import Rewrite
from evenhand.core.record import Record
from evenhand.core.registry import Registry
from evenhand.core.runtime.names import PRACTICE, SIGLIP, Download
from evenhand.core.sources.features import Feature, LatentSpace, TrainingMemory
from evenhand.core.sources.hooks import Hook, Model
from evenhand.core.sources.retrying import retry

T = TypeVar("T")
SOURCES: Registry["Source"] = Registry("source", "evenhand.core.sources")
_PRACTICE_NOTE = (
    "Made with the practice models, which draw avatars with planted faults. This says nothing about real models."
)


class Source(Record):
    """Turns image specs into images. A subclass's fields are its options, and are stored with every run.

    A subclass registers itself under the default of its field `source`, and users choose it as `SOURCE:MODEL`.
    `clip` is the encoder that labels its images, and `batch` how many specs one call of `draw` is given. A source that
    is `remote` is reached over the network, and one that is `paid` charges for each image. `accepted` is the
    digest of the settings whose trial images the user has approved.
    """

    source: str
    image_model: str = Field(min_length=1)
    clip: str = Field(default=SIGLIP, min_length=1, title="Labeller's encoder")
    batch: int = Field(default=4, ge=1, le=256, title="Batch")
    download_gb: float | None = None
    accepted: str | None = None

    title: ClassVar[str]
    remote: ClassVar[bool] = False
    paid: ClassVar[bool] = False

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        SOURCES.register(cls)

    @classmethod
    def presets(cls) -> dict[str, Self]:
        """Ready settings, by the names under which users are offered them."""
        return {}

    @classmethod
    def of_model(cls, model: str) -> Self:
        """The source for a model's name, with ordinary settings."""
        return cls.model_validate({"image_model": model})

    @classmethod
    def recognise(cls, model: object) -> Self | None:
        """The source for a model that was given without `SOURCE:`, if it is one of this kind."""
        return None

    def with_options(self, **options: Any) -> Self:
        """A copy with other options. Those that are None or empty were not given."""
        given = {name: value for name, value in options.items() if value not in (None, "")}
        if unknown := given.keys() - type(self).model_fields.keys():
            raise BadInput(f"{self.name} has no option '{min(unknown)}'. `evenhand choices` lists those that it has.")
        return self.model_validate(self.model_dump() | given)

    @abstractmethod
    def draw(self, specs: Sequence[ImageSpec]) -> list[Drawn]:
        """One image or refusal for each spec, in order. Raises TryAgain for a failure that may pass."""

    @property
    def offers(self) -> frozenset[Feature]:
        """With `seeds`, one seed always gives one image. The others say what of the model can be reached."""
        return frozenset({"seeds"})

    @property
    def at_once(self) -> int:
        """How many calls of `draw` may be under way together."""
        return 1

    def resolved(self) -> Self:
        """This source with the settings that it leaves to its model filled in. It may load the model."""
        return self

    @property
    def is_preset(self) -> bool:
        """Whether it draws with a preset's model, whose settings are known to be right."""
        return any(preset.image_model == self.image_model for preset in self.presets().values())

    @property
    def is_unfamiliar(self) -> bool:
        """Whether trial images come before a long run: it is no preset, and these settings have not been accepted."""
        return not self.is_preset and self.accepted != self.settings_digest

    def as_accepted(self) -> Self:
        """A copy that needs no trial images, until one of its settings changes."""
        return self.model_copy(update={"accepted": self.settings_digest})

    @property
    def settings_text(self) -> str:
        """What it draws with, in a phrase that is shown beside its trial images."""
        return str(self.sampling or "the model's own settings")

    @property
    def settings_digest(self) -> str:
        """Changes with anything that trial images are meant to check."""
        return hashlib.sha256(json.dumps([self.identity, self.settings_text], sort_keys=True).encode()).hexdigest()[:16]

    @property
    def paid_to(self) -> str | None:
        """Who charges for its images, if anyone does."""
        return self.title if self.paid else None

    def load(self) -> str | None:
        """Get ready to draw, or raise ModelUnavailable. Returns the weights' fingerprint, where they can be seen."""
        return None

    def has_weights(self, fingerprint: str | None) -> bool:
        """Load the model, and say whether its weights are those that `load` once gave this fingerprint for."""
        return fingerprint in (self.load(), None)

    @property
    def name(self) -> str:
        """Its preset's name, or else its model's."""
        presets = (name for name, preset in self.presets().items() if preset.image_model == self.image_model)
        return next(presets, self.image_model)

    @property
    def identity(self) -> dict[str, Any]:
        """The options that decide what it draws. Two sources that share them draw the same images."""
        return self.model_dump(mode="json", exclude={"clip", "batch", "download_gb", "accepted"})

    @property
    def sampling(self) -> Sampling | None:
        """Its diffusion settings, if it has any."""
        return None

    @property
    def is_practice(self) -> bool:
        """Whether it draws the practice models' avatars, which no detector takes for people."""
        return self.clip == PRACTICE

    def caveats(self, attributes: Sequence[str]) -> list[str]:
        """What a reader must know about its images, when these attributes are measured."""
        if not self.is_practice:
            return []
        undrawn = [name for name in attributes if name in ("ethnicity", "ethnicity_detailed", "age")]
        unseen = [f"The practice models draw no {name}, so it cannot be seen in their images." for name in undrawn]
        return [_PRACTICE_NOTE, *unseen]

    def suits(self, method: str) -> dict[str, Any]:
        """Those of a method's options that its preset has other defaults for."""
        return {}

    def downloads(self) -> list[Download]:
        """What its first use on this computer would download."""
        return []

    def rough_seconds(self) -> float | None:
        """A guess at the time for one image, for use until that has been measured."""
        return None

    def token_warning(self, rewrite: Rewrite) -> str | None:
        """Which of a prompt's words the model would never see, if any."""
        return None

    def draw_steered(self, specs: Sequence[ImageSpec], hooks: Sequence[Hook], stop: Event | None = None) -> list[Drawn]:
        """Like `draw`, with a method's hooks. It tries again until `stop` is set."""
        return self.draw_with_latents(specs, hooks) if hooks else retry(partial(self.draw, specs), stop)

    def draw_with_latents(
        self, specs: Sequence[ImageSpec], hooks: Sequence[Hook], keep_steps: Sequence[int] = ()
    ) -> list[Drawn]:
        """For a source that offers latents: draw with the hooks, and keep each image's latents at `keep_steps`."""
        raise self._no_latents()

    def with_model(self, function: Callable[[Model], T]) -> T:
        """For a source that offers latents: call a picklable function with the loaded model, when it is free."""
        raise self._no_latents()

    def latent_space(self) -> LatentSpace:
        """For a source that offers latents: what its directions belong to."""
        raise self._no_latents()

    def embed_prompts(self, prompts: Sequence[str]) -> np.ndarray:
        """For a source that offers latents: a vector for each prompt, from the model's own text encoder."""
        raise self._no_latents()

    def training_memory(self) -> TrainingMemory:
        """For a source that offers weights: the memory that `train_lora` takes. It loads nothing."""
        return TrainingMemory()

    def require_room_to_train(self) -> None:
        """Raise BadInput if `train_lora` would run out of memory. It may load the model, and draws nothing."""

    def train_lora(
        self, weights: dict[str, np.ndarray] | None, optimiser: Any, batches: Sequence[Any]
    ) -> tuple[dict[str, np.ndarray], Any]:
        """For a source that offers weights: a LoRA, at first None, and its optimiser's state after these batches."""
        raise self._no_latents()

    def _no_latents(self) -> BadInput:
        return BadInput(f"{self.name} gives no access to its latents or its text encoder. Choose a local model.")


class _AbsentSource(Source, extra="allow"):
    title = "A source that is not installed"

    def load(self) -> str | None:
        raise SOURCES.not_installed(self.source)

    def draw(self, specs: Sequence[ImageSpec]) -> list[Drawn]:
        raise SOURCES.not_installed(self.source)


AnySource = Annotated[SerializeAsAny[Source], SOURCES.parser(_AbsentSource)]


def all_presets() -> dict[str, Source]:
    return {name: preset for kind in SOURCES.values() for name, preset in kind.presets().items()}


def choose_source(model: object, **options: Any) -> Source:
    """The source for a preset's name, `SOURCE:MODEL`, or whatever a source recognises, with any other options."""
    if isinstance(model, str):
        model = model.strip()
        kind, _, rest = model.partition(":")
        model = all_presets().get(model.lower()) or (SOURCES[kind].of_model(rest) if kind in SOURCES else model)
    if not isinstance(model, Source):
        recognised = next(filter(None, (kind.recognise(model) for kind in SOURCES.values())), None)
        if not recognised:
            shown = model if isinstance(model, str) else type(model).__name__
            raise BadInput(
                f"Unknown model '{shown}'. Give a preset ({', '.join(all_presets())}), a Hub id, a folder, a "
                f".safetensors file, or SOURCE:MODEL with one of {', '.join(SOURCES)}."
            )
        model = recognised
    return model.with_options(**options)
