"""Jobs that outlast their process. DBOS owns them; this reads and changes them through its client."""

import hashlib
import sqlite3
import threading
import time
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from filelock import FileLock

from evenhand.core.errors import BadInput, InternalError, NeedsLabels, plain_cause
from evenhand.jobs.queue import JobQueue, new_job_id
from evenhand.jobs.status import CANCELLED, JobStatus, State
from evenhand.storage.workspace import Workspace
from evenhand.tasks.importing import uploads
from evenhand.tasks.task import TASKS, Task

if TYPE_CHECKING:
    from dbos import DBOSClient, WorkflowStatus

_DONE_SHOWN = 5
_SECONDS_TO_SAVE_AN_ERROR = 3.0
_INTERRUPTED = "Its process ended before it was done. What was made is kept."
_CRASH_LOOP = "Its process ended each time that it ran, perhaps for lack of memory. It will not restart by itself."


class DurableQueue(JobQueue):
    """A queue in a database. With `at_once`, jobs start in this process, and otherwise they wait for any worker.

    DBOS takes half a second to import, so it is left alone until there is a job.
    """

    def __init__(self, workspace: Workspace, at_once: bool) -> None:
        self._workspace, self._at_once = workspace, at_once
        self._file = workspace.home / "jobs.sqlite"
        self._opened: DBOSClient | None = None
        self._opening = threading.Lock()

    @property
    def _client(self) -> "DBOSClient":
        with self._opening:
            self._opened = self._opened or self._open()
        return self._opened

    def _open(self) -> "DBOSClient":
        from dbos import DBOS, DBOSClient

        from evenhand.jobs import worker

        if self._workspace.read_only:
            raise BadInput("The workspace is read-only, so no job can run in it. Copy it to a folder of your own.")
        url = self._workspace.jobs_url
        with FileLock(self._workspace.home / ".jobs.lock"):
            self._check_file()
            DBOS.migrate(url)
            client = DBOSClient(system_database_url=url, application_name=worker.APPLICATION)
            self._take_handed_over(client)
        return client

    def _check_file(self) -> None:
        """Raise BadInput if the jobs' database is damaged. DBOS would answer with pages of retries."""
        try:
            if self._file.exists():
                with closing(sqlite3.connect(self._file, timeout=60)) as connection:
                    if connection.execute("PRAGMA quick_check(1)").fetchone() != ("ok",):
                        raise sqlite3.DatabaseError
        except sqlite3.DatabaseError:
            raise BadInput(
                f"The list of jobs, {self._file}, is damaged. Delete that file. Your studies are not in it, and a "
                "stopped run can still be resumed."
            ) from None

    def _take_handed_over(self, client: "DBOSClient") -> None:
        from evenhand.jobs.worker import SHARED_QUEUE

        workers = self._workspace.workers
        for job_id, old in sorted(workers.handed_over().items(), key=lambda entry: entry[1]["created"]):
            task = TASKS.named(old["kind"])(**old["task"])
            # No worker listens to the queue "stopped", so nothing can start a job there before it is cancelled.
            self._enqueue(client, job_id, task, SHARED_QUEUE if old["stopped"] is None else "stopped")
            if old["stopped"] is not None:
                client.cancel_workflow(job_id)
            workers.mark_taken(job_id)

    def _has_jobs(self) -> bool:
        if self._opened or self._workspace.shared:
            return True
        return not self._workspace.read_only and bool(self._file.exists() or self._workspace.workers.handed_over())

    def submit(self, task: Task[Any], job_id: str | None = None) -> str:
        from evenhand.jobs.worker import SHARED_QUEUE, Worker

        client, job_id = self._client, job_id or new_job_id()
        if not self._at_once:
            same_work = hashlib.sha256(task.identity.encode()).hexdigest()
            options = {"deduplication_id": same_work, "duplication_policy": "return-existing"}
            return self._enqueue(client, job_id, task, SHARED_QUEUE, **options)
        with Worker.serving(self._workspace) as worker:
            worker.start(job_id, task.model_dump(mode="json"), _attributes(task))
        return job_id

    def _enqueue(self, client: "DBOSClient", job_id: str, task: Task[Any], queue: str, **more: str) -> str:
        from dbos import WorkflowSerializationFormat

        from evenhand.jobs.worker import JOB, VERSION

        options: Any = {"workflow_name": JOB, "queue_name": queue, "workflow_id": job_id, "app_version": VERSION}
        options |= {"attributes": _attributes(task), "serialization_type": WorkflowSerializationFormat.PORTABLE} | more
        return client.enqueue(options, task.model_dump(mode="json")).workflow_id

    def task(self, job_id: str) -> Task[Any]:
        [workflow] = self._client.list_workflows(workflow_ids=[job_id], load_output=False)
        assert workflow.input
        [request] = workflow.input["args"]
        return TASKS.named(request["kind"])(**request)

    def find(self, job_id: str) -> JobStatus | None:
        return next(iter(self._list(workflow_ids=[job_id])), None)

    def recent(self) -> list[JobStatus]:
        unfinished = self._list(status=["ENQUEUED", "PENDING", "ERROR", "CANCELLED", "MAX_RECOVERY_ATTEMPTS_EXCEEDED"])
        jobs = {job.id: job for job in (*unfinished, *self._list(status="SUCCESS", limit=_DONE_SHOWN, sort_desc=True))}
        return sorted(jobs.values(), key=lambda job: -job.created)

    def _list(self, **filters: Any) -> list[JobStatus]:
        if not self._has_jobs():
            return []
        from evenhand.jobs.worker import JOB

        found = self._client.list_workflows(name=JOB, load_input=False, **filters)
        living = self._workspace.workers.living() if any(job.status == "PENDING" for job in found) else set()
        return [self._status(job, living) for job in found]

    def _status(self, workflow: "WorkflowStatus", living: set[str]) -> JobStatus:
        from evenhand.jobs.worker import Worker

        job = JobStatus(id=workflow.workflow_id, created=(workflow.created_at or 0) / 1000, **workflow.attributes or {})
        match workflow.status:
            case "ENQUEUED":
                return replace(job, message="", total=0, seconds_left=None)
            case "SUCCESS":
                return replace(job, state="done", message="", output=workflow.output)
            case "CANCELLED":
                return replace(job, state="cancelled", message=CANCELLED)
            case "MAX_RECOVERY_ATTEMPTS_EXCEEDED":
                return replace(job, state="failed", message=_CRASH_LOOP)
            case "ERROR":
                name = getattr(workflow.error, "name", type(workflow.error).__name__)
                state: State = "waiting" if name == NeedsLabels.__name__ else "failed"
                return replace(job, state=state, message=str(workflow.error), error=name)
        if workflow.executor_id not in living:
            return replace(job, state="interrupted", message=_INTERRUPTED)
        failed_at, error = (Worker.current.unsaved_errors if Worker.current else {}).get(
            job.id, (None, InternalError())
        )
        if failed_at and time.monotonic() > failed_at + _SECONDS_TO_SAVE_AN_ERROR:
            return replace(job, state="failed", message=plain_cause(error) or str(error))
        return replace(job, state="running")

    def cancel(self, job_id: str) -> None:
        self._client.cancel_workflow(job_id)

    def resume(self, job_id: str) -> None:
        from evenhand.jobs.worker import IMMEDIATE_QUEUE, SHARED_QUEUE, Worker

        job = self.status(job_id)
        if not (job.stopped or (job.state == "queued" and self._at_once)):
            return
        if not self._at_once:
            return self._requeue(job_id, SHARED_QUEUE)
        with Worker.serving(self._workspace) as worker:
            worker.resumed.add(job_id)
            self._requeue(job_id, IMMEDIATE_QUEUE)

    def _requeue(self, job_id: str, queue: str) -> None:
        """Start a job again without its history of steps, which it does not need: a task skips what it has stored."""
        self._client.cancel_workflow(job_id)  # only one that has ended can be rewound
        self._client.rewind_workflow(job_id, queue_name=queue)

    def forget(self, job_id: str) -> None:
        self._client.delete_workflow(job_id)
        uploads.discard_those_of(self._workspace, job_id)

    def work(self) -> None:
        from evenhand.jobs.worker import Worker

        if self._client:
            with Worker.serving(self._workspace, listening=True):
                pass

    def wait_a_moment(self) -> None:
        time.sleep(0.1)


def _attributes(task: Task[Any]) -> dict[str, Any]:
    """What a list of jobs shows, kept apart so that listing them never loads a task's thousands of prompts."""
    return {"kind": task.kind, "title": task.title, "study_id": task.study_id}
