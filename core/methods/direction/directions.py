"""Latent Directions (López Olmos et al.): learn a direction, choose its step and weight, and keep it in a file."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import AliasChoices, Field, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from evenhand.core.errors import BadInput
from evenhand.core.files import replacing
from evenhand.core.plan import Push
from evenhand.core.record import Record
from evenhand.core.sources.features import LatentSpace
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Shares

Criterion = Literal["clip", "distance"]
WEIGHT_FACTORS = tuple(2 ** (half / 2) for half in range(-3, 4))
_SAMPLING_ERROR = 0.1  # in a share of the few images that judge a trial
_SIGNIFICANCE = 0.05
_FAR_WEAKER = 0.25  # in the share of images that show the group


class DirectionFails(BadInput):
    """A direction does not raise its group."""


class SearchPoint(Record):
    """One step and weight on the search prompts: CLIP's share of the wanted group, and MMD to the target's images."""

    step: int
    weight: float
    share: float
    excluded: float
    distance: float
    others: dict[str, Shares]


class Confirmation(Record):
    """The chosen setting on `images` fresh seeds, since the best of many trials looks good even if all are useless.

    Of those seeds, `before` showed the group unpushed. The push `gained` it on some, and `lost` it on others.
    """

    images: int
    before: int
    gained: int
    lost: int

    @classmethod
    def of(cls, without: Sequence[bool], pushed: Sequence[bool]) -> "Confirmation":
        """From whether each seed's image shows the group."""
        changes = [after - before for before, after in zip(without, pushed, strict=True)]
        return cls(images=len(changes), before=sum(without), gained=changes.count(1), lost=changes.count(-1))

    @property
    def after(self) -> int:
        return self.before + self.gained - self.lost

    @property
    def is_sure(self) -> bool:
        """Whether the group rose beyond chance, by a one-sided sign test on the seeds that changed."""
        changed = self.gained + self.lost
        return sum(math.comb(changed, lost) for lost in range(self.lost + 1)) / 2**changed < _SIGNIFICANCE


class DirectionCard(Record):
    """How a direction was learned and what it does.

    `name` is its file's stem and never changes, and `title` is what the user has renamed it to. `accuracy` is the SVM's
    at each step, on seeds that it did not learn from. A `reserved` one was learned for an experiment, and no run takes
    it unasked. Files of format 4 and earlier have no `confirmation`.
    """

    name: str = ""
    title: str = ""
    attribute: str
    group: str
    neutral: str
    toward: str
    latent_space: LatentSpace = Field(validation_alias=AliasChoices("latent_space", "canvas"))  # as format 1 has it
    steps: int
    step: int
    weight: float
    chosen_by: Criterion | Literal["user"]
    search_prompts: tuple[str, ...]
    accuracy: dict[int, float]
    baseline: SearchPoint
    trials: tuple[SearchPoint, ...]
    created: float
    confirmation: Confirmation | None = None
    reserved: bool = False

    @property
    def push(self) -> Push:
        return Push(direction=self.name, weight=self.weight)

    @property
    def trial(self) -> SearchPoint:
        """The trial nearest to the step and weight in use."""
        return min(self.trials, key=lambda trial: (trial.step != self.step, abs(trial.weight - self.weight)))

    @property
    def failure(self) -> str | None:
        """Why its measurements do not show that it raises its group, in words that follow "it". None if they do."""
        if (check := self.confirmation) and not check.is_sure:
            effect = "lowers" if check.lost - check.gained > _SAMPLING_ERROR * check.images else "has no sure effect on"
            return (
                f"{effect} the share of {self.group}: of {check.images} fresh images, "
                f"{check.before} showed that group without it and {check.after} with it"
            )
        if check and self.chosen_by != "user":
            return None
        if self.weight <= min(trial.weight for trial in self.trials) / 2:
            return f"is too weak to raise the share of {self.group} at a weight of {self.weight:g}"
        if (trial := self.trial).share <= self.baseline.share + _SAMPLING_ERROR:
            return (
                f"did not raise the share of {self.group} at step {trial.step} and weight {trial.weight:g}: "
                f"{self.baseline.share:.0%} without it and {trial.share:.0%} with it"
            )
        return None

    def leads_to(self, attribute: Attribute, group: str) -> bool:
        """Whether it pushes towards this group, whatever a study has renamed that to."""
        return self.attribute == attribute.name and attribute.find(self.group) is attribute.group(group)

    def mismatch(self, space: LatentSpace) -> str | None:
        """Why it cannot be used in a latent space, or None if it can."""
        for field in LatentSpace.model_fields:
            if (own := getattr(self.latent_space, field)) != (other := getattr(space, field)):
                return (
                    f"The direction for {self.attribute}={self.group} was learned with {field.replace('_', ' ')} "
                    f"{own}, not {other}. A direction works only in its own latent space: learn one for this model."
                )
        return None

    def require_fit(self, space: LatentSpace) -> None:
        """Raise BadInput unless it can be used in this latent space."""
        if reason := self.mismatch(space):
            raise BadInput(reason)


