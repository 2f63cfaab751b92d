"""Runs and their prompts."""

import secrets
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from evenhand.storage.database import Database, Row
from evenhand.storage.tables import prompts, runs, studies

Readings = Mapping[str, dict[str, Any] | None]


@dataclass
class Runs:
    db: Database

    def ensure(
        self, study_id: int, key: str, title: str, settings: dict[str, Any], facts: dict[str, Any], readings: Readings
    ) -> Row:
        """The study's run with this key, created if there is none, with these prompts added to it."""
        with self.db.writing() as connection:
            connection.execute(sa.select(studies.c.id).where(studies.c.id == study_id).with_for_update())
            this = sa.select(runs).where(runs.c.study_id == study_id, runs.c.key == key)
            if not connection.execute(this).first():
                last = connection.scalar(sa.select(sa.func.max(runs.c.number)).where(runs.c.study_id == study_id))
                values = {"study_id": study_id, "key": key, "title": title, "settings": settings, "facts": facts}
                connection.execute(
                    sa.insert(runs).values(**values, number=(last or 0) + 1, folder=new_folder(), created=time.time())
                )
            run = connection.execute(this).one()
            known = set(connection.scalars(sa.select(prompts.c.text).where(prompts.c.run_id == run.id)))
            if new := [{"run_id": run.id, "text": t, "reading": r} for t, r in readings.items() if t not in known]:
                connection.execute(sa.insert(prompts), new)
            return run

    def get(self, run_id: int) -> Row:
        return self.db.rows(sa.select(runs).where(runs.c.id == run_id))[0]

    def find(self, study_id: int, key: str) -> Row | None:
        return self.db.row(sa.select(runs).where(runs.c.study_id == study_id, runs.c.key == key))

    def of_study(self, study_id: int) -> Sequence[Row]:
        return self.db.rows(sa.select(runs).where(runs.c.study_id == study_id).order_by(runs.c.number))

    def everywhere(self) -> Sequence[Row]:
        return self.db.rows(sa.select(runs).order_by(runs.c.id))

    def prompts(self, run_id: int) -> Sequence[Row]:
        return self.db.rows(sa.select(prompts).where(prompts.c.run_id == run_id).order_by(prompts.c.id))

    def reread(self, text: str, reading: dict[str, Any], methods: Sequence[str]) -> None:
        """Change a prompt's reading in every run made by one of these methods."""
        chosen = sa.select(runs.c.id).where(runs.c.settings["method"].as_string().in_(methods))
        self.db.execute(
            sa.update(prompts).where(prompts.c.text == text, prompts.c.run_id.in_(chosen)).values(reading=reading)
        )

    def note(self, run_id: int, changes: dict[str, Any]) -> None:
        """Change only these facts."""
        with self.db.writing() as connection:
            this = runs.c.id == run_id
            facts = connection.execute(sa.select(runs.c.facts).where(this).with_for_update()).scalar_one()
            connection.execute(sa.update(runs).where(this).values(facts=facts | changes))

    def add_seconds(self, run_id: int, seconds: float) -> None:
        self.db.execute(sa.update(runs).where(runs.c.id == run_id).values(seconds=runs.c.seconds + seconds))


def new_folder() -> str:
    return secrets.token_hex(8)
