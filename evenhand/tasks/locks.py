"""Let one job at a time do a piece of work, in whichever thread or process it runs."""

import hashlib
import time
from typing import TypeVar

from filelock import FileLock, Timeout

from evenhand.core.progress import Progress, Steps
from evenhand.storage.workspace import Workspace

T = TypeVar("T")
_POLL_SECONDS = 0.1


def exclusively(workspace: Workspace, name: object, work: Steps[T]) -> Steps[T]:
    """Do the work once no other job is doing any of the same name. The lock ends with the work, or with its process."""
    file = workspace.home / "locks" / f"{hashlib.sha256(repr(name).encode()).hexdigest()[:24]}.lock"
    lock = FileLock(file, timeout=0, thread_local=False)
    while True:
        try:
            lock.acquire()
            break
        except Timeout:
            yield Progress("Waiting for another job that works on the same images")
            time.sleep(_POLL_SECONDS)
    try:
        return (yield from work)
    finally:
        lock.release()
