"""A thread that does slow work for the event loop, in batches, and drops what it cannot finish in time."""

import asyncio
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")
_MOST_WAITING = 2_000


class _Call(NamedTuple, Generic[Job, Result]):
    job: Job
    size: int
    deadline: float
    future: Future[Result]


class Lane(Generic[Job, Result]):
    """`work` gives a result for each job of a batch. A batch takes waiting jobs until their sizes reach `batch_size`.

    `timeout` is how long a job is usually given.
    """

    def __init__(
        self, name: str, work: Callable[[Sequence[Job]], Sequence[Result]], timeout: float, batch_size: int = 1
    ) -> None:
        self._work, self._timeout, self._batch_size = work, timeout, batch_size
        self._waiting: queue.SimpleQueue[_Call[Job, Result] | None] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name=f"gateway-{name}", daemon=True).start()

    def close(self) -> None:
        self._waiting.put(None)

    async def run(self, job: Job, deadline: float, size: int = 1) -> Result:
        """The job's result. Raises what the work raised, or TimeoutError by the deadline."""
        if self._waiting.qsize() >= _MOST_WAITING:
            raise TimeoutError
        future: Future[Result] = Future()
        self._waiting.put(_Call(job, size, deadline, future))
        async with asyncio.timeout(deadline - time.monotonic()):
            return await asyncio.wrap_future(future)

    def _serve(self) -> None:
        needed = 0.0
        while (batch := self._next_batch(needed)) is not None:
            began = time.monotonic()
            self._finish(batch)
            # Capped, so that one stall does not condemn every later job.
            needed = min(1.5 * (time.monotonic() - began), self._timeout / 2)

    def _next_batch(self, needed: float) -> list[_Call[Job, Result]] | None:
        """The oldest calls that still have `needed` seconds, or None once the lane is closed.

        Under too much traffic the oldest are always about to run out of time. Starting on those would finish none.
        """
        batch: list[_Call[Job, Result]] = []
        with suppress(queue.Empty):
            while sum(call.size for call in batch) < self._batch_size:
                if (call := self._waiting.get(block=not batch)) is None:
                    return None
                if not call.future.set_running_or_notify_cancel():
                    continue
                if call.deadline - time.monotonic() < needed:
                    call.future.set_exception(TimeoutError())
                else:
                    batch.append(call)
        return batch

    def _finish(self, batch: Sequence[_Call[Job, Result]]) -> None:
        """If a batch fails, its jobs are done one by one, so that only the job at fault fails."""
        try:
            results = self._work([call.job for call in batch])
        except Exception as error:
            if len(batch) == 1:
                return batch[0].future.set_exception(error)
            for call in batch:
                self._finish([call])
        else:
            for call, result in zip(batch, results, strict=True):
                call.future.set_result(result)
