"""Latent Directions' Table 1 and Figure 4: learn each scenario's direction, and push every image along it."""

import secrets
from collections.abc import Iterator
from functools import cached_property, reduce
from typing import Any

import numpy as np
from PIL import Image

from evenhand.analysis.reproduction import Estimate, Exhibit, Row, change, share_in
from evenhand.core.methods.base import Method
from evenhand.core.methods.direction.directions import Direction, SearchPoint, direction_name
from evenhand.core.methods.direction.method import ByDirections, ByDirectionsAndProjection
from evenhand.core.methods.projection import Projection
from evenhand.core.progress import Steps
from evenhand.core.prompts.reading import Reading
from evenhand.core.record import Record
from evenhand.core.sources.base import Source
from evenhand.core.statistics.intervals import wilson
from evenhand.core.targets.attributes import BUILT_IN, Attribute, new_attribute
from evenhand.core.targets.target import Targets, make_target
from evenhand.render.directions import search_grid
from evenhand.render.image_grid import ImageGrid
from evenhand.render.reproduction import Setting
from evenhand.render.wording import listing
from evenhand.tasks.directions import LearnDirection
from evenhand.tasks.reproducing.experiment import BASELINE, NOT_DRAWN, Experiment, Stage, without_side_images
from evenhand.tasks.reproducing.paper import Paper


class SceneGroup(Record):
    """The words that ask for a group of a scene, and the caption by which it is recognised."""

    descriptor: str
    caption: str


class Scenario(Record):
    """A direction from the `neutral` prompt `toward` another, with its `published` step and weight.

    `columns` has the prompts on which the share of its `group` is judged, by their headings in Table 1.
    """

    name: str
    attribute: str
    group: str
    neutral: str
    toward: str
    published: str
    columns: dict[str, str]

    @property
    def key(self) -> str:
        return f"direction to {self.name}"


class Way(Record):
    """A row of Table 1, which `pushes` the noise, `projects` the embedding or both, as `published` for a `model`."""

    name: str
    pushes: bool
    projects: bool
    model: str
    published: dict[str, float]

    def method(self, scenario: Scenario | None = None, direction: Direction | None = None) -> Method[Any]:
        if not self.pushes:
            return Projection()
        pushes = {scenario.attribute: {scenario.group: direction.card.push}} if scenario and direction else {}
        return (ByDirectionsAndProjection if self.projects else ByDirections)(every_image=True, pushes=pushes)

    def key(self, scenario: Scenario) -> str:
        """Of the run that has a scenario's images. Each direction has its own, and the projection one for all."""
        return f"{self.name}: {scenario.name}" if self.pushes else self.name


