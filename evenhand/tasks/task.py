"""A task is a request for long work. It stores what it has done before each yield, and skips that if started again."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from evenhand.core.progress import Steps
from evenhand.core.record import Record
from evenhand.core.registry import Registry
from evenhand.core.runtime.names import Download
from evenhand.core.sources.base import Source
from evenhand.core.sources.features import TrainingMemory
from evenhand.storage.workspace import Workspace

R = TypeVar("R")
TASKS: Registry["Task[Any]"] = Registry("kind", "evenhand.tasks")


@dataclass(frozen=True)
class PaidLabels:
    """A labeller's service, and the number of `questions` that it is asked about each image."""

    paid_to: str
    questions: int


@dataclass(frozen=True)
class Cost:
    """At most how many images a task adds to its study, and draws in all, those that it only measures included.

    `baseline` of them are a baseline's. `trial_prompt` is for the trial images that may come before it, and is None
    where it is too late for those. `labelled` counts the images that it labels without drawing them.
    `training` is the memory of a task that trains the image model.
    """

    kept: int = 0
    drawn: int = 0
    source: Source | None = None
    downloads: list[Download] = field(default_factory=list)
    baseline: int = 0
    trial_prompt: str | None = "A photo of a person"
    labelled: int = 0
    paid_labels: PaidLabels | None = None
    training: TrainingMemory | None = None


class Allowance(Record):
    """What a job's forecast included when it was queued: trial images, so many of a baseline, and any training."""

    trial: bool
    baseline: int
    training: bool = False


class Task(Record, Generic[R]):
    """Jobs are stored as these fields, under the default of `kind`. Changing either needs a migration.

    `result_type` is what `steps` returns, and must survive a trip through JSON.
    """

    kind: str
    allowance: Allowance | None = None
    result_type: ClassVar[Any] = type(None)

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        TASKS.register(cls)

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    def study_id(self) -> int | None:
        """The study that it adds to, if any."""
        return getattr(self, "study", None)

    @property
    def identity(self) -> str:
        """The same for two requests for the same work, such as those of a double click."""
        return self.model_dump_json(exclude={"allowance"})

    def cost(self, workspace: Workspace) -> Cost:
        return Cost()

    @classmethod
    def remark_on(cls, result: Any) -> str:
        """What "Done" would hide about a result, which is given as JSON. Empty if all went as asked."""
        return ""

    @abstractmethod
    def steps(self, workspace: Workspace, job: str) -> Steps[R]:
        """Do the work. `job` is the same id each time that one job is started again."""
