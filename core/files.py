"""Write a file or a folder whole or not at all, and name the folders in which training keeps its rounds."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evenhand.core.errors import BadInput


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{secrets.token_hex(4)}.partial")
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def require_empty(folder: Path, noun: str) -> None:
    """Raise BadInput unless a folder is new or empty. `noun` names what was to be written there."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise BadInput(f"{folder} is not empty. Name a new folder for the {noun}.")


@contextmanager
def filling(folder: Path, noun: str) -> Iterator[Path]:
    """Yield a folder to write in, whose files move to `folder` once they are complete. That must be new or empty."""
    require_empty(folder, noun)
    folder = folder.resolve()
    # One that exists stays, since it may be the working directory, or a volume whose parent cannot be written to.
    partial = (folder if folder.exists() else folder.parent) / f".{secrets.token_hex(4)}.partial"
    partial.mkdir(parents=True)
    try:
        yield partial
        if folder.exists() and any(each != partial for each in folder.iterdir()):
            raise BadInput(f"Something else has written to {folder} meanwhile. Name a new folder for the {noun}.")
        if folder.exists():
            for made in list(partial.iterdir()):
                made.rename(folder / made.name)
        else:
            partial.rename(folder)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_whole(path: Path, content: str | bytes) -> None:
    """Write bytes, or text as UTF-8, in place of any file that is there."""
    with replacing(path) as partial:
        if isinstance(content, str):
            partial.write_text(content, encoding="utf-8")
        else:
            partial.write_bytes(content)


def round_folder(folder: Path, number: int) -> Path:
    return folder / f"round-{number:02}"
