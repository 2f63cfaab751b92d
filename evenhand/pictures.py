"""Images as a page shows them. They travel inside the page, so no image folder is ever served."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

from evenhand.records import Run
from evenhand.reporting.wording import spaced
from evenhand.storage.database import Row
from evenhand.storage.image_files import THUMBNAIL_SIDE, jpeg
from evenhand.workspace import Workspace


@dataclass(frozen=True)
class Picture:
    """An empty `source` is an image whose file is missing."""

    source: str
    caption: str = ""
    title: str = ""
    id: int | None = None


def data_uri(content: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(content).decode()


def from_image(image: Image.Image, caption: str = "", side: int = THUMBNAIL_SIDE) -> Picture:
    return Picture(data_uri(jpeg(image, side)), caption)


def source_of(workspace: Workspace, row: Row, side: int = THUMBNAIL_SIDE) -> str:
    files = workspace.store.files
    try:
        return data_uri(files.thumbnail(row.file) if side == THUMBNAIL_SIDE else jpeg(files.open(row.file, side), side))
    except OSError:
        return ""


def pictures(workspace: Workspace, rows: Sequence[Row], captions: dict[int, str] | None = None) -> list[Picture]:
    """By default each is captioned with what it asked for."""
    return [
        Picture(
            source_of(workspace, row),
            (", ".join(row.asked.values()) or "as written") if captions is None else captions.get(row.id, ""),
            row.sent,
            row.id,
        )
        for row in rows
    ]


def labels_of(workspace: Workspace, run: Run, image: int) -> dict[str, str]:
    """What each rater and each labeller said of an image, by their name."""
    human, machine = workspace.store.labels.of_images([image])
    names = {labeller: name for name, labeller in run.labellers.items()}
    said: dict[str, list[str]] = {}
    for label in human:
        said.setdefault(label.rater, []).append(f"{spaced(label.attribute)}: {spaced(label.value)}")
    for label in machine:
        text = f"{spaced(label.attribute)}: {spaced(label.value)}" + (f" (Monk {label.monk})" if label.monk else "")
        said.setdefault(names.get(label.labeller, label.labeller), []).append(text)
    return {name: ", ".join(labels) for name, labels in said.items()}
