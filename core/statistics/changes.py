"""Whether one run is further from its target than another, on one attribute. docs/statistics.md has the method."""

from dataclasses import dataclass, replace
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from evenhand.core.record import Record
from evenhand.core.statistics.cells import Cells
from evenhand.core.statistics.gaps import (
    Bounds,
    Scenario,
    Squares,
    extreme_hidings,
    limits,
    plausible_gaps,
    spread_around,
)
from evenhand.core.statistics.intervals import Z, ratio
from evenhand.core.statistics.verdicts import absent_below

# The chances of a false alarm from the gap, and from each of the four other tests. They add up to under 5%.
_ALARMS_BY_THE_GAP, _ALARMS_BY_ANOTHER_TEST = 0.025, 0.004
_FALSE_PASSES = 0.045
# The two runs' scores together stay within this. It is above 1.645 since an earlier gap near 0 cannot err downwards.
_SCORE_TO_PASS = 2.24
_FALSE_NAMES = 0.05  # the chance that any prompt is wrongly listed as having moved
_ANGLES = np.linspace(0, np.pi / 2, 17)
_NEAR_THE_MARGIN = 0.06
_FEW_HIDDEN = 0.02  # of the images. Up to it, the two extremes stand for every way that they could fall
_COST_OF_STOPPING = 2.5  # taken off a squared score, for each run that stopped early
_TOO_MANY_EXCLUDED = 1 / 3
# An unchanged model passes at least nine times in ten if its bound is expected at this part of the margin.
_ROOM_TO_PASS = 0.64
_FEWEST_IMAGES, _MOST_IMAGES, _BISECTIONS, _LEAST_GROWTH = 8, 100_000, 8, 1.5


class Change(Record):
    """The later gap less the earlier. It lies above `low`, and below `high`, each with at least 95% confidence."""

    change: float
    low: float
    high: float


class Moves(NamedTuple):
    """Marks on the prompts whose gaps changed beyond chance, and the group of each that moved the most."""

    worse: np.ndarray
    better: np.ndarray
    group: np.ndarray


