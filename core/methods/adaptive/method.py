"""Draw in batches, label each, and ask the next for what is still missing. No image is thrown away."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from evenhand.core.labellers.base import AnyLabeller, Labeller
from evenhand.core.labellers.clip import Clip
from evenhand.core.methods.adaptive.planning import mix_for_role, next_mix, seen_so_far, shortfalls
from evenhand.core.methods.base import Files, Method, RunInProgress, interleaved
from evenhand.core.methods.direction.pushing import DirectionPolicy, PushFromLibrary
from evenhand.core.methods.guidance import SemanticGuidance, guiding, too_few_steps
from evenhand.core.plan import ImageSpec, Steering
from evenhand.core.progress import Steps
from evenhand.core.sources.base import Source
from evenhand.core.sources.features import Feature
from evenhand.core.sources.hooks import Hook
from evenhand.core.steering.casting import cast_everyone
from evenhand.core.steering.evidence import BLIND_LABELS, Evidence, RunLabels, open_attributes
from evenhand.core.steering.mix import Mix, next_batch_size
from evenhand.core.steering.parsed_prompt import Cast, ParsedPrompt
from evenhand.core.steering.policy import ALL_PROMPTS
from evenhand.core.targets.allocation import allocate
from evenhand.core.targets.target import Cell

SteerBy = Literal["rewriting", "directions", "guidance"]
_NEEDS: dict[SteerBy, set[Feature]] = {"rewriting": set(), "directions": {"latents"}, "guidance": {"embeddings"}}
_BATCHES_BEFORE_THE_SAMPLE = 3


class Adaptive(Method[DirectionPolicy]):
    """`steer_by` is how a group is asked for, and `steer_with` the labeller that looks at each batch.

    Where that labeller is unproven, the run waits once for `blind_labels`, or for labels on half its images if it is
    small.
    """

    method: str = "adaptive"
    steer_by: SteerBy = Field(default="rewriting", title="Ask for a group by")
    steer_with: AnyLabeller = Field(default=Clip(), title="Look at each batch with")
    blind_labels: int = Field(
        default=BLIND_LABELS,
        ge=0,
        title="Blind labels to wait for",
        description="Where the labeller is unproven. With 0, its mistakes are taken for the image model's.",
    )

    title = "Look at the images and correct as it goes"
    advice = (
        "For a model that does not always obey. It labels each batch, and asks the next for what is missing. Where "
        f"the labeller is unproven, as on ethnicity and age, it stops once for up to {BLIND_LABELS} blind labels."
    )
    after = "After adaptive steering"
    place = 20
    can_stop_early = False

    @property
    def uses_directions(self) -> bool:
        return self.steer_by == "directions"

    @property
    def needs(self) -> frozenset[Feature]:
        return frozenset(_NEEDS[self.steer_by])

    def cannot_run_on(self, source: Source) -> str | None:
        guides = "embeddings" in self.needs
        return super().cannot_run_on(source) or (too_few_steps(self.title, source) if guides else None)

    def _means(self, run: RunInProgress) -> Mapping[str, Iterable[str]] | None:
        """The groups that can be steered to without words. None where they are asked for in words."""
        if self.changes_prompt:
            return None
        wanted = {name: found.wanted for name, found in open_attributes(run.prompts).items()}
        return run.policy.pushes if self.uses_directions else wanted

    @property
    def steering_labeller(self) -> Labeller:
        return self.steer_with

    def _borrowed(self, prompt: ParsedPrompt) -> float:
        """How many images the other prompts are worth. A word is obeyed alike in any prompt, but a bias is its own.

        That bias also decides who else appears beside the people who were asked for.
        """
        return 60 if self.changes_prompt and not prompt.of_several else 2

    def _evidence(self, run: RunInProgress, labels: RunLabels) -> dict[bool, dict[str, Evidence]]:
        """Apart, by whether the prompts are about several people."""
        kinds = {several: [p for p in run.prompts if p.of_several is several] for several in (False, True)}
        return {several: labels.evidence(prompts, self._means(run)) for several, prompts in kinds.items()}

    def mixes(self, policy: DirectionPolicy, prompts: Sequence[ParsedPrompt]) -> list[Mix]:
        return [policy.mix(prompt, by_words=self.changes_prompt) for prompt in prompts]

    def steering(self, policy: DirectionPolicy, prompt: ParsedPrompt, cell: Cell) -> Steering:
        return policy.towards(prompt.asked(cell)) if self.uses_directions else guiding(prompt, cell)

    def hooks(self, policy: DirectionPolicy, files: Files) -> list[Hook]:
        if self.changes_prompt:
            return []
        return [PushFromLibrary(files.directions) if self.uses_directions else SemanticGuidance()]

    def plan_next(self, run: RunInProgress) -> Steps[list[ImageSpec]]:
        if self.uses_directions:
            yield from _gather_directions(run)
        labels = yield from run.labels(self.steer_with)
        sample = min(self.blind_labels, len(run.prompts) * run.n // 2)
        labels.require_blind_sample(run.prompts, sample)
        evidence = self._evidence(run, labels)

        done = run.planned // len(run.prompts)
        size = next_batch_size(done, run.n)
        if run.planned < sample and labels.labels_lacking(run.prompts, sample):
            # These batches are steered on the labeller's word, so they ask most for the groups that it doubts, and the
            # sample lies where it is needed. At least half the run is left to make up for that.
            step = min(math.ceil(sample / _BATCHES_BEFORE_THE_SAMPLE), sample - run.planned)
            size = math.ceil(step / len(run.prompts))
        batches, rng = [], run.rng()
        for prompt in run.prompts:
            own, rows = {name: evidence[prompt.of_several][name] for name in prompt.open}, labels.rows_of[prompt.text]
            in_an_image = len(rows) / done if done and len(rows) else 1
            mix = next_mix(prompt.target, own, rows, (run.n - done) * in_an_image, self._borrowed(prompt))
            casts = self._casts(prompt, mix, size, rng)
            batches.append(self.specs_for_all(run.policy, prompt, casts, run.first_seed(prompt) + done))
        return interleaved(batches)

    def _casts(self, prompt: ParsedPrompt, mix: Mix, n: int, rng: np.random.Generator) -> list[Cast]:
        """Everyone gets the main person's corrected mix. What only another role leaves open gets its target."""

        def choose(roles: Sequence[ParsedPrompt], count: int) -> list[list[Cell]]:
            return [allocate(mix_for_role(mix, prompt.open, role), count, rng)[0] for role in roles]

        if self.changes_prompt:
            return cast_everyone([prompt], n, rng, choose)[0]
        return [(cell,) for cell in allocate(mix, n, rng)[0]]

    def conclude(self, run: RunInProgress) -> Steps[None]:
        """Keep what was learned, for recipes, and say which groups the model would not draw."""
        labels = yield from run.labels(self.steer_with)
        evidence = self._evidence(run, labels)
        of_one, of_several = (
            {name: known.response(None, 0) for name, known in evidence[several].items()} for several in (False, True)
        )
        # Without words, one request moves everyone in an image, so what prompts about several show holds for any.
        responses, notes = {ALL_PROMPTS: of_one if self.changes_prompt else of_several | of_one}, []
        for prompt in filter(lambda prompt: prompt.open, run.prompts):
            own, rows = {name: evidence[prompt.of_several][name] for name in prompt.open}, labels.rows_of[prompt.text]
            responses[prompt.text] = {name: known.response(rows, self._borrowed(prompt)) for name, known in own.items()}
            missed = shortfalls(prompt.target, responses[prompt.text], seen_so_far(own, rows))
            notes += [f"For '{prompt.text}', {text}" for text in missed]
        run.keep(DirectionPolicy(responses=responses, responses_of_several=of_several, pushes=run.policy.pushes))
        run.note("reach", " ".join(notes) or None)


def _gather_directions(run: RunInProgress) -> Steps[None]:
    """Find or learn a direction to every wanted group, keeping each with the run as it comes."""
    pushes = {name: dict(groups) for name, groups in run.policy.pushes.items()}
    for name, (attribute, prompts, wanted) in open_attributes(run.prompts).items():
        for group in wanted:
            if attribute.group(group).descriptor and group not in pushes.setdefault(name, {}):
                other = next(candidate for candidate in attribute.names if candidate != group)
                pushes[name][group] = yield from run.direction_to(attribute, group, other, prompts[0].text)
                run.keep(DirectionPolicy(pushes=pushes, fitted=False))
