"""One attribute of one run, as the counts from which its gap is found."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.core.statistics.confusion import Confusion
from evenhand.core.statistics.intervals import ratio


@dataclass(frozen=True, eq=False)
class Cells:
    """`counts` and `target` are prompts x groups. The other arrays have an entry for each prompt, or one for all.

    Attributes:
        counts: The images that show each group, by a person's label if they have one and else by the labeller's.
        excluded: The images that show no group, or have no label.
        hidden: How many of those could be of any group. The labeller's record accounts for the others.
        by_machine: The part of the counted images that only the labeller has labelled.
        design_effect: The variance of the shares over that of independent images. Steering makes it less than 1.
        confusion: What is known of the labeller's errors. Needed if any image is `by_machine`.
        stopped_early: Whether each prompt's number of images depended on what they showed.
        first: If so, the same for the images that were drawn before any was looked at. Old reports lack it.
    """

    counts: np.ndarray
    target: np.ndarray
    excluded: np.ndarray | float = 0.0
    hidden: np.ndarray | float = 0.0
    by_machine: np.ndarray | float = 0.0
    design_effect: np.ndarray | float = 1.0
    confusion: Confusion | None = None
    stopped_early: bool = False
    first: "Cells | None" = None

    def each(self, values: np.ndarray | float) -> np.ndarray:
        """One of the fields, with an entry for each prompt."""
        return np.broadcast_to(values, len(self.counts)).astype(float)

    @cached_property
    def counted(self) -> np.ndarray:
        return self.counts.sum(axis=1).astype(float)

    @cached_property
    def images(self) -> np.ndarray:
        return self.counted + self.excluded

    @cached_property
    def share(self) -> np.ndarray:
        """As labelled."""
        return ratio(self.counts, self.counted[:, None])

    @cached_property
    def most(self) -> np.ndarray:
        """Each prompt's largest possible squared gap, which it has if every image shows its least wanted group."""
        return (1 - 2 * self.target.min(axis=1) + np.square(self.target).sum(axis=1)) / 2

    @property
    def errors(self) -> Confusion | None:
        """The labeller's errors, if they are known and bear on any image."""
        return self.confusion if self.confusion and self.confusion.known and np.any(self.by_machine) else None

    @property
    def unmeasured(self) -> bool:
        """Whether it rests on a labeller whose errors could be anything."""
        return bool(np.any(self.by_machine)) and not self.errors

    @property
    def corrected(self) -> np.ndarray:
        """The shares with the labeller's errors undone in full. They can be below 0."""
        if not self.errors:
            return self.share
        return self.share + self.each(self.by_machine)[:, None] * (self.share @ self.errors.correction)

    def with_confusion(self, confusion: Confusion) -> "Cells":
        return replace(self, confusion=confusion, first=self.first and self.first.with_confusion(confusion))
