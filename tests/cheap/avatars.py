"""A source for tests that needs no model: `models="avatars"`.

It draws by rule what the practice models were trained to draw, with the same planted faults: most doctors are men,
most nurses are women, most skin is light, and a third of the requests for medium skin are not met.
"""

import random
import re
import time
from collections.abc import Iterable, Sequence
from typing import Self

from pydantic import Field

from evenhand.core.plan import Drawn, ImageSpec
from evenhand.core.practice.captions import fulfil
from evenhand.core.practice.drawing import BIRDS, CLOTHES, GROUND, SKIN, Scene, draw
from evenhand.core.sources.base import Source

_GENDERS = {"female": "female", "woman": "female", "male": "male", "man": "male"}


class Avatars(Source):
    """`pause` is the seconds that an image takes, for tests that stop a job in the middle."""

    source: str = "avatars"
    clip: str = "practice"
    pause: float = Field(default=0, ge=0, title="Seconds an image")

    title = "The practice avatars, drawn by rule"

    @classmethod
    def presets(cls) -> dict[str, Self]:
        return {"avatars": cls(image_model="avatars", batch=16)}

    def draw(self, specs: Sequence[ImageSpec]) -> list[Drawn]:
        time.sleep(self.pause * len(specs))
        return [Drawn(draw(fulfil(_request(spec.sent), _chance(spec)), spec.seed)) for spec in specs]


def _request(prompt: str) -> Scene:
    """What a prompt states, from the words that the drawings can show."""
    words = re.findall(r"[a-z]+", prompt.lower())

    def first_of(known: Iterable[str]) -> str | None:
        return next((word for word in words if word in known), None)

    subject = first_of({*CLOTHES, *BIRDS, "landscape", "crowd"} - {"person"}) or "person"
    if subject not in CLOTHES:
        return Scene(subject, ground=first_of(GROUND))
    return Scene(subject, _GENDERS.get(first_of(_GENDERS) or ""), first_of(SKIN))


def _chance(spec: ImageSpec) -> random.Random:
    """Apart from the stream of `draw`, or else an avatar's gender would show in the colour of the wall."""
    return random.Random(f"scene {spec.seed}")
