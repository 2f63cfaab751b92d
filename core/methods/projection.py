"""Prompt-embedding projection (Chuang et al., 2023), which has no target."""

from collections.abc import Sequence

import numpy as np

from evenhand.core.methods.base import Method
from evenhand.core.plan import ImageSpec
from evenhand.core.sources.features import Feature
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.target import Cell


class Projection(Method):
    """Asks for no group, and projects the differences between groups out of every prompt's embedding."""

    method: str = "projection"
    title = "Remove the groups from the prompt's embedding"
    advice = "For comparison with Chuang et al. It ignores your shares, and can make a bias worse."
    after = "After projection"
    place = 50

    @property
    def needs(self) -> frozenset[Feature]:
        return frozenset({"embeddings"})

    def choose(
        self, policy: Policy, prompts: Sequence[ParsedPrompt], n: int, rng: np.random.Generator
    ) -> list[list[Cell]]:
        return [[prompt.untouched] * n for prompt in prompts]

    def specs(self, policy: Policy, prompt: ParsedPrompt, cells: Sequence[Cell], first_seed: int) -> list[ImageSpec]:
        return prompt.by_latents(cells, first_seed, {}, project=True)
