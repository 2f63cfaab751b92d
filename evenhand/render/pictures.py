"""Images as a page shows them. They travel inside the page, so no image folder is ever served."""

import base64
from collections.abc import Mapping
from dataclasses import dataclass

from PIL import Image, ImageDraw, ImageOps

from evenhand.core.perception.people import Box, in_pixels
from evenhand.core.thumbnails import THUMBNAIL_SIDE, jpeg

_DIMMED, _BOX_COLOUR = 0.45, "#FFD400"


@dataclass(frozen=True)
class Picture:
    """`source` is a data URI, or empty where there is no image. `title` describes it to a screen reader."""

    source: str
    caption: str = ""
    title: str = ""
    id: int | None = None
    why_empty: str = "File missing"

    @classmethod
    def of(cls, image: Image.Image, caption: str = "", side: int = THUMBNAIL_SIDE) -> "Picture":
        return cls(data_uri(jpeg(image, side)), caption, caption or "A trial image")


def data_uri(content: bytes, media_type: str = "image/jpeg") -> str:
    return f"data:{media_type};base64," + base64.b64encode(content).decode()


def boxed(image: Image.Image, boxes: Mapping[int, Box], side: int, chosen: int | None = None) -> str:
    """The data URI of an image with people's boxes, which are by their id. Only the `chosen` one is left bright."""
    picture = ImageOps.contain(image, (side, side))
    corners = {person: in_pixels(box, picture.size) for person, box in boxes.items()}
    if chosen in corners:
        left, top, right, bottom = map(round, corners[chosen])
        bright, picture = picture, picture.point(lambda value: value * _DIMMED)
        picture.paste(bright.crop((left, top, right, bottom)), (left, top))
    for person, box in corners.items():
        width = 2 if chosen is None else 4 if person == chosen else 1
        ImageDraw.Draw(picture).rectangle(box, outline=_BOX_COLOUR, width=width)
    return data_uri(jpeg(picture, side))