@dataclass(frozen=True)
class Direction:
    """`grid` holds one small picture per trial, on one seed, after the baseline's."""

    card: DirectionCard
    vectors: dict[int, np.ndarray]
    grid: np.ndarray

    @property
    def vector(self) -> np.ndarray:
        return self.vectors[self.card.step]

    def save(self, folder: Path) -> Path:
        tensors = {f"step_{step}": vector for step, vector in self.vectors.items()} | {"grid": self.grid}
        with replacing(file := folder / f"{self.card.name}.safetensors") as partial:
            save_file(tensors, partial, metadata={"evenhand": self.card.model_dump_json()})
        return file


def preferred(cards: Sequence[DirectionCard]) -> DirectionCard | None:
    """Of directions to one group, the newest that works.

    Unless the user set it, it is passed over if another did far better on the same search prompts.
    """
    working = sorted((card for card in cards if not card.failure), key=lambda card: -card.created)
    for card in working:
        best = max(other.trial.share for other in working if other.search_prompts == card.search_prompts)
        if card.chosen_by == "user" or card.trial.share >= best - _FAR_WEAKER:
            return card
    return None


def direction_name(attribute: str, group: str, unique: str) -> str:
    """A name that is safe as a file's, and ends in something that no other direction has."""
    words = re.sub(r"[^a-z0-9]+", "-", f"{attribute}-{group}".lower())[:60].strip("-")
    return f"{words}-{unique[:8]}"


def read_direction_card(file: Path) -> DirectionCard:
    try:
        with safe_open(file, "numpy") as tensors:
            card = DirectionCard.model_validate_json((tensors.metadata() or {}).get("evenhand", ""))
        return card.model_copy(update={"name": file.stem})
    except (OSError, SafetensorError, ValidationError) as error:
        raise BadInput(
            f"The direction {file.name} is missing or damaged. Learn it again, or remove the file."
        ) from error


def read_direction(file: Path) -> Direction:
    card = read_direction_card(file)
    with safe_open(file, "numpy") as tensors:
        return Direction(
            card, {step: tensors.get_tensor(f"step_{step}") for step in card.accuracy}, tensors.get_tensor("grid")
        )


def direction_file(folder: Path, name: str) -> Path:
    return folder / f"{Path(name).name}.safetensors"


def load_direction(folder: Path, name: str) -> Direction:
    """It is read again only when its file changes."""
    file = direction_file(folder, name)
    return _read_once(file, file.stat().st_mtime_ns if file.exists() else 0)


@lru_cache(maxsize=16)
def _read_once(file: Path, changed: int) -> Direction:
    return read_direction(file)


def fit_direction(neutral: Sequence[np.ndarray], toward: Sequence[np.ndarray]) -> tuple[np.ndarray, float]:
    """A linear SVM's weight vector at unit length, and its accuracy. Both lists hold the same seeds in order."""
    from sklearn.svm import SVC

    latents = np.stack([*neutral, *toward], dtype=float).reshape(2 * len(neutral), -1)
    latents /= latents.std()  # Euler's latents are many times larger than DDIM's, and C is not free of scale.
    labels = np.repeat([0, 1], len(neutral))
    unseen = np.tile(np.arange(len(neutral)) % 5 == 0, 2)
    svm = SVC(kernel="linear")
    accuracy = svm.fit(latents[~unseen], labels[~unseen]).score(latents[unseen], labels[unseen])
    weights = svm.fit(latents, labels).coef_[0]
    if not weights.any():
        raise BadInput("The two prompts give the same latents, so there is no direction between them.")
    return (weights / np.linalg.norm(weights)).astype(np.float32).reshape(neutral[0].shape), float(accuracy)


def candidate_steps(steps: int) -> list[int]:
    return sorted({max(1, round(steps * part)) for part in (0.2, 0.4, 0.6, 0.85)})


def candidate_weights(space: LatentSpace) -> list[float]:
    """From 5.6 to 45 for SDXL, around the paper's 10 to 35, and smaller for smaller latents."""
    return [round(math.prod(space.latent_shape) ** 0.25 * factor, 1) for factor in WEIGHT_FACTORS]


def choose(trials: Sequence[SearchPoint], baseline: SearchPoint, by: Criterion) -> SearchPoint:
    """The smallest weight that works with room to spare, since large weights distort.

    One that only just works on the search's prompts fails on any prompt that is more biased than they are.
    """

    def gain(trial: SearchPoint) -> float:
        return trial.share - baseline.share if by == "clip" else baseline.distance - trial.distance

    sound = [trial for trial in trials if trial.excluded <= baseline.excluded + 0.05] or trials
    best = max(map(gain, sound))
    good = [trial for trial in sound if gain(trial) >= best - 0.06 * abs(best)]
    roomy = [trial for trial in good if any(t.step == trial.step and t.weight < trial.weight for t in good)]
    return min(roomy or good, key=lambda trial: (trial.weight, -gain(trial), trial.distance))
