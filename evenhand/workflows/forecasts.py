"""How long a task will take on this computer, and what it will download."""

import json
import time
from dataclasses import dataclass

from evenhand.core.models.names import Download
from evenhand.core.plan import plain_specs
from evenhand.core.progress import Progress, Steps
from evenhand.core.sources.base import AnySource, Source
from evenhand.reporting.wording import duration
from evenhand.workflows.task import Cost, Task
from evenhand.workspace.workspace import Workspace


@dataclass(frozen=True)
class Forecast:
    """At most how many `images` a job draws. Its `seconds` are `measured` here, or else a rough guess, or unknown."""

    images: int
    seconds: float | None
    measured: bool
    downloads: list[Download]

    @classmethod
    def of(cls, workspace: Workspace, cost: Cost) -> "Forecast":
        measured = seconds_per_image(workspace, cost.source) if cost.source else None
        each = measured or (cost.source.rough_seconds() if cost.source else None)
        return cls(cost.drawn, each * cost.drawn if each else None, bool(measured), cost.downloads)

    def __str__(self) -> str:
        """In one or two sentences."""
        if not self.images:
            return self._downloading
        time_taken = "The time left will show once it has begun."
        if self.seconds:
            time_taken = f"That takes {'about' if self.measured else 'very roughly'} {duration(self.seconds)} here."
        return f"This draws up to {self.images:,} images. {time_taken} {self._downloading}"

    @property
    def _downloading(self) -> str:
        if not self.downloads:
            return "It downloads nothing."
        sizes = [f"{model} ({size:g} GB)" if size else model for model, size in self.downloads]
        return f"It first downloads {', '.join(sizes)}."


class TimeModels(Task[None]):
    """Draw one batch to learn this computer's speed."""

    kind: str = "time"
    source: AnySource

    @property
    def title(self) -> str:
        return "Time the image model"

    def cost(self, workspace: Workspace) -> Cost:
        return Cost(0, self.source.batch, self.source, self.source.downloads())

    def steps(self, workspace: Workspace, job: str) -> Steps[None]:
        yield Progress("Loading the image model")
        self.source.load()
        yield Progress("Drawing one batch")
        began = time.perf_counter()
        self.source.draw(plain_specs("a photo of a person", 0, self.source.batch))
        each = (time.perf_counter() - began) / self.source.batch
        workspace.store.memory.save("speed", {json.dumps(self.source.identity): each})


def seconds_per_image(workspace: Workspace, source: Source) -> float | None:
    """From the workspace's latest run of this source that drew nothing on the side, else from TimeModels."""
    for run in reversed(workspace.all_runs()):
        if run.settings and run.seconds and not run.settings.method.steering_labeller:
            stored = run.settings.source.identity == source.identity and workspace.store.images.counts(run.id)[0]
            if stored:
                return run.seconds / stored
    return workspace.store.memory.recall("speed").get(json.dumps(source.identity))
