"""The workers that are alive. DBOS knows which worker has a job, but not whether that worker still exists."""

import os
import socket
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil
import sqlalchemy as sa

from evenhand.storage.database import Database
from evenhand.storage.tables import handed_over_jobs, workers

SILENCE_SECONDS = 30.0


@dataclass
class Workers:
    db: Database

    def beat(self, worker: str) -> None:
        self.db.upsert(workers, [{"id": worker, "host": socket.gethostname(), "pid": os.getpid(), "seen": self._now()}])

    def leave(self, worker: str) -> None:
        """Remove a worker, and any that have long been silent. If that fails, its silence will say the same."""
        with suppress(sa.exc.SQLAlchemyError):
            self.db.execute(
                sa.delete(workers).where(sa.or_(workers.c.id == worker, workers.c.seen < self._now() - 86400))
            )

    def living(self) -> set[str]:
        """A worker is dead when it has been silent for a while, or at once when its process on this host is gone."""
        rows = self.db.rows(sa.select(workers).where(workers.c.seen > self._now() - SILENCE_SECONDS))
        return {row.id for row in rows if row.host != socket.gethostname() or _is_running(row.pid)}

    def handed_over(self) -> dict[str, dict[str, Any]]:
        """By id, the unfinished jobs of format 1 that have yet to be given to DBOS."""
        return {row.id: row.job for row in self.db.rows(sa.select(handed_over_jobs))}

    def mark_taken(self, job_id: str) -> None:
        self.db.execute(sa.delete(handed_over_jobs).filter_by(id=job_id))

    def _now(self) -> float:
        """Machines' clocks differ, so shared workers go by the database's."""
        return (
            float(self.db.rows(sa.select(sa.extract("epoch", sa.func.now())))[0][0]) if self.db.shared else time.time()
        )


def _is_running(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
