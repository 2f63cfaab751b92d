"""A method in one file: each image draws its groups by lot, with the target's shares as the odds."""

from collections.abc import Sequence

import numpy as np

from evenhand.plugins import Cell, Method, ParsedPrompt, Policy


class Lottery(Method):
    method: str = "lottery"
    title = "Name a group that is drawn by lot"
    advice = "For images that must be independent of each other."

    def choose(
        self, policy: Policy, prompts: Sequence[ParsedPrompt], n: int, rng: np.random.Generator
    ) -> list[list[Cell]]:
        chosen = []
        for prompt in prompts:
            cells, odds = zip(*prompt.target.cells(prompt.open).items(), strict=True)
            chosen.append([cells[i] for i in rng.choice(len(cells), n, p=odds)])
        return chosen
