"""Judge intervals against targets, and say what would settle an open verdict."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from evenhand.core.record import Record
from evenhand.core.statistics.error_rates import error_rates
from evenhand.core.statistics.intervals import Intervals
from evenhand.core.statistics.shares import estimate, with_errors
from evenhand.core.statistics.tally import Tally

Verdict = Literal["on_target", "off_target", "not_applicable", "not_enough_data"]
DEFAULT_TOLERANCE = 0.05
_ABSENT_PART, _ABSENT_SHARE = 0.25, 0.04
_MOST_GROWTH = 2000.0  # a verdict that needs more than this many times its images is said never to settle
# The search halves the range of growth so many times, and tries numbers of labels that rise by this factor.
_BISECTIONS, _LABEL_STEP = 9, 1.15
_MANY_PROMPTS, _ROUGH_BISECTIONS, _ROUGH_LABEL_STEP = 200, 5, 1.7


class Needed(Record):
    """About how many more images and blind labels of a prompt would settle its verdict, if the shares stay."""

    images: int
    labels: int


def absent_below(wanted: np.ndarray) -> np.ndarray:
    """The share under which a group is all but absent, whatever the tolerance: a quarter of its target, up to 4%."""
    return np.minimum(_ABSENT_PART * wanted, _ABSENT_SHARE)


def judge(intervals: Intervals, wanted: np.ndarray, tolerance: float, hidden: np.ndarray | float = 0.0) -> np.ndarray:
    """Each prompt's verdict. `wanted` is prompts x groups; NaN, there or in an interval, gives no verdict.

    `hidden` is the part of each prompt's images that are excluded and could be of any group. A verdict must hold
    whichever they are.
    """
    hidden = np.asarray(hidden)[..., None]
    low, high = intervals.low * (1 - hidden), intervals.high * (1 - hidden) + hidden
    least, most = wanted - tolerance - 1e-9, wanted + tolerance + 1e-9
    # Hidden images do not excuse an absence: a group that only they could show is still not seen.
    absent = (intervals.share < absent_below(wanted)) & (intervals.high < wanted / 2) & (hidden < 0.5)
    off = ((low > most) | (high < least) | absent).any(axis=-1)
    on = ((low >= np.maximum(least, absent_below(wanted))) & (high <= most)).all(axis=-1)
    return np.select([off, on], ["off_target", "on_target"], "not_enough_data")


@dataclass
class Forecast:
    """What would settle the open verdicts, found by judging the run again with more images and labels like its own.

    Every try judges all the prompts. So those with equal counts are judged once, and where many are left, the search
    takes rougher steps, which round upwards.
    """

    tally: Tally
    record: np.ndarray | None
    wanted: np.ndarray
    tolerance: float
    hidden: np.ndarray | float = 0.0

    def needed(self, is_open: np.ndarray) -> list[Needed | None]:
        """None for a prompt that is not open, or that nothing would settle: it is at the edge, or hides too much.

        Labels alone come first. Failing that, images alone, unless labels as well would save over half of them.
        """
        if not is_open.any():
            return [None] * self.tally.prompts
        hidden = np.broadcast_to(self.hidden, len(is_open))
        merged, kept, place = self.tally.merged(np.c_[self.wanted, is_open, hidden])
        found = replace(self, tally=merged, wanted=self.wanted[kept], hidden=hidden[kept])._needed(is_open[kept])
        return [found[i] for i in place]

    def _needed(self, is_open: np.ndarray) -> list[Needed | None]:
        tally = self.tally
        if_labelled = self._growth(tally.sampled(1, self._answers), is_open)
        as_it_is = self._growth(tally, is_open & (if_labelled > 1))
        growth = np.where(if_labelled == 1, 1, np.minimum(as_it_is, 2 * if_labelled))
        possible = is_open & np.isfinite(growth)
        growth = np.where(possible, growth, 1)
        further = self._labels_to_give(tally.grown(growth), possible & (growth != as_it_is))

        images, blind = map(tally.per_prompt, (tally.images, tally.blind.sum(axis=1)))
        more_images, more_labels = np.ceil(images * (growth - 1)), np.ceil(blind * (growth - 1) + further - 1e-9)
        return [
            Needed(images=int(more_images[i]), labels=int(more_labels[i])) if possible[i] else None
            for i in range(tally.prompts)
        ]

    @cached_property
    def _answers(self) -> np.ndarray:
        """How people are expected to label each cell."""
        return with_errors(self.tally, error_rates(self.tally, self.record).forecast)

    def _settled(self, tally: Tally) -> np.ndarray:
        return judge(estimate(tally, self.record), self.wanted, self.tolerance, self.hidden) != "not_enough_data"

    def _growth(self, tally: Tally, chosen: np.ndarray) -> np.ndarray:
        """How many times its images each chosen prompt needs. Infinite for the others, and where none would do."""
        if not chosen.any():
            return np.full(tally.prompts, np.inf)
        bisections = _ROUGH_BISECTIONS if tally.prompts > _MANY_PROMPTS else _BISECTIONS
        return _least_factor(lambda factors: self._settled(tally.grown(factors)), chosen, bisections)

    def _labels_to_give(self, tally: Tally, chosen: np.ndarray) -> np.ndarray:
        """How many of its unlabelled images each chosen prompt needs, as the whole run is labelled blind."""
        rest, waiting = tally.per_prompt(tally.rest), chosen.copy()
        found, most = rest * chosen, rest[chosen].max(initial=1)
        labels = 1
        while waiting.any() and labels < most:
            sampled = tally.sampled(labels / most, self._answers)
            settled = waiting & self._settled(sampled)
            found[settled], waiting = (rest - sampled.per_prompt(sampled.rest))[settled], waiting & ~settled
            labels = math.ceil(labels * (_ROUGH_LABEL_STEP if tally.prompts > _MANY_PROMPTS else _LABEL_STEP))
        return found


def _least_factor(is_enough: Callable[[np.ndarray], np.ndarray], chosen: np.ndarray, bisections: int) -> np.ndarray:
    """By bisection on a log scale, for all the prompts at once."""
    low, high = np.ones(len(chosen)), np.where(chosen, _MOST_GROWTH, 1)
    at_once = is_enough(low)
    if at_once[chosen].all():
        return np.where(chosen, 1, np.inf)
    at_all = is_enough(high)
    for _ in range(bisections):
        middle = np.sqrt(low * high)
        enough = is_enough(middle)
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.select([~chosen, at_once, at_all], [np.inf, 1, high], np.inf)