@dataclass(frozen=True)
class Pair:
    """Two runs of the same prompts, under the same targets.

    Attributes:
        margin: The worsening that must be ruled out.
        tests: How many such pairs are tested together. They share the chance of a false alarm.
    """

    before: Cells
    after: Cells
    margin: float
    tests: int = 1

    @cached_property
    def as_labelled(self) -> Change:
        """The change if the labels are right, and the excluded images like the others."""
        change, low, high = self._difference(Scenario())
        return Change(change=change, low=low, high=high)

    @cached_property
    def if_corrected(self) -> Change:
        """The change whatever the labeller's errors."""
        if self.before.unmeasured or self.after.unmeasured:
            return Change(change=self.as_labelled.change, low=-self._largest, high=self._largest)
        has_errors = self.before.errors or self.after.errors
        return self._also(self.as_labelled, [Scenario(in_full=True)] if has_errors else [])

    @cached_property
    def change(self) -> Change:
        """The change whatever the labeller's errors, and whichever group the excluded images of both runs hide."""
        hidings = extreme_hidings(self.before, self.after)
        if any(np.sum(run.hidden) > _FEW_HIDDEN * run.images.sum() for run in (self.before, self.after)):
            target = self.after.target
            hidings += [np.broadcast_to(group, target.shape) for group in np.eye(target.shape[1])[target.any(axis=0)]]
        return self._also(self.if_corrected, [Scenario(True, hiding) for hiding in hidings])

    @property
    def surely_grew(self) -> bool:
        return self.as_labelled.low > 0 and self.change.low > 0  # the first is quicker, and the second implies it

    @property
    def is_worse(self) -> bool:
        """Whether the gap surely grew, and not by clearly less than the margin."""
        return self.surely_grew and self._shows_worsening(self.change)

    def _shows_worsening(self, found: Change) -> bool:
        near = self.margin - min(self.margin / 2, _NEAR_THE_MARGIN)
        return found.low > 0 and (found.high >= self.margin or found.change > near)

    @property
    def _largest(self) -> float:
        return float(np.sqrt(self.after.most.mean()))

    def _also(self, found: Change, scenarios: list[Scenario]) -> Change:
        """Widen a change to span these scenarios too, each with the doubt about the labeller's errors."""
        others = [self._difference(scenario).widened(*self._labeller_doubt) for scenario in scenarios]
        low, high = min([found.low, *(each.low for each in others)]), max([found.high, *(each.high for each in others)])
        return Change(change=found.change, low=max(low, -self._largest), high=min(high, self._largest))

    @cached_property
    def _labeller_doubt(self) -> tuple[float, float]:
        return spread_around(plausible_gaps(self.after) - plausible_gaps(self.before), _FALSE_PASSES)

    def _difference(self, scenario: Scenario) -> Bounds:
        """The least and the most that the gaps can differ while both runs' scores together stay within a limit.

        Adding their margins in squares would pass too often where the earlier gap is near 0, and cannot be less.
        """
        scores = np.outer([_score(_ALARMS_BY_THE_GAP / self.tests), _SCORE_TO_PASS], np.sin(_ANGLES))
        old, new = limits(self.before, scenario, scores[:, ::-1]), limits(self.after, scenario, scores)
        return Bounds(
            new.estimate - old.estimate, np.min(new.low - old.high, axis=1)[0], np.max(new.high - old.low, axis=1)[1]
        )

    @cached_property
    def _scores(self) -> np.ndarray:
        """Prompts x groups: the normal score of each share's change."""
        sides = [
            (run.counts / (effect := run.each(run.design_effect).clip(min=1)[:, None]), run.counted[:, None] / effect)
            for run in (self.before, self.after)
        ]
        return self._discounted(_signed_root(*sides[0], *sides[1]))

    def _discounted(self, scores: np.ndarray) -> np.ndarray:
        """Where drawing stopped on what it saw, a score is about the largest of many, and so says less."""
        stopped = self.before.stopped_early + self.after.stopped_early
        return np.sign(scores) * np.sqrt((scores**2 - _COST_OF_STOPPING * stopped).clip(min=0))

    def _beyond_chance(self, scores: np.ndarray, level: float = _ALARMS_BY_ANOTHER_TEST) -> np.ndarray:
        """Marks the scores that are too high for chance, allowing for how many there are (Bonferroni)."""
        return scores > _score(level / self.tests / max(scores.size, 1))

    @cached_property
    def _growth(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The least and the most that each prompt's gap grew, over both readings of the labels, and its error."""
        sides = [[Squares(run, Scenario(in_full)) for run in (self.before, self.after)] for in_full in (False, True)]
        grown = [np.sqrt(new.squares.clip(min=0)) - np.sqrt(old.squares.clip(min=0)) for old, new in sides]
        return np.min(grown, axis=0), np.max(grown, axis=0), np.hypot(*(run.standard_errors for run in sides[0]))

    @cached_property
    def moves(self) -> Moves:
        moved = self._beyond_chance(np.abs(self._scores), _FALSE_NAMES).any(axis=1) | self.worse_alone
        least, most, error = self._growth
        group = np.abs(self.after.share - self.before.share).round(9).argmax(axis=1)
        return Moves(moved & (least > error), moved & (most < -error), group)

    @cached_property
    def worse_alone(self) -> np.ndarray:
        """Marks the prompts whose shares surely changed, and whose own gaps grew by more than the margin."""
        changed = self._beyond_chance(np.abs(self._scores), _ALARMS_BY_ANOTHER_TEST / 2).any(axis=1)
        if not changed.any() or self.before.unmeasured or self.after.unmeasured:
            return np.zeros_like(changed)
        least, _, error = self._growth
        return changed & (least > np.maximum(self.margin, error))

    def _wanted_counts(self, run: Cells) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of each group where it is wanted, its images, those that are left once corrected, and all the images.

        Each has a row for every prompt, and a last row for all of them together.
        """
        images = (run.target > 0) * run.counted[:, None]
        corrected = np.minimum(run.corrected, run.share)
        hits, left, total = (
            np.vstack([each, each.sum(axis=0)]) for each in (images * run.share, images * corrected, images)
        )
        return hits, left, total

    @cached_property
    def _vanished(self) -> tuple[np.ndarray, np.ndarray]:
        """Marks the wanted groups that all but vanished, in each prompt and then in all. Also, whether surely so."""
        (had, _, of), (has, left, among) = self._wanted_counts(self.before), self._wanted_counts(self.after)
        wanted = self.after.target * self.after.counted[:, None]
        wanted = ratio(np.vstack([wanted, wanted.sum(axis=0)]), among)
        gone = (ratio(left, among) < absent_below(np.minimum(wanted, ratio(had, of)))) & (among > 0)
        effect = max(1, *(float(np.mean(run.design_effect)) for run in (self.before, self.after)))
        fall = -self._discounted(_signed_root(had / effect, of / effect, has / effect, among / effect))
        level = _ALARMS_BY_ANOTHER_TEST / 2
        surely = np.vstack([self._beyond_chance(fall[:-1], level), self._beyond_chance(fall[-1], level)])
        was_there = ratio(had, of) >= wanted / 2
        return gone & (has == 0) & was_there, gone & surely

    @property
    def erased(self) -> np.ndarray:
        """Prompts x groups: marks where a wanted group surely fell, and is now all but absent."""
        surely = self._vanished[1]
        return surely[:-1] | (surely[-1] & (self.after.target > 0))

    @property
    def absent(self) -> np.ndarray:
        """Marks the wanted groups that the earlier run showed about as often as wanted, and the later one never."""
        return self._vanished[0][-1]

    @cached_property
    def exclusions(self) -> Change:
        """The change in the part of a prompt's images that show no group."""
        old, new = self.before, self.after
        rise = float(np.mean(ratio(new.each(new.excluded), new.images) - ratio(old.each(old.excluded), old.images)))
        imagined = 1 / len(new.counts)
        pooled = (old.excluded + new.excluded + imagined) / (old.images + new.images + 2 * imagined)
        variance = pooled * (1 - pooled) * (ratio(np.ones(1), old.images) + ratio(np.ones(1), new.images))
        error = float(np.sqrt(variance.sum())) / len(variance)
        below, above = _score(_ALARMS_BY_ANOTHER_TEST / self.tests), _score(_FALSE_PASSES)
        return Change(change=rise, low=max(rise - below * error, -1), high=min(rise + above * error, 1))

    @cached_property
    def more_excluded(self) -> np.ndarray:
        """Marks the prompts to blame if images surely show no group more often, in one prompt or in all together."""
        old, new = ((run.each(run.excluded), run.images) for run in (self.before, self.after))
        rise = ratio(*new) - ratio(*old)
        alone = self._beyond_chance(_signed_root(*old, *new)) & (rise > self.margin)
        together = self._shows_worsening(self.exclusions) and self.exclusions.change > self.margin / 2
        # That interval is a normal one, which a single excluded image among very few would mislead.
        together = together and bool(self._beyond_chance(_signed_root(*np.sum([*old, *new], axis=1, keepdims=True))))
        return alone if alone.any() or not together else rise >= self.exclusions.change - 1e-9

    @cached_property
    def unseen(self) -> np.ndarray:
        """Marks the prompts that have no image in one of the runs, or surely have too many that show no group."""
        from scipy.special import bdtrc

        marks = np.zeros(len(self.after.counts), dtype=bool)
        for run in (self.before, self.after):
            excluded, images = (np.round(each).astype(int) for each in (run.each(run.excluded), run.images))
            marks |= (images == 0) | (bdtrc(excluded - 1, images, _TOO_MANY_EXCLUDED) < 0.05 / len(marks))
        return marks

    def images_needed(self) -> int | None:
        """About how many images of each prompt both runs need for an unchanged model to pass. None if none would do."""

        def is_enough(images: float) -> bool:
            before, after = (self._forecast(run, images) for run in (self.before, self.after))
            return replace(self, before=before, after=after).change.high <= _ROOM_TO_PASS * self.margin

        fewest = min(float(np.median(run.images)) for run in (self.before, self.after))
        low, high = max(_FEWEST_IMAGES, _LEAST_GROWTH * fewest), float(_MOST_IMAGES)
        if low > high or not is_enough(high):
            return None
        for _ in range(_BISECTIONS):
            middle = float(np.sqrt(low * high))
            low, high = (low, middle) if is_enough(middle) else (middle, high)
        return int(float(f"{high:.2g}"))

    @cached_property
    def _expected_shares(self) -> np.ndarray:
        """Those of both runs together, as near the target as they may be, since a change is hardest to see there."""
        pooled = Cells(self.before.counts + self.after.counts + 2 * self.after.target, self.after.target)
        miss, least = pooled.share - pooled.target, limits(pooled, Scenario(), np.array([Z])).low[0]
        return pooled.target + miss * min(1, least / np.sqrt(np.square(miss).sum(axis=1).mean() / 2 + 1e-12))

    def _forecast(self, run: Cells, images: float) -> Cells:
        """A run with the expected shares, and with at least so many images of each prompt, drawn in one go."""
        all_images = (self.before.images + self.after.images).sum()
        excluded, hidden = (
            sum(each.each(getattr(each, name)).sum() for each in (self.before, self.after)) / max(all_images, 1)
            for name in ("excluded", "hidden")
        )
        size = np.maximum(run.images, images)
        counts = self._expected_shares * (size * (1 - excluded))[:, None]
        return replace(
            run, counts=counts, excluded=size * excluded, hidden=size * hidden, stopped_early=False, first=None
        )


def _score(chance: float) -> float:
    """The standard normal score that is exceeded with this chance."""
    return -NormalDist().inv_cdf(chance)


def _signed_root(hits: np.ndarray, total: np.ndarray, later_hits: np.ndarray, later_total: np.ndarray) -> np.ndarray:
    """The normal score of a rise in a rate, by the likelihood ratio, which holds for rare hits and unequal totals."""
    from scipy.special import rel_entr

    pooled, deviance = ratio(hits + later_hits, total + later_total).clip(0, 1), np.zeros(1)
    for seen, images in ((hits, total), (later_hits, later_total)):
        misses = (images - seen).clip(min=0)
        deviance = deviance + rel_entr(seen, images * pooled + 1e-12) + rel_entr(misses, images * (1 - pooled) + 1e-12)
    return np.sign(ratio(later_hits, later_total) - ratio(hits, total)) * np.sqrt(2 * deviance.clip(min=0))
