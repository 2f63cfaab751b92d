"""From a sample of steered traffic, how a service responds to each request. A corrected recipe is made of that."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.analysis.results import Withheld
from evenhand.analysis.run_data import Observed
from evenhand.core.record import Record
from evenhand.core.statistics.intervals import Z
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.steering.evidence import Evidence
from evenhand.core.steering.mix import LEAVE, Response, best_mix
from evenhand.core.steering.response import likely_truth
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Shares, Target

FEWEST_IMAGES = 100  # with fewer, chance alone moves a share by more than 10 points
_FEWEST_OF_AN_ARM = 10


class GroupCorrection(Record):
    """One group, under one target.

    Attributes:
        images: How many sampled images asked for it.
        obeyed: The part of those that show it, if there are any.
        asks: The share that the corrected recipe asks for.
        expected: The share that its images should then have.
        margin: How far the chance of the sample could put them off that, at 95%.
    """

    target: float
    images: int
    obeyed: float | None
    asks: float
    expected: float
    margin: float


@dataclass(frozen=True)
class SteeredSample:
    """One attribute of the sampled images that a recipe steered.

    Attributes:
        wanted: The groups to which any of the recipe's targets gives a share.
        steered: Marks the images on which the attribute was open. The others say nothing about a request.
        refusals: By the group asked for, from all the traffic.
        earlier: The response that the recipe took for granted, if it had learned one.
    """

    attribute: Attribute
    wanted: Collection[str]
    observed: Observed
    steered: np.ndarray
    refusals: Mapping[str, Withheld]
    earlier: Response | None = None

    @cached_property
    def _usable(self) -> np.ndarray:
        """Where a machine has not labelled them all, images that people picked out could be any that they liked."""
        seen = self.observed.seen
        drawn = self.steered & (seen.machine != self.observed.values.index("refused"))
        labelled = drawn & (seen.best != NONE)
        return labelled if (labelled == drawn).all() else drawn & ((seen.machine != NONE) | seen.random)

    @cached_property
    def _seen(self) -> Observations:
        return self.observed.seen[self._usable]

    @property
    def images(self) -> int:
        """How many show a group."""
        return int((self._seen.best < self._seen.groups).sum())

    def labels_lacking(self, sample: int) -> int:
        """How many more blind labels it needs, to have a `sample` of so many.

        An unproven labeller's errors look just like a model that disobeys, and a correction would make up for both.
        Where it saw what was asked for in every image that no person has labelled, there is neither.
        """
        seen = self._seen
        doubted = (seen.human == NONE) & (seen.machine != seen.asked)
        return 0 if self.observed.proven or not doubted.any() else max(0, sample - int(seen.random.sum()))

    @cached_property
    def _evidence(self) -> Evidence:
        groups, seen = self.observed.groups, self._seen
        arm_of = {group.name: group.name if group.descriptor else LEAVE for group in self.attribute.groups}
        arms = list(dict.fromkeys(arm_of[group] for group in self.attribute.names if group in self.wanted))
        used = np.array([[arm_of.get(group, LEAVE) == arm for arm in arms] for group in (*groups, LEAVE)])[seen.asked]
        truth = likely_truth(seen, None, self.observed.evidence if self.observed.proven else None)
        return Evidence(groups, arms, used.astype(float), truth, used.any(axis=1))

    @cached_property
    def _images_of(self) -> dict[str, int]:
        return dict(zip(self._evidence.arms, self._evidence.used.sum(axis=0).astype(int).tolist(), strict=True))

    @cached_property
    def response(self) -> Response:
        """What each request yields, once refusals are taken off. An arm that was seldom used keeps what was known."""
        rows, known = {}, self.earlier.rows if self.earlier else {}
        for arm, row in self._evidence.response(None, 0).rows.items():
            calls = self.refusals.get(arm)
            answered = 1 - calls.refused / (calls.asked + 1) if calls else 1.0
            if self._images_of[arm] < _FEWEST_OF_AN_ARM and arm in known:
                rows[arm] = {group: known[arm].get(group, 0.0) for group in row}
            else:
                rows[arm] = {group: answered * share for group, share in row.items()}
        return Response(rows=rows)

    def correction(self, target: Target) -> dict[str, GroupCorrection]:
        """What the `response` makes of a target, for each group that it lists."""
        name, rows = self.attribute.name, self.response.rows
        mix, expected = best_mix(target, {name: self.response})
        shown = {arm: _of_those_shown(row) for arm, row in rows.items()}
        found = {}
        for group, share in target.shares[name].items():
            arm = group if self.attribute.group(group).descriptor else LEAVE
            variance = sum(
                mix[each,] ** 2 * shown[each][group] * (1 - shown[each][group]) / max(self._images_of[each], 1)
                for each in rows
            )
            found[group] = GroupCorrection(
                target=share,
                images=self._images_of.get(arm, 0),
                obeyed=shown[arm][group] if self._images_of.get(arm) else None,
                asks=mix.get((arm,), 0.0),
                expected=expected[group,],
                margin=Z * variance**0.5,
            )
        return found


def _of_those_shown(row: Shares) -> Shares:
    total = sum(row.values()) or 1
    return {group: share / total for group, share in row.items()}
