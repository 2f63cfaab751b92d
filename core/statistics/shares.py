"""Estimate the rate at which each prompt draws each group, from whichever labels there are.

An interval has two parts. One is the chance in which images were drawn, as if people had labelled them all. The
other is the doubt about the images that only a machine has labelled. docs/statistics.md has the method.
"""

from typing import NamedTuple

import numpy as np

from evenhand.core.statistics.blind_sample import GRADES
from evenhand.core.statistics.error_rates import ErrorRates, error_rates
from evenhand.core.statistics.intervals import Intervals, ratio, stratified
from evenhand.core.statistics.observations import NONE
from evenhand.core.statistics.tally import Tally, sum_by

_TAIL = 0.025  # on each side of a 95% interval


class Moves(NamedTuple):
    """By prompt and group, the images by which the labeller's errors push the group's share in one direction."""

    counted: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    most: np.ndarray

    def margins(self) -> tuple[np.ndarray, np.ndarray]:
        """From those counted down and up to the ends of a 95% interval, by the Beta distribution with these moments."""
        from scipy.special import betaincinv

        mean = ratio(self.mean, self.most).clip(1e-9, 1 - 1e-9)
        weight = (ratio(mean * (1 - mean) * self.most**2, self.variance) - 1).clip(0.1, 1e6)
        # Quantiles are slow, and many prompts have the same counts, so each pair of parameters is solved once.
        pairs, places = np.unique(weight * (mean + 1j * (1 - mean)), return_inverse=True)
        low, high = (self.most * betaincinv(pairs.real, pairs.imag, level)[places] for level in (_TAIL, 1 - _TAIL))
        return (self.counted - low).clip(min=0), (high - self.counted).clip(min=0)


def estimate(tally: Tally, record: np.ndarray | None = None) -> Intervals:
    """Shares and their 95% intervals, prompts x groups. They are NaN for a prompt in which no image shows a group.

    `record` counts the labeller's answers on other images, by true label and machine label.
    """
    rates = error_rates(tally, record)
    by_people = tally.blind + tally.picked
    # An image about which nothing is known counts at the labeller's word in the share, and as anything in the interval.
    known, unknown = tally.rest * ~rates.unknown, tally.rest * rates.unknown
    counted = known + unknown * tally.by_machine
    share = _shares(tally, by_people + counted[:, None] * with_errors(tally, _left_to_find(tally, rates.estimate)))

    counts = by_people + known[:, None] * with_errors(tally, rates.estimate)
    hits, totals, anything = _strata(tally, counts, unknown)
    least, most = (
        stratified(tally.worth * own, tally.worth * (totals + anything), tally.anytime)
        for own in (hits, hits + anything)
    )
    gains, losses = _moves(tally, rates, known, _shares(tally, counts))
    (fewer_gains, more_gains), (fewer_losses, more_losses) = gains.margins(), losses.margins()
    images = (totals + anything).sum(axis=0)
    low = least.share - np.hypot(least.share - least.low, ratio(np.hypot(fewer_gains, more_losses), images))
    high = most.share + np.hypot(most.high - most.share, ratio(np.hypot(more_gains, fewer_losses), images))

    # Labels picked by hand move the share if they were picked for being wrong, and not otherwise. Allow for both.
    moved = share - _shares(tally, by_people + counted[:, None] * with_errors(tally, rates.estimate))
    low, high = low + np.minimum(moved, 0), high + np.maximum(moved, 0)
    # A small sample cannot tell a labeller that errs from a model that disobeys. Allow for both here too.
    moved = _shares(tally, by_people + known[:, None] * with_errors(tally, rates.if_obeyed)) - _shares(tally, counts)
    low, high = low + np.minimum(moved, 0), high + np.maximum(moved, 0)
    shown = np.where(share.any(axis=1, keepdims=True), 1, np.nan)
    return Intervals(shown * share, shown * low.clip(0, share), shown * high.clip(share, 1))


def sampling_variance(tally: Tally, share: np.ndarray) -> np.ndarray:
    """Prompts x groups: how much each share would vary if its images were drawn afresh, without bias."""
    counts = (
        tally.blind + tally.picked + (tally.rest * tally.by_machine)[:, None] * np.eye(tally.groups + 1)[tally.presumed]
    )
    hits, totals, _ = _strata(tally, counts, np.zeros_like(tally.rest))
    images, seen = totals.sum(axis=0), ratio(hits.sum(axis=0), totals.sum(axis=0))
    within = ratio(hits * (totals - hits), (totals - 1).clip(min=1)).sum(axis=0)
    unstratified = ratio(seen * (1 - seen) * images**2, images - 1)
    left = np.where(unstratified > 0, ratio(within, unstratified), 1).clip(max=1)
    return left * ratio(share * (1 - share), images - 1) / tally.worth


