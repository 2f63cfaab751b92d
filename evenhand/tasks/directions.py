"""Learn latent directions, search for their step and weight, and try them out."""

import secrets
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageOps
from pydantic import Field

from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import AnyLabeller, Labeller
from evenhand.core.limits import checked_prompt
from evenhand.core.methods.direction import directions as latent
from evenhand.core.methods.direction.directions import (
    Confirmation,
    Criterion,
    Direction,
    DirectionCard,
    DirectionFails,
    SearchPoint,
)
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
_IMAGES_PER_PROMPT, _SEARCH_IMAGES, _FEWEST_TO_CONFIRM = 50, 8, 32


class LearnDirection(Task[str]):
    """`n` images of each prompt teach the direction, and `search_images` judge each step and weight.

    The `labeller` judges them, and is by default the source's CLIP. `saved_as` is the direction's title, and the result
    is its name in the library.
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
    labeller: AnyLabeller | None = None
    saved_as: str = ""
    reserved: bool = False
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
        """Learn the direction and save it under this name. Raises DirectionFails unless it surely raises its group."""
        direction = yield from self.measured(name)
        if failure := direction.card.failure:
            raise DirectionFails(
                f"The direction from '{self.neutral}' to '{self.toward}' was not saved, because it {failure}. The "
                "target prompt should show the group, and the neutral prompt and the search prompts should not."
            )
        workspace.directions.save(direction)
        return direction.card

    def measured(self, name: str) -> Steps[Direction]:
        """Learn the direction, choose its step and weight, and try those on fresh seeds."""
        yield Progress("Loading the models")
        self = self.model_copy(update={"source": self.source.resolved()})
        space = self.source.latent_space()
        fitted = yield from self._fit()
        vectors = {step: vector for step, (vector, _) in fitted.items()}
        baseline, trials, grid = yield from self._search(vectors, latent.candidate_weights(space))
        best = latent.choose(trials, baseline, self.by)
        confirmation = yield from self._confirm(vectors[best.step], best.weight)
        card = DirectionCard(
            name=name,
            title=self.saved_as,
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
            confirmation=confirmation,
            reserved=self.reserved,
        )
        return Direction(card, vectors, grid)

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
        count = _search_size(self.source, self.search_images)
        grid = [(step, weight) for step in vectors for weight in weights]
        progress = Progress(f"{self.title}: trying steps and weights", 0, (len(grid) + 2) * count)
        prompts, goals = self._search_pairs()
        goal = yield from self._probe(self._specs(goals, "goal", count), progress)
        specs = self._specs(prompts, "search", count)
        plain = yield from self._probe(specs, progress._replace(done=count))
        # The grid shows each trial's first image, so put first a seed that has yet to show the group.
        shown = int(np.argmin(self._shows_the_group(plain)[: len(plain.first)]))
        specs.insert(0, specs.pop(shown))
        trials, pictures = [], [plain.first[shown]]
        for i, (step, weight) in enumerate(grid, 2):
            seen = yield from self._probe(specs, progress._replace(done=i * count), vectors[step], weight)
            trials.append(self._trial(step, weight, seen, goal))
            pictures.append(seen.first[0])
        small = [ImageOps.fit(picture, (min(_GRID_SIDE, picture.width),) * 2) for picture in pictures]
        return self._trial(0, 0.0, plain, goal), trials, np.stack(list(map(np.asarray, small)))

    def _confirm(self, vector: np.ndarray, weight: float) -> Steps[Confirmation]:
        count = max(_FEWEST_TO_CONFIRM, _search_size(self.source, self.search_images))
        specs = self._specs(self._search_pairs()[0], "confirm", count)
        progress = Progress(f"{self.title}: checking it on fresh seeds", 0, 2 * count)
        without = yield from self._probe(specs, progress)
        pushed = yield from self._probe(specs, progress._replace(done=count), vector, weight)
        return Confirmation.of(self._shows_the_group(without), self._shows_the_group(pushed))

    def _specs(self, prompts: Sequence[str], purpose: str, count: int) -> list[ImageSpec]:
        """The prompts in turn, on seeds that no other purpose has."""
        seed = first_seed(self.seed, purpose)
        return [plain_specs(prompts[i % len(prompts)], seed + i, 1)[0] for i in range(count)]

    def _probe(
        self, specs: list[ImageSpec], progress: Progress, vector: np.ndarray | None = None, weight: float = 0
    ) -> Steps[Probed]:
        """Draw and label the specs, with their noise pushed along a vector if one is given."""
        hooks = []
        if vector is not None:
            hooks, steering = [PushNoise({"": vector})], pushing(Push(direction="", weight=weight))
            specs = [spec.model_copy(update={"steering": steering}) for spec in specs]
        return probe(self.source, specs, hooks, [self.attribute, *self._other_attributes], progress, self.labeller)

    def _shows_the_group(self, seen: Probed) -> list[bool]:
        return [label == self.group for label in seen.labels[self.attribute.name]]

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


def _search_size(source: Source, given: int | None) -> int:
    return given or int(source.suits("direction").get("search_images", _SEARCH_IMAGES))


def _images_to_learn(source: Source, n: int = _IMAGES_PER_PROMPT, search_images: int | None = None) -> int:
    trials = len(latent.candidate_steps(_sampling_steps(source))) * len(latent.WEIGHT_FACTORS)
    count = _search_size(source, search_images)
    return 2 * n + (trials + 2) * count + 2 * max(_FEWEST_TO_CONFIRM, count)


def _for_runs(workspace: Workspace) -> list[DirectionCard]:
    return [card for card in workspace.directions.cards() if not card.reserved]


def images_to_learn_lacking(workspace: Workspace, source: Source, targets: Targets) -> int:
    """At most how many images it takes to learn the directions that these targets need and the library lacks."""
    working = (card for card in _for_runs(workspace) if not card.failure)
    cards = [card for card in working if card.latent_space.image_model == source.image_model]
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
    return replace(direction, card=DirectionCard.model_validate(card.model_dump() | changes | {"reserved": False}))


def preview(source: Source, directions: Sequence[Direction], prompt: str, count: int) -> list[list[Image.Image]]:
    """The same seeds without the directions, and with their sum."""
    for direction in directions:
        direction.card.require_fit(source.latent_space())
    hooks = [PushNoise({direction.card.name: direction.vector for direction in directions})]
    steerings = pushing(), pushing(*(direction.card.push for direction in directions))
    plans = [plain_specs(checked_prompt(prompt), first_seed(0, "preview"), count, steering) for steering in steerings]
    return [[drawn.image for drawn in source.draw_with_latents(plan, hooks)] for plan in plans]


def direction_to(
    workspace: Workspace,
    source: Source,
    attribute: Attribute,
    group: str,
    away_from: str,
    prompt: str,
    labeller: Labeller | None = None,
) -> Steps[DirectionCard]:
    """The library's preferred direction to a group for this model, or else one learned from the descriptors.

    One that is learned here is kept even if it fails, so that a run goes on with its other groups and the next prompt
    does not pay for the same failure. It never takes the place of one that works.
    """

    def showing(name: str) -> str:
        if attribute.about_people:
            return _described("a photo of a person", attribute.group(name))
        return f"{prompt}, {attribute.group(name).descriptor or name}"

    space, steps = source.latent_space(), _sampling_steps(source)
    cards = [card for card in _for_runs(workspace) if card.leads_to(attribute, group) and not card.mismatch(space)]
    alike = (card for card in cards if card.steps == steps and card.toward.lower() == showing(group).lower())
    tried = (card for card in alike if card.confirmation)
    if card := latent.preferred(cards) or next(tried, None):
        return card

    task = LearnDirection(
        attribute=attribute,
        group=group,
        neutral=showing(away_from),
        toward=showing(group),
        source=source,
        search_prompts=() if attribute.about_people else (prompt,),
        labeller=labeller,
    )
    direction = yield from task.measured(latent.direction_name(attribute.name, group, secrets.token_hex(4)))
    workspace.directions.save(direction)
    return direction.card
