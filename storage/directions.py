"""The workspace's library of latent directions: a file for each."""

from dataclasses import dataclass
from pathlib import Path

from evenhand.core.methods.direction.directions import (
    Direction,
    DirectionCard,
    direction_file,
    load_direction,
    read_direction_card,
)
from evenhand.storage.records import RunRecord


@dataclass(frozen=True)
class DirectionLibrary:
    folder: Path

    def file(self, name: str) -> Path:
        return direction_file(self.folder, name)

    def cards(self) -> list[DirectionCard]:
        """The newest first."""
        return sorted(map(read_direction_card, self.folder.glob("*.safetensors")), key=lambda card: -card.created)

    def load(self, name: str) -> Direction:
        return load_direction(self.folder, name)

    def save(self, direction: Direction) -> None:
        direction.save(self.folder)


def directions_of(run: RunRecord) -> set[str]:
    """The names of those that a run uses."""
    return run.method.own(run.state.policy).directions if run.method and run.method.uses_directions else set()
