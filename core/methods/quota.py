"""Add descriptors to the prompts in the target's exact shares."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from evenhand.core.methods.base import Method
from evenhand.core.steering.mix import Mix
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.allocation import allocate
from evenhand.core.targets.target import Cell


class Quota(Method):
    """Each prompt's batch meets its target, and so do all the prompts with one target together."""

    method: str = "quota"
    title = "Name the group in the prompt"
    advice = "Start here. It works whenever the prompt may change and the model obeys it."
    after = "After rewriting"
    place = 10
    recommended = True

    def mixes(self, policy: Policy, prompts: Sequence[ParsedPrompt]) -> list[Mix]:
        return [prompt.target.cells(prompt.open) for prompt in prompts]

    def choose(
        self, policy: Policy, prompts: Sequence[ParsedPrompt], n: int, rng: np.random.Generator
    ) -> list[list[Cell]]:
        alike = defaultdict(list)
        for i, prompt in enumerate(prompts):
            alike[id(prompt.target), tuple(prompt.open)].append(i)
        batches: dict[int, list[Cell]] = {}
        for members in alike.values():
            first = prompts[members[0]]
            batches.update(zip(members, allocate(first.target.cells(first.open), n, rng, len(members)), strict=True))
        return [batches[i] for i in range(len(prompts))]
