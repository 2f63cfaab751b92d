"""The main job: plan a run by some method, draw it and label it."""

import logging
from collections.abc import Mapping
from importlib import metadata
from typing import Self

from pydantic import field_validator, model_validator

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import AnyLabeller, ImageKind, Labeller
from evenhand.core.methods.none import Unsteered
from evenhand.core.progress import Progress, Steps
from evenhand.core.prompts.reading import Reading
from evenhand.core.steering.parsed_prompt import with_targets
from evenhand.core.steering.preview import token_warnings
from evenhand.core.targets.attributes import Attribute, Catalogue
from evenhand.core.targets.target import Targets
from evenhand.core.text import counted
from evenhand.storage.records import RunRecord, RunState, Settings
from evenhand.storage.setups import catalogue_for_targets, follow_run, in_present_names
from evenhand.storage.workspace import Workspace
from evenhand.tasks import readings
from evenhand.tasks.baselines import find_baseline, what_decides_the_images
from evenhand.tasks.directions import images_to_learn_lacking
from evenhand.tasks.drawing import require_same_weights
from evenhand.tasks.labelling.by_machine import label_runs, paid_labels
from evenhand.tasks.locks import exclusively
from evenhand.tasks.planning import plan_and_draw
from evenhand.tasks.rewriting import note_on_several_people
from evenhand.tasks.settling import draw_while_it_helps
from evenhand.tasks.task import Cost, Task

log = logging.getLogger(__name__)
_RECORDED_VERSIONS = ("evenhand", "torch", "diffusers", "transformers", "open_clip_torch")
_MOST_WARNINGS, _MOST_CAPTIONS = 20, 8


