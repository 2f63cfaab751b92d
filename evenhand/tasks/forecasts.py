"""What a task will draw, take and download. A forecast is a ceiling on what its job then does."""

from dataclasses import dataclass
from typing import Any

from evenhand.core.runtime.names import Download
from evenhand.core.sources.base import Source
from evenhand.core.sources.features import TrainingMemory
from evenhand.core.text import counted
from evenhand.render.wording import duration
from evenhand.storage.workspace import Workspace
from evenhand.tasks.task import Allowance, Cost, PaidLabels, Task
from evenhand.tasks.trials import TRIAL_IMAGES, lacks_its_trial, needs_a_trial


@dataclass(frozen=True)
class Forecast:
    """At most how many `images` a job draws. Its `seconds` are `measured` here, or else a rough guess, or unknown.

    `paid_to` is the service that charges for them, if any does, and `source` is what draws them. A job that
    `needs_trial` is a long run of a model that is no preset. Unless its trial images have been drawn, they come first,
    and `trial_images` of the `images` are those.
    With `paid_labels`, up to `labelled` images go to a labeller's service. If the job trains the image model,
    `training` has the gigabytes that are `needed` and `available` for that, and whether it `fits`.
    """

    images: int
    seconds: float | None
    measured: bool
    downloads: list[Download]
    paid_to: str | None = None
    source: Source | None = None
    needs_trial: bool = False
    trial_images: int = 0
    paid_labels: PaidLabels | None = None
    labelled: int = 0
    training: TrainingMemory | None = None

    @classmethod
    def of(cls, workspace: Workspace, cost: Cost) -> "Forecast":
        measured = seconds_per_image(workspace, cost.source) if cost.source else None
        each = measured or (cost.source.rough_seconds() if cost.source else None)
        trial_images = TRIAL_IMAGES if lacks_its_trial(workspace, cost) else 0
        images = cost.drawn + trial_images
        return cls(
            images=images,
            seconds=each * images if each else None,
            measured=bool(measured),
            downloads=cost.downloads,
            paid_to=cost.source.paid_to if cost.source else None,
            source=cost.source,
            needs_trial=needs_a_trial(cost),
            trial_images=trial_images,
            paid_labels=cost.paid_labels,
            labelled=cost.labelled + cost.drawn,
            training=cost.training,
        )

    def __str__(self) -> str:
        """In a few sentences."""
        if not self.images:
            return self._paying_for_labels + self._downloading
        time_taken = "The time left will show once it has begun."
        if self.seconds:
            time_taken = f"That takes {'about' if self.measured else 'very roughly'} {duration(self.seconds)} here."
        images = counted(self.images, "image")
        if self.trial_images:
            images += f", of which the first {self.trial_images} are a trial of its settings"
        draws = f"You pay {self.paid_to} for up to {images}." if self.paid_to else f"This draws up to {images}."
        if self.training:
            time_taken += f" The training's time comes on top. {self.training}"
        return f"{draws} {time_taken} {self._paying_for_labels}{self._downloading}"

    @property
    def _paying_for_labels(self) -> str:
        if not (paid := self.paid_labels):
            return ""
        return (
            f"The labeller sends up to {counted(self.labelled, 'image')} to {paid.paid_to}. You pay it for "
            f"{counted(paid.questions, 'answer')} about each, and about each person in those where everyone counts. "
        )

    @property
    def _downloading(self) -> str:
        if not self.downloads:
            return "It downloads nothing."
        sizes = [f"{model} ({size:g} GB)" if size else model for model, size in self.downloads]
        return f"It first downloads {', '.join(sizes)}."


def as_forecast(workspace: Workspace, task: Task[Any], cost: Cost) -> Task[Any]:
    """The task, held to what its forecast includes now, whatever changes before it runs or is resumed."""
    allowance = Allowance(trial=lacks_its_trial(workspace, cost), baseline=cost.baseline, training=bool(cost.training))
    return task.model_copy(update={"allowance": allowance})


def seconds_per_image(workspace: Workspace, source: Source) -> float | None:
    """From the workspace's latest run of this source that drew nothing on the side."""
    for run in reversed(workspace.runs.everywhere()):
        if run.settings and run.seconds and not run.settings.method.steering_labeller:
            stored = run.settings.source.identity == source.identity and workspace.images.counts(run.id)[0]
            if stored:
                return run.seconds / stored
    return None
