"""A fix to take with you: a folder of JSON and safetensors that needs no dashboard, database or labeller."""

import secrets
import warnings
from pathlib import Path
from typing import Any, Literal

import numpy as np
from PIL import Image
from pydantic import ValidationError

from evenhand.core import compute, limits
from evenhand.core.errors import BadInput
from evenhand.core.imaging.directions import read_direction
from evenhand.core.imaging.plan import ImageSpec, Push, first_seed
from evenhand.core.presets import Models, pipeline_source
from evenhand.core.record import Record
from evenhand.core.rewriting.card import SHIPPED_ADAPTER
from evenhand.core.rewriting.reading import Reading
from evenhand.core.steering.mix import Response, best_mix
from evenhand.core.steering.subject import Subject
from evenhand.core.targets.allocation import allocate
from evenhand.core.targets.target import Cell
from evenhand.records import Aim
from evenhand.tuned import tuned_cells

RECIPE_FILE = "recipe.json"


class RecipeCard(Record):
    """`responses` are as in a run's facts. `readings` spare the language model for the prompts that were audited."""

    format: Literal[1] = 1
    method: str
    rewrites: bool
    aim: Aim
    models: Models
    readings: dict[str, Reading]
    responses: dict[str, dict[str, Response]]
    pushes: dict[str, dict[str, Push]]
    notes: list[str]


class Recipe:
    """With no `seed`, each call draws afresh, so that over many small calls every group gets its share."""

    def __init__(self, folder: Path, card: RecipeCard) -> None:
        self.folder, self.card = folder, card
        self._readings = dict(card.readings)
        self._adapter = folder / "adapter" if (folder / "adapter").exists() else SHIPPED_ADAPTER
        names = {Path(push.direction).name for groups in card.pushes.values() for push in groups.values()}
        self._directions = {name: read_direction(folder / f"{name}.safetensors") for name in names}

    @classmethod
    def load(cls, folder: str | Path) -> "Recipe":
        folder = Path(folder).resolve()
        try:
            return cls(folder, RecipeCard.model_validate_json((folder / RECIPE_FILE).read_bytes()))
        except OSError as error:
            raise BadInput(f"{folder} is not a recipe: it has no {RECIPE_FILE}.") from error
        except ValidationError as error:
            raise BadInput(f"The recipe in {folder} is damaged, or from a newer Evenhand.") from error

    def rewrite(self, prompt: str, n: int = 1, seed: int | None = None) -> list[str]:
        """`n` prompts for any image service."""
        if not self.card.rewrites:
            raise BadInput(
                f"This recipe steers by {self.card.method}, not by words. Use generate() with a diffusers pipeline."
            )
        return [spec.sent for spec in self.plan(prompt, n, seed)]

    def generate(
        self, pipe: Any, prompt: str, n: int = 1, seed: int | None = None, **options: Any
    ) -> list[Image.Image]:
        """`n` images from your pipeline. `options` go to it, and replace the audited sampling settings."""
        from evenhand.core.imaging.generator import Generator

        if "height" in options or "width" in options:
            raise BadInput("A recipe draws square images: give size= instead of height and width.")
        generator = Generator(pipe)
        models = self.card.models.model_copy(update={"size": options.pop("size", self.card.models.size)})
        if self._directions:
            canvas = generator.canvas(models)
            # A local copy has a name of its own, so only a different Hub id proves a different model.
            name = str(pipe.name_or_path or "")
            if name and not Path(name).is_dir() and name != pipeline_source(models.image_model):
                canvas = canvas.model_copy(update={"image_model": name})
            if reason := next(filter(None, (d.card.mismatch(canvas) for d in self._directions.values())), None):
                raise BadInput(reason)
        vectors = {name: direction.vector for name, direction in self._directions.items()}
        return [drawn.image for drawn in generator.draw(self.plan(prompt, n, seed), models, vectors, **options)]

    def plan(self, prompt: str, n: int = 1, seed: int | None = None) -> list[ImageSpec]:
        prompt, card = limits.checked_prompt(prompt), self.card
        limits.at_most(n, limits.REWRITES, "images")
        if n < 1:
            raise BadInput("n must be at least 1.")
        if not (target := card.aim.of(prompt)):
            raise BadInput(f"This recipe has a target only for: {', '.join(card.aim.prompt_targets)}.")
        if prompt not in self._readings:
            self._readings[prompt] = compute.read_prompts(self._adapter, [prompt])[0]
        seed = secrets.randbits(52) if seed is None else seed
        subject, first = Subject(prompt, self._readings[prompt], target), first_seed(seed, "recipe", prompt)
        cells = self._cells(subject, n, np.random.default_rng(seed))
        return (
            subject.by_words(cells, first)
            if card.rewrites
            else subject.by_latents(cells, first, card.pushes, "projection" in card.method)
        )

    def _cells(self, subject: Subject, n: int, rng: np.random.Generator) -> list[Cell]:
        card = self.card
        if card.method == "tuned":
            return tuned_cells([subject], n, rng, self._adapter)[0]
        if card.method in ("none", "projection"):
            return [subject.untouched] * n
        if not card.rewrites and subject.open and subject.prompt not in card.responses:
            warnings.warn(
                f"'{subject.prompt}' was not audited, so its mix of directions assumes the audited prompts' bias.",
                stacklevel=4,
            )
        known = card.responses.get("", {}) | card.responses.get(subject.prompt, {})
        if unmeasured := [name for name in subject.open if name not in known]:
            if not card.rewrites:
                raise BadInput(
                    f"This recipe has no direction for {', '.join(unmeasured)}: no audited prompt left it open."
                )
            if not known:
                return allocate(subject.target.cells(subject.open), n, rng)[0]
        responses = {name: known.get(name) or Response.obeyed(subject.target.shares[name]) for name in subject.open}
        return allocate(best_mix(subject.target, responses)[0], n, rng)[0]