def with_errors(tally: Tally, rates: np.ndarray) -> np.ndarray:
    """Each cell's proportions of every label, given the rates of the wrong ones."""
    return rates + np.eye(tally.groups + 1)[tally.presumed] * (1 - rates.sum(axis=1, keepdims=True)).clip(min=0)


def _left_to_find(tally: Tally, rates: np.ndarray) -> np.ndarray:
    """The error rates among the unlabelled images, once the errors that people picked out are taken off."""
    expected = rates * (tally.rest + tally.picked.sum(axis=1))[:, None]
    left = ratio((expected - tally.picked).clip(min=0), tally.rest[:, None])
    return left / left.sum(axis=1, keepdims=True).clip(min=1)


def _shares(tally: Tally, counts: np.ndarray) -> np.ndarray:
    in_groups = tally.per_prompt(counts[:, :-1])
    return ratio(in_groups, in_groups.sum(axis=1, keepdims=True))


def _strata(tally: Tally, counts: np.ndarray, unknown: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A group's images, the images with any group, and the unknown images, each strata x prompts x groups.

    Each group has three strata: the images that asked for it, for another group, and for none. Merging the strata of
    the other groups can only overstate the variance (Hoeffding, 1956), and spares each of them its own margin.
    """
    asked = np.where(tally.fixed_mix, tally.asked, NONE)[:, None]
    for_it, for_none = asked == np.arange(tally.groups), asked == NONE
    members = for_it, ~for_it & ~for_none, ~for_it & for_none
    in_groups = counts[:, :-1]
    hits, totals, anything = (
        np.stack([tally.per_prompt(member * values) for member in members])
        for values in (in_groups, in_groups.sum(axis=1, keepdims=True), unknown[:, None])
    )
    return hits, totals, anything


def _moves(tally: Tally, rates: ErrorRates, images: np.ndarray, share: np.ndarray) -> tuple[Moves, Moves]:
    """Each group's gains and losses among so many images of each cell."""
    labels, count = tally.groups + 1, images[:, None]
    kind = (tally.prompt * labels + tally.presumed) * len(GRADES) + tally.doubt
    _, first, place = np.unique(kind, return_index=True, return_inverse=True)
    prompt, given = tally.prompt[first], np.eye(labels)[tally.presumed[first]]

    def by_label(values: np.ndarray) -> np.ndarray:
        return sum_by(place, values, len(first))

    def by_group(wrong: np.ndarray, power: int = 1) -> list[np.ndarray]:
        return [sum_by(prompt, side, tally.prompts) for side in _effects(given, wrong, share[prompt], power)]

    # An excluded image that one group gains is lost to the others, which a Poisson variance allows for.
    spread = rates.mean * np.where(tally.presumed[:, None] == tally.groups, 1, 1 - rates.mean) / (rates.weight + 1)
    # A prompt's strata may share one fault, so their doubts about a rate add up in full.
    variance = by_label(count * np.sqrt(spread)) ** 2 + by_label(count * spread * rates.weight)
    labelled_as = sum_by(prompt, by_label(count) * given, tally.prompts)
    own, everything = labelled_as[:, :-1], labelled_as.sum(axis=1, keepdims=True)
    gains, losses = map(
        Moves,
        by_group(by_label(count * rates.estimate)),
        by_group(by_label(count * rates.mean)),
        by_group(variance, power=2),
        (everything - own, own + labelled_as[:, -1:]),
    )
    return gains, losses


def _effects(given: np.ndarray, wrong: np.ndarray, share: np.ndarray, power: int) -> tuple[np.ndarray, np.ndarray]:
    """What each group gains and loses by wrong images, counted by true label, that were `given` one label.

    An error to or from an exclusion moves a share by less than a whole image. Variances take that part squared.
    """
    given_group, given_none = given[:, :-1], given[:, -1:]
    given_other = 1 - given_group - given_none
    is_group, is_none = wrong[:, :-1], wrong[:, -1:]
    is_other = is_group.sum(axis=1, keepdims=True) - is_group
    gains = given_other * (is_group + share**power * is_none) + given_none * (1 - share) ** power * is_group
    losses = given_group * (is_other + (1 - share) ** power * is_none) + given_none * share**power * is_other
    return gains, losses
