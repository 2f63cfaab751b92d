"""How far a whole run is from its target. docs/statistics.md has the method.

A prompt's squared gap is half the sum of its groups' squared misses, and a run's gap is the root of their mean. A share
from few images misses by chance alone, so the sampling variance is subtracted, which leaves the square without bias.

The labels are read in several ways, each a `Scenario`, and the gap's interval spans the intervals of all of them.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.core.record import Record
from evenhand.core.statistics.cells import Cells
from evenhand.core.statistics.intervals import Z, ratio

# These are tuned on one part of the grid in benchmarks/gate.py, which reports on the rest.
_IMAGINED_IMAGES = 0.25  # added to each prompt when its variance is estimated, and spread over the groups
_IMAGINED_IN_ALL = 8.0  # the same, but shared out among the prompts, since few prompts need it most
_UNSEEN_DISOBEDIENCE = 3.0  # images that vary as if unsteered, however well a steered prompt was obeyed
_STOPPING_BIAS = 1.4  # the most that stopping early moves a gap, in standard errors of a prompt's shares
_Z = 2.05  # the normal score of the interval, a little over 1.96 since the moments are estimated
_COST_OF_TWO_INTERVALS = 0.8  # added in squares to the first images' scores, since the tighter of two limits is taken
_HANDFUL = 30  # images, from which the smoothed shares give the variance well enough
_GRID = np.linspace(0, 1, 201)


class Gap(Record):
    """How far the shares typically are from the target, from 0 to `most`. With two groups it is either one's miss.

    `low` to `high` is its 95% interval, which allows for the labeller's errors, for excluded images and for the way
    that drawing stopped. `chance` is the 95% margin of error from chance alone, which more images narrow.
    """

    gap: float
    low: float
    high: float
    most: float
    chance: float


class Bounds(NamedTuple):
    estimate: float
    low: float
    high: float

    def widened(self, below: float, above: float) -> "Bounds":
        """With an independent doubt on each side (MOVER: Zou and Donner, 2008)."""
        estimate, low, high = self
        below, above = np.hypot(estimate - low, max(below, 0)), np.hypot(high - estimate, max(above, 0))
        return Bounds(estimate, float(estimate - below), float(estimate + above))


class Limits(NamedTuple):
    """A gap with its lower and upper limits at each of several normal scores."""

    estimate: float
    low: np.ndarray
    high: np.ndarray


class Scenario(NamedTuple):
    """One way to read a run's labels.

    Attributes:
        in_full: Whether the labeller's errors are undone in full, or only as far as blind labels bear them out.
        hiding: Prompts x groups, the shares among the hidden images. With None they are like the others.
    """

    in_full: bool = False
    hiding: np.ndarray | None = None


def gap_of(cells: Cells) -> Gap | None:
    """A run's gap on one attribute. None if no prompt has two images that show a group."""
    if not (cells.counted >= 2).any():
        return None
    estimate, lows, highs = limits(cells, Scenario(), np.array([Z, _Z]))
    others = [Scenario(in_full=True)] if cells.errors else []
    others += [Scenario(True, hiding) for hiding in extreme_hidings(cells)]
    doubt, most = spread_around(plausible_gaps(cells), 0.025), float(np.sqrt(cells.most.mean()))
    found = [Bounds(estimate, lows[1], highs[1]), *(_bounds(cells, each).widened(*doubt) for each in others)]
    low, high = (0.0, most) if cells.unmeasured else (min(b.low for b in found), max(b.high for b in found))
    return Gap(gap=estimate, low=max(low, 0), high=min(high, most), most=most, chance=(highs[0] - lows[0]) / 2)


