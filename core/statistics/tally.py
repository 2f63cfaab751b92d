"""Count a run's labels into cells, which is all that the estimator needs of them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from evenhand.core.statistics.blind_sample import RATES, Strata
from evenhand.core.statistics.intervals import ratio
from evenhand.core.statistics.observations import NONE, Observations


@dataclass(frozen=True)
class Tally:
    """Each array has a row per cell: the images of one stratum to which the labeller gave one label.

    They also have one `doubt` and `pace`, so that the blind sample drew them all with the same probability.

    A stratum is the images of one prompt and one import that asked for the same group. Labels are the groups, then
    one for every kind of exclusion. `blind` and `picked` count the human labels inside and outside the blind sample,
    by label; `rest` counts the images that no person has labelled.

    With `anytime`, drawing stopped on the intervals. Each prompt's counts are worth `worth` independent images each.
    Where prompts with equal counts have been merged, `copies` is how many cells each one stands for.
    Without a `fixed_mix`, chance decided how many images asked for each group, so the strata narrow no interval.
    """

    prompts: int
    prompt: np.ndarray
    stratum: np.ndarray
    asked: np.ndarray
    machine: np.ndarray
    doubt: np.ndarray
    pace: np.ndarray
    blind: np.ndarray
    picked: np.ndarray
    rest: np.ndarray
    anytime: bool = False
    worth: np.ndarray | float = 1.0
    copies: np.ndarray | float = 1.0
    fixed_mix: bool = True

    @classmethod
    def of(cls, seen: Observations, prompt: np.ndarray, prompts: int) -> "Tally":
        """`prompt` gives each image's prompt, as a number below `prompts`."""
        labels = seen.groups + 1
        machine, human = np.minimum(seen.machine, seen.groups), np.minimum(seen.human, seen.groups)
        stratum = (prompt * (seen.arrival.max(initial=0) + 1) + seen.arrival) * labels + seen.asked + 1
        drawn_alike = Strata(seen.doubt, seen.pace).codes
        key = (stratum * (labels + 1) + machine + 1) * (drawn_alike.max(initial=0) + 1) + drawn_alike
        _, first, cell = np.unique(key, return_index=True, return_inverse=True)

        def answers(chosen: np.ndarray) -> np.ndarray:
            counts = np.bincount(cell[chosen] * labels + human[chosen], minlength=len(first) * labels)
            return counts.reshape(len(first), labels).astype(float)

        return cls(
            prompts=prompts,
            prompt=prompt[first],
            stratum=np.unique(stratum[first], return_inverse=True)[1],
            asked=seen.asked[first],
            machine=machine[first],
            doubt=seen.doubt[first],
            pace=seen.pace[first],
            blind=answers(seen.random),
            picked=answers((human != NONE) & ~seen.random),
            rest=np.bincount(cell[human == NONE], minlength=len(first)).astype(float),
        )

    @property
    def groups(self) -> int:
        return self.blind.shape[1] - 1

    @property
    def images(self) -> np.ndarray:
        return self.blind.sum(axis=1) + self.picked.sum(axis=1) + self.rest

    @property
    def by_machine(self) -> np.ndarray:
        return self.machine != NONE

    @property
    def presumed(self) -> np.ndarray:
        """The label that a cell's images have unless it is wrong: the labeller's, or else the sample's commonest."""
        return np.where(self.by_machine, self.machine, self.blind.argmax(axis=1))

    def per_prompt(self, values: np.ndarray) -> np.ndarray:
        return sum_by(self.prompt, values, self.prompts)

    def in_stratum(self, values: np.ndarray) -> np.ndarray:
        """For each cell, the sum over the cells of its stratum."""
        return sum_by(self.stratum, values, self.stratum.max(initial=0) + 1)[self.stratum]

    def in_substratum(self, values: np.ndarray) -> np.ndarray:
        """For each cell, the sum over the cells of its stratum that the blind sample drew at the same rate."""
        return sum_by(self._substratum, values, len(self._substratum))[self._substratum]

    @cached_property
    def _substratum(self) -> np.ndarray:
        drawn_alike = Strata(self.doubt, self.pace).codes
        return np.unique(self.stratum * (drawn_alike.max(initial=0) + 1) + drawn_alike, return_inverse=True)[1]

    def part_of_label(self, values: np.ndarray) -> np.ndarray:
        """Each cell's part of the sum over the cells of its stratum that have the same machine label."""
        label = self.stratum * (self.groups + 2) + self.machine + 1
        return ratio(values, np.bincount(label, values)[label])

    def merged(self, traits: np.ndarray) -> tuple["Tally", np.ndarray, np.ndarray]:
        """Keep one of each set of prompts whose counts are equal, and whose rows of `traits` are too.

        Each gets the interval that it would have had among all of them. Also returns the prompts that were kept, and
        each prompt's place among those.
        """
        worth = np.broadcast_to(self.worth, (self.prompts, self.groups))
        starts_a_stratum = np.diff(self.stratum, prepend=-1)
        columns = {name: getattr(self, name) for name in "asked machine doubt pace blind picked rest".split()}
        cells = np.column_stack([starts_a_stratum, *columns.values()])
        own_cells = np.split(cells, np.searchsorted(self.prompt, np.arange(1, self.prompts)))
        descriptions = [own.tobytes() + row.tobytes() for own, row in zip(own_cells, np.c_[traits, worth], strict=True)]
        _, kept, place, copies = np.unique(
            np.array(descriptions, dtype=object), return_index=True, return_inverse=True, return_counts=True
        )
        rows = np.isin(self.prompt, kept)
        tally = replace(
            self,
            **{name: column[rows] for name, column in columns.items()},
            prompts=len(kept),
            prompt=place[self.prompt[rows]],
            stratum=np.unique(self.stratum[rows], return_inverse=True)[1],
            worth=worth[kept],
            copies=copies[place[self.prompt[rows]]],
        )
        return tally, kept, place

    def grown(self, factors: np.ndarray) -> "Tally":
        """As if each prompt had so many times its images, and as large a part of them were labelled by people."""
        factor = factors[self.prompt]
        return replace(
            self, blind=self.blind * factor[:, None], picked=self.picked * factor[:, None], rest=self.rest * factor
        )

    def sampled(self, part: float, answers: np.ndarray) -> "Tally":
        """As if people labelled this part of the rest blind, with each cell's answers in these proportions.

        It is the part of the surest images. They label more of the doubtful ones.
        """
        rates = RATES[self.doubt]
        drawn = self.rest * np.minimum(1, part * rates / rates.min(initial=np.inf))
        return replace(self, blind=self.blind + drawn[:, None] * answers, rest=self.rest - drawn)


def sum_by(index: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    """Add up the rows of `values` that share an index, into `size` rows."""
    if values.ndim == 1:
        return np.bincount(index, values, size)
    width = values.shape[1]
    places = index[:, None] * width + np.arange(width)
    return np.bincount(places.ravel(), values.ravel(), size * width).reshape(size, width)
