"""Jobs as users see them, and the workers that are alive to run them."""

import os
import socket
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import psutil
import sqlalchemy as sa

from evenhand.storage.database import Database, Row
from evenhand.storage.tables import jobs, workers

ACTIVE = ("queued", "running")
STOPPED = ("cancelled", "failed", "waiting")
SILENCE_SECONDS = 30.0


@dataclass
class Jobs:
    db: Database

    def add(self, job_id: str, kind: str, title: str, request: dict[str, Any], worker: str) -> None:
        new = {"state": "queued", "attempt": 0, "message": "", "done": 0, "total": 0, "created": time.time()}
        self.db.execute(
            sa.insert(jobs).values(id=job_id, kind=kind, title=title, request=request, worker=worker, **new)
        )

    def get(self, job_id: str) -> Row:
        return self.db.rows(sa.select(jobs).where(jobs.c.id == job_id))[0]

    def with_state(self, states: Sequence[str]) -> Sequence[Row]:
        return self.db.rows(sa.select(jobs).where(jobs.c.state.in_(states)).order_by(jobs.c.created))

    def latest(self, kind: str | None = None) -> Row | None:
        query = sa.select(jobs).order_by(jobs.c.created.desc()).limit(1)
        return self.db.row(query.where(jobs.c.kind == kind) if kind else query)

    def change(self, job_id: str, attempt: int, states: Sequence[str], /, **values: Any) -> bool:
        """Change the job only if it is still at this attempt and in one of these states."""
        this = sa.and_(jobs.c.id == job_id, jobs.c.attempt == attempt, jobs.c.state.in_(states))
        return bool(self.db.execute(sa.update(jobs).where(this).values(**values)))

    def cancel(self, job_id: str) -> None:
        """Takes effect between steps, in whichever process runs the job."""
        self.change(
            job_id, self.get(job_id).attempt, ACTIVE, state="cancelled", message="Cancelled. What was made is kept."
        )

    def requeue(self, job_id: str, worker: str) -> int | None:
        """The number of a stopped job's next attempt; None if it has not stopped."""
        last = self.get(job_id).attempt
        queued = self.change(job_id, last, STOPPED, state="queued", attempt=last + 1, worker=worker, message="")
        return last + 1 if queued else None

    def dismiss(self, job_id: str) -> None:
        """Give up a job that has stopped, so that nothing offers to resume it."""
        self.change(job_id, self.get(job_id).attempt, STOPPED, state="dismissed")

    def take_over(self, job_id: str, old: str, new: str) -> bool:
        return bool(
            self.db.execute(sa.update(jobs).where(jobs.c.id == job_id, jobs.c.worker == old).values(worker=new))
        )

    def beat(self, worker: str) -> None:
        self.db.upsert(workers, [{"id": worker, "host": socket.gethostname(), "pid": os.getpid(), "seen": self._now()}])

    def leave(self, worker: str) -> None:
        self.db.execute(sa.delete(workers).where(sa.or_(workers.c.id == worker, workers.c.seen < self._now() - 86400)))

    def living_workers(self) -> set[str]:
        """A worker is dead when it has been silent for a while, or at once when its process on this host is gone."""
        rows = self.db.rows(sa.select(workers).where(workers.c.seen > self._now() - SILENCE_SECONDS))
        return {row.id for row in rows if row.host != socket.gethostname() or _is_running(row.pid)}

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
