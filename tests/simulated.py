"""Runs whose true rates are known, for testing the statistics."""

import numpy as np

from evenhand.core.estimation.intervals import Intervals
from evenhand.core.estimation.observations import NONE, Observations
from evenhand.core.estimation.shares import estimate
from evenhand.core.estimation.tally import Tally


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
