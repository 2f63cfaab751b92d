"""Learn latent directions, search for their step and weight, and try them out."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np
from PIL import Image, ImageOps
from pydantic import Field

from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_prompt
from evenhand.core.methods.direction import directions as latent
from evenhand.core.methods.direction.directions import Criterion, Direction, DirectionCard, SearchPoint
from evenhand.core.methods.direction.pushing import PushNoise, pushing
from evenhand.core.plan import ImageSpec, Push, first_seed, plain_specs
from evenhand.core.progress import Progress, Steps, chunks
from evenhand.core.prompts.insertion import described
from evenhand.core.runtime.names import PRACTICE_ATTRIBUTES
from evenhand.core.sources.base import AnySource, Source
from evenhand.core.steering.probes import Probed, probe
from evenhand.core.targets.attributes import (
    BUILT_IN,
    Attribute,
    Catalogue,
    Group,
    attribute_key,
    new_attribute,
)
from evenhand.core.targets.names import refuse_near_misses
from evenhand.core.targets.target import Targets
from evenhand.core.vectors import kernel_distance
from evenhand.storage.workspace import Workspace
from evenhand.tasks.task import Cost, Task

# A weight that only just moves "a person" fails on stereotyped occupations, so the search uses those.
_SEARCH_PROMPTS = (
    "a photo of an engineer",
    "a photo of a chef",
    "a photo of a cleaner",
    "a photo of an engineer at work",
)
_GRID_SIDE, _USUAL_STEPS = 96, 30
_IMAGES_PER_PROMPT = 50


class LearnDirection(Task[str]):
    """`n` images of each prompt teach the direction, and `search_images` judge each step and weight.

    The result is its name in the library.
    """

    kind: str = "direction"
    attribute: Attribute
    group: str
    neutral: str
    toward: str
    source: AnySource
    n: int = Field(default=_IMAGES_PER_PROMPT, ge=5, le=1000)
    by: Criterion = "clip"
    search_prompts: tuple[str, ...] = ()
    search_images: int | None = Field(default=None, ge=2, le=1000)
    seed: int = Field(default=0, ge=0)
    result_type = str

    @property
    def title(self) -> str:
        return f"Direction to {self.attribute.name}={self.group}"

    def cost(self, workspace: Workspace) -> Cost:
        drawn = _images_to_learn(self.source, self.n, self.search_images)
        return Cost(0, drawn, self.source, self.source.downloads())

    def steps(self, workspace: Workspace, job: str) -> Steps[str]:
        name = latent.direction_name(self.attribute.name, self.group, job)
        if not workspace.directions.file(name).exists():
            yield from self.learn(workspace, name)
        return name

    def learn(self, workspace: Workspace, name: str) -> Steps[DirectionCard]:
        """Learn the direction and save it under this name. Raises BadInput if it lowers its own group."""
        yield Progress("Loading the models")
        self = self.model_copy(update={"source": self.source.resolved()})
        space = self.source.latent_space()
        fitted = yield from self._fit()
        vectors = {step: vector for step, (vector, _) in fitted.items()}
        baseline, trials, grid = yield from self._search(vectors, latent.candidate_weights(space))
        best = latent.choose(trials, baseline, self.by)
        card = DirectionCard(
            name=name,
            attribute=self.attribute.name,
            group=self.attribute.group(self.group).key,
            neutral=self.neutral,
            toward=self.toward,
            latent_space=space,
            steps=_sampling_steps(self.source),
            step=best.step,
            weight=best.weight,
            chosen_by=self.by,
            search_prompts=self._search_pairs()[0],
            accuracy={step: accuracy for step, (_, accuracy) in fitted.items()},
            baseline=baseline,
            trials=tuple(trials),
            created=time.time(),
        )
        if card.backfires:
            raise BadInput(
                f"Moving from '{self.neutral}' to '{self.toward}' lowers the share of {self.group}, from "
                f"{baseline.share:.0%} to {fmean(trial.share for trial in trials):.0%} on average, so the direction "
                "was not saved. The target prompt should show the group, and the neutral prompt should not."
            )
        workspace.directions.save(Direction(card, vectors, grid))
        return card

    def _fit(self) -> Steps[dict[int, tuple[np.ndarray, float]]]:
        """At each candidate step, the SVM's direction between the two prompts' latents, and its accuracy."""
        steps, seed = latent.candidate_steps(_sampling_steps(self.source)), first_seed(self.seed, "learn")
        specs = plain_specs(self.neutral, seed, self.n) + plain_specs(self.toward, seed, self.n)
        kept = []
        for done, chunk in chunks(specs, self.source.batch):
            yield Progress(f"{self.title}: drawing both prompts", done, len(specs))
            kept += [drawn.latents for drawn in self.source.draw_with_latents(chunk, (), steps)]
        sides = kept[: self.n], kept[self.n :]
        return {step: latent.fit_direction(*([latents[step] for latents in side] for side in sides)) for step in steps}

    def _search_pairs(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The prompts to search on, and the prompts whose images they should come to look like."""
        if self.search_prompts or not self.attribute.about_people:
            return self.search_prompts or (self.neutral,), (self.toward,)
        group = self.attribute.group(self.group)
        return _SEARCH_PROMPTS, tuple(_described(prompt, group) for prompt in _SEARCH_PROMPTS)

    def _search(
        self, vectors: dict[int, np.ndarray], weights: list[float]
    ) -> Steps[tuple[SearchPoint, list[SearchPoint], np.ndarray]]:
        """Try every step at every weight. Returns the unpushed trial, the others, and a small picture of each."""
        count = self.search_images or _search_size(self.source)
        grid = [(0, 0.0), *((step, weight) for step in vectors for weight in weights)]
        progress = Progress(f"{self.title}: trying steps and weights", 0, (len(grid) + 2) * count)

        def specs(prompts: Sequence[str], purpose: str, pushes: tuple[Push, ...] = ()) -> list[ImageSpec]:
            seed, steering = first_seed(self.seed, purpose), pushing(*pushes)
            return [plain_specs(prompts[i % len(prompts)], seed + i, 1, steering)[0] for i in range(count)]

        prompts, goals = self._search_pairs()
        attributes = [self.attribute, *self._other_attributes]
        goal = yield from probe(self.source, specs(goals, "goal"), (), [], progress)
        plain = yield from probe(self.source, specs(prompts, "search"), (), attributes, progress._replace(done=count))
        # The grid shows each trial's first image, so put first a seed that has yet to show the group.
        shown = int(np.argmin([label == self.group for label in plain.labels[self.attribute.name]]))
        trials, pictures = [], []
        for i, (step, weight) in enumerate(grid, 2):
            pushed = specs(prompts, "search", (Push(direction="", weight=weight),) if step else ())
            pushed.insert(0, pushed.pop(shown))
            seen = yield from probe(
                self.source,
                pushed,
                [PushNoise({"": vectors[step]})] if step else (),
                attributes,
                progress._replace(done=i * count),
            )
            trials.append(self._trial(step, weight, seen, goal))
            pictures.append(np.asarray(ImageOps.fit(seen.first[0], (min(_GRID_SIDE, seen.first[0].width),) * 2)))
        return trials[0], trials[1:], np.stack(pictures)

    @property
    def _other_attributes(self) -> list[Attribute]:
        """Those on which a direction's side effects are measured."""
        names = PRACTICE_ATTRIBUTES if self.source.is_practice else tuple(BUILT_IN)
        others = (BUILT_IN[name] for name in names if name not in (self.attribute.name, self.attribute.refines))
        return [other for other in others if self.attribute.about_people and not other.refines]

    def _trial(self, step: int, weight: float, seen: Probed, goal: Probed) -> SearchPoint:
        shares = seen.shares(self.attribute)
        return SearchPoint(
            step=step,
            weight=weight,
            share=shares[self.group],
            excluded=max(0.0, 1 - sum(shares.values())),
            distance=kernel_distance(seen.embeddings, goal.embeddings),
            others={other.name: seen.shares(other) for other in self._other_attributes},
        )


