"""Split whole images among groups.

Counts are rounded at random, so that over many small batches a small group still gets its share, and
in balance, so that each batch is within one image of its quota for every cell and, with up to two
attributes, for every group.
"""

from collections.abc import Hashable, Mapping
from typing import TypeVar

import numpy as np

C = TypeVar("C", bound=tuple[Hashable, ...])
_EPSILON = 1e-9


def allocate(shares: Mapping[C, float], size: int, rng: np.random.Generator, batches: int = 1) -> list[list[C]]:
    """Batches of `size` cells each, in random order. The batches together meet the quota too."""
    cells = list(shares)
    weights = np.array(list(shares.values()))
    margins = _margins(cells)
    left = _round(weights / weights.sum() * size * batches, margins, rng)
    result = []
    for remaining in range(batches, 0, -1):
        counts = _round(left / remaining, margins, rng)
        left -= counts
        result.append([cells[i] for i in rng.permutation(np.repeat(np.arange(len(cells)), counts))])
    return result


def _margins(cells: list[C]) -> list[np.ndarray]:
    """For each attribute, a matrix that sums cells into its groups."""
    return [
        np.array([[value == group for value in column] for group in dict.fromkeys(column)], dtype=float)
        for column in zip(*cells, strict=True)
    ]


def _round(exact: np.ndarray, margins: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """The cube method (Deville and Tillé, 2004): a fair random walk that keeps whole margins whole."""
    values = exact.astype(float)
    while (free := _fractional(values)).any():
        sums = np.vstack([np.ones((1, len(values))), *margins])
        totals = sums @ values
        move = _move_within(sums[~_fractional(totals)][:, free], rng)
        if move is None:
            margins = margins[:-1]
            if len(sums) == 1:
                break
            continue
        step = np.zeros_like(values)
        step[free] = move
        levels, slopes = np.r_[values, totals], np.r_[step, sums @ step]
        up, down = _room(levels, slopes), _room(levels, -slopes)
        values += step * (up if rng.random() < down / (up + down) else -down)
    return values.round().astype(int)


def _fractional(values: np.ndarray) -> np.ndarray:
    return np.abs(values - values.round()) > _EPSILON * 100


def _move_within(constraints: np.ndarray, rng: np.random.Generator) -> np.ndarray | None:
    move = rng.normal(size=constraints.shape[1])
    if len(constraints):
        move -= np.linalg.lstsq(constraints, constraints @ move, rcond=_EPSILON)[0]
    return move / np.linalg.norm(move) if np.linalg.norm(move) > _EPSILON else None


def _room(levels: np.ndarray, slopes: np.ndarray) -> float:
    """How far the walk can go before some count or margin becomes whole."""
    moving = _fractional(levels) & (np.abs(slopes) > _EPSILON)
    levels, slopes = levels[moving], slopes[moving]
    return float(((np.where(slopes > 0, np.ceil(levels), np.floor(levels)) - levels) / slopes).min())
