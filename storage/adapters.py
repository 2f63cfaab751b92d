"""The tuned adapters that a study uses, in its export. A tuning run travels whole, and so joins the library."""

import re
import zlib
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from zipfile import ZipFile

from evenhand.core.methods.tuned.card import ADAPTER_FILES
from evenhand.core.methods.tuned.rounds import HISTORY_FILE

_FILES = "|".join(map(re.escape, (HISTORY_FILE, *ADAPTER_FILES)))
_OF_TUNING = re.compile(rf"(round-\d+/)?({_FILES})", re.ASCII)
_PLACE = re.compile(r"(?P<folder>adapters/\d+/(?P<name>[\w-]+))(?P<round>/round-\d+)?", re.ASCII)


def pack_adapters(archive: ZipFile, adapters: Iterable[str]) -> dict[str, str]:
    """Write those of these folders that still exist, and return each one's place in the archive."""
    places: dict[str, str] = {}
    packed: dict[Path, PurePosixPath] = {}
    for adapter in filter(Path.is_dir, map(Path, dict.fromkeys(adapters))):
        is_a_round = re.fullmatch(r"round-\d+", adapter.name) and (adapter.parent / HISTORY_FILE).exists()
        if (whole := adapter.parent if is_a_round else adapter) not in packed:
            packed[whole] = PurePosixPath(
                "adapters", str(len(packed)), re.sub(r"[^\w-]", "-", whole.name, flags=re.ASCII)
            )
            for file in sorted([*whole.glob("*"), *whole.glob("round-*/*")]):
                if _OF_TUNING.fullmatch(inside := file.relative_to(whole).as_posix()):
                    archive.write(file, str(packed[whole] / inside))
        places[str(adapter)] = str(packed[whole] / adapter.relative_to(whole).as_posix())
    return places


def places_for_adapters(
    archive: ZipFile, places: Mapping[str, str], library: Path
) -> tuple[dict[str, str], dict[Path, str]]:
    """Each adapter's folder in the library by the one that it had, and the archive's member for each file there.

    It keeps its folder's name, unless the library has other weights under that. Raises ValueError for a bad place.
    """
    folders: dict[str, str] = {}
    files: dict[Path, str] = {}
    for old, place in places.items():
        if not (parts := _PLACE.fullmatch(place)):
            raise ValueError(f"{place} is not an adapter's place")
        prefix = f"{parts['folder']}/"
        members = {
            inside: member
            for member in archive.infolist()
            if member.filename.startswith(prefix) and _OF_TUNING.fullmatch(inside := member.filename[len(prefix) :])
        }
        folder = library / parts["name"]
        if folder.exists() and any(_checksum(folder / inside) != member.CRC for inside, member in members.items()):
            folder = library / f"{parts['name']}-{sum(member.CRC for member in members.values()):x}"
        files |= {folder / inside: member.filename for inside, member in members.items()}
        folders[old] = str(folder / (parts["round"] or "").lstrip("/"))
    return folders, files


def _checksum(file: Path) -> int | None:
    return zlib.crc32(file.read_bytes()) if file.exists() else None