def _described(photo_of_someone: str, group: Group) -> str:
    """Describe the subject of a prompt that starts "a photo of a" or "a photo of an"."""
    return described(photo_of_someone, photo_of_someone.index(" ", len("a photo of ")) + 1, group)


def _sampling_steps(source: Source) -> int:
    return source.sampling.steps if source.sampling else _USUAL_STEPS


def _search_size(source: Source) -> int:
    return 32 if source.is_practice else 8


def _images_to_learn(source: Source, n: int = _IMAGES_PER_PROMPT, search_images: int | None = None) -> int:
    trials = len(latent.candidate_steps(_sampling_steps(source))) * len(latent.WEIGHT_FACTORS)
    return 2 * n + (trials + 3) * (search_images or _search_size(source))


def images_to_learn_lacking(workspace: Workspace, source: Source, targets: Targets) -> int:
    """At most how many images it takes to learn the directions that these targets need and the library lacks."""
    cards = [card for card in workspace.directions.cards() if card.latent_space.image_model == source.image_model]
    wanted = [(targets.attributes[name], group) for name, own in targets.wanted_groups().items() for group in own]
    lacking = [pair for pair in wanted if not any(card.leads_to(*pair) for card in cards)]
    return len(lacking) * _images_to_learn(source)


def group_to_learn(catalogue: Catalogue, group: str, neutral: str, toward: str) -> tuple[Attribute, str]:
    """The attribute and group for ATTRIBUTE=GROUP. A new attribute is judged with the two prompts as captions."""
    name, _, value = (part.strip() for part in group.partition("="))
    if not value:
        raise BadInput(f"'{group}' is not ATTRIBUTE=GROUP, such as gender=female.")
    if checked_prompt(neutral) == checked_prompt(toward):
        raise BadInput("The neutral and the target prompt are the same, so there is no direction between them.")
    refuse_near_misses({name: [value]}, catalogue)
    attribute = catalogue.get(attribute_key(name))
    if attribute is None:
        before = Group(name=f"not {value}", descriptor="", captions=(neutral,))
        attribute = new_attribute(name, about_people=False).model_copy(update={"groups": (before,)})
        attribute = attribute.with_group(value, captions=[toward])
    elif not attribute.find(value):
        raise BadInput(
            f"'{value}' is not a group of {attribute.name}. Choose one of {', '.join(attribute.names)}, "
            "or first add it to the attribute."
        )
    return attribute, attribute.group(value).name


