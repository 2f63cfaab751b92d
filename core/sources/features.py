"""What a source can offer a method besides images, and the types in which they exchange it."""

from typing import Literal, NamedTuple

import numpy as np

from evenhand.core.record import Record

Feature = Literal["seeds", "latents", "embeddings", "weights"]
HOOKS: frozenset[Feature] = frozenset({"latents", "embeddings", "weights"})


class LatentSpace(Record):
    """What a direction belongs to: in any other latent space it is noise."""

    image_model: str
    scheduler: str
    size: int
    latent_shape: tuple[int, int, int]


class Batch(NamedTuple):
    """A row for each example. The teacher sees `sent` and the student `prompts`. `times` run from 0, no noise, to 1."""

    latents: np.ndarray
    noise: np.ndarray
    times: np.ndarray
    prompts: list[str]
    sent: list[str]
    importance: np.ndarray
    rate: float