class Audit(Task[int]):
    """Make one run. The result is its number.

    With `baseline`, the untouched prompts are drawn first on the same seeds, unless the study has such a run. No
    `labeller` leaves the labelling to people. `resumes` is the key of a stopped run to finish, in place of a new one.
    """

    kind: str = "audit"
    study: int
    prompts: tuple[str, ...]
    settings: Settings
    labeller: AnyLabeller | None
    baseline: bool = False
    name: str | None = None
    resumes: str | None = None
    everyone: bool | None = None
    result_type = int

    @field_validator("prompts")
    @classmethod
    def _each_once(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        if not given:
            raise BadInput("There are no prompts. Add at least one.")
        return tuple(dict.fromkeys(map(limits.checked_prompt, given)))

    @model_validator(mode="after")
    def _can_be_done(self) -> Self:
        limits.at_most(self.images, limits.IMAGES_PER_RUN, "images in one run")
        with_targets(dict.fromkeys(self.prompts), self.settings.targets)
        if reason := self.settings.method.cannot_run_on(self.settings.source):
            raise BadInput(reason)
        if self.settings.stops_early and not (self.labeller and self.settings.method.can_stop_early):
            why = f"“{self.settings.method.title}” plans for a fixed number" if self.labeller else "nothing labels them"
            raise BadInput(f"The images cannot stop early, because {why}.")
        self._labellers()
        return self

    @classmethod
    def resuming(cls, workspace: Workspace, run: RunRecord, labeller: Labeller | None) -> "Audit":
        """The task that finishes a stopped run whose own job is gone."""
        prompts = tuple(row.text for row in workspace.runs.prompts(run.id))
        return cls(study=run.study_id, prompts=prompts, settings=run.drawn_with, labeller=labeller, resumes=run.key)

    @property
    def images(self) -> int:
        return len(self.prompts) * self.settings.n

    @property
    def title(self) -> str:
        images = counted(self.images, "image")
        if self.settings.stops_early:
            images = f"up to {images}"
        if self._has_a_baseline:
            images += f", and up to {self.images:,} for the baseline"
        return f"{self.settings.method.title}: {images}"

    @property
    def _has_a_baseline(self) -> bool:
        return self.baseline and self.settings.method.steers

    def _labellers(self) -> list[Labeller]:
        """Those that judge and steer the run. Raises BadInput if one cannot be used on its images."""
        used = filter(None, (self.labeller, self.settings.method.steering_labeller))
        return [labeller.for_images(ImageKind.drawn_by(self.settings.source)) for labeller in used]

    def cost(self, workspace: Workspace) -> Cost:
        settings, method, source = self.settings, self.settings.method, self.settings.source
        baseline = (
            find_baseline(workspace, self.study, settings, self.prompts, None).missing if self._has_a_baseline else 0
        )
        kept = self.images + baseline
        on_the_side = len(self.prompts) * method.side_images(settings.targets, settings.n, source)
        on_the_side += method.images_for_all_prompts(source)
        if method.uses_directions:
            on_the_side += images_to_learn_lacking(workspace, source, settings.targets)
        downloads = [
            *source.downloads(),
            *(needed for labeller in self._labellers() for needed in labeller.downloads()),
        ]
        downloads += readings.reader_downloads(workspace, self.prompts, workspace.studies.get(self.study))
        trial_prompt = None if self.resumes else self.prompts[0]
        paid = paid_labels(workspace, self.study, self._labellers(), settings.targets.attributes.values())
        needed = list(dict.fromkeys(downloads))
        training = source.training_memory() if method.trains else None
        return Cost(kept, kept + on_the_side, source, needed, baseline, trial_prompt, 0, paid, training)

    def steps(self, workspace: Workspace, job: str) -> Steps[int]:
        run = yield from self.make(workspace, job, self.resumes or job)
        return run.number

    def make(self, workspace: Workspace, job: str, key: str) -> Steps[RunRecord]:
        """Make the run with this key, or finish it. A job that comes to the same run meanwhile waits its turn."""
        return exclusively(workspace, (self.study, key), self._make(workspace, job, key))

    def _make(self, workspace: Workspace, job: str, key: str) -> Steps[RunRecord]:
        run = next((run for run in workspace.runs.of_study(self.study) if run.key == key), None)
        if not run or not workspace.runs.prompts(run.id):
            run = yield from self._begin(workspace, job, key)
        if not run.complete:
            workspace.runs.start(run.id, job)
            yield Progress("Loading the image model")
            require_same_weights(run)
            if run.drawn_with.stops_early and self.labeller:
                yield from draw_while_it_helps(workspace, run, self.labeller, job)
            else:
                yield from plan_and_draw(workspace, run, job)
        if self.labeller:
            yield from label_runs(workspace, [run], self.labeller, only_new=True)
        workspace.runs.finish(run.id)
        return workspace.runs.get(run.id)

    def make_baseline(self, workspace: Workspace, job: str) -> Steps[RunRecord]:
        """The run of the untouched prompts on the same seeds. Jobs that need the same one draw it once between them."""
        yield Progress("Loading the image model")
        untouched = self._resolved().settings.model_copy(update={"method": Unsteered()})
        audit = self.model_copy(update={"settings": untouched, "baseline": False, "name": None})
        name = self.study, what_decides_the_images(untouched), sorted(self.prompts)
        return (yield from exclusively(workspace, name, audit._share_or_make(workspace, job)))

    def _share_or_make(self, workspace: Workspace, job: str) -> Steps[RunRecord]:
        source = self.settings.source
        found = find_baseline(workspace, self.study, self.settings, self.prompts, source.load())
        if source.paid_to and self.allowance and found.missing > self.allowance.baseline:
            raise BadInput(
                f"The baseline that this job counted on is gone or has changed, and drawing it would cost "
                f"{counted(found.missing, 'image')} that were not forecast. Start the job anew."
            )
        if found.run and self.everyone is not None:
            workspace.runs.record(found.run, everyone=self.everyone)  # both runs must count the same people
        return (yield from self.make(workspace, job, found.run.key if found.run else f"{job} baseline"))

    def _resolved(self) -> Self:
        """With the settings that were left to the model filled in. Only now is it sure what the model offers."""
        self.settings.source.load()
        settings = self.settings.model_copy(update={"source": self.settings.source.resolved()})
        return self.model_validate(dict(self) | {"settings": settings})

    def _begin(self, workspace: Workspace, job: str, key: str) -> Steps[RunRecord]:
        """Store the run with its prompts, once everything that it needs is known to load."""
        settings, method, study = self.settings, self.settings.method, workspace.studies.get(self.study)
        notes = {"method": " ".join(method.caveats(settings.targets, settings.adapter))}
        notes["unmatched"] = " ".join(settings.targets.unmatched(self.prompts))
        yield Progress("Loading the image model")
        settings = self._resolved().settings
        weights = settings.source.load()
        read: Mapping[str, Reading | None]
        if method.steers:
            read = yield from readings.read(workspace, self.prompts, study)
        else:
            read, unread = yield from readings.read_if_possible(workspace, self.prompts, study)
            notes["unread"] = unread or ""
        targets = _with_scenes(in_present_names(study, settings.targets), read, catalogue_for_targets(workspace, study))
        notes["people"] = note_on_several_people(read, method, settings.scope, self.everyone)
        settings = settings.model_copy(update={"targets": targets, "scope": method.within(settings.scope)})
        if method.changes_prompt:
            notes["tokens"] = _token_note(settings, read)

        baseline = (yield from self.make_baseline(workspace, job)) if self._has_a_baseline else None
        state = RunState(
            versions={
                name: found.version for name in _RECORDED_VERSIONS for found in metadata.distributions(name=name)
            },
            weights=weights,
            everyone=baseline.state.everyone if baseline else self.everyone,
            labeller=self.labeller,
            label_by_machine=self.labeller is not None,
            notes={topic: note for topic, note in notes.items() if note},
            baseline=baseline.number if baseline else None,
        )
        title = self.name or (method.title if method.steers else "Baseline")
        run = workspace.runs.ensure(study.id, key, title, settings, state)
        workspace.runs.add_prompts(run.id, read)
        follow_run(workspace, run)
        return workspace.runs.get(run.id)


def _token_note(settings: Settings, read: Mapping[str, Reading | None]) -> str:
    warnings = list(token_warnings(settings.source, with_targets(read, settings.targets, settings.scope)).items())
    if note := " ".join(f"'{prompt[:40]}…': {text}" for prompt, text in warnings[:_MOST_WARNINGS]):
        log.warning(note)
    return note


def _with_scenes(targets: Targets, read: Mapping[str, Reading | None], known: Catalogue) -> Targets:
    """Take an attribute that only the target names to be about the scene, if no prompt shows a person."""
    shows_nobody = all(reading and reading.reason in ("no_person", "not_human") for reading in read.values())
    if not targets.target or not shows_nobody:
        return targets

    def about_the_scene(attribute: Attribute) -> Attribute:
        scene = attribute.model_copy(update={"about_people": False, "groups": ()})
        for group in attribute.groups:
            captions = [f"{prompt}, {group.descriptor}" for prompt in list(read)[:_MOST_CAPTIONS]]
            scene = scene.with_group(group.name, group.descriptor, captions)
        return scene

    attributes = [a if a.name in known or not a.about_people else about_the_scene(a) for a in targets.target.attributes]
    target = targets.target.model_copy(update={"attributes": tuple(attributes)})
    return Targets(target=target, prompt_targets=targets.prompt_targets)
