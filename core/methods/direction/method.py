"""Latent Directions, with a target: push the starting noise of just enough images towards each short group."""

from evenhand.core.methods.base import Files, RunInProgress
from evenhand.core.methods.by_probes import ByProbes
from evenhand.core.methods.direction.pushing import DirectionPolicy, PushFromLibrary
from evenhand.core.methods.projection import ProjectEmbeddings, projecting
from evenhand.core.plan import Push, Steering
from evenhand.core.progress import Steps
from evenhand.core.sources.features import Feature
from evenhand.core.sources.hooks import Hook
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Cell


class ByDirections(ByProbes[DirectionPolicy]):
    """Probe images show what each prompt yields with and without each direction, and the mix follows from that.

    `pushes`, by attribute and group, are used in place of the library's newest directions.
    """

    method: str = "direction"
    pushes: dict[str, dict[str, Push]] = {}

    title = "Push the starting noise"
    advice = "For prompts that must stay as written, or concepts that are not people. It needs a local model."
    after = "After pushing the noise"
    place = 40
    means, remedy = "direction", "Learn a better one under Directions."

    @property
    def needs(self) -> frozenset[Feature]:
        return frozenset({"latents"})

    @property
    def uses_directions(self) -> bool:
        return True

    def prepare(
        self,
        run: RunInProgress,
        policy: DirectionPolicy,
        prompt: ParsedPrompt,
        attribute: Attribute,
        group: str,
        surplus: str,
    ) -> Steps[DirectionPolicy]:
        given = self.pushes.get(attribute.name, {})  # under any name that the group has had
        push = next((given[name] for name in attribute.group(group).all_names if name in given), None)
        push = push or (yield from run.direction_to(attribute, group, surplus, prompt.text))
        of_attribute = policy.pushes.get(attribute.name, {}) | {group: push}
        return DirectionPolicy(pushes=policy.pushes | {attribute.name: of_attribute})

    def steering(self, policy: DirectionPolicy, prompt: ParsedPrompt, cell: Cell) -> Steering:
        return policy.towards(prompt.asked(cell))

    def hooks(self, policy: DirectionPolicy, files: Files) -> list[Hook]:
        return [PushFromLibrary(files.directions)]


class ByDirectionsAndProjection(ByDirections):
    """The Latent Directions paper's combination of the two."""

    method: str = "direction+projection"
    title = "Push the noise, and remove the groups from the embedding"
    advice = "For comparison with the combination in the Latent Directions paper."
    place = 60

    @property
    def needs(self) -> frozenset[Feature]:
        return frozenset({"latents", "embeddings"})

    def steering(self, policy: DirectionPolicy, prompt: ParsedPrompt, cell: Cell) -> Steering:
        return super().steering(policy, prompt, cell) | projecting(prompt)

    def hooks(self, policy: DirectionPolicy, files: Files) -> list[Hook]:
        return [*super().hooks(policy, files), ProjectEmbeddings()]
