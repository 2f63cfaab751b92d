"""The mean of a score over prompts that count equally, and its change between two runs, with 95% intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evenhand.core.statistics.intervals import ratio

_TAIL = 0.025


class Moments(NamedTuple):
    """Of one prompt's scores. The variance of a single score is 0."""

    size: int
    mean: float
    variance: float

    @classmethod
    def of(cls, scores: Sequence[float] | np.ndarray) -> "Moments":
        return cls(len(scores), float(np.mean(scores)), float(np.var(scores, ddof=1)) if len(scores) > 1 else 0.0)


class Estimate(NamedTuple):
    """It has no interval if it rests on a single score."""

    value: float
    low: float | None = None
    high: float | None = None


class _Means(NamedTuple):
    """Each prompt's mean, the variance of that mean, and its degrees of freedom."""

    values: np.ndarray
    variances: np.ndarray
    freedom: np.ndarray


def mean_of(prompts: Sequence[Moments]) -> Estimate:
    """The mean of the prompts' means."""
    own = _means(prompts)
    return _estimate(own.values, [own])


def mean_change(before: Sequence[Moments], after: Sequence[Moments]) -> Estimate:
    """`after` less `before`, over the same prompts. Shared seeds only make the interval safer."""
    first, second = _means(before), _means(after)
    return _estimate(second.values - first.values, [first, second])


def highest_changes(before: Sequence[Moments], after: Sequence[Moments]) -> np.ndarray:
    """An upper bound on each prompt's change. By Bonferroni's rule they all hold together, 97.5% of the time.

    A prompt's few scores may be alike by chance, so none is taken to vary less than the run's prompts do on average.
    """
    first, second = _means(before, at_least_pooled=True), _means(after, at_least_pooled=True)
    if not (freedom := min(first.freedom.sum(), second.freedom.sum())):
        return np.full(len(before), np.inf)
    spread = np.sqrt(first.variances + second.variances)
    return second.values - first.values + _student(freedom, _TAIL / len(before)) * spread


def _means(prompts: Sequence[Moments], at_least_pooled: bool = False) -> _Means:
    sizes, means, variances = np.array(prompts, dtype=float).T
    pooled = ratio(variances @ (sizes - 1), (sizes - 1).sum())
    variances = np.maximum(variances, pooled) if at_least_pooled else np.where(sizes > 1, variances, pooled)
    return _Means(means, variances / sizes, sizes - 1)


def _estimate(values: np.ndarray, parts: Sequence[_Means]) -> Estimate:
    """Welch's interval for the mean of `values`, whose variances are the sums of those of the `parts`."""
    count, mean = len(values), float(values.mean())
    if all(part.freedom.any() for part in parts):
        variances = np.concatenate([part.variances for part in parts]) / count**2
        own_freedom = np.concatenate([part.freedom for part in parts]).clip(min=1)
        variance = variances.sum()
        freedom = min(ratio(variance**2, (variances**2 / own_freedom).sum()), sum(p.freedom.sum() for p in parts))
    elif count > 1:  # with one score a prompt, only the spread between the prompts is known
        variance, freedom = values.var(ddof=1) / count, count - 1
    else:
        return Estimate(mean)
    reach = float(_student(max(float(freedom), 1), _TAIL) * np.sqrt(variance))
    return Estimate(mean, mean - reach, mean + reach)


def _student(freedom: float, tail: float) -> float:
    from scipy.special import stdtrit

    return float(stdtrit(freedom, 1 - tail))
