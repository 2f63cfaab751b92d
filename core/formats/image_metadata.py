"""Take the metadata out of an image file. Generators keep whole workflows there, with their paths and keys."""

import io
import struct
from collections.abc import Iterator

from PIL import ExifTags, Image, ImageOps

_PNG_START, _JPEG_START = b"\x89PNG\r\n\x1a\n", b"\xff\xd8"
# What is needed to show the picture. Everything else goes, so an unknown kind of metadata cannot slip through.
_PNG_CHUNKS = {b"IHDR", b"PLTE", b"IDAT", b"IEND", b"tRNS", b"gAMA", b"cHRM", b"sRGB", b"iCCP", b"sBIT", b"pHYs"}
_WEBP_CHUNKS = {b"VP8 ", b"VP8L", b"VP8X", b"ALPH", b"ANIM", b"ANMF", b"ICCP"}
_JPEG_APPLICATIONS = (b"JFIF\0", b"ICC_PROFILE\0", b"Adobe")
_JPEG_SCAN, _JPEG_END, _JPEG_COMMENT, _JPEG_APPLICATION_MARKERS = 0xDA, b"\xff\xd9", 0xFE, range(0xE0, 0xF0)
_WEBP_METADATA_FLAGS = 0b1100


def without_metadata(content: bytes, suffix: str) -> tuple[bytes, str]:
    """A file of the same pixels, and its suffix. Raises OSError if it is no image.

    Its picture is not encoded again, unless its metadata turned it or it is oddly laid out. It then becomes a PNG.
    """
    with Image.open(io.BytesIO(content)) as image:
        # The base class looks only at the header, where a PNG's own method would decode the whole picture.
        is_upright = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1) == 1
        if is_upright and (parts := {"PNG": _png, "JPEG": _jpeg, "WEBP": _webp}.get(image.format or "")):
            try:
                return b"".join(parts(content)), suffix
            except (struct.error, ValueError):
                pass
        upright = ImageOps.exif_transpose(image)
        upright = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    upright.save(encoded := io.BytesIO(), "PNG", compress_level=1)
    return b"".join(_png(encoded.getvalue())), ".png"


def _png(content: bytes) -> Iterator[bytes]:
    yield _PNG_START
    start, kind = len(_PNG_START), b""
    while kind != b"IEND":
        size, kind = struct.unpack_from(">I4s", content, start)
        if kind in _PNG_CHUNKS:
            yield content[start : start + size + 12]
        start += size + 12


def _jpeg(content: bytes) -> Iterator[bytes]:
    yield _JPEG_START
    start = len(_JPEG_START)
    while True:
        lead, marker, size = struct.unpack_from(">BBH", content, start)
        if lead != 0xFF or marker == 0xFF:
            raise ValueError("there is padding between its segments")
        if marker == _JPEG_SCAN:
            yield content[start : content.index(_JPEG_END, start + 2 + size) + 2]
            return
        is_metadata = marker == _JPEG_COMMENT or marker in _JPEG_APPLICATION_MARKERS
        if not is_metadata or content.startswith(_JPEG_APPLICATIONS, start + 4):
            yield content[start : start + 2 + size]
        start += 2 + size


def _webp(content: bytes) -> Iterator[bytes]:
    start, kept = 12, [b"WEBP"]
    while start < len(content):
        kind, size = struct.unpack_from("<4sI", content, start)
        chunk = bytearray(content[start : start + 8 + size + size % 2])
        if kind == b"VP8X":
            chunk[8] &= ~_WEBP_METADATA_FLAGS
        if kind in _WEBP_CHUNKS:
            kept.append(bytes(chunk))
        start += len(chunk)
    yield b"RIFF" + struct.pack("<I", sum(map(len, kept)))
    yield from kept
