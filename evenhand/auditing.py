"""The main job: plan a run by some method, draw it and label it."""

import hashlib
import logging
from collections.abc import Iterator, Sequence
from importlib import metadata

from pydantic import field_validator, model_validator
from pydantic_core import to_jsonable_python

from evenhand import prompts
from evenhand.core import compute, limits
from evenhand.core.errors import BadInput, ModelUnavailable
from evenhand.core.labellers.base import AnyLabeller
from evenhand.core.labellers.clip import Clip
from evenhand.core.progress import Progress, Working
from evenhand.core.rewriting.reading import Reading
from evenhand.core.steering.subject import Subject
from evenhand.drawing import draw_planned, store_plan
from evenhand.labelling import drawn_by, label_runs
from evenhand.methods import PLANNERS, adaptive
from evenhand.methods.planning import Planning
from evenhand.records import Aim, Facts, Run, Settings, Study
from evenhand.task import Task
from evenhand.workspace import Workspace

log = logging.getLogger(__name__)
_RECORDED = ("evenhand", "torch", "diffusers", "transformers", "open_clip_torch")


class Audit(Task):
    """With `baseline`, the untouched prompts are drawn first, on the same seeds. No `labelling` leaves it to people."""

    study: str
    prompts: tuple[str, ...]
    settings: Settings
    labelling: AnyLabeller | None = Clip()
    baseline: bool = False
    name: str | None = None

    @field_validator("prompts")
    @classmethod
    def _each_once(cls, given: tuple[str, ...]) -> tuple[str, ...]:
        if not given:
            raise BadInput("There are no prompts. Type at least one.")
        return tuple(dict.fromkeys(map(limits.checked_prompt, given)))

    @model_validator(mode="after")
    def _can_be_done(self) -> "Audit":
        settings = self.settings
        limits.checked_name(self.study, "study")
        limits.at_most(len(self.prompts) * settings.n, limits.IMAGES_PER_RUN, "images in one run")
        prompts.subjects_of(self.prompts, dict.fromkeys(self.prompts, Reading()), settings.aim)
        if not settings.models or settings.method == "imported":
            raise BadInput("Choose the models and a method.")
        for labeller in filter(None, (self.labelling, settings.steering_labeller)):
            labeller.for_images(drawn_by(settings.models))
        return self

    @property
    def title(self) -> str:
        return f"{self.study}: {self.settings.method}, {len(self.prompts) * self.settings.n:,} images"

    def steps(self, workspace: Workspace, key: str) -> Iterator[Progress]:
        yield from self.make(workspace, key)

    def make(self, workspace: Workspace, key: str) -> Working[Run]:
        settings = self.settings
        notes: dict[str, str | None] = {}
        assert settings.models
        if settings.method == "tuned":
            notes["adapter"] = " ".join(prompts.adapter_notes(settings.aim, settings.adapter))
        yield Progress("Loading the image model")
        compute.load_image_model(settings.models)
        readings, notes["unread"] = yield from read_or_explain(workspace, self.prompts, settings)
        study = workspace.save_study(self.study)
        settings = settings.model_copy(update={"aim": _with_scenes(workspace, settings.aim, readings)})
        if settings.rewrites:
            subjects = prompts.subjects_of(self.prompts, {p: r or Reading() for p, r in readings.items()}, settings.aim)
            warnings = prompts.token_warnings(settings.models, subjects) if settings.models else {}
            notes["tokens"] = " ".join(f"'{prompt[:40]}…': {text}" for prompt, text in list(warnings.items())[:20])
            if warnings:
                log.warning(notes["tokens"])
        baseline = None
        if self.baseline and settings.method != "none":
            baseline = yield from self._baseline(settings).make(workspace, self._baseline(settings).fingerprint)
        facts = Facts(
            versions=_versions(),
            notes={k: v for k, v in notes.items() if v},
            baseline=baseline.key if baseline else None,
        )
        title = self.name or ("baseline" if settings.method == "none" else settings.method)
        stored = to_jsonable_python((settings, facts, readings))
        run = Run.of(workspace.store.runs.ensure(study.id, key, title, *stored))
        yield from _complete(workspace, study, run)
        if self.labelling:
            yield from label_runs(workspace, study, [run], self.labelling, only_new=True)
        return workspace.fresh(run)

    def _baseline(self, settings: Settings) -> "Audit":
        plain = Settings(aim=settings.aim, models=settings.models, n=settings.n, seed=settings.seed)
        return Audit(study=self.study, prompts=self.prompts, settings=plain, labelling=self.labelling)

    @property
    def fingerprint(self) -> str:
        """As a run's key, this lets several steered runs share one baseline."""
        return hashlib.sha256(self.model_dump_json(include={"prompts", "settings"}).encode()).hexdigest()[:32]


def read_or_explain(
    workspace: Workspace, texts: Sequence[str], settings: Settings
) -> Working[tuple[dict[str, Reading | None], str | None]]:
    """Images that nothing steers can be judged without the language model, if the report says so."""
    try:
        return dict((yield from prompts.read(workspace, texts, settings.adapter))), None
    except ModelUnavailable as error:
        if settings.method not in ("none", "imported"):
            raise
        return dict.fromkeys(texts), f"No prompt was checked for reasons to leave it alone, so all are judged. {error}"


def subjects_in(workspace: Workspace, run: Run) -> list[Subject]:
    readings = {row.text: Reading(**row.reading or {}) for row in workspace.store.runs.prompts(run.id)}
    return prompts.subjects_of(list(readings), readings, run.settings.aim)


def _complete(workspace: Workspace, study: Study, run: Run) -> Iterator[Progress]:
    subjects = subjects_in(workspace, run)
    total = len(subjects) * run.settings.n
    while True:
        yield from draw_planned(workspace, run, total)
        planning = Planning(workspace, study, run, subjects, workspace.store.images.counts(run.id)[1])
        if planning.planned >= total:
            break
        store_plan(workspace, run, (yield from PLANNERS[run.settings.method](planning)), planning.planned)
    if run.settings.method == "adaptive":
        yield from adaptive.conclude(planning)


def _with_scenes(workspace: Workspace, aim: Aim, readings: dict[str, Reading | None]) -> Aim:
    """An attribute that only the target names is about the scene when no prompt shows a person."""
    if not aim.target or not all(
        reading and reading.reason in ("no_person", "not_human") for reading in readings.values()
    ):
        return aim
    catalogue, attributes = workspace.catalogue(), []
    for attribute in aim.target.attributes:
        if attribute.name not in catalogue and attribute.about_people:
            groups, attribute = attribute.groups, attribute.model_copy(update={"about_people": False, "groups": ()})
            for group in groups:
                attribute = attribute.with_group(
                    group.name, group.descriptor, [f"{p}, {group.descriptor}" for p in list(readings)[:8]]
                )
        attributes.append(attribute)
    return aim.model_copy(update={"target": aim.target.model_copy(update={"attributes": tuple(attributes)})})


def _versions() -> dict[str, str]:
    return {name: found.version for name in _RECORDED for found in metadata.distributions(name=name)}
