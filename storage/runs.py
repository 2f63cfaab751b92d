"""Runs and their prompts."""

import secrets
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter
from pydantic_core import to_json, to_jsonable_python

from evenhand.core.errors import BadInput
from evenhand.core.prompts.reading import Reading
from evenhand.storage.database import Database, Row
from evenhand.storage.records import RunPrompt, RunRecord, RunState, Settings
from evenhand.storage.studies import Studies
from evenhand.storage.tables import findings, run_prompts, runs, studies

Json = dict[str, Any]
FIDELITY = "fidelity"  # the kind of finding that holds a run's scores, under its number


_PLAIN_COLUMNS = [field.name for field in fields(RunRecord) if field.name not in ("settings", "state")]
_RUNS = sa.select(*runs.c[*_PLAIN_COLUMNS], sa.cast(runs.c.settings, sa.Text), sa.cast(runs.c.state, sa.Text))
_SETTINGS = TypeAdapter[Settings | None](Settings | None)
_NUMBERS_SHOWN = 20


@dataclass
class Runs:
    db: Database
    studies: Studies

    def ensure(self, study_id: int, key: str, title: str, settings: Settings | None, state: RunState) -> RunRecord:
        """The study's run with this key, created if there is none."""
        this, study = _RUNS.where(runs.c.study_id == study_id, runs.c.key == key), studies.c.id == study_id
        with self.db.writing() as connection:
            number = connection.execute(sa.select(studies.c.last_run).where(study).with_for_update()).scalar_one() + 1
            if not connection.execute(this).first():
                connection.execute(sa.update(studies).where(study).values(last_run=number, used=time.time()))
                values = {"study_id": study_id, "key": key, "title": title}
                values |= to_jsonable_python({"settings": settings, "state": state})
                connection.execute(
                    sa.insert(runs).values(**values, number=number, folder=new_folder(), created=time.time())
                )
            return self._record(connection.execute(this).one())

    def numbered(self, study_id: int, number: int | None = None) -> RunRecord:
        """A study's run by its number, or its latest but for checks of weak spots. Raises BadInput if none."""
        query = _RUNS.where(runs.c.study_id == study_id).order_by(runs.c.number.desc()).limit(1)
        if found := self._rows(query if number is None else query.where(runs.c.number == number)):
            if number is None and found[0].state.confirms:
                return next((run for run in reversed(self.of_study(study_id)) if not run.state.confirms), found[0])
            return found[0]
        name = self.studies.get(study_id).name
        if not (numbers := [str(run.number) for run in self.of_study(study_id)[-_NUMBERS_SHOWN:]]):
            raise BadInput(f"The study '{name}' has no images yet. Generate or import some first.")
        raise BadInput(f"The study '{name}' has no run {number}. Its runs are: {', '.join(numbers)}.")

    def get(self, run_id: int) -> RunRecord:
        """A run as it is stored now. Raises BadInput if it has been deleted."""
        if found := self._rows(_RUNS.where(runs.c.id == run_id)):
            return found[0]
        raise BadInput("This run has been deleted.")

    def of_study(self, study_id: int) -> list[RunRecord]:
        return self._rows(_RUNS.where(runs.c.study_id == study_id).order_by(runs.c.number))

    def baseline_of(self, run: RunRecord) -> RunRecord | None:
        """None if it never had one, or that has been deleted."""
        return next((other for other in self.of_study(run.study_id) if other.number == run.state.baseline), None)

    def locked(self, connection: sa.Connection, study_id: int) -> list[RunRecord]:
        """A study's runs, which no other writer can change until this transaction ends."""
        query = _RUNS.where(runs.c.study_id == study_id).order_by(runs.c.number).with_for_update()
        return list(map(self._record, connection.execute(query).all()))

    def everywhere(self) -> list[RunRecord]:
        return self._rows(_RUNS.order_by(runs.c.id))

    def folders(self) -> set[str]:
        return {row.folder for row in self.db.rows(sa.select(runs.c.folder))}

    def rename(self, run_id: int, title: str) -> None:
        self._set(run_id, title=title)

    def set_settings(self, run_id: int, settings: Settings) -> None:
        """Only for a run that has no image yet, since a run records how its images were made."""
        self._set(run_id, settings=to_jsonable_python(settings))

    def start(self, run_id: int, job: str) -> None:
        """Record that a job is adding to a run, which is not complete until `finish`."""
        self._set(run_id, job=job, complete=False)

    def finish(self, run_id: int) -> None:
        self._set(run_id, complete=True)

    def _set(self, run_id: int, **columns: object) -> None:
        self.db.execute(sa.update(runs).where(runs.c.id == run_id).values(version=runs.c.version + 1, **columns))

    def change_state(self, run_id: int, change: Callable[[RunState], Mapping[str, Any]]) -> None:
        """Set the fields that `change` returns for the state as it is stored, with no other writer in between."""
        with self.db.writing() as connection:
            this = runs.c.id == run_id
            old = connection.execute(sa.select(runs.c.state).where(this).with_for_update()).scalar_one()
            new = old | to_jsonable_python(change(RunState(**old)))
            if to_json(new) != to_json(old):  # as text, since the order of the labellings matters
                connection.execute(sa.update(runs).where(this).values(state=new, version=runs.c.version + 1))

    def record(self, run: RunRecord, **state: Any) -> None:
        """Set only these fields of a run's state."""
        self.change_state(run.id, lambda _: state)

    def note(self, run: RunRecord, topic: str, text: str | None) -> None:
        """Set or clear the run's note on a topic."""
        self.change_state(run.id, lambda old: {"notes": {k: v for k, v in (old.notes | {topic: text}).items() if v}})

    def add_seconds(self, run_id: int, seconds: float) -> None:
        self.db.execute(sa.update(runs).where(runs.c.id == run_id).values(seconds=runs.c.seconds + seconds))

    def delete(self, run_id: int) -> None:
        """Delete a run's row. Its prompts, images, labels and scores go with it."""
        with self.db.writing() as connection:
            for study_id, number in connection.execute(
                sa.select(runs.c.study_id, runs.c.number).filter_by(id=run_id)
            ).all():
                connection.execute(sa.delete(findings).filter_by(study_id=study_id, kind=FIDELITY, key=str(number)))
            connection.execute(sa.delete(runs).where(runs.c.id == run_id))

    def prompts(self, run_id: int) -> list[RunPrompt]:
        query = (
            sa.select(run_prompts.c.id, run_prompts.c.text, run_prompts.c.reading)
            .where(run_prompts.c.run_id == run_id)
            .order_by(run_prompts.c.id)
        )
        return [RunPrompt(id, text, reading and Reading(**reading)) for id, text, reading in self.db.rows(query)]

    def add_prompts(self, run_id: int, readings: Mapping[str, Reading | None]) -> None:
        """Those that the run has already are left as they are."""
        with self.db.writing() as connection:
            mark_changed(connection, run_id)
            known = set(connection.scalars(sa.select(run_prompts.c.text).where(run_prompts.c.run_id == run_id)))
            if new := [{"run_id": run_id, "text": t, "reading": r} for t, r in readings.items() if t not in known]:
                connection.execute(sa.insert(run_prompts), to_jsonable_python(new))

    def set_reading(self, run_id: int, prompt_id: int, reading: Reading | None) -> None:
        with self.db.writing() as connection:
            connection.execute(
                sa.update(run_prompts).where(run_prompts.c.id == prompt_id).values(reading=to_jsonable_python(reading))
            )
            mark_changed(connection, run_id)

    def _rows(self, query: sa.Executable) -> list[RunRecord]:
        return list(map(self._record, self.db.rows(query)))

    def _record(self, row: Row) -> RunRecord:
        *columns, settings, state = row
        columns.append(self.db.parsed(("settings", row.id), _SETTINGS.validate_json, settings))
        columns.append(self.db.parsed(("state", row.id), RunState.model_validate_json, state))
        return RunRecord(*columns)


def mark_changed(connection: sa.Connection, run_id: int) -> None:
    """Raise a run's version, so that nothing computed from it earlier is used again."""
    connection.execute(sa.update(runs).where(runs.c.id == run_id).values(version=runs.c.version + 1))


def new_folder() -> str:
    return secrets.token_hex(8)
