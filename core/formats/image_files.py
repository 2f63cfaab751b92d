"""Check an image that was made elsewhere, and find the prompt in it."""

import io
import warnings
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.formats.embedded_prompts import embedded_prompt

_SUFFIXES = {"JPEG": ".jpg", "MPO": ".jpg", "PNG": ".png", "WEBP": ".webp"}
_LARGEST_FILE = 256 * 2**20
_BLACK = 4  # the brightest grey level, of 255, in an image that counts as black


@dataclass(frozen=True)
class ImageFile:
    """A file that was checked, with any prompt that its metadata gives."""

    content: bytes
    suffix: str
    prompt: str | None
    blacked_out: bool


def read_image_file(file: Path) -> ImageFile:
    """Check an image file and read its prompt. Raises BadInput, with the cause, if it cannot be used."""
    try:
        limits.at_most(file.stat().st_size, _LARGEST_FILE, "bytes")
        content = file.read_bytes()
        with (
            warnings.catch_warnings(action="ignore"),
            Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "WEBP")) as image,
        ):
            limits.at_most(image.width * image.height, limits.IMAGE_PIXELS, "pixels")
            image.load()
            opaque = not image.has_transparency_data or image.convert("RGBA").getchannel("A").getextrema()[0] == 255
            black = not any(image.convert("L").histogram()[_BLACK + 1 :])
            return ImageFile(content, _SUFFIXES[str(image.format)], embedded_prompt(image), opaque and black)
    except Image.DecompressionBombError as error:
        raise BadInput(f"Too many pixels. The limit is {limits.IMAGE_PIXELS:,}.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise BadInput("It is damaged, or not a JPEG, PNG or WebP image.") from error


def trusted_image_file(file: Path) -> ImageFile:
    """For a file whose digest shows it to be a sound picture, so that only its header need be decoded."""
    with Image.open(file) as image:
        return ImageFile(file.read_bytes(), _SUFFIXES[str(image.format)], None, False)
