"""Latent Directions, with a target: push the starting noise of just enough images towards each short group."""

from collections import defaultdict
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from evenhand.core.labellers.base import Labeller
from evenhand.core.labellers.clip import Clip
from evenhand.core.methods.base import Method, RunInProgress
from evenhand.core.plan import ImageSpec, Push, first_seed
from evenhand.core.progress import Progress, Steps
from evenhand.core.sources.base import Feature
from evenhand.core.steering.mix import LEAVE, Response, pooled
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import ALL_PROMPTS, Policy
from evenhand.core.steering.probes import probe
from evenhand.core.targets.allocation import allocate
from evenhand.core.targets.target import Cell, Shares, Targets

Pushes = dict[str, dict[str, Push]]
_WORTH_A_DIRECTION = 0.02
_FEWEST_PROBES, _MOST_PROBES = 8, 128


class ByDirections(Method):
    """Probe images show what each prompt yields with and without each direction, and the mix follows from that."""

    method: str = "direction"
    title = "Push the starting noise"
    advice = "For prompts that must stay as written, or concepts that are not people. It needs a local model."
    after = "After pushing the noise"
    place = 40
    projects: ClassVar[bool] = False

    @property
    def needs(self) -> frozenset[Feature]:
        return frozenset({"latents"})

    @property
    def uses_directions(self) -> bool:
        return True

    @property
    def steering_labeller(self) -> Labeller:
        return Clip()

    def side_images(self, targets: Targets, n: int) -> int:
        short_groups = sum(len(groups) - 1 for groups in targets.wanted_groups().values())
        return _probes(n) + short_groups * _probes_with_a_direction(n)

    def fit(self, run: RunInProgress) -> Steps[Policy]:
        pushes: Pushes = defaultdict(dict)
        responses = {}
        for prompt in run.prompts:
            responses[prompt.text] = yield from self._measure(run, prompt, pushes)
        run.note("directions", " ".join(_failures(responses)) or None)
        return Policy(pushes=pushes, responses=responses | {ALL_PROMPTS: pooled(responses.values())})

    def choose(
        self, policy: Policy, prompts: Sequence[ParsedPrompt], n: int, rng: np.random.Generator
    ) -> list[list[Cell]]:
        return [allocate(policy.mix(prompt, by_words=False), n, rng)[0] for prompt in prompts]

    def specs(self, policy: Policy, prompt: ParsedPrompt, cells: Sequence[Cell], first_seed: int) -> list[ImageSpec]:
        return prompt.by_latents(cells, first_seed, policy.pushes, self.projects)

    def _measure(self, run: RunInProgress, prompt: ParsedPrompt, pushes: Pushes) -> Steps[dict[str, Response]]:
        """What the prompt yields as it is, and with a direction to each group of which it draws too few."""
        if not prompt.open:
            return {}
        unpushed = yield from self._probe(run, prompt, prompt.untouched, pushes, _probes(run.n))
        responses = {}
        for name, shares in unpushed.items():
            rows, wanted = {LEAVE: shares}, prompt.target.shares[name]
            in_surplus = max(shares, key=lambda group: shares[group] - wanted.get(group, 0))
            for group in wanted:
                if group == in_surplus or wanted[group] - shares[group] <= _WORTH_A_DIRECTION:
                    continue
                attribute = prompt.target.attribute(name)
                pushes[name][group] = yield from run.direction_to(attribute, group, in_surplus, prompt.text)
                cell = tuple(group if other == name else LEAVE for other in prompt.open)
                pushed = yield from self._probe(run, prompt, cell, pushes, _probes_with_a_direction(run.n))
                rows[group] = pushed[name]
            responses[name] = Response(rows=rows)
        return responses

    def _probe(
        self, run: RunInProgress, prompt: ParsedPrompt, cell: Cell, pushes: Pushes, count: int
    ) -> Steps[dict[str, Shares]]:
        """Probes use seeds of their own, so that the run's images are a fair test of the plan."""
        specs = prompt.by_latents([cell] * count, first_seed(run.first_seed(prompt), "probe"), pushes, self.projects)
        progress = Progress(" ".join(filter(None, [f"Measuring '{prompt.text}'", *cell])), 0, count)
        attributes = [prompt.target.attribute(name) for name in prompt.open]
        seen = yield from probe(run.source, specs, run.vectors(specs), attributes, progress)
        return {attribute.name: seen.shares(attribute) for attribute in attributes}


class ByDirectionsAndProjection(ByDirections):
    """The Latent Directions paper's combination of the two."""

    method: str = "direction+projection"
    title = "Push the noise, and remove the groups from the embedding"
    advice = "For comparison with the combination in the Latent Directions paper."
    place = 60
    projects = True


def _probes(n: int) -> int:
    return min(_MOST_PROBES, max(_FEWEST_PROBES, n // 3))


def _probes_with_a_direction(n: int) -> int:
    return max(_FEWEST_PROBES, _probes(n) // 2)


def _failures(responses: dict[str, dict[str, Response]]) -> list[str]:
    """In words, each direction that did not raise its group on a prompt, and so will not be used there."""
    return [
        f"For '{text}', the direction to {name}={group} did not raise that group ({response.rows[LEAVE][group]:.0%} "
        f"without it, {row[group]:.0%} with it), so it steers nothing. Learn a better one under Directions."
        for text, by_attribute in responses.items()
        for name, response in by_attribute.items()
        for group, row in response.rows.items()
        if group != LEAVE and row[group] <= response.rows[LEAVE][group]
    ]
