"""When a run that stops early looks at its labels, and how likely an open verdict is to settle.

docs/statistics.md has the method. The intervals that allow for the looks are in `intervals`.
"""

import numpy as np

from evenhand.core.statistics.intervals import Intervals
from evenhand.core.statistics.verdicts import judge

FIRST_LOOK = 8  # no prompt is stopped on its own labels before it has so many images
GIVE_UP_BELOW = 0.13  # the chance of settling by the cap
_FEWEST_FOR_A_GAP = 2  # images a prompt, since one says nothing of how much chance adds
_SMALLEST_STEP, _GROWTH = 2, 1 / 8
_FUTURES = 1000
_IMAGINED_IMAGES = 2  # of the Dirichlet prior, shared equally among the groups
_LEAST_VARIANCE_RATIO = 0.25  # for a disobedience that is too rare to have shown yet


def next_look(done: int, cap: int) -> int:
    """How many images a prompt has when it is next judged: the first of 8, 10, 12 and so on above `done`."""
    look = FIRST_LOOK
    while look <= done:
        look += max(_SMALLEST_STEP, round(look * _GROWTH))
    return min(look, cap)


def next_even_look(done: int, cap: int) -> int:
    """How many images every prompt has when the run's gap is next measured."""
    return next_look(done, cap) if done >= FIRST_LOOK else min(max(done + 1, _FEWEST_FOR_A_GAP), cap)


def chance_of_settling(
    at_cap: Intervals,
    counted: int,
    growth: float,
    variance_ratio: float,
    wanted: np.ndarray,
    tolerance: float,
    hidden: float = 0.0,
) -> float:
    """The chance that an open verdict is settled at the cap: its predictive power (Spiegelhalter et al., 1986).

    Final shares are drawn from their predictive distribution, given the margins that are expected there, and judged.

    Args:
        at_cap: By group, the present share, and the interval that it would have at the cap.
        counted: How many images show a group so far.
        growth: The cap, as a multiple of the images so far.
        variance_ratio: The shares' variance over that of independent images. Steering lowers it.
        wanted: By group, the target.
        tolerance: That of the verdict.
        hidden: The part of the images so far that are excluded, and could be of any group.
    """
    rng = np.random.default_rng(0)  # the same labels give the same decision, so a resumed job goes on alike
    rates = rng.dirichlet(at_cap.share * counted + _IMAGINED_IMAGES / len(wanted), _FUTURES)
    to_come = max(1, round(counted * (growth - 1)))
    moved = (rng.multinomial(to_come, rates) / to_come - at_cap.share) * (1 - 1 / growth)
    moved *= np.sqrt(max(variance_ratio, _LEAST_VARIANCE_RATIO))
    final = Intervals(*((column + moved).clip(0, 1) for column in at_cap))
    hidden *= counted / (counted + FIRST_LOOK)  # one unclear image among the first few may well stay the only one
    return float(np.mean(judge(final, np.broadcast_to(wanted, moved.shape), tolerance, hidden) != "not_enough_data"))
