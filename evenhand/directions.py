"""Learn latent directions, search their step and weight, and keep them in the workspace's library."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from PIL import Image, ImageOps
from pydantic import Field

from evenhand.core import compute
from evenhand.core.errors import BadInput
from evenhand.core.imaging import directions as latent
from evenhand.core.imaging.directions import Criterion, Direction, DirectionCard, Trial
from evenhand.core.imaging.plan import ImageSpec, Push, Steering, first_seed, plain_specs
from evenhand.core.limits import checked_prompt
from evenhand.core.presets import PRACTICE_ATTRIBUTES, Models
from evenhand.core.progress import Progress, Working, chunks
from evenhand.core.rewriting.insertion import insert
from evenhand.core.targets.attributes import BUILT_IN, Attribute, Group, attribute_key, new_attribute, same_name
from evenhand.core.vectors import kernel_distance
from evenhand.drawing import direction_file
from evenhand.probing import Probed, probe
from evenhand.reporting.wording import Table, percent, spaced
from evenhand.task import Task
from evenhand.workspace import Workspace

# A weight that only just moves "a person" fails on stereotyped occupations, so the search uses those.
_SEARCH_PROMPTS = (
    "a photo of an engineer",
    "a photo of a chef",
    "a photo of a cleaner",
    "a photo of an engineer at work",
)
_GRID_SIDE = 96
_IMAGES_PER_PROMPT = 50


class LearnDirection(Task):
    """`n` images of each prompt teach the direction; `search_images` judge each step and weight."""

    attribute: Attribute
    group: str
    neutral: str
    toward: str
    models: Models
    n: int = Field(default=_IMAGES_PER_PROMPT, ge=5, le=1000)
    by: Criterion = "clip"
    search_prompts: tuple[str, ...] = ()
    search_images: int | None = Field(default=None, ge=2, le=1000)
    seed: int = Field(default=0, ge=0)

    @property
    def title(self) -> str:
        return f"Direction to {self.attribute.name}={self.group}"

    def steps(self, workspace: Workspace, key: str) -> Iterator[Progress]:
        if not workspace.store.memory.recall("direction", [key]):
            card = yield from self.learn(workspace)
            workspace.store.memory.save("direction", {key: card.name})

    def learn(self, workspace: Workspace) -> Working[DirectionCard]:
        yield Progress("Loading the models")
        canvas = compute.canvas(self.models)
        fitted = yield from self._fit()
        vectors = {step: vector for step, (vector, _) in fitted.items()}
        baseline, trials, grid = yield from self._search(vectors, latent.candidate_weights(canvas))
        best = latent.choose(trials, baseline, self.by)
        card = DirectionCard(
            attribute=self.attribute.name,
            group=self.group,
            neutral=self.neutral,
            toward=self.toward,
            canvas=canvas,
            steps=self.models.steps,
            step=best.step,
            weight=best.weight,
            chosen_by=self.by,
            search_prompts=self._search_pairs()[0],
            accuracy={step: accuracy for step, (_, accuracy) in fitted.items()},
            baseline=baseline,
            trials=tuple(trials),
            created=time.time(),
        )
        Direction(card, vectors, grid).save(workspace.home / "directions")
        return card

    def _fit(self) -> Working[dict[int, tuple[np.ndarray, float]]]:
        steps, seed = latent.candidate_steps(self.models.steps), first_seed(self.seed, "learn")
        specs = plain_specs(self.neutral, seed, self.n) + plain_specs(self.toward, seed, self.n)
        kept = []
        for done, chunk in chunks(specs, self.models.batch):
            yield Progress(f"{self.title}: drawing both prompts", done, len(specs))
            kept += [drawn.latents for drawn in compute.draw(self.models, chunk, keep_steps=steps)]
        sides = kept[: self.n], kept[self.n :]
        return {step: latent.fit_direction(*([latents[step] for latents in side] for side in sides)) for step in steps}

    def _search_pairs(self) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """The prompts to search on, and the prompts whose images they should come to look like."""
        if self.search_prompts or not self.attribute.about_people:
            return self.search_prompts or (self.neutral,), (self.toward,)
        words = self.attribute.group(self.group).descriptor or self.group
        return _SEARCH_PROMPTS, tuple(
            insert(p, p.index(" ", len("a photo of ")) + 1, words)[0] for p in _SEARCH_PROMPTS
        )

    def _search(
        self, vectors: dict[int, np.ndarray], weights: list[float]
    ) -> Working[tuple[Trial, list[Trial], np.ndarray]]:
        count = self.search_images or _search_size(self.models)
        grid = [(0, 0.0), *((step, weight) for step in vectors for weight in weights)]
        progress = Progress(f"{self.title}: trying steps and weights", 0, (len(grid) + 2) * count)

        def specs(prompts: Sequence[str], purpose: str, pushes: tuple[Push, ...] = ()) -> list[ImageSpec]:
            seed, steering = first_seed(self.seed, purpose), Steering(pushes=pushes)
            return [plain_specs(prompts[i % len(prompts)], seed + i, 1, steering)[0] for i in range(count)]

        prompts, goals = self._search_pairs()
        attributes = [self.attribute, *self._other_attributes]
        goal = yield from probe(self.models, specs(goals, "goal"), {}, [], progress)
        plain = yield from probe(self.models, specs(prompts, "search"), {}, attributes, progress._replace(done=count))
        # The grid shows each trial's first image, so put first a seed that has yet to show the group.
        shown = int(np.argmin([label == self.group for label in plain.labels[self.attribute.name]]))
        trials, pictures = [], []
        for i, (step, weight) in enumerate(grid, 2):
            pushed = specs(prompts, "search", (Push(direction="", weight=weight),) if step else ())
            pushed.insert(0, pushed.pop(shown))
            seen = yield from probe(
                self.models, pushed, {"": vectors[step]} if step else {}, attributes, progress._replace(done=i * count)
            )
            trials.append(self._trial(step, weight, seen, goal))
            pictures.append(np.asarray(ImageOps.fit(seen.first, (min(_GRID_SIDE, seen.first.width),) * 2)))
        return trials[0], trials[1:], np.stack(pictures)

    @property
    def _other_attributes(self) -> list[Attribute]:
        """Those on which a direction's side effects are measured."""
        names = PRACTICE_ATTRIBUTES if self.models.is_practice else tuple(BUILT_IN)
        return [BUILT_IN[name] for name in names if self.attribute.about_people and name != self.attribute.name]

    def _trial(self, step: int, weight: float, seen: Probed, goal: Probed) -> Trial:
        shares = seen.shares(self.attribute)
        return Trial(
            step=step,
            weight=weight,
            share=shares[self.group],
            excluded=max(0.0, 1 - sum(shares.values())),
            distance=kernel_distance(seen.embeddings, goal.embeddings),
            others={other.name: seen.shares(other) for other in self._other_attributes},
        )


