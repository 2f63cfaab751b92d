"""What a reproduction has stored in its study so far, and the stages of work that add to that."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

from pydantic import Field

from evenhand.core import limits
from evenhand.core.labellers.base import AnyLabeller
from evenhand.core.methods.base import Method
from evenhand.core.progress import Steps
from evenhand.core.record import Record
from evenhand.core.sources.base import AnySource
from evenhand.core.targets.target import Targets
from evenhand.storage.records import RunRecord, Settings
from evenhand.storage.workspace import Workspace
from evenhand.tasks.auditing import Audit
from evenhand.tasks.reports.reporter import Reporter
from evenhand.tasks.task import Cost

FINDING = "reproduction"
BASELINE, ADDED = "baseline", "added "  # the key of the unsteered run, and the start of each added method's
NOT_DRAWN = "This is not drawn yet."


class Request(Record):
    """Which paper is reproduced, and with what. `n` is per prompt, and tuning starts from `adapter`."""

    paper: str
    source: AnySource
    labeller: AnyLabeller
    n: int = Field(ge=1, le=limits.IMAGES_PER_RUN)
    seed: int = Field(default=0, ge=0, le=limits.LARGEST_SEED)
    adapter: str | None = None

    @classmethod
    def stored_in(cls, workspace: Workspace, study_id: int) -> Self | None:
        """That of a study's reproduction, if it holds one."""
        stored = workspace.studies.finding(study_id, FINDING, "request")
        return cls.model_validate(stored) if stored else None

    def store_in(self, workspace: Workspace, study_id: int) -> None:
        workspace.studies.save_finding(study_id, FINDING, "request", self.model_dump(mode="json"))

    def differences(self, other: "Request") -> list[str]:
        """The names of the settings that keep two requests from sharing their runs."""
        theirs = other._decisive()
        return [name for name, own in self._decisive().items() if own != theirs[name]]

    def _decisive(self) -> dict[str, object]:
        return {
            "paper": self.paper,
            "model": self.source.identity,
            "labeller": (self.labeller.id, self.source.clip),
            "number of images": self.n,
            "seed": self.seed,
            "adapter": self.adapter,
        }


class Stage(NamedTuple):
    """One run, direction or tuning run. `work` is given the job's id, and goes on from whatever is stored."""

    key: str
    done: bool
    cost: Callable[[], Cost]
    work: Callable[[str], Steps[object]]


class Experiment:
    """A reproduction's study, as it stood when this was made. Its runs and notes are known by their stage's key."""

    def __init__(self, workspace: Workspace, study_id: int, request: Request) -> None:
        self.workspace, self.study_id, self.request = workspace, study_id, request
        self._reporters: dict[str, Reporter] = {}

    @cached_property
    def runs(self) -> dict[str, RunRecord]:
        """Those that it has begun."""
        own = (run for run in self.workspace.runs.of_study(self.study_id) if run.key.startswith(f"{FINDING}: "))
        return {run.key.removeprefix(f"{FINDING}: "): run for run in own}

    @property
    def added(self) -> dict[str, str]:
        """The titles of the runs of other methods than the paper's, by key."""
        return {key: run.title for key, run in self.runs.items() if key.startswith(ADDED)}

    def has_drawn(self, key: str) -> bool:
        return key in self.runs and self.runs[key].complete

    def reporter(self, key: str) -> Reporter | None:
        """A run with its labels, judged against the paper's targets. None unless it is complete and has images."""
        if key not in self._reporters and self.has_drawn(key) and self.workspace.images.counts(self.runs[key].id)[0]:
            self._reporters[key] = Reporter(self.workspace, self.runs[key], self.runs[key].targets)
        return self._reporters.get(key)

    def noted(self, key: str) -> dict[str, Any]:
        """What a stage that makes no run has kept of its work."""
        return self.workspace.studies.finding(self.study_id, FINDING, key) or {}

    def note(self, key: str, **kept: Any) -> None:
        self.workspace.studies.save_finding(self.study_id, FINDING, key, kept)

    def run_stage(
        self, key: str, title: str, prompts: Sequence[str], targets: Targets, method: Method, **changes: Any
    ) -> Stage:
        """The stage that draws and labels one run. `changes` are to the request's seed and adapter."""
        request = self.request
        options = {"source": request.source, "n": request.n, "seed": request.seed, "adapter": request.adapter} | changes

        def audit() -> Audit:
            settings = Settings.model_validate({"method": method, "targets": targets} | options)
            return Audit(study=self.study_id, prompts=tuple(prompts), settings=settings, labeller=request.labeller)

        def work(job: str) -> Steps[None]:
            run = yield from audit().model_copy(update={"name": title}).make(self.workspace, job, f"{FINDING}: {key}")
            if run.steered and BASELINE in self.runs and options["seed"] == request.seed:
                self.workspace.runs.record(run, baseline=self.runs[BASELINE].number)

        return Stage(key, self.has_drawn(key), lambda: audit().cost(self.workspace), work)


def without_side_images(stage: Stage) -> Stage:
    """A run's stage, for a method that is given all that it would otherwise draw images to learn."""

    def cost() -> Cost:
        full = stage.cost()
        return replace(full, drawn=full.kept)

    return stage._replace(cost=cost)
