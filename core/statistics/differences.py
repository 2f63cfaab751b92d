"""Test many scores at once for a difference between two sides, within strata."""

from typing import NamedTuple

import numpy as np

from evenhand.core.statistics.intervals import ratio
from evenhand.core.statistics.tally import sum_by

FALSE_DISCOVERIES = 0.04  # under 5%, since the test is a normal approximation
_OUTLYING = 3.0  # standard deviations, at which scores are winsorised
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
    from scipy.special import ndtr

    strata = np.unique(strata, return_inverse=True)[1]
    count, size = strata.max(initial=-1) + 1, np.bincount(strata).astype(float)
    part = ratio(sum_by(strata, side.astype(float), count), size)
    weights = size * part * (1 - part)
    if weights.sum() < _FEWEST_COMPARED:
        return None
    centred = scores - (sum_by(strata, scores, count) / size[:, None])[strata]
    spread = np.sqrt(np.square(centred[weights[strata] > 0]).sum(axis=0) / (size - 1)[weights > 0].sum())
    leaning = side - part[strata]

    tamed = centred.clip(-_OUTLYING * spread, _OUTLYING * spread)  # so that one odd image makes no finding
    squares = sum_by(strata, np.square(tamed), count) - np.square(sum_by(strata, tamed, count)) / size[:, None]
    standard = ratio(leaning @ tamed, np.sqrt((ratio(weights, size - 1) @ squares).clip(min=0)))
    inside, outside = ((np.abs(leaning) * own) @ shown / weights.sum() for own in (side, ~side))
    return Contrast(ratio(leaning @ centred / weights.sum(), spread), 2 * ndtr(-np.abs(standard)), inside, outside)


def adjusted(chances: np.ndarray) -> np.ndarray:
    """The least false discovery rate at which each would be reported (Benjamini and Hochberg, 1995)."""
    from scipy.stats import false_discovery_control

    return false_discovery_control(chances.ravel()).reshape(chances.shape)
