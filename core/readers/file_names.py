"""Match the file names in a user's table to their files."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

from evenhand.core.errors import BadInput

T = TypeVar("T")


class FileNames(Generic[T]):
    """An exact name wins. Otherwise letter case, the kind of slash and leading folders do not matter."""

    def __init__(self, entries: Iterable[tuple[str, T]]) -> None:
        self._by_base: dict[str, list[tuple[str, T]]] = defaultdict(list)
        for name, item in entries:
            self._by_base[_parts(name)[-1]].append((name, item))

    def find(self, name: str) -> T | None:
        wanted = _parts(name)
        near = [
            (known, item) for known, item in self._by_base.get(wanted[-1], []) if _same_ending(_parts(known), wanted)
        ]
        found = (
            [item for known, item in near if known == name.strip()]
            or [item for known, item in near if _parts(known) == wanted]
            or [item for _, item in near]
        )
        if len(found) > 1:
            raise BadInput(f"'{name}' fits {len(found)} images. Give its folder too, or choose one run.")
        return found[0] if found else None


def _parts(name: str) -> list[str]:
    # macOS stores accents apart from their letters; tables hold them joined.
    text = unicodedata.normalize("NFC", name.strip().replace("\\", "/")).casefold()
    return [part for part in text.split("/") if part != "."] or [""]


def _same_ending(one: list[str], other: list[str]) -> bool:
    return all(a == b for a, b in zip(reversed(one), reversed(other), strict=False))
