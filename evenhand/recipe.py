"""A fix to take with you: a folder of JSON and safetensors that needs no dashboard, database or labeller."""

import json
import secrets
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image

from evenhand.core import limits
from evenhand.core.diffusion.directions import LatentSpace, read_direction
from evenhand.core.errors import BadInput
from evenhand.core.methods.base import METHODS, AnyMethod
from evenhand.core.models.names import pipeline_source
from evenhand.core.plan import ImageSpec, first_seed
from evenhand.core.record import Record
from evenhand.core.rewriting.models import Adapter
from evenhand.core.rewriting.reading import Reading
from evenhand.core.sources.base import AnySource, choose_source
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.target import Targets

RECIPE_FILE, ADAPTER_FOLDER = "recipe.json", "adapter"


class RecipeCard(Record):
    """A run's method and policy. `readings` spare the language model for the prompts that were audited."""

    format: Literal[2] = 2
    method: AnyMethod
    policy: Policy
    targets: Targets
    source: AnySource
    readings: dict[str, Reading]
    notes: list[str]


class Recipe:
    """Steers your own pipeline or image service as one of Evenhand's runs was steered.

    With no `seed`, each call draws afresh, so that over many small calls every group gets its share.

    Example:
        >>> recipe = Recipe.load("fair-doctors")
        >>> images = recipe.generate(pipe, "A photo of a doctor", n=8)
    """

    def __init__(self, folder: Path, card: RecipeCard) -> None:
        self.folder, self.card = folder, card
        adapter = str(folder / ADAPTER_FOLDER) if (folder / ADAPTER_FOLDER).exists() else None
        self._policy = card.policy.model_copy(update={"adapter": adapter})
        self._readings = {limits.prompt_key(text): (text, reading) for text, reading in card.readings.items()}
        names = {Path(name).name for name in card.policy.directions}
        self._directions = {name: read_direction(folder / f"{name}.safetensors") for name in names}

    @classmethod
    def load(cls, folder: str | Path) -> "Recipe":
        """Open a recipe's folder. Raises BadInput if it holds none, or one from a newer Evenhand."""
        folder = Path(folder).resolve()
        try:
            return cls(folder, RecipeCard.model_validate(_upgraded(json.loads((folder / RECIPE_FILE).read_bytes()))))
        except OSError as error:
            raise BadInput(f"{folder} is not a recipe: it has no {RECIPE_FILE}.") from error
        except (ValueError, KeyError, TypeError) as error:
            raise BadInput(f"The recipe in {folder} is damaged, or from a newer Evenhand.") from error

    def rewrite(self, prompt: str, n: int = 1, seed: int | None = None) -> list[str]:
        """Return `n` prompts to send to any image service. The recipe must steer by words."""
        if "latents" in self.card.method.needs:
            method = self.card.method.method
            raise BadInput(f"This recipe steers by {method}, not by words. Use generate() with a diffusers pipeline.")
        return [spec.sent for spec in self.plan(prompt, n, seed)]

    def generate(
        self,
        pipe: Any,
        prompt: str,
        n: int = 1,
        seed: int | None = None,
        size: int | None = None,
        **pipeline_options: Any,
    ) -> list[Image.Image]:
        """Draw `n` images with your diffusers pipeline.

        `size` is the side of the square images. Any other option goes to the pipeline, and replaces the audited
        sampling setting of that name.
        """
        from evenhand.core.diffusion.generator import Generator

        if "height" in pipeline_options or "width" in pipeline_options:
            raise BadInput("A recipe draws square images: give size= instead of height and width.")
        generator, sampling = Generator(pipe), self.card.source.sampling or choose_source(pipe).sampling
        assert sampling
        sampling = sampling._replace(size=size or sampling.size)
        if self._directions:
            self._check_fits(generator.latent_space(self._model_of(pipe), sampling.size))
        vectors = {name: direction.vector for name, direction in self._directions.items()}
        drawn = generator.draw(self.plan(prompt, n, seed), sampling, vectors, **pipeline_options)
        return [each.image for each in drawn]

    def plan(self, prompt: str, n: int = 1, seed: int | None = None) -> list[ImageSpec]:
        """Return `n` image specs: each has the text to send, its seed, and the groups that it asks for."""
        prompt, targets = limits.checked_prompt(prompt), self.card.targets
        limits.at_most(n, limits.REWRITES, "images")
        if n < 1:
            raise BadInput("n must be at least 1.")
        if not (target := targets.of(prompt)):
            raise BadInput(f"This recipe has a target only for: {', '.join(targets.prompt_targets)}.")
        seed = secrets.randbits(52) if seed is None else seed
        parsed, first = ParsedPrompt(prompt, self._reading(prompt), target), first_seed(seed, "recipe", prompt)
        return self.card.method.plan(self._policy, [parsed], n, np.random.default_rng(seed), lambda _: first)

    def _reading(self, prompt: str) -> Reading:
        if (key := limits.prompt_key(prompt)) not in self._readings:
            self._readings[key] = prompt, Adapter.at(self._policy.adapter).read_prompts([prompt])[0]
        text, reading = self._readings[key]
        return reading.carried_over(text, prompt)

    def _model_of(self, pipe: Any) -> str:
        """A local copy has a name of its own, so only a different Hub id proves a different model."""
        name, audited = str(pipe.name_or_path or ""), self.card.source.image_model
        return name if name and not Path(name).is_dir() and name != pipeline_source(audited) else audited

    def _check_fits(self, space: LatentSpace) -> None:
        for direction in self._directions.values():
            if reason := direction.card.mismatch(space):
                raise BadInput(reason)


def _upgraded(card: dict[str, Any]) -> dict[str, Any]:
    """A stored card in the present format. Format 1 named its method, and said apart whether that used words."""
    if card["format"] != 1:
        return card
    method = {"method": card["method"]}
    if "steer_by" in METHODS.named(card["method"]).model_fields and not card["rewrites"]:
        method["steer_by"] = "directions"
    return {
        "method": method,
        "policy": {"responses": card["responses"], "pushes": card["pushes"]},
        "targets": card["aim"],
        "source": {"source": "diffusers"} | card["models"],
        "readings": card["readings"],
        "notes": card["notes"],
    }
