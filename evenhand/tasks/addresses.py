"""A service's address can be corrected until its first image has come. After that, a run keeps it."""

import os
from typing import Any, TypeVar

from evenhand.core.record import Record
from evenhand.core.sources.base import Source
from evenhand.core.sources.remote.base import RemoteSource
from evenhand.storage.workspace import Workspace
from evenhand.tasks.task import Task

R = TypeVar("R", bound=Record)


def with_correction(known: dict[str, str], old: Source | None, new: Source) -> dict[str, str]:
    """A study's corrected addresses, each with the one that replaces it, once its source goes from `old` to `new`."""
    if not (isinstance(old, RemoteSource) and isinstance(new, RemoteSource) and old.source == new.source):
        return known
    chained = {wrong: new.address if right == old.address else right for wrong, right in known.items()}
    return {wrong: right for wrong, right in (chained | {old.address: new.address}).items() if wrong != new.address}


def readdressed(workspace: Workspace, task: Task[Any], job: str | None) -> Task[Any] | None:
    """A stopped task at the address that has since been put right, in its study or in the environment, if any has.

    Its empty runs move with it. One that has an image, or a baseline with one, stays, or it would mix two services.
    """
    if not (source := _remote_source(task)) or task.study_id is None:
        return None
    study = workspace.studies.find(task.study_id)
    if study and (typed := study.setup.corrected_addresses.get(source.address)):
        change = {"url": typed, "environment_url": None}
    elif not source.url and os.environ.get(source.url_variable) and source.with_options().address != source.address:
        change = {"environment_url": source.with_options().address}
    else:
        return None

    runs, resumed = workspace.runs.of_study(task.study_id), getattr(task, "resumes", None)
    own = [run for run in runs if run.key == resumed or (job and (run.key.startswith(job) or run.job == job))]
    baselines = [run for run in runs if run.number in {each.state.baseline for each in own}]
    if any(workspace.images.counts(run.id)[0] for run in (*own, *baselines)):
        return None
    for run in own:
        workspace.runs.set_settings(run.id, _changed(run.drawn_with, change))
    return _changed(task, change)


def _remote_source(record: Record) -> RemoteSource | None:
    """The service that a task names, at any depth."""
    if isinstance(record, RemoteSource):
        return record
    return next(filter(None, (_remote_source(part) for _, part in record if isinstance(part, Record))), None)


def _changed(record: R, change: dict[str, Any]) -> R:
    """A copy in which the service, at any depth, has these fields."""
    if isinstance(record, RemoteSource):
        return record.model_copy(update=change)
    return record.model_copy(update={name: _changed(part, change) for name, part in record if isinstance(part, Record)})
