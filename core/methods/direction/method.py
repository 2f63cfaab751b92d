"""Latent Directions, with a target: push the starting noise of just enough images towards each short group."""

from collections.abc import Sequence
from typing import ClassVar

from evenhand.core.methods.base import RunInProgress
from evenhand.core.methods.by_probes import ByProbes
from evenhand.core.plan import ImageSpec
from evenhand.core.progress import Steps
from evenhand.core.sources.features import Feature
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Cell


class ByDirections(ByProbes):
    """Probe images show what each prompt yields with and without each direction, and the mix follows from that."""

    method: str = "direction"
    title = "Push the starting noise"
    advice = "For prompts that must stay as written, or concepts that are not people. It needs a local model."
    after = "After pushing the noise"
    place = 40
    means, remedy = "direction", "Learn a better one under Directions."
    projects: ClassVar[bool] = False

    @property
    def needs(self) -> frozenset[Feature]:
        return frozenset({"latents", "embeddings"} if self.projects else {"latents"})

    @property
    def uses_directions(self) -> bool:
        return True

    def prepare(
        self, run: RunInProgress, policy: Policy, prompt: ParsedPrompt, attribute: Attribute, group: str, surplus: str
    ) -> Steps[Policy]:
        push = yield from run.direction_to(attribute, group, surplus, prompt.text)
        return Policy(pushes=policy.pushes | {attribute.name: policy.pushes.get(attribute.name, {}) | {group: push}})

    def specs(self, policy: Policy, prompt: ParsedPrompt, cells: Sequence[Cell], first_seed: int) -> list[ImageSpec]:
        return prompt.by_latents(cells, first_seed, policy.pushes, self.projects)


class ByDirectionsAndProjection(ByDirections):
    """The Latent Directions paper's combination of the two."""

    method: str = "direction+projection"
    title = "Push the noise, and remove the groups from the embedding"
    advice = "For comparison with the combination in the Latent Directions paper."
    place = 60
    projects = True
