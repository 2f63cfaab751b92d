"""Find the images that a table of labels is about."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from evenhand.core.errors import BadInput, Question
from evenhand.core.formats.file_names import FileNames, Parts, is_absolute, path_parts
from evenhand.storage.records import RunRecord
from evenhand.storage.workspace import Workspace


class _Image(NamedTuple):
    """`folders` are those in its name. `origin` is the folder that it was imported from, if that is known."""

    id: int
    run: int
    folders: Parts
    origin: str | None

    def leading_folders(self, name: str) -> Parts:
        """Those that a table's name for it has in front of its own."""
        folders = path_parts(name)[:-1]
        return folders[: max(0, len(folders) - len(self.folders))]

    def lies_under(self, folder: str, name: str) -> bool:
        """Whether `name` is its path from a folder that is called so."""
        wanted = (folder, *path_parts(name)[:-1])
        return (self.origin, *self.folders)[-len(wanted) :] == wanted


@dataclass
class Matches:
    """The id of the image with each name that the study has. While there is a `question`, there are none."""

    ids: dict[str, int] = field(default_factory=dict)
    question: Question | None = None
    notes: list[str] = field(default_factory=list)


class StudyImages:
    """A study's images by name. Runs often share names, so a folder in a table's name is never simply passed over."""

    def __init__(self, workspace: Workspace, runs: Sequence[RunRecord]) -> None:
        images = [
            (name, _Image(id, run.number, path_parts(name)[:-1], folder and _key(folder)))
            for run in runs
            for people in (False, True)
            for id, name, folder in workspace.subjects.names(run.id, people)
        ]
        self._runs = {run.number: run for run in runs}
        self._by_name = FileNames(images)
        self._titles = {run.number: _key(run.title) for run in runs}
        self._folders = {folder for _, image in images for folder in (image.origin, *image.folders)}
        self._folders.update(self._titles.values())

    def find(self, table: Path, title: str, names: Collection[str], run: int | None) -> Matches:
        """The images that a table names, in one run or in any. `title` is what messages call the table."""
        fits = {name: [image for image in self._fitting(name) if run in (None, image.run)] for name in names}
        fits = self._without_other_folders(_beside_the_table(fits, _key(table.resolve().parent.name)))
        if shared := Counter(number for each in fits.values() if len(_runs_of(each)) > 1 for number in _runs_of(each)):
            return Matches(question=self._question(table, title, f"Which run is {title} about?", shared))
        if name := next((name for name, images in fits.items() if len(images) > 1), None):
            raise BadInput(f"In {title}, '{name}' fits {len(fits[name])} images. Give its folder too.")
        images = {name: fitting[0] for name, fitting in fits.items() if fitting}
        _require_one_path_each(title, images)

        found = Matches({name: image.id for name, image in images.items()})
        # A file that was uploaded alone has no folder with which the table's could disagree.
        elsewhere = {
            name: image
            for name, image in images.items()
            if self._is_elsewhere(name, image) and (image.origin or image.folders)
        }
        if elsewhere:
            name, image = next(iter(elsewhere.items()))
            said = f"{title} names files in '{image.leading_folders(name)[-1]}', a folder that was not imported."
            if run is None and not all(map(is_absolute, elsewhere)):
                runs = Counter(image.run for image in elsewhere.values())
                text = f"{said} If the study has the same images, which run are they in?"
                return Matches(question=self._question(table, title, text, runs))
            found.notes.append(f"{said} They were taken for those of run {self._runs[image.run].name}.")
        return found

    def _is_elsewhere(self, name: str, image: _Image) -> bool:
        """Whether a name puts the image in another folder than it came from."""
        leading = image.leading_folders(name)
        return bool(leading) and leading[-1] not in (image.origin, self._titles[image.run])

    def _fitting(self, name: str) -> list[_Image]:
        """A name in a folder that the study knows fits only the images of that folder."""
        images = self._by_name.matches(name)
        here = [image for image in images if not self._is_elsewhere(name, image)]
        return here or [image for image in images if image.leading_folders(name)[-1] not in self._folders]

    def _without_other_folders(self, fits: dict[str, list[_Image]]) -> dict[str, list[_Image]]:
        """Where a table calls a folder what the study calls it, its other folders hold other images."""
        named = (
            image.leading_folders(name) and not self._is_elsewhere(name, image)
            for name, images in fits.items()
            for image in images
        )
        if not any(named):
            return fits
        return {name: [each for each in images if not self._is_elsewhere(name, each)] for name, images in fits.items()}

    def _question(self, table: Path, title: str, text: str, fitting: Counter[int]) -> Question:
        """The run whose title is most like the table's name is offered first."""
        numbers = sorted(fitting, key=lambda run: (_key(table.stem) not in self._titles[run], -fitting[run], run))
        return Question("run", title, text, tuple(self._runs[number].name for number in numbers))


def _key(folder: str) -> str:
    return "/".join(path_parts(folder))


def _runs_of(images: Sequence[_Image]) -> set[int]:
    return {image.run for image in images}


def _beside_the_table(fits: dict[str, list[_Image]], folder: str) -> dict[str, list[_Image]]:
    """If the folder that a table lies in tells apart images of one name, the table is about that folder alone."""
    beside = {name: [image for image in images if image.lies_under(folder, name)] for name, images in fits.items()}
    return beside if any(0 < len(beside[name]) < len(fits[name]) for name in fits) else fits


def _require_one_path_each(title: str, images: dict[str, _Image]) -> None:
    first: dict[int, str] = {}
    for name, image in images.items():
        if leading := image.leading_folders(name):
            other = first.setdefault(image.id, name)
            if any(a != b for a, b in zip(leading[::-1], image.leading_folders(other)[::-1], strict=False)):
                raise BadInput(
                    f"In {title}, '{other}' and '{name}' both fit one image, and nothing shows which it is. "
                    "Import the folder that holds both, or keep only the rows of one."
                )
