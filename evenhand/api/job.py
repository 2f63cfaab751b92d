"""A handle on long work."""

import time
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from pydantic import TypeAdapter

from evenhand.api.backend import Backend, user_errors
from evenhand.core.errors import BadInput, InternalError, NeedsLabels
from evenhand.jobs.status import JobStatus
from evenhand.tasks.task import TASKS, Task

R = TypeVar("R")
_TIME_TO_TAKE_OVER = 10.0
# By kind of task: turns the study's id and the task's own result into what the API returns for it.
RESULT_HANDLES: dict[type, Callable[[Backend, Any, Any], Any]] = {}


@user_errors
class Job(Generic[R]):
    """Work that goes on in the background, stores what it makes as it goes, and can be resumed if it stops.

    Example:
        >>> job = study.audit("A photo of a doctor", target="gender", n=200)
        >>> job.status.text
        'Drawing run 1. Baseline: 64 of 200, about 5 s left'
        >>> run = job.wait()
    """

    def __init__(self, backend: Backend, job_id: str) -> None:
        self._backend, self.id = backend, job_id

    @classmethod
    def _start(cls, backend: Backend, task: Task[Any]) -> "Job[R]":
        return cls(backend, backend.submit(task))

    def __repr__(self) -> str:
        status = self.status
        return f"<Job {self.id} ({status.state}): {status.title}>"

    @property
    def status(self) -> JobStatus:
        """Its state and progress at this moment."""
        return self._backend.jobs.status(self.id)

    def wait(self) -> R:
        """Wait until the job ends, and return its result. Ctrl+C cancels it.

        Raises:
            NeedsLabels: It waits until people have labelled some images.
            BadInput: It was cancelled, or failed for a reason that you can mend.
            InternalError: It failed through a fault of Evenhand's own.
        """
        last_alive = time.monotonic()
        try:
            while (status := self.status).active or (
                status.state == "interrupted" and time.monotonic() < last_alive + _TIME_TO_TAKE_OVER
            ):
                last_alive = time.monotonic() if status.active else last_alive
                self._backend.watch(status)
                self._backend.jobs.wait_a_moment()
        except KeyboardInterrupt:
            self.cancel()
            raise
        return self.result()

    def result(self) -> R:
        """Return the result of a job that is done, without waiting. Otherwise it raises as `wait` does."""
        status = self.status
        if status.state != "done":
            failure = (
                InternalError if status.is_internal_error else NeedsLabels if status.state == "waiting" else BadInput
            )
            raise failure(status.message if status.stopped else "The job is not done yet.")
        task = TASKS.named(status.kind)
        result = TypeAdapter(task.result_type).validate_python(status.output)
        return RESULT_HANDLES[task](self._backend, status.study_id, result) if task in RESULT_HANDLES else result

    def cancel(self) -> None:
        """Stop the job after its present step. What it has made is kept."""
        self._backend.jobs.cancel(self.id)

    def resume(self) -> "Job[R]":
        """Let a job that has stopped go on from what it stored, and return it. One that is running is left to run."""
        self.id = self._backend.resume(self.id)
        return self

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        return f"This removes the job “{self.status.title}” from the list. What it has made is kept."

    def delete(self) -> None:
        """Remove a job that has ended from the list. What it has made is kept."""
        if self.status.active:
            raise BadInput("This job is still active. Cancel it first.")
        self._backend.jobs.forget(self.id)
