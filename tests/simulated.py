"""Runs whose true rates are known, for testing the statistics."""

from dataclasses import replace

import numpy as np

from evenhand.analysis.changes import DEFAULT_MARGIN
from evenhand.analysis.measures import SavedReport, aligned
from evenhand.core.statistics.clusters import counts_by_image, worth_of_a_person
from evenhand.core.statistics.gaps import gap_of, real_differences
from evenhand.core.statistics.intervals import Intervals, wilson
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.statistics.shares import estimate
from evenhand.core.statistics.tally import Tally
from evenhand.tasks.reports.comparisons import diff


def observed(groups, machine, truth=None, blind=None, asked=None, picked=None, arrival=None):
    """People give the truth for the images that `blind` or `picked` marks."""
    nothing, nowhere = np.full(len(machine), NONE), np.zeros(len(machine), bool)
    blind, picked = (nowhere if marks is None else marks for marks in (blind, picked))
    human = nothing if truth is None else np.where(blind | picked, truth, NONE)
    arrival = nowhere.astype(int) if arrival is None else arrival
    return Observations(groups, nothing if asked is None else asked, machine, human, blind, arrival)


def one_prompt(seen):
    return Tally.of(seen, np.zeros(len(seen), int), 1)


def shares_of(seen, record=None):
    """One prompt's shares and intervals, by group."""
    return Intervals(*(column[0] for column in estimate(one_prompt(seen), record)))


def draw_from(rng, table, rows):
    """For each of `rows`, a column of the table, with that row's probabilities."""
    return (rng.random(len(rows))[:, None] > np.cumsum(table, axis=1)[rows]).sum(axis=1)


def sample(rng, images, labels):
    return rng.permutation(images) < labels


def measured(counts, n):
    """A report of prompts with so many women each among `n` images, all labelled by people."""
    found, prompts = wilson(np.array([counts, n - counts], float), np.full((2, len(counts)), n, float)), []
    for i in range(len(counts)):
        figures = [
            {"target": 0.5, "perceived": found.share[g, i], "low": found.low[g, i], "high": found.high[g, i]}
            for g in (0, 1)
        ]
        result = {
            "verdict": "off_target",
            "counted": n,
            "basis": "human",
            "groups": dict(zip(("female", "male"), figures, strict=True)),
        }
        prompts.append({"prompt": f"prompt {i}", "attributes": {"gender": result}})
    return SavedReport(study="s", run=1, prompts=prompts)


def alarm_rates(shares, repeats, rng):
    """Of diff with no change and with every prompt 10 points worse, and of rank with 100 images against 100 and 10."""
    alarms = []
    for _ in range(repeats):
        before = shares()
        worse = before + 0.1 * np.where(before == 0.5, rng.choice([-1, 1], len(before)), np.sign(before - 0.5))
        drawn = ((before, 100), (before, 100), (worse.clip(0, 1), 100), (before, 10))
        first, same, changed, small = (measured(rng.binomial(n, rates), n) for rates, n in drawn)
        diffs = [diff(first, other, None, DEFAULT_MARGIN).verdict == "worse" for other in (same, changed)]
        alarms.append([*diffs, *(bool(real_differences(aligned([first, other]).runs)) for other in (same, small))])
    return np.mean(alarms, axis=0)


def gap_estimates(shares, n, repeats, rng):
    """The true gap, the median estimate, and how often the interval covers the truth."""
    truth = np.sqrt(np.mean((shares - 0.5) ** 2))
    gap, low, high = np.array(
        [gap_of(aligned([measured(rng.binomial(n, shares), n)]).runs[0]) for _ in range(repeats)]
    ).T
    return truth, np.median(gap), np.mean((low <= truth) & (truth <= high))


def cluster_coverage(images, share, alike, repeats, rng):
    """How often the interval holds the share, when the 1 to 7 people of an image have the correlation `alike`."""
    image = np.repeat(np.arange(repeats * images), rng.integers(1, 8, repeats * images))
    of_image, own = ((rng.random(size) > share).astype(int) for size in (repeats * images, len(image)))
    labels = np.where(rng.random(len(image)) < alike**0.5, of_image[image], own)
    worth = worth_of_a_person(counts_by_image(labels, image, 2), np.arange(repeats * images) // images, repeats)
    seen = observed(2, labels, labels, np.ones(len(labels), bool))
    found = estimate(replace(Tally.of(seen, image // images, repeats), worth=worth), None)
    return np.mean((found.low[:, 0] <= share) & (share <= found.high[:, 0]))
