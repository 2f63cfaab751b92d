"""Import a folder of images."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.file_names import readable
from evenhand.core.formats.image_files import read_image_file
from evenhand.core.formats.image_folders import ImageFolder, Listing
from evenhand.core.formats.patterns import proposed_pattern
from evenhand.core.progress import Progress, Steps
from evenhand.storage.workspace import Workspace
from evenhand.tasks.importing import uploads
from evenhand.tasks.importing.matching import DEFAULT_RUN, Offered
from evenhand.tasks.importing.storing import Import, Imported, complete_runs, store
from evenhand.tasks.task import Cost, Task

_NO_PROMPT = "It has no prompt. Give a pattern, a metadata.csv (file_name,prompt), or one prompt for all."
_SEARCHED_FOR_A_PROMPT = 20


class ImportImages(Import, Task[Imported]):
    """A `pattern` takes runs and prompts from the files' paths. `metadata` is a table of prompts elsewhere."""

    kind: str = "import"
    folder: Path
    pattern: str | None = None
    metadata: Path | None = None
    result_type = Imported

    @property
    def title(self) -> str:
        return "Import images"

    def cost(self, workspace: Workspace) -> Cost:
        return Cost(kept=len(ImageFolder(self.folder).images))

    def steps(self, workspace: Workspace, job: str) -> Steps[Imported]:
        folder = ImageFolder(self.folder)
        listing = folder.listed(self.pattern, self.metadata)
        offered, skipped = yield from self._check(folder, listing)
        is_an_upload = uploads.holds(workspace, self.folder)
        origin = None if is_an_upload else readable(self.folder.name)
        outcome, _ = yield from store(workspace, job, self, offered, skipped, origin)
        yield from complete_runs(workspace, job, self)
        uploads.discard(workspace, self.folder)
        return outcome.model_copy(update={"notes": listing.notes})

    def _check(self, folder: ImageFolder, listing: Listing) -> Steps[tuple[list[Offered], dict[str, str]]]:
        """The files that can be used, and the reason for each of the others."""
        offered, skipped = [], dict(listing.skipped)
        default_run = limits.checked_name(self.name, "run")
        for done, (name, listed) in enumerate(listing.images.items()):
            yield Progress("Checking the images", done, len(listing.images))
            try:
                image = read_image_file(file := folder.images[name])
                if not (prompt := listed.prompt or image.prompt or self.prompt):
                    raise BadInput(_NO_PROMPT)
                run = limits.checked_name(listed.run, "run") if listed.run else default_run
                offered.append(Offered.of(name, file, image, limits.checked_prompt(prompt), run, listed))
            except BadInput as error:
                skipped[name] = str(error)
        if not offered:
            name, reason = list(skipped.items())[-1]
            proposed = proposed_pattern(folder.images)
            hint = f" The pattern {proposed} fits these folders." if proposed and proposed != self.pattern else ""
            raise BadInput(f"No image could be imported. {name}: {reason}{hint}")
        return offered, skipped


@dataclass(frozen=True)
class ImportPreview:
    """What a `pattern` makes of a folder: the images of each prompt, by run, and how many it leaves out.

    `problem` says why the pattern cannot be used, if it cannot.
    """

    pattern: str | None
    runs: dict[str, Counter[str]]
    left_out: int
    problem: str | None = None


def preview(folder: Path, pattern: str | None) -> ImportPreview:
    """With no pattern, one is proposed if the first images have no prompt of their own."""
    found = ImageFolder(folder)
    if pattern is None and not _has_prompts(found):
        pattern = proposed_pattern(found.images)
    try:
        images = found.listed(pattern, None).images
    except BadInput as error:
        return ImportPreview(pattern, {}, 0, str(error))
    runs = defaultdict[str, Counter[str]](Counter)
    for listed in images.values():
        runs[listed.run or DEFAULT_RUN][listed.prompt or ""] += 1
    return ImportPreview(pattern, dict(runs), len(found.images) - len(images))


def _has_prompts(folder: ImageFolder) -> bool:
    for name, listed in islice(folder.listed(None, None).images.items(), _SEARCHED_FOR_A_PROMPT):
        with suppress(BadInput):
            if listed.prompt or read_image_file(folder.images[name]).prompt:
                return True
    return False
