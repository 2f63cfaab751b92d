"""Draw a few images with a model that is no preset, so that its settings can be checked before a long run."""

import logging
import shutil
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from threading import Event

from PIL import Image

from evenhand.core.files import replacing, write_whole
from evenhand.core.plan import Drawn, ImageSpec, plain_specs
from evenhand.core.progress import Progress, Steps
from evenhand.core.record import Record
from evenhand.core.sources.base import AnySource, Source
from evenhand.storage.workspace import Workspace
from evenhand.tasks.drawing import several_at_once
from evenhand.tasks.locks import exclusively
from evenhand.tasks.task import Cost, Task

log = logging.getLogger(__name__)
LONG_RUN, TRIAL_IMAGES = 32, 4
_SIDE = 384


class Trial(Record):
    """Trial images of one `prompt`, side by side in `file`. `source` drew them, with the `settings` in words.

    The result of a job of format 3 has only its `source` and its `file`.
    """

    source: AnySource
    settings: str = "settings that were not recorded"
    prompt: str = ""
    file: Path
    job: str = ""

    @property
    def confirmed(self) -> Source:
        """The source with these settings, as ones that the user has accepted."""
        return self.source.as_accepted()

    def images(self) -> list[Image.Image]:
        """Return the images. One that was blocked or refused is black."""
        with Image.open(self.file) as sheet:
            width = sheet.width // TRIAL_IMAGES
            return [sheet.crop((i * width, 0, (i + 1) * width, sheet.height)) for i in range(TRIAL_IMAGES)]

    def __str__(self) -> str:
        return f"Trial images of {self.source.name} are in {self.file}. They were drawn with {self.settings}."

    def _repr_png_(self) -> bytes:
        """A notebook shows the images."""
        return self.file.read_bytes()


class TryModel(Task[Trial]):
    """Draw trial images, even if there are some already."""

    kind: str = "trial"
    source: AnySource
    prompt: str
    study: int | None = None
    result_type = Trial

    @property
    def title(self) -> str:
        return f"{TRIAL_IMAGES} trial images"

    def cost(self, workspace: Workspace) -> Cost:
        return Cost(0, TRIAL_IMAGES, self.source, self.source.downloads())

    def steps(self, workspace: Workspace, job: str) -> Steps[Trial]:
        if (drawn := latest_trial(workspace, self.source)) and drawn.job == job:
            return drawn
        return (yield from _draw_trial(workspace, self.source, self.prompt, job))


def needs_a_trial(cost: Cost) -> bool:
    """Whether work of this cost is a long run of a model whose settings nobody has checked."""
    return bool(cost.source and cost.trial_prompt and cost.drawn > LONG_RUN and cost.source.is_unfamiliar)


def lacks_its_trial(workspace: Workspace, cost: Cost) -> bool:
    """Whether it needs trial images, and they have yet to be drawn."""
    return bool(cost.source and needs_a_trial(cost) and not latest_trial(workspace, cost.source))


def try_first(workspace: Workspace, cost: Cost, job: str) -> Steps[None]:
    """Where nobody was shown trial images before a job, it begins with them, and logs where they are."""

    def unless_drawn(source: Source, prompt: str) -> Steps[None]:
        if not latest_trial(workspace, source):
            log.warning("%s", (yield from _draw_trial(workspace, source, prompt, job)))

    has_begun = any(run.job == job for run in workspace.runs.everywhere())
    if cost.source and cost.trial_prompt and not has_begun:
        yield from exclusively(workspace, cost.source.settings_digest, unless_drawn(cost.source, cost.trial_prompt))


def latest_trial(workspace: Workspace, source: Source) -> Trial | None:
    """The trial of this model with exactly these settings."""
    record = _folder(workspace) / f"{source.settings_digest}.json"
    trial = Trial.model_validate_json(record.read_bytes()) if record.exists() else None
    if not trial or not trial.file.exists():
        return None
    if trial.source.image_model != source.image_model:
        # The source means whichever model a server has loaded, so its trial is good for the next run only.
        drawn = trial.file.stat().st_mtime
        return None if any(run.created > drawn for run in workspace.runs.everywhere()) else trial
    return trial


def _draw_trial(workspace: Workspace, given: Source, prompt: str, job: str) -> Steps[Trial]:
    """Each image is kept as it comes, so that a job which stops halfway does not pay for it again."""
    yield Progress("Loading the image model")
    given.load()
    source, pieces = given.resolved(), _folder(workspace) / job
    specs = plain_specs(prompt, 0, TRIAL_IMAGES)
    files = {spec.seed: pieces / f"{spec.seed}.png" for spec in specs}

    def draw_and_keep(spec: ImageSpec, stop: Event) -> Sequence[Drawn]:
        [drawn] = source.draw_steered([spec], (), stop)
        drawn.image.thumbnail((_SIDE, _SIDE))
        _save(drawn.image, files[spec.seed])
        return [drawn]

    missing = [spec for spec in specs if not files[spec.seed].exists()]
    done = TRIAL_IMAGES - len(missing)
    with closing(several_at_once(source.at_once, iter(missing), draw_and_keep)) as arrivals:
        for arrived in arrivals:
            done += arrived
            yield Progress("Drawing trial images", done, TRIAL_IMAGES)

    file = _folder(workspace) / f"{given.settings_digest}.png"
    _save(_in_a_row(list(files.values())), file)
    trial = Trial(source=source, settings=source.settings_text, prompt=prompt, file=file, job=job)
    for digest in (source.settings_digest, given.settings_digest):
        write_whole(_folder(workspace) / f"{digest}.json", trial.model_dump_json())
    shutil.rmtree(pieces)
    return trial


def _in_a_row(files: Sequence[Path]) -> Image.Image:
    images = [Image.open(file).convert("RGB") for file in files]
    width, height = max(image.width for image in images), max(image.height for image in images)
    sheet = Image.new("RGB", (len(images) * width, height))
    for i, image in enumerate(images):
        sheet.paste(image, (i * width, 0))
    return sheet


def _save(image: Image.Image, file: Path) -> None:
    with replacing(file) as partial:
        image.save(partial, "PNG")


def _folder(workspace: Workspace) -> Path:
    return workspace.home / "trials"
