"""Test many scores at once for a difference between two sides, within strata."""

from typing import NamedTuple

import numpy as np

from evenhand.core.statistics.intervals import ratio
from evenhand.core.statistics.tally import sum_by

FALSE_DISCOVERIES = 0.04  # under 5%, since the test is an approximation
_FEWEST_COMPARED = 2.5  # as much as five images against five


class Contrast(NamedTuple):
    """For each column, the first side less the other: its `effect` in standard deviations, and the two-sided `chance`.

    `inside` and `outside` are the parts of each side that show it, with the strata weighted alike on both.
    """

    effect: np.ndarray
    chance: np.ndarray
    inside: np.ndarray
    outside: np.ndarray


def contrast(scores: np.ndarray, shown: np.ndarray, side: np.ndarray, strata: np.ndarray) -> Contrast | None:
    """The chance is that of shuffling the sides within each stratum, so what differs between strata never counts.

    None if too few strata have both sides.
    """
    strata = np.unique(strata, return_inverse=True)[1]
    count, size = strata.max(initial=-1) + 1, np.bincount(strata).astype(float)
    part = ratio(sum_by(strata, side.astype(float), count), size)
    weights = size * part * (1 - part)
    if weights.sum() < _FEWEST_COMPARED:
        return None
    centred = scores - (sum_by(strata, scores, count) / size[:, None])[strata]
    spread = np.sqrt(np.square(centred[weights[strata] > 0]).sum(axis=0) / (size - 1)[weights > 0].sum())
    leaning = side - part[strata]

    # The exact second and third moments of the statistic under shuffling, from those of sampling without replacement.
    squares = np.square(centred)
    variance = ratio(weights, size - 1)[strata] @ squares
    third = ratio(weights * size * (1 - 2 * part), (size - 1) * (size - 2))[strata] @ (squares * centred)
    standard, skew = ratio(leaning @ centred, np.sqrt(variance)), ratio(third, variance**1.5)
    chance = 2 * _upper_tail(np.abs(standard), skew * np.sign(standard))
    inside, outside = ((np.abs(leaning) * own) @ shown / weights.sum() for own in (side, ~side))
    return Contrast(ratio(leaning @ centred / weights.sum(), spread), chance.clip(max=1), inside, outside)


def _upper_tail(standard: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """By Pearson's type III distribution (Mielke, 1984), and never less than by the normal one.

    A small group's mean of a rare thing is very skewed, and the normal tail would make one odd image a finding.
    """
    from scipy.special import gammaincc

    shape = 4 / np.square(skew.clip(min=1e-3))
    return gammaincc(shape, shape + standard * np.sqrt(shape))


def adjusted(chances: np.ndarray) -> np.ndarray:
    """The least false discovery rate at which each would be reported (Benjamini and Hochberg, 1995)."""
    from scipy.stats import false_discovery_control

    return false_discovery_control(chances.ravel()).reshape(chances.shape)
