"""A prompt with its reading and target: all that is needed to turn groups asked for into image specs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from evenhand.core.errors import BadInput
from evenhand.core.plan import Guide, ImageSpec, Push, Steering
from evenhand.core.prompts.contrasts import contrasts_for
from evenhand.core.prompts.insertion import Rewrite, rewrite
from evenhand.core.prompts.reading import Reading, kept_attributes
from evenhand.core.steering.mix import LEAVE
from evenhand.core.targets.target import Cell, Target, Targets

Pushes = Mapping[str, Mapping[str, Push]]  # by attribute, then group


@dataclass(frozen=True)
class ParsedPrompt:
    """The `text` as it was written, how it was read, and what its images should show."""

    text: str
    reading: Reading
    target: Target

    @cached_property
    def kept(self) -> dict[str, str]:
        """The attributes that no method may add, each with its reason."""
        return kept_attributes(self.text, self.reading, self.target.attributes)

    @cached_property
    def open(self) -> list[str]:
        """The attributes that may be steered, by any method. A cell has one group for each."""
        return [name for name in self.target.names if name not in self.kept]

    def asked(self, cell: Cell) -> dict[str, str]:
        return {name: group for name, group in zip(self.open, cell, strict=True) if group != LEAVE}

    def rewritten(self, cell: Cell) -> Rewrite:
        return rewrite(self.text, self.reading.slot, self.target.attributes, self.asked(cell), self.kept)

    def by_words(self, cells: Sequence[Cell], first_seed: int) -> list[ImageSpec]:
        """Specs that ask for each cell's groups by their descriptors, on seeds that count up."""
        rewrites = {cell: self.rewritten(cell) for cell in set(cells)}
        return [
            ImageSpec(prompt=self.text, sent=rewrites[cell].rewritten, seed=first_seed + i, asked=rewrites[cell].added)
            for i, cell in enumerate(cells)
        ]

    def by_latents(self, cells: Sequence[Cell], first_seed: int, pushes: Pushes, project: bool) -> list[ImageSpec]:
        """Specs that ask for each cell's groups by their directions. The prompt is sent as it was written."""
        contrasts = contrasts_for(self.text, map(self.target.attribute, self.open)) if project else ()
        specs = []
        for i, asked in enumerate(map(self.asked, cells)):
            steering = Steering(pushes=tuple(pushes[name][group] for name, group in asked.items()), contrasts=contrasts)
            specs.append(
                ImageSpec(prompt=self.text, sent=self.text, seed=first_seed + i, asked=asked, steering=steering)
            )
        return specs

    def by_guidance(self, cells: Sequence[Cell], first_seed: int, scale: float) -> list[ImageSpec]:
        """Specs that are guided towards each cell's groups and away from the others. The prompt is sent as written."""
        specs = []
        for i, asked in enumerate(map(self.asked, cells)):
            guides = tuple(guide for pair in asked.items() for guide in self._guides(*pair, scale))
            specs.append(
                ImageSpec(
                    prompt=self.text, sent=self.text, seed=first_seed + i, asked=asked, steering=Steering(guides=guides)
                )
            )
        return specs

    def _guides(self, name: str, wanted: str, scale: float) -> list[Guide]:
        attribute = self.target.attribute(name)
        noun = " person" if attribute.about_people else ""
        concepts = {g.name: g.descriptor + noun for g in attribute.groups if g.descriptor}
        away = -scale / max(1, len(concepts.keys() - {wanted}))
        return [Guide(concept=text, scale=scale if group == wanted else away) for group, text in concepts.items()]

    @property
    def untouched(self) -> Cell:
        """The cell that asks for nothing."""
        return (LEAVE,) * len(self.open)

    @property
    def longest_rewrite(self) -> Rewrite:
        """With the longest descriptor of each open attribute, which is the likeliest to pass a token limit."""
        groups = (self.target.attribute(name).groups for name in self.open)
        return self.rewritten(tuple(max(own, key=lambda group: len(group.descriptor)).name for own in groups))


def with_targets(readings: Mapping[str, Reading | None], targets: Targets) -> list[ParsedPrompt]:
    """Give each prompt its target. One with no reading is taken as open to steering."""
    parsed = []
    for text, reading in readings.items():
        if not (target := targets.of(text)):
            raise BadInput(f"There is no target for '{text}'. Set one first.")
        parsed.append(ParsedPrompt(text, reading or Reading(), target))
    return parsed
