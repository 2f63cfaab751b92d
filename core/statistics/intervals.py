"""95% intervals for shares that were counted. Every function takes arrays, and counts may be fractional."""

from typing import NamedTuple

import numpy as np

Z = 1.959964  # the 97.5th percentile of the standard normal distribution
# With these, each end of a repeated interval is wrong at any of its looks with a chance of at most 4.6%. The tests
# compute that exactly.
_LEVEL_AT_FIRST_LOOK, _LEVEL_DECAY = 0.011, 0.4
# For k hits from 1 to 3, the one-sided 95% lower bound of a Poisson mean: half the 5th percentile of chi-squared with
# 2k degrees of freedom. The last entry is above Wilson's bound, so that fractional counts pass smoothly to that.
_FEW_HITS = (0, 1, 2, 3, 4)
_POISSON_BOUND = (0.0, 0.0513, 0.3554, 0.8177, 1.6)


class Intervals(NamedTuple):
    share: np.ndarray
    low: np.ndarray
    high: np.ndarray


def wilson(hits: np.ndarray, total: np.ndarray, anytime: bool = False) -> Intervals:
    """Wilson's interval. With a total of 0 it runs from 0 to 1.

    With `anytime`, a wider one that holds at every look at once, and so also where drawing stopped because of it.
    """
    misses, bound = np.maximum(total - hits, 0), _lower_bound_at_any_time if anytime else _lower_bound
    return Intervals(ratio(hits, total), bound(hits, total), 1 - bound(misses, total))


def _lower_bound_at_any_time(hits: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Clopper and Pearson's bound, at a level that allows for every look of `stopping.next_look`.

    These are repeated confidence intervals (Jennison and Turnbull, 1989). The level falls as the total grows, so that
    its sum over all the looks is finite, and most of it is spent where most prompts stop.
    """
    from scipy.special import betaincinv

    level = _LEVEL_AT_FIRST_LOOK * (8 / np.maximum(total, 8)) ** _LEVEL_DECAY
    bound = betaincinv(np.maximum(hits, 1e-3), np.maximum(total - hits, 0) + 1, level)
    return np.where(hits > 1e-3, bound, 0.0)


def _lower_bound(hits: np.ndarray, total: np.ndarray) -> np.ndarray:
    spread = np.sqrt(ratio(hits * np.maximum(total - hits, 0), total) + Z**2 / 4)
    bound = (hits + Z**2 / 2 - Z * spread) / (total + Z**2)
    # For one to three hits Wilson's bound is too tight, so Poisson's replaces it (Brown, Cai and DasGupta, 2001).
    poisson = ratio(np.interp(hits, _FEW_HITS, _POISSON_BOUND), total)
    return np.where(hits < _FEW_HITS[-1], np.minimum(bound, poisson), bound).clip(min=0)


def stratified(hits: np.ndarray, totals: np.ndarray, anytime: bool = False) -> Intervals:
    """The share over strata of fixed sizes, which lie along the first axis.

    The strata's Wilson intervals are combined by MOVER (Zou and Donner, 2008), which keeps each one's skew.
    """
    strata, weights = wilson(hits, totals, anytime), ratio(totals, totals.sum(axis=0))
    share = ratio(hits.sum(axis=0), totals.sum(axis=0))
    below = np.linalg.norm(weights * (strata.share - strata.low), axis=0)
    above = np.linalg.norm(weights * (strata.high - strata.share), axis=0)
    return Intervals(share, (share - below).clip(min=0), (share + above).clip(max=1))


def ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """`part / whole`, and 0 where the whole is 0."""
    return part / np.where(whole > 0, whole, np.inf)
