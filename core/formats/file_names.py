"""Match the file names in a user's table to their files."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar
from urllib.parse import unquote, unquote_plus

from evenhand.core.errors import BadInput

T = TypeVar("T")
Parts = tuple[str, ...]
_IMAGE_SUFFIX = re.compile(r"\.(jpe?g|png|webp)$")
_LABEL_STUDIO = re.compile(r"^.*/data/(?:upload/\d+/[0-9a-f]{8}-|local-files/\?d=)")


class FileNames(Generic[T]):
    """An exact name wins. Otherwise letter case, the kind of slash, leading folders and a suffix do not matter."""

    def __init__(self, entries: Iterable[tuple[str, T]]) -> None:
        self._whole: dict[Parts, list[tuple[str, T]]] = defaultdict(list)
        self._ending: dict[Parts, list[tuple[str, T]]] = defaultdict(list)
        for name, item in entries:
            parts = path_parts(name)
            for spelling in {parts, (*parts[:-1], _IMAGE_SUFFIX.sub("", parts[-1]))}:
                self._whole[spelling].append((name, item))
                for start in range(1, len(spelling)):
                    self._ending[spelling[start:]].append((name, item))

    def matches(self, name: str) -> list[T]:
        """Those that fit best: the same name, else longer names that end in it, else the longest that it ends in."""
        wanted = path_parts(name)
        shorter = (self._whole.get(wanted[start:]) for start in range(1, len(wanted)))
        found = self._whole.get(wanted) or self._ending.get(wanted) or next(filter(None, shorter), [])
        exact = [item for known, item in found if known == name.strip()] if wanted in self._whole else []
        return exact or [item for _, item in found]

    def find(self, name: str) -> T | None:
        found = list(dict.fromkeys(self.matches(name)))
        if len(found) > 1:
            raise BadInput(f"'{name}' fits {len(found)} images. Give its folder too, or choose one run.")
        return found[0] if found else None


def path_parts(name: str) -> Parts:
    """A path's folders and file name, in the spelling that they are compared in."""
    if _LABEL_STUDIO.match(name):
        name = unquote(_LABEL_STUDIO.sub("", name))
    elif re.match(r"\s*https?://", name, re.IGNORECASE):
        name = unquote_plus(re.sub(r"[?#].*", "", name))
    # macOS stores accents apart from their letters; tables hold them joined.
    text = unicodedata.normalize("NFC", name.strip().replace("\\", "/")).casefold()
    return tuple(part for part in text.split("/") if part not in ("", ".")) or ("",)


def is_absolute(name: str) -> bool:
    """Whether a path starts at a root, a drive or a web address, and so may be from another machine."""
    return bool(re.match(r"[/\\~]|\w+:[/\\]", name.strip()))


def readable(path: str) -> str:
    """A path as text that can be stored. A name that is not UTF-8 is read as Windows-1252, as old zips leave it."""

    def decoded(name: bytes) -> str:
        try:
            return name.decode()
        except UnicodeDecodeError:
            return name.decode("windows-1252", errors="backslashreplace")

    return "/".join(map(decoded, os.fsencode(path).split(b"/")))
