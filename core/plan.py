"""A plan is a list of image specs. Every method is only a way of making one."""

import hashlib
from typing import NamedTuple

import numpy as np
from PIL import Image

from evenhand.core.record import Record


class Push(Record):
    """A direction from the library, added to the initial noise at this weight."""

    direction: str
    weight: float


class Steering(Record):
    """Each contrast is a set of prompts that differ only in group; the projection is fitted on them."""

    pushes: tuple[Push, ...] = ()
    contrasts: tuple[tuple[str, ...], ...] = ()


class ImageSpec(Record):
    """One image to draw: the `prompt` as written, the text `sent`, and the groups `asked` for, by attribute."""

    prompt: str
    sent: str
    seed: int
    asked: dict[str, str] = {}
    steering: Steering = Steering()


class Drawn(NamedTuple):
    """`blocked` images were blacked out by a safety checker. `latents` are those asked for, by step."""

    image: Image.Image
    blocked: bool = False
    latents: dict[int, np.ndarray] = {}


class Sampling(NamedTuple):
    """How a diffusion model is run. No `size` is the model's own."""

    steps: int
    guidance: float
    size: int | None
    batch: int

    def __str__(self) -> str:
        return f"{self.steps} steps, guidance {self.guidance:g}, size {self.size or 'default'}"


def first_seed(seed: int, *purpose: object) -> int:
    """Images count up from here. Runs with one seed share their noise; other seeds and prompts get fresh noise."""
    return int.from_bytes(hashlib.blake2b(repr((seed, *purpose)).encode(), digest_size=4).digest()) >> 1


def plain_specs(prompt: str, first: int, count: int, steering: Steering | None = None) -> list[ImageSpec]:
    return [
        ImageSpec(prompt=prompt, sent=prompt, seed=first + i, steering=steering or Steering()) for i in range(count)
    ]
