"""Fair Diffusion (Friedrich et al., 2023), with a target: guide just enough images towards each short group."""

from collections.abc import Sequence

from pydantic import Field

from evenhand.core.methods.base import RunInProgress
from evenhand.core.methods.by_probes import ByProbes
from evenhand.core.plan import GUIDE_SCALE, ImageSpec
from evenhand.core.progress import Steps
from evenhand.core.sources.features import Feature
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.attributes import Attribute
from evenhand.core.targets.target import Cell


class Guidance(ByProbes):
    """A guided image is moved towards its group and away from the attribute's other groups at every step."""

    method: str = "guidance"
    strength: float = Field(default=GUIDE_SCALE, gt=0, le=30, title="Strength of the guidance")

    title = "Guide each step towards the group"
    advice = "For prompts that must stay as written, with no training. A guided image takes two to four times as long."
    after = "After guidance"
    place = 35
    means, remedy = "guidance", "Try a greater strength."

    @property
    def needs(self) -> frozenset[Feature]:
        return frozenset({"embeddings"})

    def prepare(
        self, run: RunInProgress, policy: Policy, prompt: ParsedPrompt, attribute: Attribute, group: str, surplus: str
    ) -> Steps[Policy]:
        yield from ()
        return policy

    def specs(self, policy: Policy, prompt: ParsedPrompt, cells: Sequence[Cell], first_seed: int) -> list[ImageSpec]:
        return prompt.by_guidance(cells, first_seed, self.strength)
