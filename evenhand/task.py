"""A job's work stores what it has done before each yield, and skips that when started again."""

import secrets
from abc import abstractmethod
from collections.abc import Iterator

from evenhand.core.errors import BadInput
from evenhand.core.progress import Progress
from evenhand.core.record import Record
from evenhand.workspace import Workspace


class NeedsLabels(BadInput):
    """The job waits until people have labelled some images, and can then be resumed."""


class Task(Record):
    """A request for long work, as a job stores it."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def steps(self, workspace: Workspace, key: str) -> Iterator[Progress]:
        """`key` is the same each time that one job is started again."""

    def queue(self, workspace: Workspace) -> str:
        """Store this as a job, and return the job's id."""
        job_id, request = secrets.token_hex(8), self.model_dump(mode="json")
        workspace.store.jobs.add(job_id, type(self).__name__, self.title, request, workspace.worker)
        return job_id
