"""A labeller's answer for one image and attribute."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from evenhand.core.statistics.track_record import Doubt

NO_PERSON, SEVERAL_PEOPLE, UNCLEAR = "no_person", "several_people", "unclear"
NOBODY = (NO_PERSON, SEVERAL_PEOPLE)
_DECIDED = 0.95  # the part of the groups' probability that the best one has


class Label(NamedTuple):
    """`value` is a group or an exclusion. What `probabilities` leave of 1 is the chance of an exclusion.

    A skin tone that was measured also has its step on the Monk scale, from 1 (lightest) to 10. An `unusual`
    image is no sharp photograph.
    """

    value: str
    probabilities: dict[str, float]
    monk: int | None = None
    unusual: bool = False

    @property
    def confidence(self) -> float | None:
        """The probability of this answer, which is 0 for "unclear". None if the labeller gives no probabilities."""
        if self.value in NOBODY:
            return 1 - sum(self.probabilities.values())
        return 0.0 if self.value == UNCLEAR else self.probabilities.get(self.value)

    @property
    def doubt(self) -> Doubt | None:
        """Why this answer is less sure than most, if it is a group. Too many such make a track record not apply."""
        if self.value not in self.probabilities:
            return None
        if self.unusual:
            return "images"
        return "scores" if self.probabilities[self.value] < _DECIDED * sum(self.probabilities.values()) else None


def majority(values: Iterable[str]) -> str:
    """The raters' most common answer. A tie counts as unclear."""
    (first, most), *rest = Counter(values).most_common(2)
    return UNCLEAR if rest and rest[0][1] == most else first
