"""Images made elsewhere: find them in a folder, check them, and find each one's prompt."""

import io
import re
import warnings
from dataclasses import dataclass
from pathlib import Path

from PIL import ExifTags, Image

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.readers.file_names import FileNames

_SUFFIXES = {"JPEG": ".jpg", "MPO": ".jpg", "PNG": ".png", "WEBP": ".webp"}
_IMAGE_SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".heic", ".avif"}
_LARGEST_FILE = 256 * 2**20
_BLACK = 4


@dataclass(frozen=True)
class ImageFile:
    """A file that was checked, with any prompt that its metadata gives."""

    content: bytes
    suffix: str
    prompt: str | None
    blacked_out: bool


def image_files(folder: Path) -> dict[str, Path]:
    """By name relative to the folder. Hidden files and macOS's zip litter are passed over."""
    if not folder.is_dir():
        raise BadInput(f"{folder} is not a folder.")
    found = {
        file.relative_to(folder).as_posix(): file
        for file in sorted(folder.rglob("*"))
        if file.suffix.lower() in _IMAGE_SUFFIXES
    }
    found = {
        name: file for name, file in found.items() if file.is_file() and not re.search(r"(^|/)(\.|__MACOSX/)", name)
    }
    if not found:
        raise BadInput("There are no JPEG, PNG or WebP images to import.")
    limits.at_most(len(found), limits.IMAGES_PER_RUN, "images in one run")
    return found


def listed_prompts(folder: Path, files: dict[str, Path]) -> tuple[dict[str, str], list[str]]:
    """The prompts that metadata files give, by image name, and the names that they list but that are not there."""
    names, absent = FileNames((name, name) for name in files), []
    prompts: dict[str, str] = {}
    for table in sorted(
        file for file in folder.rglob("*") if re.fullmatch(r"metadata\.(csv|tsv|xlsx|jsonl)", file.name.lower())
    ):
        from evenhand.core.readers.tables import read_records  # pandas takes a while to import

        inside = table.parent.relative_to(folder).as_posix()
        for line, row in read_records(table, ["file_name", "prompt"]):
            name = names.find(f"{inside}/{row['file_name']}") or names.find(row["file_name"])
            if name is None:
                absent.append(row["file_name"])
            elif row["prompt"] and prompts.setdefault(name, row["prompt"]) != row["prompt"]:
                raise BadInput(f"Line {line} of {table.name} gives {name} a second, different prompt.")
    return {name: limits.checked_prompt(prompt) for name, prompt in prompts.items()}, absent


def read_image_file(file: Path) -> ImageFile:
    """Raises BadInput, with the cause, for a file that cannot be used."""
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
            return ImageFile(content, _SUFFIXES[str(image.format)], _embedded_prompt(image), opaque and black)
    except Image.DecompressionBombError as error:
        raise BadInput(f"Too many pixels. The limit is {limits.IMAGE_PIXELS:,}.") from error
    except (OSError, SyntaxError, ValueError) as error:
        raise BadInput("It is damaged, or not a JPEG, PNG or WebP image.") from error


def _embedded_prompt(image: Image.Image) -> str | None:
    """AUTOMATIC1111 writes the prompt, then any negative prompt, then a line of settings: in PNG text, else in EXIF."""
    text = image.info.get("parameters")
    comment = image.getexif().get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.UserComment)
    if not text and isinstance(comment, bytes) and comment.startswith(b"UNICODE\0"):
        text = comment[8:].decode("utf-16-be", errors="replace")
        text = text if "Steps: " in text else None
    if not isinstance(text, str):
        return None
    prompt, *_ = re.split(r"^(?:Negative prompt:|Steps: \d+,)", text.replace("\r\n", "\n"), flags=re.MULTILINE)
    return prompt.strip() or None
