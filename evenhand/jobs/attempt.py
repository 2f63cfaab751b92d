"""Advance a task in this process, a moment at a time."""

import logging
import time
from collections.abc import Callable
from typing import Any

from pydantic_core import to_jsonable_python

from evenhand.core.errors import BadInput, InternalError, ModelUnavailable, NeedsLabels, plain_cause
from evenhand.core.progress import Progress, Steps
from evenhand.storage.workspace import Workspace
from evenhand.tasks.task import TASKS
from evenhand.tasks.trials import try_first

log = logging.getLogger(__name__)
_STEP_SECONDS = 0.5


class Attempt:
    """One try at a job. `request` is its task as JSON, and `report` is given its progress as fields of JobStatus."""

    def __init__(
        self, workspace: Workspace, job_id: str, request: dict[str, Any], report: Callable[[dict[str, Any]], None]
    ) -> None:
        self._workspace, self._id, self._request, self._report = workspace, job_id, request, report
        self._steps: Steps[Any] | None = None
        self._stages: dict[str, tuple[float, int]] = {}

    def advance(self) -> dict[str, Any] | None:
        """Work for a moment. Returns None while there is more to do, and then {"result": the result as JSON}.

        Raises only BadInput or InternalError, with a message for the user.
        """
        try:
            return self._advance()
        except (NeedsLabels, ModelUnavailable):
            raise
        except Exception as error:
            if cause := plain_cause(error):
                raise BadInput(cause) from None
            log.error("The job failed", exc_info=error)
            raise InternalError(
                f"Evenhand failed through a fault of its own. {type(error).__name__}: {error}"
            ) from None

    def close(self) -> None:
        """Let go of whatever the task holds, such as locks."""
        if self._steps:
            self._steps.close()

    def _advance(self) -> dict[str, Any] | None:
        if not self._steps:
            self._steps = self._all_steps()
        until = time.monotonic() + _STEP_SECONDS
        while True:
            try:
                progress = next(self._steps)
            except StopIteration as stop:
                return {"result": to_jsonable_python(stop.value)}
            is_new_stage = progress.message not in self._stages
            seconds_left = self._seconds_left(progress)
            if is_new_stage or time.monotonic() > until:
                self._report(progress._asdict() | {"seconds_left": seconds_left})
                return None

    def _all_steps(self) -> Steps[Any]:
        task = TASKS.named(self._request["kind"])(**self._request)
        if task.allowance and task.allowance.training and (source := task.cost(self._workspace).source):
            yield Progress("Checking that training fits in memory")
            source.require_room_to_train()
        if task.allowance and task.allowance.trial:
            yield from try_first(self._workspace, task.cost(self._workspace), self._id)
        return (yield from task.steps(self._workspace, self._id))

    def _seconds_left(self, progress: Progress) -> float | None:
        """In the current stage, at its pace so far."""
        began, first = self._stages.setdefault(progress.message, (time.monotonic(), progress.done))
        made = progress.done - first
        return (time.monotonic() - began) / made * (progress.total - progress.done) if made > 0 else None
