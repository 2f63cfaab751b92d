"""Runs and their prompts."""

import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from evenhand.storage.database import Database
from evenhand.storage.tables import prompts, runs, studies

Json = dict[str, Any]


class RunRow(NamedTuple):
    """`settings` and `state` are JSON text, so that a caller need not parse again what it has seen before."""

    id: int
    study_id: int
    key: str
    number: int
    title: str
    folder: str
    job: str | None
    complete: bool
    version: int
    seconds: float
    created: float
    settings: str
    state: str


class PromptRow(NamedTuple):
    id: int
    text: str
    reading: Json | None


_RUNS = sa.select(*runs.c[RunRow._fields[:-2]], sa.cast(runs.c.settings, sa.Text), sa.cast(runs.c.state, sa.Text))


@dataclass
class Runs:
    db: Database

    def ensure(self, study_id: int, key: str, title: str, settings: Json | None, state: Json) -> RunRow:
        """The study's run with this key, created if there is none."""
        this, study = _RUNS.where(runs.c.study_id == study_id, runs.c.key == key), studies.c.id == study_id
        with self.db.writing() as connection:
            number = connection.execute(sa.select(studies.c.last_run).where(study).with_for_update()).scalar_one() + 1
            if not connection.execute(this).first():
                connection.execute(sa.update(studies).where(study).values(last_run=number, used=time.time()))
                values = {"study_id": study_id, "key": key, "title": title, "settings": settings, "state": state}
                connection.execute(
                    sa.insert(runs).values(**values, number=number, folder=new_folder(), created=time.time())
                )
            return RunRow._make(connection.execute(this).one())

    def ensure_people(self, run_id: int, state: Json) -> RunRow:
        """The hidden run that holds the people found in a run's images, created if there is none."""
        [run] = self._rows(_RUNS.where(runs.c.id == run_id))
        values = {"study_id": run.study_id, "number": -run.number, "key": f"{run.key} people", "title": "People"}
        values |= {"settings": None, "state": state, "folder": new_folder(), "created": run.created, "complete": True}
        self.db.execute(self.db.insert(runs).values(**values).on_conflict_do_nothing())
        return self.numbered(run.study_id, -run.number)[0]

    def numbered(self, study_id: int, number: int) -> list[RunRow]:
        """One run or none."""
        return self._rows(_RUNS.where(runs.c.study_id == study_id, runs.c.number == number))

    def get(self, run_id: int) -> RunRow | None:
        return next(iter(self._rows(_RUNS.where(runs.c.id == run_id))), None)

    def of_study(self, study_id: int) -> list[RunRow]:
        return self._rows(_RUNS.where(runs.c.study_id == study_id, runs.c.number > 0).order_by(runs.c.number))

    def everywhere(self) -> list[RunRow]:
        return self._rows(_RUNS.where(runs.c.number > 0).order_by(runs.c.id))

    def folders(self) -> set[str]:
        return {row.folder for row in self.db.rows(sa.select(runs.c.folder))}

    def change(self, run_id: int, **values: Any) -> None:
        self.db.execute(sa.update(runs).where(runs.c.id == run_id).values(version=runs.c.version + 1, **values))

    def change_state(self, run_id: int, change: Callable[[Json], Json]) -> None:
        """Read, change and write a run's state, with no other writer in between."""
        with self.db.writing() as connection:
            this = runs.c.id == run_id
            state = connection.execute(sa.select(runs.c.state).where(this).with_for_update()).scalar_one()
            connection.execute(sa.update(runs).where(this).values(state=change(state), version=runs.c.version + 1))

    def add_seconds(self, run_id: int, seconds: float) -> None:
        self.db.execute(sa.update(runs).where(runs.c.id == run_id).values(seconds=runs.c.seconds + seconds))

    def delete(self, *run_ids: int) -> None:
        """Their prompts, images and labels go with them."""
        self.db.execute(sa.delete(runs).where(runs.c.id.in_(run_ids)))

    def prompts(self, run_id: int) -> list[PromptRow]:
        query = sa.select(*prompts.c[PromptRow._fields]).where(prompts.c.run_id == run_id).order_by(prompts.c.id)
        return list(map(PromptRow._make, self.db.rows(query)))

    def prompt_id(self, run_id: int, text: str) -> int:
        return self.db.rows(sa.select(prompts.c.id).filter_by(run_id=run_id, text=text))[0].id

    def add_prompts(self, run_id: int, readings: Mapping[str, Json | None]) -> None:
        """Those that the run has already are left as they are."""
        with self.db.writing() as connection:
            mark_changed(connection, run_id)
            known = set(connection.scalars(sa.select(prompts.c.text).where(prompts.c.run_id == run_id)))
            if new := [{"run_id": run_id, "text": t, "reading": r} for t, r in readings.items() if t not in known]:
                connection.execute(sa.insert(prompts), new)

    def set_reading(self, run_id: int, prompt_id: int, reading: Json | None) -> None:
        with self.db.writing() as connection:
            connection.execute(sa.update(prompts).where(prompts.c.id == prompt_id).values(reading=reading))
            mark_changed(connection, run_id)

    def _rows(self, query: sa.Executable) -> list[RunRow]:
        return list(map(RunRow._make, self.db.rows(query)))


def mark_changed(connection: sa.Connection, run_id: int) -> None:
    """Raise a run's version, so that nothing computed from it earlier is used again."""
    connection.execute(sa.update(runs).where(runs.c.id == run_id).values(version=runs.c.version + 1))


def new_folder() -> str:
    return secrets.token_hex(8)
