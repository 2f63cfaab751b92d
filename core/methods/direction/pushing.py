"""Push an image's starting noise along directions, and the policy that says which."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from evenhand.core.methods.direction.directions import load_direction
from evenhand.core.plan import ImageSpec, Push, Steering
from evenhand.core.sources.hooks import Hook, Model
from evenhand.core.steering.policy import Policy

if TYPE_CHECKING:
    from torch import Tensor


class DirectionPolicy(Policy):
    """`pushes` are the directions in use, by attribute and group."""

    pushes: dict[str, dict[str, Push]] = {}

    @property
    def directions(self) -> set[str]:
        return {push.direction for groups in self.pushes.values() for push in groups.values()}

    def towards(self, asked: Mapping[str, str]) -> Steering:
        """The steering of an image that asks for these groups, by attribute."""
        return pushing(*(self.pushes[name][group] for name, group in asked.items()))


def pushing(*pushes: Push) -> Steering:
    return {"pushes": [push.model_dump() for push in pushes]} if pushes else {}


class _Pushing(Hook):
    def noise(self, noise: "Tensor", spec: ImageSpec, model: Model) -> "Tensor":
        """Latent Directions, equation 1."""
        for push in map(Push.model_validate, spec.steering.get("pushes", ())):
            noise = noise + push.weight * noise.new_tensor(self._vector(push.direction, model))
        return noise

    def _vector(self, name: str, model: Model) -> np.ndarray:
        raise NotImplementedError


@dataclass(frozen=True)
class PushNoise(_Pushing):
    """Pushes along these vectors, by name."""

    vectors: Mapping[str, np.ndarray]

    def _vector(self, name: str, model: Model) -> np.ndarray:
        return self.vectors[name]


@dataclass(frozen=True)
class PushFromLibrary(_Pushing):
    """Pushes along the directions that are saved in a folder. Raises BadInput if one belongs to another model."""

    folder: Path

    def _vector(self, name: str, model: Model) -> np.ndarray:
        direction = load_direction(self.folder, name)
        direction.card.require_fit(model.latent_space)
        return direction.vector
