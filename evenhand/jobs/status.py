"""A job as users see it."""

from dataclasses import dataclass
from typing import Any, Literal

from evenhand.core.errors import BadInput, ModelUnavailable, NeedsLabels
from evenhand.render.wording import duration
from evenhand.tasks.task import TASKS

State = Literal["queued", "running", "done", "failed", "cancelled", "waiting", "interrupted"]
CANCELLED = "Cancelled. What was made is kept."


@dataclass(frozen=True)
class JobStatus:
    """One job at one moment.

    A `waiting` job needs labels from people, and an `interrupted` one has lost its process. `message` is what it is
    doing or why it stopped, and `done` of `total` how far that stage is. `error` is the name of the error that
    stopped it, such as BadInput. `output` is the result as JSON, once it is done.
    """

    id: str
    kind: str
    title: str
    study_id: int | None
    created: float
    state: State = "queued"
    message: str = ""
    done: int = 0
    total: int = 0
    seconds_left: float | None = None
    error: str = ""
    output: Any = None

    @property
    def is_internal_error(self) -> bool:
        """Whether it failed through a fault of Evenhand's own."""
        return self.error not in ("", BadInput.__name__, ModelUnavailable.__name__, NeedsLabels.__name__)

    @property
    def lacks_a_model(self) -> bool:
        """Whether it failed because a model could not be loaded. Resuming it tries that same model again."""
        return self.error == ModelUnavailable.__name__

    @property
    def active(self) -> bool:
        return self.state in ("queued", "running")

    @property
    def stopped(self) -> bool:
        """Whether it ended before it was done, and so can be resumed."""
        return not self.active and self.state != "done"

    @property
    def text(self) -> str:
        """How it stands, in one line."""
        if self.state == "done":
            return f"Done. {TASKS.named(self.kind).remark_on(self.output)}".strip()
        if not self.active:
            return self.message
        count = f": {self.done:,} of {self.total:,}" if self.total else ""
        left = f", about {duration(self.seconds_left)} left" if self.seconds_left else ""
        return f"{self.message}{count}{left}" if self.message else "Waiting for its turn"
