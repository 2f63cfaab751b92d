"""Images as a page shows them. They travel inside the page, so no image folder is ever served."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from PIL import Image

from evenhand.core.perception.labels import majority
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
        return data_uri(files.thumbnail(row.file) if side == THUMBNAIL_SIDE else jpeg(files.open(row.file), side))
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


def best_labels(workspace: Workspace, rows: Sequence[Row], labeller: str | None) -> dict[int, dict[str, str]]:
    """By image and attribute: the people's label where there is one, else the machine's."""
    human, machine = workspace.store.labels.of_images([row.id for row in rows], labeller)
    answers = defaultdict(list)
    for label in human:
        answers[label.image_id, label.attribute].append(label.value)
    best: dict[int, dict[str, str]] = {row.id: {} for row in rows}
    for label in machine:
        best[label.image_id][label.attribute] = label.value
    for (image, attribute), values in answers.items():
        best[image][attribute] = majority(values)
    return best
