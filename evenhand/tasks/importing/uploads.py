"""Files that wait in the workspace until their import is done."""

import re
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.file_names import readable
from evenhand.core.formats.zips import open_zip
from evenhand.storage.workspace import Workspace

Files = str | Path | Sequence[str | Path]


def folder_for(workspace: Workspace, name: str) -> Path:
    folder = workspace.home / "uploads" / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def holds(workspace: Workspace, folder: Path) -> bool:
    return folder.parent == workspace.home / "uploads"


def discard(workspace: Workspace, folder: Path) -> None:
    """Remove a folder of uploads. A folder of the user's own is left alone."""
    if holds(workspace, folder):
        shutil.rmtree(folder, ignore_errors=True)


def discard_those_of(workspace: Workspace, job: str) -> None:
    """Remove whatever a job has downloaded and not yet imported."""
    if job.isalnum():
        discard(workspace, workspace.home / "uploads" / job)


@contextmanager
def gathered(workspace: Workspace, files: Files, most_bytes: int = limits.UNPACKED_BYTES) -> Iterator[Path]:
    """One path as it is, or a list of files and zips gathered into a folder that outlives them.

    That folder is removed if the block fails. Otherwise it stays until it is given to `discard`.
    """
    if isinstance(files, str | Path):
        path = Path(files).expanduser().resolve()
        if readable(str(path)) != str(path):
            raise BadInput(f"The path {readable(str(path))} is not in UTF-8. Rename it. Names inside it may stay.")
        yield path
        return
    folder = folder_for(workspace, secrets.token_hex(8))
    try:
        _gather(list(map(Path, files)), folder, most_bytes)
        yield folder
    except BaseException:
        discard(workspace, folder)
        raise


def title_of(files: Sequence[str | Path]) -> str:
    """The name of the first, less its number if it is one shard of a dataset."""
    return re.sub(r"-\d{5}-of-\d{5}.*", "", Path(files[0]).stem) or "dataset"


def _gather(files: Sequence[Path], folder: Path, most_bytes: int) -> None:
    for number, file in enumerate(files):
        is_zip = file.suffix.lower() == ".zip"
        name = file.stem.strip(".") if is_zip else file.name
        # Files from different folders can share a name.
        place = folder / f"{name} {number + 1}" if (folder / name).exists() else folder / name
        if is_zip:
            with open_zip(file, folder, most_bytes // len(files)) as archive:
                # zipfile drops any ".." and root from a member's name.
                archive.extractall(place if len(files) > 1 else folder)
        elif place.name == name:
            shutil.copyfile(file, place)
        else:
            place.mkdir()
            shutil.copyfile(file, place / name)
