"""What a method is given to plan with."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from evenhand.core.imaging.plan import ImageSpec, first_seed
from evenhand.core.presets import Models
from evenhand.core.steering.subject import Subject
from evenhand.drawing import models_of
from evenhand.records import Run, Study
from evenhand.workspace import Workspace


@dataclass(frozen=True)
class Planning:
    """`planned` counts the run's images so far."""

    workspace: Workspace
    study: Study
    run: Run
    subjects: Sequence[Subject]
    planned: int

    @property
    def n(self) -> int:
        return self.run.settings.n

    @property
    def models(self) -> Models:
        return models_of(self.run)

    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self.run.settings.seed, self.planned])

    def seed(self, subject: Subject) -> int:
        """The same for every method, so that their images can be compared one to one."""
        return first_seed(self.run.settings.seed, subject.prompt)


def interleaved(batches: Iterable[Sequence[ImageSpec]]) -> list[ImageSpec]:
    """Prompts take turns, so that a run which is cancelled half way has evidence on all of them."""
    return [spec for turn in zip_longest(*batches) for spec in turn if spec]
