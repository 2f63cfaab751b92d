"""Match the file names in a user's table to their files."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar
from urllib.parse import unquote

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
            parts = _parts(name)
            for spelling in {parts, (*parts[:-1], _IMAGE_SUFFIX.sub("", parts[-1]))}:
                self._whole[spelling].append((name, item))
                for start in range(1, len(spelling)):
                    self._ending[spelling[start:]].append((name, item))

    def matches(self, name: str) -> list[T]:
        """Those that fit best: the same name, else longer names that end in it, else the longest that it ends in."""
        wanted = _parts(unquote(_LABEL_STUDIO.sub("", name)) if _LABEL_STUDIO.match(name) else name)
        shorter = (self._whole.get(wanted[start:]) for start in range(1, len(wanted)))
        found = self._whole.get(wanted) or self._ending.get(wanted) or next(filter(None, shorter), [])
        exact = [item for known, item in found if known == name.strip()] if wanted in self._whole else []
        return exact or [item for _, item in found]

    def find(self, name: str) -> T | None:
        found = list(dict.fromkeys(self.matches(name)))
        if len(found) > 1:
            raise BadInput(f"'{name}' fits {len(found)} images. Give its folder too, or choose one run.")
        return found[0] if found else None


def _parts(name: str) -> Parts:
    # macOS stores accents apart from their letters; tables hold them joined.
    text = unicodedata.normalize("NFC", name.strip().replace("\\", "/")).casefold()
    return tuple(part for part in text.split("/") if part not in ("", ".")) or ("",)
