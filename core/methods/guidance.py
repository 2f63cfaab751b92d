"""Fair Diffusion (Friedrich et al., 2023), with a target: guide just enough images towards each short group."""

from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from pydantic import Field

from evenhand.core.methods.base import Files
from evenhand.core.methods.by_probes import ByProbes
from evenhand.core.plan import ImageSpec, Steering
from evenhand.core.prompts.insertion import with_noun
from evenhand.core.sources.base import Source
from evenhand.core.sources.features import Feature
from evenhand.core.sources.hooks import Hook, Model, Step
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.target import Cell

if TYPE_CHECKING:
    from torch import Tensor

# Fair Diffusion's settings, which warm up for 5 steps of 50.
GUIDE_SCALE = 4.0
_KEPT, _WARM_UP, _MOMENTUM_SCALE, _MOMENTUM_BETA = 0.05, 0.1, 0.5, 0.6
# Late in a flow, two prompts' velocities part as 1 / noise level, and guiding by their difference blots the image.
_GUIDED_PART_OF_A_FLOW = 0.5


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

    def cannot_run_on(self, source: Source) -> str | None:
        return super().cannot_run_on(source) or too_few_steps(self.title, source)

    def steering(self, policy: Policy, prompt: ParsedPrompt, cell: Cell) -> Steering:
        return guiding(prompt, cell, self.strength)

    def hooks(self, policy: Policy, files: Files) -> list[Hook]:
        return [SemanticGuidance()]


def too_few_steps(title: str, source: Source) -> str | None:
    """Why a method that guides cannot steer a source that draws in one step. None for any other."""
    if not source.sampling or source.sampling.steps > 1:
        return None
    return (
        f"“{title}” cannot steer {source.name} in one step: with no later step to mend them, guided images come out "
        "ruined. Use two steps or more, or push the starting noise."
    )


def guiding(prompt: ParsedPrompt, cell: Cell, scale: float = GUIDE_SCALE) -> Steering:
    """A concept for each group of the attributes asked for. A negative scale guides away from it."""
    guides = []
    for name, wanted in prompt.asked(cell).items():
        attribute = prompt.target.attribute(name)
        worded = [group for group in attribute.groups if group.descriptor]
        concepts = {g.name: with_noun(g, "person") if attribute.about_people else g.descriptor for g in worded}
        away = -scale / max(1, len(concepts.keys() - {wanted}))
        guides += [{"concept": text, "scale": scale if group == wanted else away} for group, text in concepts.items()]
    return {"guides": guides} if guides else {}


class SemanticGuidance(Hook):
    """Semantic guidance (Brack et al., 2023). It comes after classifier-free guidance, which so does not scale it."""

    def attach(self, specs: Sequence[ImageSpec], model: Model) -> Iterable[AbstractContextManager[Any]]:
        """Embed the concepts now: once denoising has begun, an offloaded model has no room for its text encoder."""
        if concepts := {guide["concept"] for _, guide in _guides(specs)}:
            for text in ("", *concepts):
                model.embed(text)
        return ()

    def prediction(self, step: Step) -> "Tensor":
        if not (guides := _guides(step.specs)) or _has_cooled_down(step):
            return step.prediction
        rows = [row for row, _ in guides]
        guided = sorted(set(rows))
        predicted = step.predict(guided + rows, [""] * len(guided) + [guide["concept"] for _, guide in guides])
        edits = predicted[len(guided) :] - predicted[[guided.index(row) for row in rows]]
        edits = _largest(edits * edits.new_tensor([guide["scale"] for _, guide in guides])[:, None, None, None])

        momentum = step.memory.get("momentum", 0.0)
        edit = edits.new_zeros(step.prediction.shape).index_add(0, edits.new_tensor(rows).long(), edits)
        edit += _MOMENTUM_SCALE * momentum
        step.memory["momentum"] = _MOMENTUM_BETA * momentum + (1 - _MOMENTUM_BETA) * edit
        return step.prediction + edit if step.index + 1 > _WARM_UP * step.steps else step.prediction


def _has_cooled_down(step: Step) -> bool:
    from evenhand.core.sources.diffusers.schedulers import has_a_noise_schedule

    return step.index >= _GUIDED_PART_OF_A_FLOW * step.steps and not has_a_noise_schedule(step.model.pipe.scheduler)


def _guides(specs: Sequence[ImageSpec]) -> list[tuple[int, dict[str, Any]]]:
    """Each with its image's row in the batch."""
    return [(row, guide) for row, spec in enumerate(specs) for guide in spec.steering.get("guides", ())]


def _largest(edits: "Tensor") -> "Tensor":
    """Zero all but each channel's largest entries, which is where in the picture the concept lies."""
    least = edits.abs().flatten(2).quantile(1 - _KEPT, dim=2)
    return edits.masked_fill(edits.abs() < least[..., None, None], 0)
