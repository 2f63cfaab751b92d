"""This process as a DBOS worker.

A job is a workflow: a loop of steps that each advance its task a little. DBOS keeps the job's state, progress and
result, stops it between steps when it is cancelled, and starts it again after a crash.
"""

import atexit
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from dbos import DBOS, SetWorkflowAttributes, SetWorkflowID, WorkflowSerializationFormat

from evenhand.core.errors import plain_cause
from evenhand.jobs.attempt import Attempt
from evenhand.storage.workspace import Workspace
from evenhand.tasks.drawing import draw_unclaimed

log = logging.getLogger(__name__)
APPLICATION, JOB = "evenhand", "task"
# The default is a hash of the source, with which no job would survive an upgrade.
VERSION = "2"
# Each listening worker takes one job at a time from the first queue. Any worker takes a job from the second at once.
SHARED_QUEUE, IMMEDIATE_QUEUE = "jobs", "jobs to start at once"
ACTIVE = ["ENQUEUED", "PENDING"]
RESTARTS = 2  # so that a job which gets its own process killed is not started on every launch
_HEARTBEAT_SECONDS, _POLL_SECONDS = 2.0, 0.2
_MOST_HELPERS = 15


class Worker:
    """Runs jobs, one worker a process. A `listening` one also takes queued jobs, and those of workers that died.

    `resumed` are the jobs that it has queued for itself. `unsaved_errors` holds its jobs' errors with their times, in
    case the disk is too full for DBOS to store them.
    """

    current: "Worker | None" = None
    _switching = threading.RLock()

    def __init__(self, workspace: Workspace, listening: bool) -> None:
        self.workspace, self.listening = workspace, listening
        self.resumed: set[str] = set()
        self.unsaved_errors: dict[str, tuple[float, BaseException]] = {}
        self._stopping = threading.Event()
        workspace.workers.beat(workspace.worker)
        settings = {"application_version": VERSION, "executor_id": workspace.worker, "log_level": "CRITICAL"}
        DBOS(config={"name": APPLICATION, "system_database_url": workspace.jobs_url, **settings})  # type: ignore[typeddict-item]
        DBOS.listen_queues([SHARED_QUEUE, IMMEDIATE_QUEUE] if listening else [IMMEDIATE_QUEUE])
        Worker.current = self
        DBOS.launch()
        DBOS.register_queue(SHARED_QUEUE, worker_concurrency=1, polling_interval_sec=_POLL_SECONDS)
        DBOS.register_queue(IMMEDIATE_QUEUE, polling_interval_sec=_POLL_SECONDS)
        if workspace.shared:
            workspace.ask_for_help = _ask_for_help
        threading.Thread(target=self._heartbeat, daemon=True).start()

    @classmethod
    @contextmanager
    def serving(cls, workspace: Workspace, listening: bool = False) -> Iterator["Worker"]:
        """The worker for a workspace. One that serves another is replaced, once it has finished its jobs."""
        with cls._switching:
            worker = cls.current
            if not (worker and worker.serves(workspace) and (worker.listening or not listening)):
                while worker and worker._is_busy():
                    time.sleep(_POLL_SECONDS)
                cls.stop()
                worker = cls(workspace, listening)
            yield worker

    @classmethod
    def stop(cls) -> None:
        if worker := cls.current:
            cls.current = None
            worker._stopping.set()
            DBOS.destroy()
            worker.workspace.workers.leave(worker.workspace.worker)

    def serves(self, workspace: Workspace) -> bool:
        return workspace.jobs_url == self.workspace.jobs_url

    def start(self, job_id: str, request: dict[str, Any], attributes: dict[str, Any]) -> None:
        """Run a new job in this process, beside any others."""
        with SetWorkflowID(job_id), SetWorkflowAttributes(attributes):
            DBOS.start_workflow(_run_job, request)

    def _is_busy(self) -> bool:
        active = DBOS.list_workflows(status=ACTIVE, load_input=False, load_output=False)
        return any(
            job.workflow_id in self.resumed or (job.status == "PENDING" and job.executor_id == self.workspace.worker)
            for job in active
            if job.workflow_id not in self.unsaved_errors
        )

    def _heartbeat(self) -> None:
        """Show that this worker is alive, and take over from those that are not."""
        workers = self.workspace.workers
        while not self._stopping.is_set():
            try:
                workers.beat(self.workspace.worker)
                if self.listening:
                    begun = DBOS.list_workflows(
                        status="PENDING", app_version=VERSION, load_input=False, load_output=False
                    )
                    if dead := {job.executor_id for job in begun if job.executor_id} - workers.living():
                        DBOS.recover_workflows(list(dead))
            except Exception as error:
                if not self._stopping.is_set():
                    log.warning("Could not reach the database: %s", plain_cause(error) or error)
            self._stopping.wait(_HEARTBEAT_SECONDS)


@DBOS.workflow(name=JOB, max_recovery_attempts=RESTARTS, serialization_type=WorkflowSerializationFormat.PORTABLE)
def _run_job(request: dict[str, Any]) -> Any:
    worker, job_id = Worker.current, DBOS.workflow_id
    assert worker and job_id
    attempt = Attempt(worker.workspace, job_id, request, partial(DBOS.update_workflow_attributes, job_id, merge=True))
    worker.unsaved_errors.pop(job_id, None)
    try:
        while not (ended := DBOS.run_step({"name": "advance"}, attempt.advance)):
            pass
        return ended["result"]
    except Exception as error:
        if plain_cause(error):
            worker.unsaved_errors[job_id] = time.monotonic(), error
        raise
    finally:
        attempt.close()


def _ask_for_help(job_id: str, run_id: int, batches: int) -> None:
    """Offer a run's batches to the other workers: from a thread of its own, because a step may not start workflows."""

    def enqueue() -> None:
        for _ in range(min(batches, _MOST_HELPERS)):
            DBOS.enqueue_workflow(SHARED_QUEUE, _help_to_draw, job_id, run_id)

    threading.Thread(target=enqueue, daemon=True).start()


@DBOS.workflow(name="help to draw", max_recovery_attempts=RESTARTS)
def _help_to_draw(job_id: str, run_id: int) -> None:
    """Draw unclaimed batches of another worker's run. The job does not wait for this, and draws what is left."""
    assert Worker.current
    workspace = Worker.current.workspace
    try:
        stored, planned = workspace.images.counts(run_id)
        batches = draw_unclaimed(workspace, workspace.runs.get(run_id))
        while stored < planned and _is_active(job_id) and next(batches, None) is not None:
            pass
    except Exception as error:
        log.warning("This worker could not help with a run: %s", plain_cause(error) or error)


@DBOS.step(name="is active")
def _is_active(job_id: str) -> bool:
    return bool(DBOS.list_workflows(workflow_ids=[job_id], status=ACTIVE, load_input=False, load_output=False))


atexit.register(Worker.stop)
