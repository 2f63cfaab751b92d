"""Tasks as DBOS workflows: durable, cancellable, and resumed by whichever worker is alive.

A workflow is a loop of steps that each advance the task's generator a little. After a crash the generator starts
again and skips what is stored.
"""

import atexit
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from dbos import DBOS, SetWorkflowID
from sqlalchemy.exc import SQLAlchemyError

from evenhand.core.errors import BadInput, plain_cause
from evenhand.drawing import draw_unclaimed
from evenhand.job_progress import Attempt, explained, record_failure
from evenhand.records import Run
from evenhand.storage.database import Row
from evenhand.storage.jobs import ACTIVE
from evenhand.task import NeedsLabels, Task
from evenhand.workspace import Workspace

log = logging.getLogger(__name__)
_QUEUE = "evenhand"
_BEAT_SECONDS = 2.0
_MOST_HELPERS = 15


class Engine:
    """This process as a worker. DBOS allows one per process, so `start` replaces any other."""

    current: "Engine | None" = None

    def __init__(self, workspace: Workspace, listen: bool) -> None:
        self.workspace, self.jobs, self.listening = workspace, workspace.store.jobs, listen
        self._running: dict[tuple[str, int], Attempt] = {}
        self._unrecorded: dict[str, BaseException] = {}
        self._stop, self._job = threading.Event(), threading.local()
        self._watcher = threading.Thread(target=self._watch, daemon=True)

    @classmethod
    def start(cls, workspace: Workspace, listen: bool = False) -> "Engine":
        """A listening engine also takes jobs from the queue, and those of workers that died."""
        if cls.current and cls.current.workspace is workspace and (cls.current.listening or not listen):
            return cls.current
        cls.stop()
        engine = cls.current = cls(workspace, listen)
        database = workspace.store.database
        url = database.url if database.shared else database.url.set(database=str(workspace.home / "jobs.sqlite"))
        engine.jobs.beat(workspace.worker)
        DBOS(
            config={
                "name": "evenhand",
                "system_database_url": url.render_as_string(hide_password=False),
                # The default is a hash of the source, with which no job would survive an upgrade.
                "application_version": "1",
                "executor_id": workspace.worker,
                "log_level": "ERROR",
            }
        )
        DBOS.listen_queues([_QUEUE] if listen else [])
        DBOS.launch()
        DBOS.register_queue(_QUEUE, worker_concurrency=1, polling_interval_sec=0.2)
        if database.shared:
            workspace.ask_for_help = engine._ask_for_help
        engine._watcher.start()
        return engine

    @classmethod
    def stop(cls) -> None:
        if engine := cls.current:
            cls.current = None
            engine._stop.set()
            DBOS.destroy()
            with suppress(SQLAlchemyError):
                engine.jobs.leave(engine.workspace.worker)

    def submit(self, task: Task, here: bool = False) -> str:
        """Queue a task for any worker, or start it in this process at once. Returns the job's id."""
        job_id = task.queue(self.workspace)
        self._launch(job_id, 0, here)
        return job_id

    def resume(self, job_id: str, here: bool = False) -> None:
        """Go on with a job that was cancelled, failed, or waits for labels."""
        if attempt := self.jobs.requeue(job_id, self.workspace.worker):
            self._launch(job_id, attempt, here)

    def wait(self, job_id: str, watch: Callable[[Row], None] = lambda job: None) -> None:
        """Raises BadInput, with the cause, unless the job ends as done."""
        while (job := self.jobs.get(job_id)).state in ACTIVE:
            if error := self._unrecorded.pop(job_id, None):
                raise BadInput(explained(error))
            watch(job)
            time.sleep(0.1)
        if job.state != "done":
            raise (NeedsLabels if job.state == "waiting" else BadInput)(job.message)

    def adopt_orphans(self) -> None:
        living = self.jobs.living_workers() | {self.workspace.worker}
        for job in self.jobs.with_state(ACTIVE):
            if job.worker in living:
                continue
            status = DBOS.get_workflow_status(_workflow_id(job.id, job.attempt))
            if status and (
                status.status == "ENQUEUED" or (status.status == "PENDING" and status.executor_id in living)
            ):
                continue
            if self.jobs.take_over(job.id, job.worker, self.workspace.worker):
                if status and status.status == "PENDING":
                    DBOS.resume_workflow(status.workflow_id, queue_name=_QUEUE)
                elif self.jobs.change(job.id, job.attempt, ACTIVE, attempt=job.attempt + 1):
                    self._launch(job.id, job.attempt + 1, here=False)

    def _launch(self, job_id: str, attempt: int, here: bool) -> None:
        with SetWorkflowID(_workflow_id(job_id, attempt)):
            if here:
                DBOS.start_workflow(_job_workflow, job_id, attempt)
            else:
                DBOS.enqueue_workflow(_QUEUE, _job_workflow, job_id, attempt)

    def _watch(self) -> None:
        while not self._stop.is_set():
            try:
                self.jobs.beat(self.workspace.worker)
                if self.listening:
                    self.adopt_orphans()
                    for job_id in list(self._unrecorded):
                        self._fail(job_id, self.jobs.get(job_id).attempt, self._unrecorded.pop(job_id))
            except Exception as error:
                if not self._stop.is_set():
                    log.warning("Could not reach the database: %s", plain_cause(error) or error)
            self._stop.wait(_BEAT_SECONDS)

    def advance(self, job_id: str, attempt: int) -> bool:
        """Work on a job for a moment. Returns whether there is more to do."""
        self._job.id = job_id
        try:
            running = self._running.pop((job_id, attempt), None) or Attempt(self.workspace, job_id, attempt)
            if more := running.advance():
                self._running[job_id, attempt] = running
            return more
        except Exception as error:
            self._fail(job_id, attempt, error)
            return False

    def _fail(self, job_id: str, attempt: int, error: BaseException) -> None:
        try:
            record_failure(self.workspace, job_id, attempt, error)
        except SQLAlchemyError:  # a full disk has no room for the news that it is full
            self._unrecorded[job_id] = error

    def _ask_for_help(self, run_id: int, batches: int) -> None:
        """From a thread of its own, because a step may not start workflows."""
        job_id = self._job.id

        def enqueue() -> None:
            for _ in range(min(batches, _MOST_HELPERS)):
                DBOS.enqueue_workflow(_QUEUE, _help_workflow, job_id, run_id)

        threading.Thread(target=enqueue, daemon=True).start()

    def help_draw(self, job_id: str, run_id: int) -> None:
        """Nobody waits for a helper: what it leaves undone, the job draws itself."""
        stored, planned = self.workspace.store.images.counts(run_id)
        batches = draw_unclaimed(self.workspace, Run.of(self.workspace.store.runs.get(run_id)))
        try:
            while stored < planned and self.jobs.get(job_id).state in ACTIVE and next(batches, None):
                pass
        except Exception as error:
            log.warning("This worker could not help with a run: %s", explained(error))


def _workflow_id(job_id: str, attempt: int) -> str:
    return f"{job_id}-{attempt}"


@DBOS.step(name="advance")
def _advance(job_id: str, attempt: int) -> bool:
    return bool(Engine.current and Engine.current.advance(job_id, attempt))


@DBOS.workflow(name="job")
def _job_workflow(job_id: str, attempt: int) -> None:
    while _advance(job_id, attempt):
        pass


@DBOS.workflow(name="help")
def _help_workflow(job_id: str, run_id: int) -> None:
    if Engine.current:
        Engine.current.help_draw(job_id, run_id)


atexit.register(Engine.stop)
