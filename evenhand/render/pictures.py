"""Images as a page shows them. They travel inside the page, so no image folder is ever served."""

import base64
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageOps

from evenhand.core.perception.people import in_pixels
from evenhand.storage.image_files import THUMBNAIL_SIDE, jpeg
from evenhand.storage.images import ImageRow
from evenhand.storage.workspace import Workspace


@dataclass(frozen=True)
class Picture:
    """`source` is a data URI, or empty where there is no image. `title` describes it to a screen reader."""

    source: str
    caption: str = ""
    title: str = ""
    id: int | None = None
    why_empty: str = "File missing"

    @classmethod
    def of_row(cls, row: ImageRow, source: str, caption: str = "") -> "Picture":
        return cls(source, caption, row.sent, row.id, "Refused" if row.refusal else cls.why_empty)

    @classmethod
    def of(cls, image: Image.Image, caption: str = "", side: int = THUMBNAIL_SIDE) -> "Picture":
        return cls(_data_uri(jpeg(image, side)), caption, caption or "A trial image")


def _data_uri(content: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(content).decode()


def source_of(workspace: Workspace, row: ImageRow, side: int = THUMBNAIL_SIDE) -> str:
    """A stored image as a data URI, or "" if it was refused or its file cannot be read."""
    if row.refusal:
        return ""
    files = workspace.files
    try:
        return _data_uri(
            files.thumbnail(row.file) if side == THUMBNAIL_SIDE else jpeg(files.open(row.file, side), side)
        )
    except OSError:
        return ""


def in_context(workspace: Workspace, row: ImageRow, side: int) -> str:
    """Like `source_of`, but a person is shown in their whole image: in a box, beside the others in fainter ones."""
    if "box" not in row.steering:
        return source_of(workspace, row, side)
    return with_boxes(workspace, workspace.image_of(row), side, row.id)


def with_boxes(workspace: Workspace, row: ImageRow, side: int, chosen: int | None = None) -> str:
    """An image with a box around each person who was found in it. Only the `chosen` one is left bright."""
    if not (people := [person for person in workspace.people_in(row) if person.steering["box"]]):
        return source_of(workspace, row, side)
    try:
        picture = ImageOps.contain(workspace.files.open(row.file, side), (side, side))
    except OSError:
        return ""
    boxes = {person.id: in_pixels(person.steering["box"], picture.size) for person in people}
    if chosen in boxes:
        bright, picture = picture, picture.point(lambda value: value * 0.45)
        picture.paste(bright.crop(inside := tuple(map(round, boxes[chosen]))), inside[:2])  # type: ignore[arg-type]
    for person, box in boxes.items():
        ImageDraw.Draw(picture).rectangle(box, outline="#FFD400", width=4 if person == chosen else 1 + (not chosen))
    return _data_uri(jpeg(picture, side))


def pictures(workspace: Workspace, ids: Sequence[int], captions: Sequence[str] = ()) -> list[Picture]:
    """Thumbnails of stored images. Those that are not cached yet are made on several threads."""
    rows, caption_of = workspace.images.get(ids), dict(zip(ids, captions, strict=False))
    with ThreadPoolExecutor(4) as threads:
        sources = threads.map(lambda row: source_of(workspace, row), rows)
    return [Picture.of_row(row, uri, caption_of.get(row.id, "")) for uri, row in zip(sources, rows, strict=True)]
