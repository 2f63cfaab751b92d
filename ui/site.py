"""Where the dashboard runs, and what one request knows about its user."""

import threading
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

from evenhand.core.errors import BadInput
from evenhand.core.presets import PRESETS, Models, choose_models, practice_notes
from evenhand.core.targets.target import Target
from evenhand.jobs import Engine
from evenhand.records import Aim, Run, Setup, Study
from evenhand.setups import current_setup
from evenhand.task import Task
from evenhand.workspace import Workspace

FIRST_STUDY = "My study"


class Site(Protocol):
    """In a `demo`, nothing that names a model or a path is registered, and jobs run inside the request."""

    demo: bool
    presets: dict[str, Models]
    notes: list[str]

    def workspace(self, secret: object) -> Workspace: ...

    def models(self, chosen: Models | None) -> Models: ...

    def submit(self, workspace: Workspace, task: Task) -> None: ...

    def resume(self, workspace: Workspace, job_id: str) -> None: ...


class OwnMachine:
    """One workspace for everyone who can reach the page."""

    demo = False

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._starting = workspace, threading.Lock()
        self.presets: dict[str, Models] = PRESETS
        self.notes: list[str] = []

    def engine(self) -> Engine:
        with self._starting:
            return Engine.start(self._workspace, listen=True)

    def workspace(self, secret: object) -> Workspace:
        return self._workspace

    def models(self, chosen: Models | None) -> Models:
        return chosen or choose_models()

    def submit(self, workspace: Workspace, task: Task) -> None:
        self.engine().submit(task)

    def resume(self, workspace: Workspace, job_id: str) -> None:
        self.engine().resume(job_id)


@dataclass
class Visit:
    site: Site
    secret: object
    study_name: str | None

    @cached_property
    def workspace(self) -> Workspace:
        return self.site.workspace(self.secret)

    @cached_property
    def study(self) -> Study:
        studies = self.workspace.store.studies
        name = self.study_name or next(iter(studies.names()), FIRST_STUDY)
        return self.workspace.study(name) if studies.find(name) else self.workspace.save_study(name)

    @cached_property
    def setup(self) -> Setup:
        return current_setup(self.workspace, self.study)

    @cached_property
    def runs(self) -> list[Run]:
        return self.workspace.runs(self.study)

    @property
    def models(self) -> Models:
        return self.site.models(self.setup.models)

    @property
    def target(self) -> Target:
        assert self.setup.aim.target
        return self.setup.aim.target

    @property
    def prompts(self) -> tuple[str, ...]:
        if not self.setup.prompts:
            raise BadInput("There are no prompts yet. Type some in the Prompts tab.")
        return self.setup.prompts

    @property
    def aim(self) -> Aim:
        """Without the targets of prompts that have since been removed."""
        own, prompts = self.setup.aim.prompt_targets, set(self.setup.prompts)
        return Aim(target=self.target, prompt_targets={text: own[text] for text in own if text in prompts})

    @property
    def notes(self) -> list[str]:
        """What the header says on every screen."""
        return [*self.site.notes, *practice_notes(self.models, self.target.names)]

    def run(self, number: int | None) -> Run:
        """The latest, unless the study has a run with this number."""
        return next((run for run in self.runs if run.number == number), None) or self.workspace.run(self.study)

    def save(self, **setup: Any) -> None:
        self.study = self.workspace.save_study(self.study.name, **setup)
        self.__dict__.pop("setup", None)

    def save_target(self, target: Target) -> None:
        self.save(aim=self.setup.aim.model_copy(update={"target": target}))

    def switch_to(self, study: Study) -> None:
        self.study = study
        for stale in ("setup", "runs"):
            self.__dict__.pop(stale, None)
