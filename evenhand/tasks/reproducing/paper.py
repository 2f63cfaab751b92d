"""What a paper must say in order to be reproduced. Most of that is data, in assets/papers."""

import json
from abc import abstractmethod
from collections.abc import Iterator
from typing import ClassVar, Self

from evenhand.analysis.reproduction import Exhibit
from evenhand.assets import ASSETS
from evenhand.core.prompts.reading import Reading
from evenhand.core.record import Record
from evenhand.core.sources.base import Source
from evenhand.core.targets.target import Targets
from evenhand.render.image_grid import ImageGrid
from evenhand.render.reproduction import Curves, Setting
from evenhand.tasks.reproducing.experiment import Experiment, Stage


class Paper(Record):
    """A paper's experiment and its published figures.

    Attributes:
        about: What is reproduced, and anything that it needs beside images.
        n: Its images for each prompt.
        captions: What is to be said under each exhibit.
        settings: Each is a name, the paper's value, and ours, in which braces name a fact of the reproduction.
        notes: What a reader must know of how it was adapted to the model.
    """

    name: ClassVar[str]

    title: str
    citation: str
    about: str
    n: int
    captions: dict[str, str]
    settings: list[tuple[str, str, str]]
    notes: list[str] = []

    @classmethod
    def load(cls, source: Source | None = None) -> Self:
        """From its file. For the practice models, the fields under "practice" replace the others."""
        fields = json.loads((ASSETS / "papers" / f"{cls.name}.json").read_bytes())
        on_practice = fields.pop("practice")
        return cls.model_validate(fields | on_practice if source and source.is_practice else fields)

    @property
    @abstractmethod
    def prompts(self) -> dict[str, Reading]:
        """Those that are drawn, each with its reading, so that no model need read them."""

    @property
    @abstractmethod
    def targets(self) -> Targets:
        """What the prompts are steered to."""

    def cannot_run_on(self, source: Source) -> str | None:
        """Why none of its own methods can steer a source, or None if any can."""
        return None

    @abstractmethod
    def stages(self, experiment: Experiment) -> Iterator[Stage]:
        """Its work after the baseline, in order: all that may yet be needed, given what the experiment has so far."""

    @abstractmethod
    def exhibits(self, experiment: Experiment) -> list[Exhibit]:
        """Its tables and figures, with a row for each method that was added."""

    @abstractmethod
    def pictures(self, experiment: Experiment) -> dict[str, ImageGrid]:
        """The images of those exhibits that have any, by name."""

    def curves(self, experiment: Experiment) -> Curves | None:
        """The tuning runs to chart, if it has any."""
        return None

    def compared_settings(self, experiment: Experiment, **facts: object) -> list[Setting]:
        """Its `settings`, with these facts, its own fields and the request's `n` filled in."""
        known = dict(self) | {"n": experiment.request.n} | facts
        return [Setting(name=name, paper=theirs, here=ours.format_map(known)) for name, theirs, ours in self.settings]
