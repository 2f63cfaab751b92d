"""The one cache of results in memory.

There is one rule: an entry is stale when the arguments that it was computed from have changed. So a cached function
must depend on nothing but its arguments. One that reads from the database takes a version among them.
"""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeVar, TypeVarTuple

from cachetools import LRUCache

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")
_ROOM = 128  # in results of size 1, such as a report or a run's labels


@dataclass
class _Entry:
    size: float
    lock: threading.Lock = field(default_factory=threading.Lock)
    call: tuple[object, ...] | None = None
    result: Any = None


class Cache:
    """Keeps the latest result in each slot, and drops the slots that have gone unused the longest."""

    def __init__(self) -> None:
        self._entries: LRUCache[Hashable, _Entry] = LRUCache(_ROOM, getsizeof=lambda entry: entry.size)
        self._lock = threading.Lock()

    def call(
        self, slot: Hashable, function: Callable[[*Arguments], Result], *arguments: *Arguments, size: float = 1
    ) -> Result:
        """Return `function(*arguments)`, without calling it if the slot holds its result for equal arguments.

        The slot only says which older result a new one replaces, so that a growing run leaves no trail of reports.
        A poor choice of slot costs time, and never gives a wrong result.
        """
        with self._lock:
            entry = self._entries.setdefault(slot, _Entry(min(size, _ROOM)))
        # Whoever asks for this slot meanwhile waits for the result. Other slots do not wait.
        with entry.lock:
            if entry.call != (function, *arguments):
                entry.call = entry.result = None
                entry.result = function(*arguments)
            entry.call = (function, *arguments)
            return entry.result
