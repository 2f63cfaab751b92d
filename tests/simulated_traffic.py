"""Correct a recipe from a simulated sample of its traffic, and see what fresh traffic then shows."""

from typing import NamedTuple

import numpy as np

from evenhand.analysis.correction import SteeredSample
from evenhand.analysis.run_data import Observed
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.prompts.reading import PLAIN_PROMPT, PLAIN_READING
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import ALL_PROMPTS, Policy


class World(NamedTuple):
    """A service that draws the group `fallback` for all but `obeys` of the requests for `weak`, and obeys any other.

    The labeller `misses` a part of the `weak` group, and gives them the `fallback`. People check `blind` images.
    """

    target: str
    weak: str = "female"
    fallback: str = "male"
    obeys: float = 0.7
    misses: float = 0.0
    blind: int = 0


class Outcome(NamedTuple):
    """The largest gap of any group from its target, in endless traffic, and the margin that the correction stated."""

    before: float
    after: float
    margin: float


def corrected(world, seed, images=600):
    rng, target = np.random.default_rng(seed), parse_target(world.target)
    [attribute] = target.attributes
    groups, shares = attribute.names, target.shares[attribute.name]
    weak, fallback = groups.index(world.weak), groups.index(world.fallback)
    wanted = np.array([shares.get(group, 0.0) for group in groups])

    # A random sample of the traffic does not hold each group in exactly its share.
    asked = rng.choice(len(groups), images, p=wanted)
    truth = np.where((asked == weak) & (rng.random(images) > world.obeys), fallback, asked)
    machine = np.where((truth == weak) & (rng.random(images) < world.misses), fallback, truth)
    blind = np.arange(images) < world.blind
    seen = Observations(len(groups), asked, machine, np.where(blind, truth, NONE), blind, np.zeros(images, dtype=int))
    in_target = {group for group, share in shares.items() if share}
    sample = SteeredSample(attribute, in_target, Observed(groups, seen), np.ones(images, dtype=bool), {})

    policy = Policy(responses={ALL_PROMPTS: {attribute.name: sample.response}})
    mix = policy.mix(ParsedPrompt(PLAIN_PROMPT, PLAIN_READING, target), by_words=True)
    yields = np.eye(len(groups))
    yields[weak, [weak, fallback]] = world.obeys, 1 - world.obeys
    before, after = (
        np.abs(own @ yields - wanted).max() for own in (wanted, np.array([mix.get((g,), 0.0) for g in groups]))
    )
    return Outcome(before, after, max(each.margin for each in sample.correction(target).values()))


def over_seeds(world, seeds, images=600):
    """Each field of the outcome as an array."""
    return Outcome(*np.array([corrected(world, seed, images) for seed in range(seeds)]).T)
