"""Deciding what to send for a request, without ever holding up the event loop or failing the request."""

import logging
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from evenhand.core import limits
from evenhand.gateway.faults import report_fault
from evenhand.gateway.lane import Lane
from evenhand.gateway.records import Arm
from evenhand.recipe import Planned, Recipe

_CHARACTERS_A_BATCH = 600  # reading more at once is hardly faster, and makes the first of them wait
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
        self._timeout = timeout
        self._reading = Lane("reading", _read, timeout, _CHARACTERS_A_BATCH)
        self._planning = Lane("planning", _plan, timeout)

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
                await self._reading.run((recipe, prompt), deadline, len(prompt))
            plan = await self._planning.run((recipe, prompt, n, seed), deadline)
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


def _read(jobs: Sequence[tuple[Recipe, str]]) -> list[None]:
    """Have each recipe read its prompts together. It remembers the readings."""
    for recipe in dict.fromkeys(recipe for recipe, _ in jobs):
        recipe.read_all([limits.checked_prompt(prompt) for own, prompt in jobs if own is recipe])
    return [None] * len(jobs)


def _plan(jobs: Sequence[tuple[Recipe, str, int, int | None]]) -> list[list[Planned]]:
    return [recipe.plan(prompt, n, seed) for recipe, prompt, n, seed in jobs]
