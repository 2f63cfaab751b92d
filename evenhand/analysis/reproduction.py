"""The tables of a reproduction, and the estimates in them: a share, a change in one, and shares pooled over runs."""

from collections.abc import Sequence
from functools import reduce
from math import hypot
from operator import add
from typing import Literal

import numpy as np

from evenhand.analysis.results import AttributeResult, GroupResult
from evenhand.analysis.run_data import Observed
from evenhand.core.record import Record
from evenhand.core.statistics.observations import NONE
from evenhand.core.statistics.shares import estimate
from evenhand.core.statistics.tally import Tally

# How a row's values, which are all parts of 1, are written: 98.2%, 0.08, +0.87, +3.1 and 3.1.
Unit = Literal["percent", "share", "change", "points", "distance"]


class Estimate(Record):
    """A `value` with its 95% interval, if it has one. It rests on so many `images`, and not on the `excluded`."""

    value: float
    low: float | None = None
    high: float | None = None
    images: int | None = None
    excluded: int = 0

    @property
    def margins(self) -> tuple[float, float]:
        """How far its interval reaches below and above it."""
        return (0, 0) if self.low is None or self.high is None else (self.value - self.low, self.high - self.value)


class Row(Record):
    """One row, which is `published` in the paper or measured here. `lacks` says why any `cells` are missing."""

    name: str
    unit: Unit
    cells: dict[str, Estimate] = {}
    published: bool = False
    lacks: str | None = None


class Exhibit(Record):
    """One of a paper's tables, or the values in one of its figures. Its rows' cells are by the names in `columns`."""

    name: str
    title: str
    columns: list[str]
    rows: list[Row]
    caption: str = ""


def share_in(result: AttributeResult, group: str) -> Estimate | None:
    """A group's share in one prompt's images, as its report has it. None if no image shows a group."""
    found = result.groups[group]
    if found.perceived is None:
        return None
    excluded = sum(result.excluded.values())
    return Estimate(value=found.perceived, low=found.low, high=found.high, images=result.counted, excluded=excluded)


def miss_of(group: GroupResult, target: float) -> Estimate | None:
    """A group's share less its target."""
    if group.perceived is None or group.low is None or group.high is None:
        return None
    return Estimate(value=group.perceived - target, low=group.low - target, high=group.high - target)


def change(before: Estimate, after: Estimate) -> Estimate:
    """The later share less the earlier, with their intervals combined by MOVER (Newcombe, 1998).

    It takes the two as independent. Images of one seed tend to be alike, which makes the interval wider than need be.
    """
    value, (down_before, up_before), (down, up) = after.value - before.value, before.margins, after.margins
    ends = {"low": value - hypot(down, up_before), "high": value + hypot(up, down_before)}
    return after.model_copy(update={"value": value, **ends})


def success_rates(runs: Sequence[Observed], chosen: Sequence[np.ndarray] | None = None) -> dict[str, Estimate]:
    """By the group asked for, the share of the images that show it, over all the runs or their `chosen` images.

    It is the estimator of every report, so its intervals include the labeller's errors, and blind labels correct it.
    """
    if not runs:
        return {}
    groups, seen = runs[0].groups, reduce(add, (run.seen for run in runs))
    counts = (seen.asked != NONE) & (True if chosen is None else np.concatenate(chosen))
    # The images that do not count are one more question, so that their blind labels still measure the labeller.
    question = np.where(counts, seen.asked, len(groups))
    drawn = seen.machine < runs[0].values.index("blocked")
    has_one_record = all(np.array_equal(np.asarray(run.evidence), np.asarray(runs[0].evidence)) for run in runs)
    tally = Tally.of(seen[drawn], question[drawn], len(groups) + 1)
    share, low, high = (each.diagonal() for each in estimate(tally, runs[0].evidence if has_one_record else None))
    shows_a_group = np.concatenate([run.shows_a_group for run in runs])
    shown, excluded = (np.bincount(question[own], minlength=len(groups)) for own in (shows_a_group, ~shows_a_group))
    return {
        group: Estimate(value=share[i], low=low[i], high=high[i], images=shown[i], excluded=excluded[i])
        for i, group in enumerate(groups)
        if shown[i] and not np.isnan(share[i])
    }


def overall(parts: Sequence[Estimate]) -> Estimate:
    """The mean of shares, weighted by their images. The margins add up in full, since one labeller errs in them all."""
    images = [part.images or 0 for part in parts]
    value, down, up = np.average([(part.value, *part.margins) for part in parts], axis=0, weights=images)
    excluded = sum(part.excluded for part in parts)
    return Estimate(value=value, low=value - down, high=value + up, images=sum(images), excluded=excluded)
