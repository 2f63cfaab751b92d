"""A stored run as its method sees it, and the loop that plans and draws it."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from pathlib import Path

import numpy as np

from evenhand.core.errors import NeedsLabels
from evenhand.core.labellers.base import ImageKind, Labeller
from evenhand.core.plan import Push, first_seed
from evenhand.core.progress import Steps
from evenhand.core.sources.hooks import Hook
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.steering.evidence import AttributeLabels, RunLabels, open_attributes
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.steering.policy import Policy
from evenhand.core.targets.attributes import Attribute
from evenhand.storage.records import RunRecord
from evenhand.storage.workspace import Workspace
from evenhand.tasks.counted_subjects import CountedSubjects, prompts_of
from evenhand.tasks.directions import direction_to
from evenhand.tasks.drawing import draw_planned, hooks_of, store_plan
from evenhand.tasks.labelling.by_machine import label_runs


def plan_and_draw(workspace: Workspace, run: RunRecord, job: str) -> Steps[None]:
    """Draw what is planned and plan what is left, by turns, until the run has all its images."""
    planning, method = StoredRun(workspace, run), run.drawn_with.method
    total = len(planning.prompts) * planning.n
    if run.state.awaited_samples:
        workspace.runs.record(run, awaited_samples={})
    while True:
        yield from draw_planned(workspace, run, total, job)
        planning.planned = workspace.images.counts(run.id)[1]
        if planning.planned >= total:
            break
        began = time.perf_counter()
        try:
            specs = yield from method.plan_next(planning)
        except NeedsLabels as wait:
            sizes = {name: _sample_size(workspace, run, name) + more for name, more in wait.lacking.items()}
            workspace.runs.record(run, awaited_samples=sizes)
            raise
        if not specs:
            raise RuntimeError(f"The method {method.method} planned no image, with {total - planning.planned} to go.")
        store_plan(workspace, run, specs, planning.planned)
        workspace.runs.add_seconds(run.id, time.perf_counter() - began)
    yield from method.conclude(planning)


def labels_awaited(workspace: Workspace, run: RunRecord) -> dict[str, int]:
    """By attribute, how many more blind labels a run needs before it can go on."""
    lacking = {name: size - _sample_size(workspace, run, name) for name, size in run.state.awaited_samples.items()}
    return {name: count for name, count in lacking.items() if count > 0}


def _sample_size(workspace: Workspace, run: RunRecord, attribute: str) -> int:
    return int(CountedSubjects(workspace, run).observe(run.targets.attributes[attribute], None).seen.random.sum())


class StoredRun:
    """Implements `RunInProgress`, which says what each member means."""

    def __init__(self, workspace: Workspace, run: RunRecord) -> None:
        self._workspace, self._run, settings = workspace, run, run.drawn_with
        self.source, self.adapter, self.n, self._seed = settings.source, settings.adapter, settings.n, settings.seed
        self.prompts: Sequence[ParsedPrompt] = prompts_of(workspace, run)
        self.planned = workspace.images.counts(run.id)[1]
        self.policy = settings.method.own(run.state.policy)

    @property
    def folder(self) -> Path:
        (folder := self._workspace.method_folder(self._run)).mkdir(parents=True, exist_ok=True)
        return folder

    def rng(self) -> np.random.Generator:
        return np.random.default_rng([self._seed, self.planned])

    def first_seed(self, prompt: ParsedPrompt) -> int:
        return first_seed(self._seed, prompt.text)

    def keep(self, policy: Policy) -> None:
        stored = policy.as_stored()
        self.policy = self._run.drawn_with.method.own(stored)
        self._workspace.runs.record(self._run, policy=stored)

    def note(self, topic: str, text: str | None) -> None:
        self._workspace.runs.note(self._run, topic, text)

    def direction_to(self, attribute: Attribute, group: str, away_from: str, prompt: str) -> Steps[Push]:
        labeller = self._run.drawn_with.method.steering_labeller
        card = yield from direction_to(self._workspace, self.source, attribute, group, away_from, prompt, labeller)
        failed = f"The direction to {attribute.name}={group} {card.failure}. Learn a better one under Directions."
        self.note(f"direction to {attribute.name}={group}", failed if card.failure else None)
        return card.push

    def hooks(self, policy: Policy) -> Sequence[Hook]:
        return hooks_of(self._workspace, self._run, policy)

    def labels(self, labeller: Labeller) -> Steps[RunLabels]:
        workspace, labeller = self._workspace, labeller.for_images(ImageKind.drawn_by(self.source))
        if self.planned:
            yield from label_runs(workspace, [self._run], labeller, only_new=True)
        counted, earlier = CountedSubjects(workspace, self._run), self._checked_before(labeller.id)
        attributes = {}
        for name, (attribute, _, _) in open_attributes(self.prompts).items():
            observed = counted.observe(attribute, labeller.id)
            others = [(other.run, other.observe(attribute, labeller.id)) for other in earlier]
            samples = [self._blind_sample(run, other.seen) for run, other in others if other.groups == observed.groups]
            attributes[name] = AttributeLabels(
                observed.groups,
                observed.seen,
                earlier=reduce(add, samples) if samples else None,
                good_record=observed.evidence if observed.proven else None,
                requests=counted.requests(name, observed),
            )
        return RunLabels(self._run.number, counted.rows_of, counted.visible, attributes)

    def _blind_sample(self, other: RunRecord, seen: Observations) -> Observations:
        """Another run's. It says how this run's requests are obeyed only if both ask in words."""
        sample = seen.blind_sample
        if self._run.drawn_with.method.changes_prompt and other.drawn_with.method.changes_prompt:
            return sample
        return replace(sample, asked=np.full(len(sample), NONE))

    def _checked_before(self, labeller: str) -> list[CountedSubjects]:
        """The study's other runs of the same image model, in which people have checked the same labeller."""
        return [
            CountedSubjects(self._workspace, other)
            for other in self._workspace.runs.of_study(self._run.study_id)
            if other.id != self._run.id
            and other.source
            and other.source.image_model == self.source.image_model
            and labeller in other.state.labellings
            and any(self._workspace.labels.human(other.id, people) for people in (False, True))
        ]
