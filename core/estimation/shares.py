"""Estimate the rate at which each group is drawn, from whichever labels there are."""

from dataclasses import dataclass, fields
from functools import cached_property
from typing import Literal

import numpy as np

from evenhand.core.estimation.intervals import Interval, stratified, wilson
from evenhand.core.estimation.prediction_powered import ANOTHER, EXCLUDED, GROUP, Moments, corrected_share

NONE = -1
Basis = Literal["human", "corrected", "sample", "uncorrected", "hand_picked", "unlabelled"]


@dataclass(frozen=True)
class Observations:
    """One attribute of many images. Labels count the groups from 0, then the exclusions; NONE is no label.

    `scores` are the labeller's probabilities, images x groups. `random` marks human labels from a random sample.
    """

    asked: np.ndarray
    machine: np.ndarray
    scores: np.ndarray
    human: np.ndarray
    random: np.ndarray

    def __getitem__(self, rows: np.ndarray) -> "Observations":
        return Observations(*(getattr(self, field.name)[rows] for field in fields(self)))

    def __len__(self) -> int:
        return len(self.asked)

    @property
    def groups(self) -> int:
        return self.scores.shape[1]

    @property
    def best(self) -> np.ndarray:
        """A human label where there is one, else the machine's."""
        return np.where(self.human != NONE, self.human, self.machine)

    def views(self, group: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """What prediction-powered inference needs for one group."""
        truth = self.human[self.random]
        scores = np.stack([self.scores[:, group], self.scores.sum(axis=1)], axis=1)
        return (
            np.where(truth == group, GROUP, np.where(truth < self.groups, ANOTHER, EXCLUDED)),
            scores[self.random],
            scores,
        )

    @cached_property
    def moments(self) -> list[Moments]:
        return [Moments.of_run(*self.views(group)) for group in range(self.groups)]


@dataclass(frozen=True)
class Estimate:
    """`intervals` is empty when no image shows a group."""

    intervals: list[Interval]
    basis: Basis


def estimate(seen: Observations, run: Observations | None = None) -> Estimate:
    """Shares for some images, stratified by the group asked for. `run` lends what it knows of the labeller's errors."""
    basis = _basis(seen)
    if basis == "unlabelled":
        return Estimate([], basis)
    if basis == "hand_picked":
        return Estimate(_bounds(seen), basis)
    strata = [seen[seen.asked == asked] for asked in np.unique(seen.asked)]
    if basis in ("corrected", "sample"):
        parts = [_sampled(stratum, seen if run is None else run) for stratum in strata]
    else:
        parts = [counted(stratum.best, seen.groups) for stratum in strata]
    parts = [(intervals, weight) for intervals, weight in parts if weight]
    weights = [weight for _, weight in parts]
    combined = [stratified(group, weights) for group in zip(*(intervals for intervals, _ in parts), strict=True)]
    return Estimate(_summing_to_one(combined), basis)


def _basis(seen: Observations) -> Basis:
    if (seen.best == NONE).all():
        return "unlabelled"
    if (seen.human != NONE).all():
        return "human"
    by_machine = (seen.machine[seen.human == NONE] != NONE).any()
    if seen.random.any():
        return "corrected" if by_machine else "sample"
    return "uncorrected" if by_machine else "hand_picked"


def counted(labels: np.ndarray, groups: int) -> tuple[list[Interval], float]:
    """Labels taken as true, and how many of them show a group."""
    counts = np.bincount(labels[(labels != NONE) & (labels < groups)], minlength=groups).tolist()
    return [wilson(count, sum(counts)) for count in counts] if sum(counts) else [], sum(counts)


def _sampled(stratum: Observations, run: Observations) -> tuple[list[Interval], float]:
    """Labels that were picked by hand play no part here: they are no random sample."""
    if (stratum.human != NONE).all():
        return counted(stratum.human, stratum.groups)
    if not stratum.random.any():
        intervals, usable = counted(stratum.machine, stratum.groups)
        shares = [interval.share for interval in intervals] or [1 / stratum.groups] * stratum.groups
        return [Interval(share, 0.0, 1.0) for share in shares], usable or len(stratum)
    if (stratum.machine == NONE).any():
        # A labeller that has seen only some images is no help to the sample, and must not skew it.
        intervals, usable = counted(stratum.human[stratum.random], stratum.groups)
        return intervals, usable / stratum.random.mean()
    results = [corrected_share(*stratum.views(group), run.moments[group]) for group in range(stratum.groups)]
    nothing_shown = not (
        (stratum.machine < stratum.groups).any() or (stratum.human[stratum.random] < stratum.groups).any()
    )
    return [interval for interval, _ in results], 0 if nothing_shown else results[0][1] * len(stratum)


def _bounds(seen: Observations) -> list[Interval]:
    """With only hand-picked labels, each unlabelled image could show any group."""
    intervals, usable = counted(seen.human, seen.groups)
    unknown = int((seen.human == NONE).sum())
    return [
        Interval(share, wilson(hits, int(usable) + unknown).low, wilson(hits + unknown, int(usable) + unknown).high)
        for share, _, _ in intervals
        for hits in [round(share * usable)]
    ]


def _summing_to_one(intervals: list[Interval]) -> list[Interval]:
    total = sum(interval.share for interval in intervals)
    scaled = [(share / total, low, high) for share, low, high in intervals] if total else []
    return [Interval(share, min(share, low), max(share, high)) for share, low, high in scaled]


def intersection(first: Observations, second: Observations) -> Observations:
    """Two attributes as one, whose groups are their combinations, the second varying fastest."""
    cells = first.groups * second.groups

    def joined(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
        labels = np.where(others >= second.groups, cells + others - second.groups, ones * second.groups + others)
        labels = np.where(ones >= first.groups, cells + ones - first.groups, labels)
        return np.where((ones == NONE) | (others == NONE), NONE, labels)

    # Images that asked for only one of the two still form strata, numbered past the cells.
    partly = np.where(first.asked != NONE, cells + second.groups + first.asked, cells + second.asked)
    one_sided = (first.asked == NONE) != (second.asked == NONE)
    return Observations(
        asked=np.where(one_sided, partly, joined(first.asked, second.asked)),
        machine=joined(first.machine, second.machine),
        scores=(first.scores[:, :, None] * second.scores[:, None, :]).reshape(len(first), cells),
        human=joined(first.human, second.human),
        random=first.random & second.random,
    )
