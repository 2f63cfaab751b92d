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


class TrainingMemory(Record):
    """The gigabytes that training a LoRA takes, and that this computer has. They are None while they are not known.

    `working` is the part of `needed` that is not the model's weights. A card that holds only so much can still train,
    with its weights fetched from main memory a layer at a time.
    """

    needed: float | None = None
    working: float | None = None
    available: float | None = None
    on_a_card: bool = False

    @property
    def fits(self) -> bool | None:
        least = self.working if self.on_a_card else self.needed
        return None if least is None or self.available is None else least <= self.available

    def __str__(self) -> str:
        if self.needed is None or self.available is None:
            return "Whether it fits in memory is tried once the model has loaded, before anything is drawn."
        amount = f"about {self.needed:.1f} GB" if self.needed >= 0.1 else "under 0.1 GB"
        needs = f"Training needs {amount} of the {'GPU' if self.on_a_card else 'computer'}'s {self.available:.1f} GB"
        if not self.fits:
            return f"{needs}, so it will not fit. Choose a smaller model or size, or another method."
        if self.needed > self.available:
            return f"{needs}, so it fits only one layer at a time, which is many times slower."
        return f"{needs}, so it fits."
