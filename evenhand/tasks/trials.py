"""Draw a few images with an unfamiliar model, so that its settings can be checked before a long run."""

import hashlib
from pathlib import Path

from PIL import Image

from evenhand.core.files import replacing
from evenhand.core.plan import plain_specs
from evenhand.core.progress import Progress, Steps
from evenhand.core.record import Record
from evenhand.core.sources.base import AnySource, Source
from evenhand.storage.workspace import Workspace
from evenhand.tasks.task import Cost, Task

LONG_RUN = 32
_IMAGES, _SIDE = 4, 384


class Trial(Record):
    """`source` has the settings that were used, and `file` is the images side by side."""

    source: AnySource
    file: Path

    @property
    def confirmed(self) -> Source:
        """The source with these settings, as ones that the user has chosen."""
        return self.source.as_accepted()

    def images(self) -> list[Image.Image]:
        with Image.open(self.file) as sheet:
            width = sheet.width // _IMAGES
            return [sheet.crop((i * width, 0, (i + 1) * width, sheet.height)) for i in range(_IMAGES)]


class TryModel(Task[Trial]):
    kind: str = "trial"
    source: AnySource
    prompt: str
    result_type = Trial

    @property
    def title(self) -> str:
        return f"{_IMAGES} trial images"

    def cost(self, workspace: Workspace) -> Cost:
        return Cost(0, _IMAGES, self.source, self.source.downloads())

    def steps(self, workspace: Workspace, job: str) -> Steps[Trial]:
        yield Progress("Loading the image model")
        source, images = self.source.resolved(), list[Image.Image]()
        for spec in plain_specs(self.prompt, 0, _IMAGES):
            yield Progress("Drawing", len(images), _IMAGES)
            images.append(source.draw_steered([spec], {})[0].image)
            images[-1].thumbnail((_SIDE, _SIDE))
        width, height = max(image.size for image in images)
        sheet = Image.new("RGB", (_IMAGES * width, height))
        for i, image in enumerate(images):
            sheet.paste(image, (i * width, 0))
        trial = Trial(source=source, file=workspace.home / "trials" / f"{_key(self.source)}.png")
        with replacing(trial.file) as partial:
            sheet.save(partial, "PNG")
        workspace.memory.save("trial", {_key(self.source): trial.model_dump(mode="json")})
        return trial


def _key(source: Source) -> str:
    return hashlib.sha256(source.model_dump_json().encode()).hexdigest()[:16]


def latest_trial(workspace: Workspace, source: Source) -> Trial | None:
    found = [Trial(**saved) for saved in workspace.memory.recall("trial", [_key(source)]).values()]
    return next((trial for trial in found if trial.file.exists()), None)
