"""Advance a stored job in this process, and record how far it is or why it stopped."""

import logging
import time

from evenhand.core.errors import plain_cause
from evenhand.core.progress import Progress
from evenhand.storage.jobs import ACTIVE
from evenhand.task import NeedsLabels
from evenhand.task_kinds import TASKS
from evenhand.workspace import Workspace

log = logging.getLogger(__name__)
_STEP_SECONDS = 0.5


class Attempt:
    def __init__(self, workspace: Workspace, job_id: str, number: int) -> None:
        self._workspace, self._id, self._number = workspace, job_id, number
        job = workspace.store.jobs.get(job_id)
        self._steps = TASKS[job.kind](**job.request).steps(workspace, job_id)
        self._stages: dict[str, tuple[float, int]] = {}

    def advance(self) -> bool:
        """Work for a moment. Returns whether there is more to do, which there is not once the job is cancelled."""
        if not self._stages and not self._record(state="running", worker=self._workspace.worker):
            return False
        until = time.monotonic() + _STEP_SECONDS
        for progress in self._steps:
            new_stage = progress.message not in self._stages
            seconds_left = self._seconds_left(progress)
            if new_stage or time.monotonic() > until:
                return self._record(seconds_left=seconds_left, **progress._asdict())
        self._record(state="done", message="", seconds_left=None)
        return False

    def _record(self, **values: object) -> bool:
        return self._workspace.store.jobs.change(self._id, self._number, ACTIVE, **values)

    def _seconds_left(self, progress: Progress) -> float | None:
        """In the current stage."""
        began, first = self._stages.setdefault(progress.message, (time.monotonic(), progress.done))
        made = progress.done - first
        return (time.monotonic() - began) / made * (progress.total - progress.done) if made > 0 else None


def record_failure(workspace: Workspace, job_id: str, attempt: int, error: BaseException) -> None:
    if not plain_cause(error):
        log.error("The job failed", exc_info=error)
    state = "waiting" if isinstance(error, NeedsLabels) else "failed"
    workspace.store.jobs.change(job_id, attempt, ACTIVE, state=state, message=explained(error))


def explained(error: BaseException) -> str:
    return plain_cause(error) or f"Unexpected {type(error).__name__}: {error}"


def run_queued(workspace: Workspace) -> None:
    """Run the queued jobs to their end in this thread, without DBOS."""
    jobs = workspace.store.jobs
    for job in jobs.with_state(["queued"]):
        if jobs.change(job.id, job.attempt, ["queued"], state="running"):
            try:
                attempt = Attempt(workspace, job.id, job.attempt)
                while attempt.advance():
                    pass
            except Exception as error:
                record_failure(workspace, job.id, job.attempt, error)