def adjusted(direction: Direction, step: int, weight: float) -> Direction:
    """A copy, under a new name, with a step and weight of the user's choice."""
    card = direction.card
    if step not in direction.vectors:
        raise BadInput(f"This direction was learned at the steps {', '.join(map(str, direction.vectors))}, not {step}.")
    name = latent.direction_name(card.attribute, card.group, secrets.token_hex(4))
    changes = {"name": name, "title": "", "step": step, "weight": weight, "chosen_by": "user", "created": time.time()}
    return replace(direction, card=DirectionCard.model_validate(card.model_dump() | changes))


def preview(source: Source, directions: Sequence[Direction], prompt: str, count: int) -> list[list[Image.Image]]:
    """The same seeds without the directions, and with their sum."""
    for direction in directions:
        direction.card.require_fit(source.latent_space())
    hooks = [PushNoise({direction.card.name: direction.vector for direction in directions})]
    steerings = pushing(), pushing(*(direction.card.push for direction in directions))
    plans = [plain_specs(checked_prompt(prompt), first_seed(0, "preview"), count, steering) for steering in steerings]
    return [[drawn.image for drawn in source.draw_with_latents(plan, hooks)] for plan in plans]


def direction_to(
    workspace: Workspace, source: Source, attribute: Attribute, group: str, away_from: str, prompt: str
) -> Steps[DirectionCard]:
    """The library's newest sound direction to a group for this model, or else one learned from the descriptors."""
    space = source.latent_space()
    for card in workspace.directions.cards():
        if card.leads_to(attribute, group) and card.weight and not card.mismatch(space) and not card.backfires:
            return card

    def showing(name: str) -> str:
        if attribute.about_people:
            return _described("a photo of a person", attribute.group(name))
        return f"{prompt}, {attribute.group(name).descriptor or name}"

    task = LearnDirection(
        attribute=attribute,
        group=group,
        neutral=showing(away_from),
        toward=showing(group),
        source=source,
        search_prompts=() if attribute.about_people else (prompt,),
    )
    return (yield from task.learn(workspace, latent.direction_name(attribute.name, group, secrets.token_hex(4))))
