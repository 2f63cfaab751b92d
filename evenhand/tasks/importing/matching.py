"""Decide which of an import's images the study has already."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from evenhand.core.formats.image_files import ImageFile
from evenhand.core.formats.image_folders import Listed
from evenhand.core.limits import name_key
from evenhand.core.progress import Progress, Steps
from evenhand.storage.images import ImageRow
from evenhand.storage.records import RunRecord
from evenhand.storage.workspace import Workspace

DEFAULT_RUN = "imported"
_BLANK = "blank"
_TWINS_OF_A_MOVED_FOLDER = 2  # one alone could be a service's "blocked" picture


class Offered(NamedTuple):
    """A file that was checked and can be imported. No other file of its import has its `name`."""

    name: str
    file: Path
    suffix: str
    digest: str
    blacked_out: bool
    prompt: str
    run: str
    listed: Listed

    @classmethod
    def of(cls, name: str, file: Path, image: ImageFile, prompt: str, run: str, listed: Listed) -> "Offered":
        digest = digest_of(name, image.content, image.blacked_out)
        return cls(name, file, image.suffix, digest, image.blacked_out, prompt, run, listed)


def digest_of(name: str, content: bytes, blacked_out: bool) -> str:
    """Every blackout has the same bytes, yet each is an image that the model refused, so its name counts too."""
    return hashlib.sha256(content + (name.encode() if blacked_out else b"")).hexdigest()


def run_key(job: str, title: str) -> str:
    """The key of a run that an import makes. It keeps the title that the run had then."""
    return f"{job} import {title}"


@dataclass(eq=False)
class _Folder:
    """The images that lay side by side when they were imported: the contents seen under each file name."""

    path: tuple[str, ...]
    contents: dict[str, set[str | None]] = field(default_factory=lambda: defaultdict(set))

    def has_the_path_of(self, other: "_Folder") -> bool:
        """As far as both are known, since one may have been imported from further up."""
        return all(mine == theirs for mine, theirs in zip(self.path[::-1], other.path[::-1], strict=False))

    def is_the_same_as(self, other: "_Folder") -> bool:
        """Whether this is that folder again, perhaps moved or renamed, judging by the file names that both have."""
        shared = [self.contents[name] & other.contents[name] for name in self.contents.keys() & other.contents.keys()]
        twins = sum(bool(contents - {_BLANK}) for contents in shared)
        clashes = sum(not contents for contents in shared)
        return twins - clashes >= (0 if self.has_the_path_of(other) else _TWINS_OF_A_MOVED_FOLDER)


class _Place(NamedTuple):
    folder: _Folder
    file_name: str
    content: str | None


class _Folders:
    """Sorts images into the folders that they came from."""

    def __init__(self) -> None:
        self._by_path: dict[tuple[str, ...], _Folder] = {}

    def place(self, origin: str | None, name: str, digest: str | None, blacked_out: bool) -> _Place:
        *parents, file_name = PurePosixPath(origin or "", name).parts
        folder = self._by_path.setdefault(tuple(parents), _Folder(tuple(parents)))
        content = _BLANK if blacked_out else digest
        if content:
            folder.contents[file_name].add(content)
        return _Place(folder, file_name, content)


class _Stored(NamedTuple):
    run: RunRecord
    row: ImageRow
    place: _Place


def already_there(
    workspace: Workspace, study: int, offered: Sequence[Offered], origin: str | None
) -> Steps[dict[str, ImageRow]]:
    """The stored image that each of these files is, by name. New files are left out.

    Equal bytes are not enough, since a blocked image, or one whose seed and prompt did not change, recurs under other
    prompts and in other runs. A file is a stored image if it has the same content, run and prompt, or else if it is the
    same file of the same folder. A blackout is known only by its folder.
    """
    by_prompt: dict[tuple[str | None, str], list[_Stored]] = defaultdict(list)
    by_file_name: dict[tuple[str | None, str], list[_Stored]] = defaultdict(list)
    for stored in (yield from _imported_images(workspace, study)):
        by_prompt[stored.place.content, stored.row.prompt].append(stored)
        by_file_name[stored.place.content, stored.place.file_name].append(stored)
    folders = _Folders()
    places = {each.name: folders.place(origin, each.name, each.digest, each.blacked_out) for each in offered}

    found: dict[str, ImageRow] = {}
    for each in offered:
        copies = [] if each.blacked_out else by_prompt[each.digest, each.prompt]
        if copy := next((stored for stored in copies if _goes_to(each, stored.run)), None):
            found[each.name] = copy.row

    taken = {row.id for row in found.values()}
    compared: dict[tuple[_Folder, _Folder], bool] = {}
    for each in (each for each in offered if each.name not in found):
        place = places[each.name]
        lost = [stored for stored in by_file_name[None, place.file_name] if stored.row.name == each.name]
        candidates = [*by_file_name[place.content, place.file_name], *lost]
        for stored in sorted(candidates, key=lambda stored: stored.row.prompt != each.prompt):
            if stored.row.id not in taken and _is_the_same_file(each, place, stored, compared):
                found[each.name] = stored.row
                taken.add(stored.row.id)
                break
    return found


def _goes_to(offered: Offered, run: RunRecord) -> bool:
    return name_key(run.title) == name_key(offered.run)


def _is_the_same_file(
    offered: Offered, place: _Place, stored: _Stored, compared: dict[tuple[_Folder, _Folder], bool]
) -> bool:
    mine, theirs = place.folder, stored.place.folder
    if not _goes_to(offered, stored.run):
        # Only an import that names no run, or names one that has been renamed since, may find itself in another.
        may_be_elsewhere = offered.run == DEFAULT_RUN or stored.run.key.endswith(run_key("", offered.run))
        if not (may_be_elsewhere and mine.has_the_path_of(theirs)):
            return False
    if (mine, theirs) not in compared:
        compared[mine, theirs] = mine.is_the_same_as(theirs)
    return compared[mine, theirs]


def _imported_images(workspace: Workspace, study: int) -> Steps[list[_Stored]]:
    found = []
    for run in filter(lambda run: run.is_imported, workspace.runs.of_study(study)):
        folders = _Folders()
        for row in (yield from _with_digests(workspace, run)):
            found.append(_Stored(run, row, folders.place(row.origin, row.name, row.digest, row.blocked)))
    return found


def _with_digests(workspace: Workspace, run: RunRecord) -> Steps[list[ImageRow]]:
    """A run's rows. Those from an earlier format get their digest from their file, unless that is lost."""
    rows, filled = workspace.images.of_run(run.id), {}
    for i, row in enumerate(rows):
        if row.digest is None and workspace.files.is_intact(row.file):
            yield Progress("Checking the images that are there", i, len(rows))
            digest = digest_of(row.name, workspace.files.content(row.file), row.blocked)
            rows[i], filled[row.id] = row._replace(digest=digest), (row.file, digest)
    workspace.images.set_files(run.id, filled)
    return rows
