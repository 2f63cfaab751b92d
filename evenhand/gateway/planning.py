"""Deciding what to send for a request, without ever holding up the event loop or failing the request."""

import asyncio
import logging
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from evenhand.gateway.faults import report_fault
from evenhand.gateway.records import Arm
from evenhand.recipe import Recipe

T = TypeVar("T")
_MOST_WAITING = 2_000
_SMOOTHING = 0.1  # the weight of the latest call in a lane's usual duration
_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Decision:
    """What a recipe would do with a request: a text and the groups asked for, for each image.

    `asked` is about the main person, and `others` about each further one.
    """

    texts: list[str]
    asked: list[dict[str, str]]
    others: list[Sequence[dict[str, str]]]
    reason: str | None
    kept: dict[str, str] = field(default_factory=dict)

    @classmethod
    def as_written(cls, prompt: str, n: int, reason: str) -> "Decision":
        return cls([prompt] * n, [{} for _ in range(n)], [()] * n, reason)


class Planner:
    """Reads prompts in one thread and plans in another, so that a known prompt never waits behind new ones."""

    def __init__(self, timeout: float) -> None:
        self._timeout, self._reading, self._planning = timeout, _Lane("reading"), _Lane("planning")

    def close(self) -> None:
        self._reading.close()
        self._planning.close()

    async def decide(self, recipe: Recipe, prompt: str, n: int, arm: Arm) -> Decision:
        """The recipe's plan. If that fails or takes too long, the prompt as it was written, with the reason."""
        # A seeded plan leaves the recipe's running shares alone, and the baseline's plans are never carried out.
        seed = secrets.randbits(32) if arm == "baseline" else None
        deadline = time.monotonic() + self._timeout
        try:
            if not recipe.has_read(prompt):
                await self._reading.run(partial(recipe.read, prompt), deadline)
            plan = await self._planning.run(partial(recipe.plan, prompt, n, seed), deadline)
        except TimeoutError:
            return Decision.as_written(prompt, n, "slow")
        except Exception as error:
            report_fault(_logger, f"Recipe {recipe.id} could not plan a prompt, which went on as written", error)
            return Decision.as_written(prompt, n, "failed")
        # A plan trims its prompt. One that adds nothing is sent exactly as it came.
        texts = [prompt if each.sent == each.prompt else each.sent for each in plan]
        return Decision(
            texts, [each.asked for each in plan], [each.others for each in plan], plan[0].reason, plan[0].kept
        )


class _Lane:
    """One thread with a queue that turns away what it could not finish in time.

    In a plain queue under too much traffic, every call would wait its whole time and then be dropped half done.
    """

    def __init__(self, name: str) -> None:
        self._thread = ThreadPoolExecutor(1, f"gateway-{name}")
        self._begun = self._ended = 0  # each is written by one thread only
        self._usual_seconds = 0.0

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def run(self, work: Callable[[], T], deadline: float) -> T:
        """Raises TimeoutError at the deadline, or at once if the calls ahead will last beyond it."""
        ahead, left = self._begun - self._ended, deadline - time.monotonic()
        if ahead >= _MOST_WAITING or (ahead and (ahead + 1) * self._usual_seconds > left):
            raise TimeoutError
        self._begun += 1
        abandoned = threading.Event()
        call = asyncio.wrap_future(self._thread.submit(self._timed, work, abandoned))
        # Nobody waits for a late call's error, and asyncio would print it, with any prompt that it quotes.
        call.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            await asyncio.wait([call], timeout=left)
        finally:
            abandoned.set()
        if not call.done():
            raise TimeoutError
        return call.result()

    def _timed(self, work: Callable[[], T], abandoned: threading.Event) -> T:
        try:
            if abandoned.is_set():
                raise TimeoutError
            began = time.monotonic()
            result = work()
            self._usual_seconds += _SMOOTHING * (time.monotonic() - began - self._usual_seconds)
            return result
        finally:
            self._ended += 1
