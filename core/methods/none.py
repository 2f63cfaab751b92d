"""The baseline: draw the prompts as they are."""

from collections.abc import Sequence

import numpy as np

from evenhand.core.methods.base import Method
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.target import Cell


class Unsteered(Method):
    """Asks for nothing."""

    method: str = "none"
    title = "Only measure"
    advice = "Draws your prompts as they are, to see who the model depicts."
    after = "In this run"
    place = 0
    steers = False

    def choose(
        self, policy: Policy, prompts: Sequence[ParsedPrompt], n: int, rng: np.random.Generator
    ) -> list[list[Cell]]:
        return [[prompt.untouched] * n for prompt in prompts]
