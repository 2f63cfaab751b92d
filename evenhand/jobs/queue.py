"""What every queue of jobs does."""

import secrets
from abc import ABC, abstractmethod
from typing import Any

from evenhand.core.errors import BadInput
from evenhand.jobs.status import JobStatus
from evenhand.tasks.task import Task


class JobQueue(ABC):
    @abstractmethod
    def submit(self, task: Task[Any], job_id: str | None = None) -> str:
        """Add a job, and return its id. If the same work is already queued or running, that job's id.

        With the `job_id` of one that was forgotten, it goes on from what that one stored.
        """

    @abstractmethod
    def task(self, job_id: str) -> Task[Any]:
        """What a job was asked to do."""

    @abstractmethod
    def find(self, job_id: str) -> JobStatus | None: ...

    @abstractmethod
    def recent(self) -> list[JobStatus]:
        """Every job that is not done, and the latest that are, the newest first."""

    @abstractmethod
    def cancel(self, job_id: str) -> None:
        """Stop a job after its present step, in whichever process runs it."""

    @abstractmethod
    def resume(self, job_id: str) -> None:
        """Let a job that has stopped go on from what it stored."""

    @abstractmethod
    def forget(self, job_id: str) -> None:
        """Remove a job that is not active. What it made stays."""

    @abstractmethod
    def work(self) -> None:
        """Have this process take the queued jobs."""

    @abstractmethod
    def wait_a_moment(self) -> None:
        """Let jobs advance between two polls of their status."""

    def status(self, job_id: str) -> JobStatus:
        if found := self.find(job_id):
            return found
        raise BadInput(f"There is no job {job_id}. `evenhand jobs` lists those that are not done.")


def new_job_id() -> str:
    return secrets.token_hex(8)