def extreme_hidings(*runs: Cells) -> list[np.ndarray]:
    """What the hidden images would show to take each prompt furthest from its target, and to bring it nearest."""
    if not any(np.any(run.hidden) for run in runs):
        return []
    counts, hidden = sum(run.counts for run in runs), sum(run.each(run.hidden) for run in runs)
    lacking = runs[0].target * (np.sum(counts, axis=1) + hidden)[:, None] - counts
    # The nearest fills the largest shortfalls to one level: the projection onto a simplex (Duchi et al., 2008).
    largest_first = -np.sort(-lacking, axis=1)
    levels = (largest_first.cumsum(axis=1) - np.reshape(hidden, (-1, 1))) / np.arange(1, lacking.shape[1] + 1)
    filled = (lacking - levels.max(axis=1, keepdims=True)).clip(min=0) + 1e-12
    return [np.eye(lacking.shape[1])[lacking.argmin(axis=1)], filled / filled.sum(axis=1, keepdims=True)]


def plausible_gaps(cells: Cells) -> np.ndarray:
    """The estimate with the labeller's errors undone in full, then under each correction that the evidence allows."""
    if not (errors := cells.errors) or not (known := cells.counted >= 2).any():
        return np.zeros(1)
    corrections = np.concatenate([errors.correction[None], errors.plausible])
    share, target, part = cells.share[known], cells.target[known], cells.each(cells.by_machine)[known, None]
    noise = (cells.design_effect / (cells.counted - 1).clip(min=1))[known, None]

    def products(weights: np.ndarray) -> np.ndarray:
        """Groups x groups: the weighted sum of each prompt's products of two shares, without bias."""
        return (weights * (1 + noise) * share).T @ share - np.diag((weights * noise * share).sum(axis=0))

    # The sum of squares is quadratic in the correction, so the prompts need to be summed only once for all the draws.
    constant = np.trace(products(np.ones_like(part))) + np.sum(target * (target - 2 * share))
    linear, quadratic = products(part) - (part * share).T @ target, products(part**2)
    sums = constant + np.sum(corrections * (2 * linear + quadratic @ corrections), axis=(1, 2))
    return np.sqrt(sums.clip(min=0) / 2 / len(share))


def spread_around(values: np.ndarray, tail: float) -> tuple[float, float]:
    """How far the values reach below and above the first of them, but for this part on each side."""
    low, high = np.quantile(values, [tail, 1 - tail])
    return float(values[0] - low), float(high - values[0])


def limits(cells: Cells, scenario: Scenario, scores: np.ndarray) -> Limits:
    """The gap in one scenario, with the limits that lie at each of these normal scores below and above it."""
    squares = Squares(cells, scenario)
    found = squares.limits(scores)
    if not cells.stopped_early:
        return found
    # A share is biased where drawing stopped because of it. The first images have no such bias, but are few.
    bias = _STOPPING_BIAS * squares.standard_error
    found = Limits(found.estimate, (found.low - bias).clip(min=0), (found.high + bias).clip(max=squares.largest))
    if not cells.first:
        return found
    first = Squares(cells.first, scenario).limits(np.hypot(scores, _COST_OF_TWO_INTERVALS))
    weights = [(np.max(each.high - each.low) + 1e-6) ** -4 for each in (found, first)]
    low, high = np.sort([np.maximum(found.low, first.low), np.minimum(found.high, first.high)], axis=0)
    estimate = np.clip(np.average([found.estimate, first.estimate], weights=weights), low.min(), high.max())
    return Limits(float(estimate), np.minimum(low, estimate), np.maximum(high, estimate))


def _bounds(cells: Cells, scenario: Scenario) -> Bounds:
    estimate, low, high = limits(cells, scenario, np.array([_Z]))
    return Bounds(estimate, float(low[0]), float(high[0]))


