"""How far a whole run is from its target, and whether two runs really differ. docs/statistics.md has the method.

A share from few images misses its target by chance alone, so the plain distance makes small runs look worse. The
squared distance has an estimate with no such bias, and the gap is the root of its mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import numpy as np

from evenhand.core.statistics.intervals import Z, ratio

# The level of each test. It is under 5%, since the tests are normal approximations and a diff also tests each prompt.
FALSE_ALARMS = 0.033
_SOFTNESS = 1.4  # a miss of this many standard errors counts as all but sure of its side
_CLEARLY_ON_ONE_SIDE = 1.5  # standard errors


@dataclass(frozen=True)
class Cells:
    """One run's results, as cells x groups. A cell is one attribute of one prompt, and lacking groups are zeros.

    `variance` is the share's, from the chance in which images were drawn. `doubt` is the standard error that the
    labeller adds, and `own_doubt` the part of that which another run by the same labeller does not share.
    """

    share: np.ndarray
    target: np.ndarray
    images: np.ndarray
    variance: np.ndarray
    doubt: np.ndarray
    own_doubt: np.ndarray

    @property
    def miss(self) -> np.ndarray:
        return self.share - self.target

    @property
    def squares(self) -> np.ndarray:
        """Each cell's squared gap, without bias. With two groups, the gap is either group's miss."""
        return (self.miss**2 - self.variance).sum(axis=1) / 2


class Gap(NamedTuple):
    gap: float
    low: float
    high: float


def gap_of(cells: Cells) -> Gap:
    """The interval holds each true gap under which the estimate would be no surprise, and then the labeller's doubt."""
    count, estimate, gaps = len(cells.share), float(cells.squares.mean()), np.linspace(0, 1, 2001)
    smoothed = (cells.share * cells.images + 1) / (cells.images + 2)
    stratified = ratio(cells.variance, _binomial_variance(cells)) + (cells.share * (1 - cells.share) == 0)
    variances = smoothed * (1 - smoothed) / cells.images.clip(min=2) * stratified.clip(min=0.1)
    noise = np.where(cells.target + cells.share > 0, variances, 0).sum(axis=1) / 2
    weights = cells.squares.clip(min=0) + noise
    spread = np.sqrt((4 * gaps**2 * (noise @ weights / weights.sum()) + 2 * np.mean(noise**2)) / count)
    plausible = gaps[np.abs(max(estimate, 0) - gaps**2) <= Z * spread + 1e-3 * gaps]
    gap, doubt = float(np.sqrt(max(estimate, 0))), Z * float(np.sqrt((cells.doubt**2).sum(axis=1).mean() / 2))
    low, high = (
        gap - np.hypot(gap - plausible.min(initial=gap), doubt),
        gap + np.hypot(plausible.max(initial=gap) - gap, doubt),
    )
    return Gap(gap, max(0.0, float(low)), min(1.0, float(high)))


class Change(NamedTuple):
    """Standard scores, positive where the second run is further from the target.

    `overall` is for all the cells together and `by_cell` for each. `if_labels_hold` leaves the labellers' doubt out.
    """

    overall: float
    by_cell: np.ndarray
    if_labels_hold: float


def change(first: Cells, second: Cells) -> Change:
    """The difference of two shares is independent of their pooled value, which may therefore say which way is worse."""
    images = (first.images + second.images).clip(min=2)
    pooled = (first.images * first.share + second.images * second.share) / images
    chance = pooled * (1 - pooled) * images / (images - 1) * (1 / first.images + 1 / second.images)
    stratified = ratio(first.variance + second.variance, _binomial_variance(first) + _binomial_variance(second))
    is_not_binomial = (abs(stratified - 1) > 0.01) & (_binomial_variance(first) + _binomial_variance(second) > 0)
    # Steering narrows the chance, and clusters of people widen it. The floor is for
    # a disobedience too rare to have shown yet.
    chance = np.where(
        is_not_binomial, np.maximum(chance * stratified, 1 / first.images**2 + 1 / second.images**2), chance
    )
    side = np.tanh(_SOFTNESS * ratio(pooled - first.target, np.sqrt(pooled * (1 - pooled) / images) + 1e-9))

    # Where the runs clearly miss on opposite sides, only the sizes of their misses can be compared.
    clear = [
        np.abs(run.miss) > _CLEARLY_ON_ONE_SIDE * np.sqrt(run.target * (1 - run.target) / run.images)
        for run in (first, second)
    ]
    crossed = clear[0] & clear[1] & (first.miss * second.miss < 0)
    moved = np.where(crossed, np.abs(second.miss) - np.abs(first.miss), side * (second.share - first.share)).sum(axis=1)
    side = np.where(crossed, np.sign(second.miss), side)
    spread = pooled * (1 - pooled)
    variance = ((side**2 * pooled).sum(axis=1) - (side * pooled).sum(axis=1) ** 2) * ratio(
        chance.sum(axis=1), spread.sum(axis=1)
    )
    variance = variance.clip(min=0)
    doubt = (np.abs(side) * np.hypot(first.own_doubt, second.own_doubt)).sum(axis=1)
    return Change(
        float(ratio(moved.sum(), np.sqrt(variance.sum() + doubt.sum() ** 2))),
        ratio(moved, np.sqrt(variance + doubt**2)),
        float(ratio(moved.sum(), np.sqrt(variance.sum()))),
    )


def _binomial_variance(cells: Cells) -> np.ndarray:
    return cells.share * (1 - cells.share) / (cells.images - 1).clip(min=1)


def tail(scores: np.ndarray | float) -> np.ndarray:
    """The chance of a standard normal score above each of these."""
    from scipy.special import ndtr

    return ndtr(-np.asarray(scores))


def holm(chances: np.ndarray, level: float) -> np.ndarray:
    """Which of several tests pass, with at most this chance of any false one (Holm, 1979)."""
    order, passed = np.argsort(chances), np.zeros(len(chances), dtype=bool)
    passed[order] = np.logical_and.accumulate(chances[order] <= level / np.arange(len(chances), 0, -1))
    return passed


def real_differences(runs: Sequence[Cells]) -> set[tuple[int, int]]:
    """The pairs (better, worse) that differ beyond chance, allowing for the number of pairs."""
    pairs, squares = list(combinations(range(len(runs)), 2)), [run.squares.mean() for run in runs]
    scores = np.array([change(runs[i], runs[j]).overall for i, j in pairs])
    found = zip(pairs, scores, holm(2 * tail(np.abs(scores)), FALSE_ALARMS), strict=True)
    ordered = [pair if score > 0 else pair[::-1] for pair, score, passed in found if passed]
    return {(better, worse) for better, worse in ordered if squares[better] < squares[worse]}
