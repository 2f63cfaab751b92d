"""Images as a page shows them. They travel inside the page, so no image folder is ever served."""

import base64
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from PIL import Image

from evenhand.storage.image_files import THUMBNAIL_SIDE, jpeg
from evenhand.storage.images import ImageRow
from evenhand.workspace.workspace import Workspace


@dataclass(frozen=True)
class Picture:
    """`source` is a data URI, or empty for an image whose file is missing. `title` describes it to a screen reader."""

    source: str
    caption: str = ""
    title: str = ""
    id: int | None = None

    @classmethod
    def of(cls, image: Image.Image, caption: str = "", side: int = THUMBNAIL_SIDE) -> "Picture":
        return cls(_data_uri(jpeg(image, side)), caption, caption or "A trial image")


def _data_uri(content: bytes) -> str:
    return "data:image/jpeg;base64," + base64.b64encode(content).decode()


def source_of(workspace: Workspace, row: ImageRow, side: int = THUMBNAIL_SIDE) -> str:
    """A stored image as a data URI, or "" if its file cannot be read."""
    files = workspace.store.files
    try:
        return _data_uri(
            files.thumbnail(row.file) if side == THUMBNAIL_SIDE else jpeg(files.open(row.file, side), side)
        )
    except OSError:
        return ""


def pictures(workspace: Workspace, ids: Sequence[int], captions: Sequence[str] = ()) -> list[Picture]:
    """Thumbnails of stored images. Those that are not cached yet are made on several threads."""
    rows, caption_of = workspace.store.images.get(ids), dict(zip(ids, captions, strict=False))
    with ThreadPoolExecutor(4) as threads:
        sources = threads.map(lambda row: source_of(workspace, row), rows)
    return [Picture(uri, caption_of.get(row.id, ""), row.sent, row.id) for uri, row in zip(sources, rows, strict=True)]
