"""The methods. Each is only a way of making a plan: a new one is a function and a line in this table.

A planner is called until every image of the run is planned, and what it returned is drawn before the next call.
"""

from collections.abc import Callable

from evenhand.core.imaging.plan import ImageSpec
from evenhand.core.progress import Working
from evenhand.methods import adaptive, latent, words
from evenhand.methods.planning import Planning

PLANNERS: dict[str, Callable[[Planning], Working[list[ImageSpec]]]] = {
    "none": words.plan_untouched,
    "quota": words.plan_quota,
    "tuned": words.plan_tuned,
    "direction": latent.plan_directions,
    "projection": latent.plan_projection,
    "direction+projection": latent.plan_directions,
    "adaptive": adaptive.plan_next_batch,
}
