"""Jobs that are kept in memory and run in the caller's thread, for where no background worker can run."""

import threading
import time
from dataclasses import replace
from functools import partial
from typing import Any

from evenhand.core.errors import BadInput, InternalError, NeedsLabels
from evenhand.jobs.attempt import Attempt
from evenhand.jobs.queue import JobQueue, new_job_id
from evenhand.jobs.status import CANCELLED, JobStatus
from evenhand.storage.workspace import Workspace
from evenhand.tasks.importing import uploads
from evenhand.tasks.task import Task


class InlineQueue(JobQueue):
    """A queue whose jobs end with the process. The demo needs it: ZeroGPU lends a GPU only inside a web request."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._working, self._changing = workspace, threading.Lock(), threading.RLock()
        self._jobs: dict[str, JobStatus] = {}
        self._tasks: dict[str, Task[Any]] = {}

    def submit(self, task: Task[Any], job_id: str | None = None) -> str:
        with self._changing:
            for job in self.recent():
                if job.active and self._tasks[job.id].identity == task.identity:
                    return job.id
            job_id = job_id or new_job_id()
            self._tasks[job_id] = task
            self._jobs[job_id] = JobStatus(job_id, task.kind, task.title, task.study_id, time.time())
            return job_id

    def task(self, job_id: str) -> Task[Any]:
        return self._tasks[job_id]

    def find(self, job_id: str) -> JobStatus | None:
        return self._jobs.get(job_id)

    def recent(self) -> list[JobStatus]:
        return list(self._jobs.values())[::-1]

    def cancel(self, job_id: str) -> None:
        self._change_if_active(job_id, {"state": "cancelled", "message": CANCELLED})

    def resume(self, job_id: str) -> None:
        if (job := self.status(job_id)).stopped:
            self._jobs[job_id] = replace(job, state="queued", message="", error="")

    def forget(self, job_id: str) -> None:
        self._jobs.pop(job_id, None)
        uploads.discard_those_of(self._workspace, job_id)

    def work(self) -> None:
        """Run the queued jobs to their end, unless another thread is doing so."""
        while any(job.state == "queued" for job in self.recent()) and self._working.acquire(blocking=False):
            try:
                for job in reversed(self.recent()):
                    if job.state == "queued":
                        self._run(job.id)
            finally:
                self._working.release()

    def wait_a_moment(self) -> None:
        self.work()
        if self._working.locked():
            time.sleep(0.1)

    def _run(self, job_id: str) -> None:
        change = partial(self._change_if_active, job_id)
        attempt = Attempt(self._workspace, job_id, self._tasks[job_id].model_dump(mode="json"), change)
        change({"state": "running"})
        try:
            while (job := self.find(job_id)) and job.state == "running":
                if ended := attempt.advance():
                    change({"state": "done", "message": "", "output": ended["result"]})
        except (BadInput, InternalError) as error:
            state = "waiting" if isinstance(error, NeedsLabels) else "failed"
            change({"state": state, "message": str(error), "error": type(error).__name__})
        finally:
            attempt.close()

    def _change_if_active(self, job_id: str, changes: dict[str, Any]) -> None:
        with self._changing:
            if (job := self.find(job_id)) and job.active:
                self._jobs[job_id] = replace(job, **changes)
