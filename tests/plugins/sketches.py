"""A source of images in one file: it draws the practice models' avatars by rule, and mostly draws men."""

import random
from collections.abc import Sequence
from typing import Self

from pydantic import Field

from evenhand.core.practice.drawing import Scene, draw
from evenhand.plugins import Drawn, ImageSpec, Source


class Sketches(Source):
    source: str = "sketches"
    clip: str = "practice"
    women: float = Field(default=0.1, ge=0, le=1, title="Share of women")

    title = "Avatars drawn by rule"

    @classmethod
    def presets(cls) -> dict[str, Self]:
        return {"sketches": cls(image_model="pencil")}

    def draw(self, specs: Sequence[ImageSpec]) -> list[Drawn]:
        return [Drawn(draw(Scene("doctor", self._gender(spec), "dark"), spec.seed)) for spec in specs]

    def _gender(self, spec: ImageSpec) -> str:
        for word in spec.sent.split():
            if word in ("female", "male"):
                return word
        return "female" if random.Random(spec.seed).random() < self.women else "male"