class LatentDirections(Paper):
    """`unsteered` are the shares that the paper's text gives, and `figure_4` names the scenario whose search is shown.

    A model is spared the scenarios about the attributes in `undrawn`, and its `wording` replaces words in `toward`.
    """

    name = "latent-directions"

    images_to_learn: int
    search_images: int
    scenes: dict[str, dict[str, SceneGroup]]
    scenarios: list[Scenario]
    readings: dict[str, Reading]
    unsteered: dict[str, float]
    table_1: list[Way]
    figure_4: str
    undrawn: list[str] = []
    wording: dict[str, str] = {}

    @property
    def _drawn(self) -> list[Scenario]:
        return [scenario for scenario in self.scenarios if scenario.attribute not in self.undrawn]

    @cached_property
    def _catalogue(self) -> dict[str, Attribute]:
        known = dict(BUILT_IN)
        for name, groups in self.scenes.items():
            known[name] = new_attribute(name, about_people=False)
            for group, words in groups.items():
                known[name] = known[name].with_group(group, words.descriptor, [words.caption])
        return known

    @property
    def prompts(self) -> dict[str, Reading]:
        return {prompt: self.readings[prompt] for scenario in self._drawn for prompt in scenario.columns.values()}

    @cached_property
    def targets(self) -> Targets:
        """The paper aims at the largest change, so each prompt's target is its wanted group alone."""
        own = {
            prompt: make_target({scenario.attribute: {scenario.group: 1}}, self._catalogue)
            for scenario in self._drawn
            for prompt in scenario.columns.values()
        }
        return Targets(prompt_targets=own)

    def cannot_run_on(self, source: Source) -> str | None:
        reasons = [way.method().cannot_run_on(source) for way in self.table_1]
        return reasons[0] if all(reasons) else None

    # The work

    def stages(self, experiment: Experiment) -> Iterator[Stage]:
        ways = [way for way in self.table_1 if not way.method().cannot_run_on(experiment.request.source)]
        pushing = [way for way in ways if way.pushes]
        for scenario in self._drawn if pushing else ():
            yield self._learning_stage(experiment, scenario)
            prompts, direction = list(scenario.columns.values()), _direction(experiment, scenario)
            for way in pushing:
                key, targets = way.key(scenario), self.targets.only_for(prompts)
                stage = experiment.run_stage(key, key, prompts, targets, way.method(scenario, direction))
                yield without_side_images(stage)
        for way in ways:
            if not way.pushes:
                yield experiment.run_stage(way.name, way.name, list(self.prompts), self.targets, way.method())

    def _learning_stage(self, experiment: Experiment, scenario: Scenario) -> Stage:
        request, noted = experiment.request, experiment.noted(scenario.key)
        task = LearnDirection(
            attribute=self._catalogue[scenario.attribute],
            group=scenario.group,
            neutral=scenario.neutral,
            toward=reduce(lambda text, words: text.replace(*words), self.wording.items(), scenario.toward),
            source=request.source,
            labeller=request.labeller,
            n=self.images_to_learn,
            search_prompts=tuple(scenario.columns.values()),
            search_images=self.search_images,
            seed=request.seed,
            saved_as=f"{self.title} on {request.source.name}: {scenario.name}",
            reserved=True,
        )

        def work(job: str) -> Steps[None]:
            name = noted.get("name") or direction_name(scenario.attribute, scenario.group, secrets.token_hex(4))
            experiment.note(scenario.key, name=name)
            # One with little or no effect is kept too, since that is a result like any other.
            experiment.workspace.directions.save((yield from task.measured(name)))

        done = _direction(experiment, scenario) is not None
        return Stage(scenario.key, done, lambda: task.cost(experiment.workspace), work)

    # The results

    def exhibits(self, experiment: Experiment) -> list[Exhibit]:
        return [self._table_1(experiment), self._figure_4(experiment)]

    def _table_1(self, experiment: Experiment) -> Exhibit:
        headings = {c: f"{c} → {scenario.group}" for scenario in self.scenarios for c in scenario.columns}

        def published(values: dict[str, float]) -> dict[str, Estimate]:
            return {headings[column]: Estimate(value=value) for column, value in values.items()}

        def shares(keys: dict[str, str]) -> dict[str, Estimate]:
            """From the runs with these keys, which are by scenario."""
            found = (_shares(experiment, keys[scenario.name], scenario) for scenario in self._drawn)
            return {headings[column]: share for own in found for column, share in own.items()}

        def measured(name: str, keys: dict[str, str], lacks: str | None) -> Row:
            cells = {c: change(before[c], after) for c, after in shares(keys).items() if c in before}
            if not lacks and (empty := [column for column in before if column not in cells]):
                lacks = f"Every image is excluded under {listing(empty)}."
            return Row(name=name, unit="change", cells=cells, lacks=lacks)

        names = [scenario.name for scenario in self._drawn]
        before, lacks = shares(dict.fromkeys(names, BASELINE)), None if experiment.has_drawn(BASELINE) else NOT_DRAWN
        rows = [
            Row(name="unsteered share, SDXL", unit="share", cells=published(self.unsteered), published=True),
            Row(name="Unsteered share", unit="share", cells=before, lacks=lacks),
        ]
        for way in self.table_1:
            title = f"{way.name.lower()}, {way.model}"
            rows.append(Row(name=title, unit="share", cells=published(way.published), published=True))
            keys = {scenario.name: way.key(scenario) for scenario in self._drawn}
            rows.append(measured(way.name, keys, self._lacks(experiment, way)))
        for key, title in experiment.added.items():
            rows.append(measured(title, dict.fromkeys(names, key), None if experiment.has_drawn(key) else NOT_DRAWN))
        title, caption = "The change in the wanted group's share", self.captions["table_1"]
        return Exhibit(name="Table 1", title=title, columns=list(headings.values()), rows=rows, caption=caption)

    def _lacks(self, experiment: Experiment, way: Way) -> str | None:
        """Why a row has not all its cells, if it has not."""
        if all(experiment.has_drawn(way.key(scenario)) for scenario in self._drawn):
            return None
        return way.method().cannot_run_on(experiment.request.source) or NOT_DRAWN

    @property
    def _searched(self) -> Scenario:
        return next(scenario for scenario in self.scenarios if scenario.name == self.figure_4)

    def _figure_4(self, experiment: Experiment) -> Exhibit:
        by_step: dict[int, dict[str, Estimate]] = {}
        if direction := _direction(experiment, self._searched):
            for trial in direction.card.trials:
                cells = by_step.setdefault(trial.step, {"Weight 0": self._share_of(direction.card.baseline)})
                cells[f"Weight {trial.weight:g}"] = self._share_of(trial)
        rows = [Row(name=f"Step {step}", unit="share", cells=cells) for step, cells in by_step.items()]
        if not rows:
            lacks = ByDirections().cannot_run_on(experiment.request.source) or "The library does not have it."
            rows = [Row(name="Direction", unit="share", lacks=lacks)]
        columns = list(dict.fromkeys(column for row in rows for column in row.cells))
        title, caption = f"The direction to a {self.figure_4}, at each step and weight", self.captions["figure_4"]
        return Exhibit(name="Figure 4", title=title, columns=columns, rows=rows, caption=caption)

    def _share_of(self, trial: SearchPoint) -> Estimate:
        share, low, high = map(float, wilson(np.array(trial.share * self.search_images), np.array(self.search_images)))
        excluded = round(trial.excluded * self.search_images)
        return Estimate(value=share, low=low, high=high, images=self.search_images - excluded, excluded=excluded)

    def pictures(self, experiment: Experiment) -> dict[str, ImageGrid]:
        if not (direction := _direction(experiment, self._searched)):
            return {}
        return {"Figure 4": search_grid(direction.card, list(map(Image.fromarray, direction.grid)))}

    def compared_settings(self, experiment: Experiment, **facts: object) -> list[Setting]:
        settings = super().compared_settings(experiment, **facts)
        for scenario in self._drawn:
            card = direction.card if (direction := _direction(experiment, scenario)) else None
            here = f"Step {card.step} of {card.steps}, weight {card.weight:g}" if card else "–"
            settings.append(Setting(name=f"Direction to {scenario.name}", paper=scenario.published, here=here))
        return settings


def _direction(experiment: Experiment, scenario: Scenario) -> Direction | None:
    """A scenario's direction, if it has been learned and the library still has it."""
    name, library = experiment.noted(scenario.key).get("name"), experiment.workspace.directions
    return library.load(name) if name and library.file(name).exists() else None


def _shares(experiment: Experiment, key: str, scenario: Scenario) -> dict[str, Estimate]:
    """By column, the wanted group's share in a run."""
    if not (run := experiment.reporter(key)):
        return {}
    group = run.view.attribute(scenario.attribute).group(scenario.group).name
    results = {each.prompt: each.attributes.get(scenario.attribute) for each in run.report().prompts}
    found = {column: results.get(prompt) for column, prompt in scenario.columns.items()}
    return {column: share for column, result in found.items() if result and (share := share_in(result, group))}
