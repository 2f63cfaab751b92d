"""Open a user's zip file, within the limits."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import disk_usage
from zipfile import BadZipFile, ZipFile

from evenhand.core import limits
from evenhand.core.errors import BadInput


@contextmanager
def open_zip(file: Path, destination: Path, most_bytes: int = limits.UNPACKED_BYTES) -> Iterator[ZipFile]:
    """Open a zip whose declared sizes are within the limit. zipfile reads no member past its declared size."""
    try:
        with ZipFile(file) as archive:
            size = sum(member.file_size for member in archive.infolist())
            limits.at_most(len(archive.infolist()), 10 * limits.IMAGES_PER_RUN, f"files in {file.name}")
            plausible = limits.unpacked_at_most(file.stat().st_size)
            limits.at_most(size, min(most_bytes, plausible), f"bytes in {file.name} once unpacked")
            if size > disk_usage(destination).free:
                raise BadInput(f"The disk has no room for {file.name}, which unpacks to {size / 2**30:.1f} GB.")
            if any(member.flag_bits & 1 for member in archive.infolist()):
                raise BadInput(f"{file.name} has a password. Zip it again without one.")
            yield archive
    except BadZipFile as error:
        raise BadInput(f"{file.name} is not a zip file, or is damaged.") from error
