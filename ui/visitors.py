"""A temporary workspace for each visitor of a public demo, found by a secret that only their browser holds."""

import hashlib
import shutil
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path

from evenhand.api import BadInput, Evenhand

_SHORTEST_SECRET = 32


class Visitors:
    def __init__(
        self, folder: Path, idle_seconds: float, most: int, open_workspace: Callable[[Path], Evenhand]
    ) -> None:
        self._open_workspace = open_workspace
        self._folder, self._idle_seconds, self._most = folder, idle_seconds, most
        self._open: OrderedDict[str, tuple[Evenhand, float]] = OrderedDict()
        self._lock = threading.RLock()

    def workspace(self, secret: object) -> Evenhand:
        if not isinstance(secret, str) or len(secret) < _SHORTEST_SECRET:
            raise BadInput("This page has no workspace yet. Reload it.")
        name = hashlib.sha256(secret.encode()).hexdigest()
        with self._lock:
            self.expire()
            if name not in self._open and len(self._open) >= self._most:
                raise BadInput("The demo is full. Try again later, or run Evenhand on your own machine.")
            workspace = self._open.pop(name)[0] if name in self._open else self._open_workspace(self._folder / name)
            self._open[name] = workspace, time.monotonic()
            return workspace

    def expire(self) -> None:
        """Delete the workspaces that have been idle for too long, and close the connections of resting ones."""
        with self._lock:
            for name, (workspace, used) in list(self._open.items()):
                idle = time.monotonic() - used
                if idle > min(60, self._idle_seconds):
                    workspace.close()
                if idle > self._idle_seconds:
                    del self._open[name]
                    shutil.rmtree(workspace.home, ignore_errors=True)
