"""What every handle of one Evenhand object shares, and how its errors reach the caller."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any, ParamSpec, Protocol, TypeAlias, TypeVar

from evenhand.core.errors import BadInput, plain_cause
from evenhand.core.formats.target_files import read_target_file
from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.limits import prompt_key
from evenhand.core.methods.tuned.card import read_card
from evenhand.core.sources.base import Source
from evenhand.core.targets.attributes import Catalogue, merged
from evenhand.core.targets.names import refuse_near_misses
from evenhand.core.targets.rows import with_rows_fitted
from evenhand.core.targets.target import Target, Targets
from evenhand.jobs.queue import JobQueue
from evenhand.jobs.status import JobStatus
from evenhand.storage.records import StudyRecord
from evenhand.storage.setups import attributes_of, catalogue_for_targets
from evenhand.storage.workspace import Workspace
from evenhand.tasks.addresses import readdressed
from evenhand.tasks.forecasts import as_forecast
from evenhand.tasks.task import Cost, Task

C = TypeVar("C", bound=type)
P = ParamSpec("P")
R = TypeVar("R")


class DiffusersPipeline(Protocol):
    """A loaded text-to-image pipeline, such as `DiffusionPipeline.from_pretrained` returns."""

    @property
    def components(self) -> dict[str, Any]: ...


TargetSpec: TypeAlias = str | Sequence[str] | Target | Targets
PromptTargets: TypeAlias = Mapping[str, str | Sequence[str] | Target]
ModelSpec: TypeAlias = str | Path | Source | DiffusersPipeline | None


@dataclass(frozen=True)
class Backend:
    workspace: Workspace
    jobs: JobQueue
    watch: Callable[[JobStatus], None]
    admit: Callable[[Cost], None] | None

    def submit(self, task: Task[Any]) -> str:
        cost = task.cost(self.workspace)
        if self.admit:
            self.admit(cost)
        return self.jobs.submit(as_forecast(self.workspace, task, cost))

    def resume(self, job_id: str) -> str:
        """Let a stopped job go on, at its service's corrected address if it has drawn nothing. Returns its id."""
        if self.jobs.status(job_id).stopped and (moved := readdressed(self.workspace, self.jobs.task(job_id), job_id)):
            self.jobs.forget(job_id)
            return self.jobs.submit(moved, job_id)
        self.jobs.resume(job_id)
        return job_id

    def require_idle(self, study_id: int | None = None) -> None:
        """Raise BadInput if a job is active in this study, or with None in any."""
        if active := [job for job in self.jobs.recent() if job.active and study_id in (None, job.study_id)]:
            raise BadInput(f"The job “{active[-1].title}” may be using this. Wait for it, or cancel it first.")


def raises_bad_input(function: Callable[P, R]) -> Callable[P, R]:
    """Have a function raise BadInput for every failure that the user can mend, such as a bad option."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            if isinstance(error, BadInput) or not (cause := plain_cause(error)):
                raise
            raise BadInput(cause) from error

    return call


def user_errors(cls: C) -> C:
    """Apply `raises_bad_input` to a class's public methods."""
    for name, member in list(vars(cls).items()):
        if isinstance(member, staticmethod):
            setattr(cls, name, staticmethod(raises_bad_input(member.__func__)))
        elif inspect.isfunction(member) and (name == "__init__" or not name.startswith("_")):
            setattr(cls, name, raises_bad_input(member))
    return cls


def listed(texts: str | Sequence[str]) -> Sequence[str]:
    return [texts] if isinstance(texts, str) else texts


def checked_adapter(path: str | Path | None) -> str | None:
    """The full path of an adapter's folder, so that a job still finds it when another process resumes it."""
    if not path:
        return None
    read_card(folder := Path(path).expanduser().resolve())
    return str(folder)


def one_target(spec: TargetSpec, catalogue: Catalogue) -> Target:
    """The target for a spec, in the catalogue's names. A part that ends in .json is a file of shares."""
    if isinstance(spec, Targets):
        raise BadInput("Give one target here, not a target for each prompt.")
    if isinstance(spec, Target):
        return parse_target([spec], catalogue)
    parts = [read_target_file(Path(p), catalogue) if p.lower().endswith(".json") else p for p in listed(spec)]
    return parse_target(parts, catalogue)


def all_targets(target: TargetSpec | None, prompt_targets: PromptTargets | None, catalogue: Catalogue) -> Targets:
    own = {prompt.strip(): one_target(spec, catalogue) for prompt, spec in (prompt_targets or {}).items()}
    if isinstance(target, Targets):
        given = target.changed(lambda each: one_target(each, catalogue))
        replaced = set(map(prompt_key, own))
        kept = {prompt: each for prompt, each in given.prompt_targets.items() if prompt_key(prompt) not in replaced}
        return Targets(target=given.target, prompt_targets=kept | with_rows_fitted(given.target, own).prompt_targets)
    return with_rows_fitted(one_target(target, catalogue) if target else None, own)


def study_targets(
    workspace: Workspace, study: StudyRecord, target: TargetSpec | None, prompt_targets: PromptTargets | None = None
) -> Targets:
    """Targets in a study's names. A near miss is refused even of a group that only an earlier target has named."""
    catalogue = catalogue_for_targets(workspace, study)
    targets = all_targets(target, prompt_targets, catalogue)
    known = merged([*catalogue.values(), *attributes_of(study, workspace.runs.of_study(study.id))])
    refuse_near_misses({name: attribute.names for name, attribute in targets.attributes.items()}, known)
    return targets


def study_target(workspace: Workspace, study: StudyRecord, spec: TargetSpec) -> Target:
    """One target, as `study_targets` makes it."""
    target = one_target(spec, catalogue_for_targets(workspace, study))
    return study_targets(workspace, study, target).all[0]
