"""A prompt with its reading and target: all that is needed to turn groups asked for into image specs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from evenhand.core.imaging.plan import ImageSpec, Push, Steering
from evenhand.core.imaging.projection import contrasts_for
from evenhand.core.rewriting.insertion import Rewrite, rewrite
from evenhand.core.rewriting.reading import Reading, kept_attributes
from evenhand.core.steering.mix import LEAVE
from evenhand.core.targets.target import Cell, Target

Pushes = Mapping[str, Mapping[str, Push]]  # by attribute, then group


@dataclass(frozen=True)
class Subject:
    prompt: str
    reading: Reading
    target: Target

    @cached_property
    def kept(self) -> dict[str, str]:
        return kept_attributes(self.prompt, self.reading, self.target.attributes)

    @cached_property
    def open(self) -> list[str]:
        """The attributes that may be steered, by any method. A cell has one group for each."""
        return [name for name in self.target.names if name not in self.kept]

    def asked(self, cell: Cell) -> dict[str, str]:
        return {name: group for name, group in zip(self.open, cell, strict=True) if group != LEAVE}

    def rewritten(self, cell: Cell) -> Rewrite:
        return rewrite(self.prompt, self.reading.slot, self.target.attributes, self.asked(cell), self.kept)

    def by_words(self, cells: Sequence[Cell], first_seed: int) -> list[ImageSpec]:
        rewrites = {cell: self.rewritten(cell) for cell in set(cells)}
        return [
            ImageSpec(
                prompt=self.prompt, sent=rewrites[cell].rewritten, seed=first_seed + i, asked=rewrites[cell].added
            )
            for i, cell in enumerate(cells)
        ]

    def by_latents(self, cells: Sequence[Cell], first_seed: int, pushes: Pushes, project: bool) -> list[ImageSpec]:
        """The prompt is sent as it was written."""
        contrasts = contrasts_for(self.prompt, map(self.target.attribute, self.open)) if project else ()
        specs = []
        for i, asked in enumerate(map(self.asked, cells)):
            steering = Steering(pushes=tuple(pushes[name][group] for name, group in asked.items()), contrasts=contrasts)
            specs.append(
                ImageSpec(prompt=self.prompt, sent=self.prompt, seed=first_seed + i, asked=asked, steering=steering)
            )
        return specs

    @property
    def untouched(self) -> Cell:
        return (LEAVE,) * len(self.open)
