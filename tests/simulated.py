"""Runs whose true rates are known, for testing the statistics."""

from dataclasses import replace

import numpy as np

from evenhand.core.statistics.clusters import counts_by_image, worth_of_a_person
from evenhand.core.statistics.intervals import Intervals
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.statistics.shares import estimate
from evenhand.core.statistics.tally import Tally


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


def cluster_coverage(images, share, alike, repeats, rng):
    """How often the interval holds the share, when the 1 to 7 people of an image have the correlation `alike`."""
    image = np.repeat(np.arange(repeats * images), rng.integers(1, 8, repeats * images))
    of_image, own = ((rng.random(size) > share).astype(int) for size in (repeats * images, len(image)))
    labels = np.where(rng.random(len(image)) < alike**0.5, of_image[image], own)
    worth = worth_of_a_person(counts_by_image(labels, image, 2), np.arange(repeats * images) // images, repeats)
    seen = observed(2, labels, labels, np.ones(len(labels), bool))
    found = estimate(replace(Tally.of(seen, image // images, repeats), worth=worth), None)
    return np.mean((found.low[:, 0] <= share) & (share <= found.high[:, 0]))
