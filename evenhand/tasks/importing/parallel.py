"""Wait for many downloads at once."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from evenhand.core.progress import Progress, Steps

T = TypeVar("T")
R = TypeVar("R")
_SECONDS_BETWEEN_REPORTS = 0.2


def in_parallel(message: str, work: Callable[[T], R], items: Sequence[T], at_once: int) -> Steps[list[R]]:
    """The result for each item, in order. After a failure or a cancel, the items that have not begun are dropped."""
    pool = ThreadPoolExecutor(at_once)
    try:
        futures = [pool.submit(work, item) for item in items]
        for done, future in enumerate(futures):
            yield Progress(message, done, len(futures))
            while wait([future], _SECONDS_BETWEEN_REPORTS).not_done:
                yield Progress(message, done, len(futures))
            future.result()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