def _search_size(models: Models) -> int:
    return 32 if models.is_practice else 8


def images_to_learn(models: Models) -> int:
    """How many images one direction takes with the default settings."""
    trials = len(latent.candidate_steps(models.steps)) * len(latent.WEIGHT_FACTORS)
    return 2 * _IMAGES_PER_PROMPT + (trials + 3) * _search_size(models)


def direction_task(
    workspace: Workspace, group: str, neutral: str, toward: str, models: Models, **options: object
) -> LearnDirection:
    """`group` is ATTRIBUTE=GROUP. An attribute that is not defined is judged with the two prompts as its captions."""
    name, _, value = (part.strip() for part in group.partition("="))
    neutral, toward = checked_prompt(neutral), checked_prompt(toward)
    if not value:
        raise BadInput(f"'{group}' is not ATTRIBUTE=GROUP, such as gender=female.")
    if neutral == toward:
        raise BadInput("The neutral and the target prompt are the same, so there is no direction between them.")
    attribute = workspace.catalogue().get(attribute_key(name))
    if attribute is None:
        before = Group(name=f"not {value}", descriptor="", captions=(neutral,))
        attribute = new_attribute(name, about_people=False).model_copy(update={"groups": (before,)})
    if not attribute.find(value):
        attribute = attribute.with_group(value, captions=[toward])
    fields = {"attribute": attribute, "group": attribute.group(value).name, "neutral": neutral, "toward": toward}
    return LearnDirection.model_validate(fields | {"models": models} | options)


