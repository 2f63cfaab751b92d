"""Long work is a generator that yields its progress and returns its result."""

from collections.abc import Generator, Iterator, Sequence
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Progress(NamedTuple):
    """What is being done, and how much of it is done. A `total` of 0 is work of unknown length."""

    message: str
    done: int = 0
    total: int = 0


Steps = Generator[Progress, None, T]


def finish(work: Steps[T]) -> T:
    """Do the work here and now, and return its result."""
    while True:
        try:
            next(work)
        except StopIteration as stop:
            return stop.value


def as_part(work: Steps[T], before: int, total: int) -> Steps[T]:
    """Report some work's progress as part of a larger whole, of which `before` is done already."""
    while True:
        try:
            progress = next(work)
        except StopIteration as stop:
            return stop.value
        yield progress._replace(done=before + progress.done, total=total) if progress.total else progress


def chunks(items: Sequence[T], size: int) -> Iterator[tuple[int, Sequence[T]]]:
    """Each chunk with the number of items before it."""
    return ((start, items[start : start + size]) for start in range(0, len(items), size))
