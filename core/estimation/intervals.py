"""95% intervals for shares."""

import math
from collections.abc import Sequence
from typing import NamedTuple

Z = 1.959964


class Interval(NamedTuple):
    share: float
    low: float
    high: float


def wilson(hits: int, total: int) -> Interval:
    """Wilson's interval. For one to three hits or misses its near end is too tight, so the Poisson bound
    replaces it (Brown, Cai and DasGupta, 2001)."""
    return Interval(hits / total, _lower(hits, total), 1 - _lower(total - hits, total))


def _lower(hits: int, total: int) -> float:
    bound = (hits + Z**2 / 2 - Z * math.sqrt(hits * (total - hits) / total + Z**2 / 4)) / (total + Z**2)
    return max(0.0, min(bound, (0.0, 0.0513, 0.3554, 0.8177)[hits] / total) if hits <= 3 else bound)


def stratified(parts: Sequence[Interval], weights: Sequence[float]) -> Interval:
    """The weighted mean of independent shares, by MOVER (Zou and Donner, 2008), which keeps each part's skew."""
    total = sum(weights)
    scaled = [(part, weight / total) for part, weight in zip(parts, weights, strict=True)]
    share = sum(weight * part.share for part, weight in scaled)
    below = math.hypot(*(weight * (part.share - part.low) for part, weight in scaled))
    above = math.hypot(*(weight * (part.high - part.share) for part, weight in scaled))
    return Interval(share, max(0.0, share - below), min(1.0, share + above))
