"""Long work is a generator. It stores what it has done before each yield, and skips that when started again."""

import secrets
from abc import abstractmethod
from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple, TypeVar

from evenhand.core.errors import BadInput
from evenhand.core.record import Record
from evenhand.workspace import Workspace

T = TypeVar("T")


class Progress(NamedTuple):
    message: str
    done: int = 0
    total: int = 0


Working = Generator[Progress, None, T]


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


def finish(work: Working[T]) -> T:
    """Do the work here and now."""
    while True:
        try:
            next(work)
        except StopIteration as stop:
            return stop.value


def chunks(items: Sequence[T], size: int) -> Iterator[tuple[int, Sequence[T]]]:
    """Each chunk with the number of items before it."""
    return ((start, items[start : start + size]) for start in range(0, len(items), size))