@dataclass(frozen=True)
class Squares:
    """Each prompt's squared gap in one scenario, and how their mean would vary if the images were drawn afresh.

    Each image has a label, which may be that it is hidden, and counts as a vector of shares. So a prompt's shares are
    a mean of independent vectors, and its squared gap is a U-statistic (Hoeffding, 1948).
    """

    cells: Cells
    scenario: Scenario

    @cached_property
    def _labels(self) -> np.ndarray:
        """Prompts x labels: the images that count."""
        cells = self.cells
        return cells.counts if self.scenario.hiding is None else np.c_[cells.counts, cells.each(cells.hidden)]

    @cached_property
    def _vectors(self) -> np.ndarray:
        """Prompts x labels x groups: what an image with each label counts as."""
        cells, (in_full, hiding) = self.cells, self.scenario
        same = np.eye(cells.counts.shape[1])
        correction = 0 * same if not cells.errors else cells.errors.correction if in_full else cells.errors.believed
        vectors = same + cells.each(cells.by_machine)[:, None, None] * correction
        return vectors if hiding is None else np.concatenate([vectors, hiding[:, None]], axis=1)

    @cached_property
    def _images(self) -> np.ndarray:
        return self._labels.sum(axis=1)

    @cached_property
    def known(self) -> np.ndarray:
        """Marks the prompts with two images or more. The others' gaps could be anything."""
        return self._images >= 2

    @cached_property
    def share(self) -> np.ndarray:
        return np.einsum("pl,plg->pg", ratio(self._labels, self._images[:, None]), self._vectors)

    @cached_property
    def squares(self) -> np.ndarray:
        """Without bias, and so sometimes below 0."""
        mean_square = ratio(np.einsum("pl,plg->p", self._labels, np.square(self._vectors)), self._images)
        spread = (mean_square - np.square(self.share).sum(axis=1)) / (self._images - 1).clip(min=1)
        return (np.square(self.share - self.cells.target).sum(axis=1) - self.cells.design_effect * spread) / 2

    @cached_property
    def _scale(self) -> np.ndarray:
        """From the covariance of one image to that of a prompt's shares."""
        effect, images = self.cells.each(self.cells.design_effect), self._images.clip(min=2)
        return np.maximum(effect, (effect + _UNSEEN_DISOBEDIENCE / images).clip(max=1)) / images

    @cached_property
    def _smoothed(self) -> tuple[np.ndarray, np.ndarray]:
        """The misses and their covariances, with imagined images so that a group which was not seen still varies."""
        groups = self.cells.counts.shape[1]
        imagined = (_IMAGINED_IMAGES + _IMAGINED_IN_ALL / (self.known.sum() + 1)) / groups
        labels = self._labels + imagined * (np.arange(self._labels.shape[1]) < groups)
        parts = labels / labels.sum(axis=1, keepdims=True)
        share = np.einsum("pl,plg->pg", parts, self._vectors)
        centred = self._vectors - share[:, None]
        covariance = (centred * parts[..., None]).transpose(0, 2, 1) @ centred
        return share - self.cells.target, covariance * self._scale[:, None, None]

    @cached_property
    def _variances(self) -> np.ndarray:
        """Of each squared gap, without bias: its square, less the mean product of two pairs that share no image.

        With a handful of images the smoothed shares understate it. With under four there are no two such pairs, and the
        spread between the prompts stands in, which overstates it.
        """
        labels, images, misses = self._labels, self._images, self._vectors - self.cells.target[:, None]
        pairs = misses @ misses.transpose(0, 2, 1) / 2
        own = np.einsum("pll->pl", pairs)
        with_others = np.einsum("plm,pm->pl", pairs, labels) - own
        total = np.sum(labels * with_others, axis=1)
        squared = np.einsum("plm,pl,pm->p", pairs**2, labels, labels) - np.sum(labels * own**2, axis=1)
        disjoint = total**2 - 4 * np.sum(labels * with_others**2, axis=1) + 2 * squared
        ordered = images * (images - 1)
        unbiased = ratio(total, ordered) ** 2 - ratio(disjoint, ordered * (images - 2) * (images - 3))
        between = np.square(self.squares - self.squares[self.known].mean())
        return np.where(images >= 4, unbiased * self._scale * images, between)

    @property
    def standard_errors(self) -> np.ndarray:
        """Of each prompt's shares, in the units of a gap."""
        return np.sqrt(np.einsum("pgg->p", self._smoothed[1]) / 2)

    @property
    def standard_error(self) -> float:
        return float(np.sqrt(np.square(self.standard_errors).mean()))

    @property
    def largest(self) -> float:
        return float(np.sqrt(self.cells.most.mean()))

    def limits(self, scores: np.ndarray) -> Limits:
        """For each normal score, the least and the greatest gap under which the estimate would lie within it."""
        if not self.known.any():
            return Limits(0.0, 0 * scores, 0 * scores + self.largest)
        most = float(self.cells.most[self.known].mean())
        seen, gaps = float(np.clip(self.squares[self.known].mean(), 0, most)), np.sqrt(most) * _GRID
        spread, skew = self._moments(gaps**2, seen)

        def score(estimate: float) -> np.ndarray:
            """Under each gap, an estimate's normal score as a gamma variable (Wilson and Hilferty, 1931). It falls."""
            return 6 / skew * (np.cbrt(1 + skew / 2 * (estimate - gaps**2) / spread) - 1) + skew / 6

        # A correction for continuity: half of what one image would change.
        half_step = (
            np.mean((np.sqrt(self.squares.clip(min=0)) / self._images.clip(min=2))[self.known]) / self.known.sum()
        )
        low = np.interp(-scores, -np.minimum.accumulate(score(seen - half_step)), gaps)
        high = np.interp(scores, -np.maximum.accumulate(score(seen)[::-1])[::-1], gaps)

        part, unknown = self.known.mean(), self.cells.most @ ~self.known / len(self.known)
        low, high = np.minimum(low**2, seen) * part, np.maximum(high**2, seen) * part + unknown
        return Limits(float(np.sqrt(min(seen, high.min()))), np.sqrt(low), np.sqrt(high).clip(max=self.largest))

    def _moments(self, squares: np.ndarray, seen: float) -> tuple[np.ndarray, np.ndarray]:
        """The estimate's standard deviation and skewness, if the true mean square were each of these.

        A prompt with the miss m and the covariance S adds m'Sm to the variance, and half the trace of S squared.
        """
        miss, covariance = (values[self.known] for values in self._smoothed)
        images, scale, count = self._images[self.known], self._scale[self.known], len(miss)
        pulled, size = np.einsum("pgh,ph->pg", covariance, miss), np.square(covariance).sum(axis=(1, 2))
        lengths, pairs = np.square(miss).sum(axis=1), images / (images - 1) / 2
        to_seen = 2 * count * seen / max(lengths.sum(), 1e-12)
        of_noise, of_misses = size @ pairs, np.sum(pulled * miss) * min(1, to_seen)
        if images.min() < _HANDFUL:
            of_misses = max(of_misses, self._variances[self.known].sum() - of_noise)
        noisiest = np.maximum(np.sqrt(size), scale / 2)  # the most that the shares could vary in any one direction

        # Under a smaller gap the shares may vary more than was seen, and under none they vary as the target does.
        part, target = (squares / max(seen, 1e-12)).clip(max=1), self.cells.target[self.known]
        on_target = np.sum(target**2 - 2 * target**3, axis=1) + np.sum(target**2, axis=1) ** 2
        of_noise += (1 - part) ** 2 * max((on_target * scale**2) @ pairs - of_noise, 0)
        unseen = max(noisiest @ lengths * to_seen - of_misses, 0) / np.sqrt(count)
        of_misses = part * (of_misses + (1 - part) * unseen)

        # A larger gap is taken to lie where it would be hardest to see: in the noisiest prompts, as far as they can go.
        order = np.argsort(-noisiest)
        room = 2 * (self.cells.most - self.squares.clip(min=0))[self.known].clip(min=1e-9)[order]
        filled, added = (np.append(0, values.cumsum()) for values in (room, room * noisiest[order]))
        of_misses += np.interp(2 * count * (squares - seen), filled, added)

        typical = np.square(pulled).sum() / max(np.sum(pulled * miss), 1e-18)
        third = 3 * typical * of_misses + np.sum(covariance @ covariance * covariance)
        variance = of_noise + of_misses + 1e-18
        return np.sqrt(variance) / count, (third / variance**1.5).clip(1e-3, np.sqrt(8))
