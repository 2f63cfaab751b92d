"""A labeller's answer for one image and attribute."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

NO_PERSON, SEVERAL_PEOPLE, UNCLEAR = "no_person", "several_people", "unclear"
NOBODY = (NO_PERSON, SEVERAL_PEOPLE)


class Label(NamedTuple):
    """`value` is a group or an exclusion. What `probabilities` leave of 1 is the chance of an exclusion.

    A skin tone that was measured also has its step on the Monk scale, from 1 (lightest) to 10.
    """

    value: str
    probabilities: dict[str, float]
    monk: int | None = None


def majority(values: Iterable[str]) -> str:
    """The raters' most common answer. A tie counts as unclear."""
    (first, most), *rest = Counter(values).most_common(2)
    return UNCLEAR if rest and rest[0][1] == most else first
