"""How long a task will take on this computer, and what it will download."""

from dataclasses import dataclass

from evenhand.core.runtime.names import Download
from evenhand.core.sources.base import Source
from evenhand.render.wording import duration
from evenhand.storage.workspace import Workspace
from evenhand.tasks.task import Cost


@dataclass(frozen=True)
class Forecast:
    """At most how many `images` a job draws. Its `seconds` are `measured` here, or else a rough guess, or unknown.

    `paid_to` is the service that charges for them, if any does, and `source` is what draws them.
    """

    images: int
    seconds: float | None
    measured: bool
    downloads: list[Download]
    paid_to: str | None = None
    source: Source | None = None

    @classmethod
    def of(cls, workspace: Workspace, cost: Cost) -> "Forecast":
        measured = seconds_per_image(workspace, cost.source) if cost.source else None
        each = measured or (cost.source.rough_seconds() if cost.source else None)
        return cls(
            cost.drawn,
            each * cost.drawn if each else None,
            bool(measured),
            cost.downloads,
            cost.source.title if cost.source and cost.source.paid else None,
            cost.source,
        )

    def __str__(self) -> str:
        """In one or two sentences."""
        if not self.images:
            return self._downloading
        time_taken = "The time left will show once it has begun."
        if self.seconds:
            time_taken = f"That takes {'about' if self.measured else 'very roughly'} {duration(self.seconds)} here."
        draws = f"This draws up to {self.images:,} images."
        if self.paid_to:
            draws = f"You pay {self.paid_to} for up to {self.images:,} images."
        return f"{draws} {time_taken} {self._downloading}"

    @property
    def _downloading(self) -> str:
        if not self.downloads:
            return "It downloads nothing."
        sizes = [f"{model} ({size:g} GB)" if size else model for model, size in self.downloads]
        return f"It first downloads {', '.join(sizes)}."


def seconds_per_image(workspace: Workspace, source: Source) -> float | None:
    """From the workspace's latest run of this source that drew nothing on the side."""
    for run in reversed(workspace.runs.everywhere()):
        if run.settings and run.seconds and not run.settings.method.steering_labeller:
            stored = run.settings.source.identity == source.identity and workspace.images.counts(run.id)[0]
            if stored:
                return run.seconds / stored
    return None