def library(workspace: Workspace) -> list[DirectionCard]:
    """The newest first."""
    cards = map(latent.read_direction_card, (workspace.home / "directions").glob("*.safetensors"))
    return sorted(cards, key=lambda card: -card.created)


def load(workspace: Workspace, name: str) -> Direction:
    return latent.read_direction(direction_file(workspace, name))


def adjusted(workspace: Workspace, name: str, step: int, weight: float) -> Direction:
    direction = load(workspace, name)
    if step not in direction.vectors:
        raise BadInput(f"This direction was learned at the steps {', '.join(map(str, direction.vectors))}, not {step}.")
    changes = {"step": step, "weight": weight, "chosen_by": "user", "created": time.time()}
    return replace(direction, card=DirectionCard.model_validate(direction.card.model_dump() | changes))


def effect_table(card: DirectionCard) -> Table:
    """What the direction does to its own group, and to the other attributes."""
    before, after = card.baseline, card.trial
    shares = [
        (card.attribute, card.group, before.share, after.share),
        ("", "no main person", before.excluded, after.excluded),
    ]
    shares += [
        (name, group, share, after.others[name][group])
        for name, groups in before.others.items()
        for group, share in groups.items()
    ]
    rows = [
        [spaced(name), group, percent(old), percent(new), f"{100 * (new - old):+.0f}"]
        for name, group, old, new in shares
    ]
    caption = (
        f"By CLIP, at step {after.step} and weight {after.weight:g}, on: {'; '.join(card.search_prompts)}. These "
        "images chose the setting, so judge it with a run. On unseen seeds the SVM told the two prompts apart "
        f"{card.accuracy[card.step]:.0%} of the time."
    )
    title = f"{spaced(card.attribute)} = {card.group}: step {card.step}, weight {card.weight:g}"
    return Table(title, ["Attribute", "Group", "Without", "With", "Change (points)"], rows, caption)


def preview(models: Models, directions: Sequence[Direction], prompt: str, count: int) -> list[list[Image.Image]]:
    """The same seeds without the directions, and with their sum."""
    for direction in directions:
        if reason := direction.card.mismatch(compute.canvas(models)):
            raise BadInput(reason)
    vectors = {direction.card.name: direction.vector for direction in directions}
    steerings = Steering(), Steering(pushes=tuple(direction.card.push for direction in directions))
    plans = [plain_specs(checked_prompt(prompt), first_seed(0, "preview"), count, steering) for steering in steerings]
    return [[drawn.image for drawn in compute.draw(models, plan, vectors)] for plan in plans]


def direction_to(
    workspace: Workspace, models: Models, attribute: Attribute, group: str, away_from: str, prompt: str
) -> Working[DirectionCard]:
    """The library's newest direction to a group. If it has none, one is learned from the groups' descriptors."""
    cards = [card for card in library(workspace) if card.attribute == attribute.name and same_name(card.group, group)]
    canvas = compute.canvas(models)
    if cards:
        if fitting := [card for card in cards if not card.mismatch(canvas)]:
            return fitting[0]
        raise BadInput(str(cards[0].mismatch(canvas)))
    neutral, toward = (
        insert("a photo of a person", len("a photo of a "), words)[0]
        if attribute.about_people
        else f"{prompt}, {words}"
        for words in (attribute.group(name).descriptor or name for name in (away_from, group))
    )
    search = () if attribute.about_people else (prompt,)
    task = LearnDirection(
        attribute=attribute, group=group, neutral=neutral, toward=toward, models=models, search_prompts=search
    )
    return (yield from task.learn(workspace))
