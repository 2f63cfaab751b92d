"""Image files and their thumbnails. Paths are relative to the workspace and never come from users."""

import io
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps

from evenhand.core.files import write_whole
from evenhand.core.perception.people import Box, cropped
from evenhand.core.thumbnails import THUMBNAIL_SIDE, jpeg

LARGEST_SIDE = 1024  # no model and no page reads more
_HUGE_PIXELS = 4096**2


@dataclass
class ImageFiles:
    home: Path

    def save(self, folder: str, position: int, content: bytes, suffix: str = ".png") -> str:
        """Write an image whole or not at all, and return its path."""
        file = f"images/{folder}/{position // 1000:03}/{position:06}{suffix}"
        write_whole(self.home / file, content)
        self._forget_copies(file)
        if _pixels(content) > _HUGE_PIXELS:
            # Decoding it takes up to 0.8 GB, which is better spent now than beside the labeller's models.
            write_whole(self._reduced(file), png(self.open(file, LARGEST_SIDE)))
        return file

    def method_folder(self, folder: str) -> Path:
        """It lies among a run's images, and so goes when they do."""
        return self.home / "images" / folder / "method"

    def delete(self, file: str) -> None:
        (self.home / file).unlink(missing_ok=True)
        self._forget_copies(file)

    def _forget_copies(self, file: str) -> None:
        for copy in (self._reduced(file), self._thumbnail(file, None)):
            copy.unlink(missing_ok=True)
        if (of_people := self._reduced(file).with_suffix("")).exists():
            shutil.rmtree(of_people)

    def delete_folder(self, folder: str) -> None:
        """Delete all of a run's files."""
        for parent in ("images", "thumbnails/images"):
            shutil.rmtree(self.home / parent / folder, ignore_errors=True)

    def _thumbnail(self, file: str, box: Box | None) -> Path:
        whole = self.home / "thumbnails" / file
        return whole.with_suffix("") / "{}-{}-{}-{}.jpg".format(*box) if box else whole.with_suffix(".jpg")

    def _reduced(self, file: str) -> Path:
        return (self.home / "thumbnails" / file).with_suffix(".png")

    def exists(self, file: str) -> bool:
        return (self.home / file).is_file() and (self.home / file).stat().st_size > 0

    def content(self, file: str) -> bytes:
        """Empty for a file that is lost."""
        return (self.home / file).read_bytes() if self.exists(file) else b""

    def is_intact(self, file: str) -> bool:
        """Whether it is there and whole. A PNG's checksums show that without decoding it."""
        try:
            with Image.open(self.home / file) as image:
                image.verify() if image.format == "PNG" else image.load()
        except (OSError, SyntaxError):
            return False
        return True

    def open(self, file: str, side: int | None = None, box: Box | None = None) -> Image.Image:
        """An image as a viewer shows it, or the part of it in a `box`.

        With `side` it is shrunk to that first, which spares several full-size copies.
        """
        if box:
            part = cropped(self.open(file, LARGEST_SIDE), box)
            part.thumbnail((side or LARGEST_SIDE,) * 2)
            return part
        path = self._reduced(file) if side and self._reduced(file).exists() else self.home / file
        with Image.open(path) as image:
            if side and image.mode in ("RGB", "RGBA", "L", "LA", "CMYK") and "transparency" not in image.info:
                image.thumbnail((side, side))
            seen = as_seen(image)
        if side:
            seen.thumbnail((side, side))
        return seen

    def thumbnail(self, file: str, box: Box | None = None) -> bytes:
        """A JPEG, made on first use."""
        path = self._thumbnail(file, box)
        if path.exists():
            return path.read_bytes()
        content = jpeg(self.open(file, THUMBNAIL_SIDE, box), THUMBNAIL_SIDE)
        with suppress(OSError):  # a full or read-only disk only loses the cache
            write_whole(path, content)
        return content


def _pixels(content: bytes) -> int:
    """From the header alone. Zero for what is not an image."""
    try:
        with Image.open(io.BytesIO(content)) as image:
            return image.width * image.height
    except (OSError, Image.DecompressionBombError):
        return 0


def as_seen(image: Image.Image) -> Image.Image:
    """As a viewer shows it: upright, in RGB, and on white where it is transparent."""
    image.load()
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # 16-bit grey, which convert() would clip to white
        image = image.point(lambda value: value / 256).convert("L")
    if image.has_transparency_data:
        image, page = image.convert("RGBA"), Image.new("RGB", image.size, "white")
        page.paste(image, mask=image)
        return page
    return image.convert("RGB")


def png(image: Image.Image) -> bytes:
    image.save(content := io.BytesIO(), "PNG", compress_level=1)
    return content.getvalue()
