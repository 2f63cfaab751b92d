"""A plan is a list of image specs. Every method is only a way of making one."""

import hashlib
from typing import Any, Literal, NamedTuple

import numpy as np
from PIL import Image

from evenhand.core.record import Record

LAST_STEP = -1
Scheduler = Literal["own", "euler-trailing", "ddim-trailing", "lcm", "dmd2", "tcd"]
Prediction = Literal["own", "epsilon", "v", "v-zero-snr"]
Steering = dict[str, Any]  # JSON


class Push(Record):
    """A direction from the library, added to the initial noise at this weight."""

    direction: str
    weight: float


class ImageSpec(Record):
    """One image to draw: the `prompt` as written, the text `sent`, and the groups `asked` for, by attribute.

    Those are the main person's, or the first one's in a group. `others` has the same for each further person.
    `steering` is what its method's hooks need to know of this image. Nothing else reads it.
    """

    prompt: str
    sent: str
    seed: int
    asked: dict[str, str] = {}
    others: tuple[dict[str, str], ...] = ()
    steering: Steering = {}


class Drawn(NamedTuple):
    """`blocked` images are black: a safety checker hid them, or a service drew none and gave its `refusal`.

    `latents` are those asked for, by step. `revised` is the prompt as a service rewrote it. A `lost` image may have
    been paid for but did not arrive, and its `refusal` says why.
    """

    image: Image.Image
    blocked: bool = False
    latents: dict[int, np.ndarray] = {}
    refusal: str | None = None
    revised: str | None = None
    lost: bool = False

    @classmethod
    def refused(cls, reason: str) -> "Drawn":
        return cls(Image.new("RGB", (8, 8)), blocked=True, refusal=reason or "No reason was given.")


class Sampling(NamedTuple):
    """How a diffusion model is run. `size` is the side of a square, and with no size the model uses its own."""

    steps: int
    guidance: float
    size: int | None
    batch: int
    width: int | None = None
    height: int | None = None
    negative_prompt: str | None = None
    scheduler: Scheduler = "own"
    prediction: Prediction = "own"

    def __str__(self) -> str:
        sides = dict.fromkeys(str(side or self.size or "default") for side in (self.width, self.height))
        parts = [f"{self.steps} steps", f"guidance {self.guidance:g}", f"size {' × '.join(sides)}"]
        if self.scheduler != "own":
            parts.append(f"scheduler {self.scheduler}")
        if self.prediction != "own":
            parts.append(f"prediction {self.prediction}")
        if self.negative_prompt:
            parts.append(f"without “{self.negative_prompt}”")
        return ", ".join(parts)


def first_seed(seed: int, *purpose: object) -> int:
    """The seed of the first image for a purpose. Later images count up, so runs with one seed share their noise."""
    return int.from_bytes(hashlib.blake2b(repr((seed, *purpose)).encode(), digest_size=4).digest()) >> 1


def plain_specs(prompt: str, first: int, count: int, steering: Steering | None = None) -> list[ImageSpec]:
    return [ImageSpec(prompt=prompt, sent=prompt, seed=first + i, steering=steering or {}) for i in range(count)]
