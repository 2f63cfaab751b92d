"""The workspace's library of latent directions: a file for each."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from evenhand.core.methods.direction.directions import Direction, DirectionCard, read_direction, read_direction_card
from evenhand.core.plan import ImageSpec
from evenhand.core.sources.base import Source


@dataclass(frozen=True)
class DirectionLibrary:
    folder: Path

    def file(self, name: str) -> Path:
        return self.folder / f"{Path(name).name}.safetensors"

    def cards(self) -> list[DirectionCard]:
        """The newest first."""
        return sorted(map(read_direction_card, self.folder.glob("*.safetensors")), key=lambda card: -card.created)

    def load(self, name: str) -> Direction:
        file = self.file(name)
        return _read(file, file.stat().st_mtime_ns if file.exists() else 0)

    def save(self, direction: Direction) -> None:
        direction.save(self.folder)

    def vectors(self, source: Source, specs: Iterable[ImageSpec]) -> dict[str, np.ndarray]:
        """Those of the directions that these specs name. Raises BadInput if one belongs to another model."""
        directions = {name: self.load(name) for name in {p.direction for spec in specs for p in spec.steering.pushes}}
        for direction in directions.values():
            direction.card.require_fit(source.latent_space())
        return {name: direction.vector for name, direction in directions.items()}


@lru_cache(maxsize=16)
def _read(file: Path, changed: int) -> Direction:
    return read_direction(file)
