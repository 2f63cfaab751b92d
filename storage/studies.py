"""Studies, and the findings kept with them."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_jsonable_python

from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name
from evenhand.storage.database import Database
from evenhand.storage.memory import Memory
from evenhand.storage.records import Setup, StudyRecord
from evenhand.storage.tables import findings, runs, studies

Json = dict[str, Any]
HAS_NO_RUNS = ~sa.exists().where(runs.c.study_id == studies.c.id)
_STUDIES = sa.select(studies.c.id, studies.c.name, sa.cast(studies.c.setup, sa.Text))
_NAMES_SHOWN = 20


@dataclass
class Studies:
    db: Database

    def names(self) -> dict[int, str]:
        """Every study's name by its id, the most recently changed first."""
        query = sa.select(studies.c.id, studies.c.name).order_by(studies.c.used.desc())
        return {row.id: row.name for row in self.db.rows(query)}

    def find(self, name_or_id: str | int) -> StudyRecord | None:
        column = studies.c.name if isinstance(name_or_id, str) else studies.c.id
        row = self.db.row(_STUDIES.where(column == name_or_id))
        if not row:
            return None
        id, name, setup = row
        return StudyRecord(id, name, self.db.parsed(("setup", id), Setup.model_validate_json, setup))

    def get(self, name_or_id: str | int) -> StudyRecord:
        """The study with this name or id. Raises BadInput if there is none."""
        wanted = checked_name(name_or_id, "study") if isinstance(name_or_id, str) else name_or_id
        if study := self.find(wanted):
            return study
        if isinstance(wanted, int):
            raise BadInput("This study has been deleted.")
        names = ", ".join(list(self.names().values())[:_NAMES_SHOWN]) or "none yet"
        raise BadInput(f"There is no study named '{wanted}'. Studies here: {names}.")

    def create(self, name: str) -> StudyRecord:
        """The study with this name. A new one starts with a copy of the workspace's attributes."""
        if not self.find(name := checked_name(name, "study")):
            values = {"name": name, "setup": {"attributes": Memory(self.db).recall("attribute")}, "used": time.time()}
            self.db.execute(self.db.insert(studies).values(**values).on_conflict_do_nothing())
        return self.get(name)

    def change_setup(self, study_id: int, change: Callable[[Setup], dict[str, Any]]) -> None:
        """Set the fields that `change` returns for the setup as it is stored, with no other writer in between."""
        self.get(study_id)
        with self.db.writing() as connection:
            this = studies.c.id == study_id
            old = connection.execute(sa.select(studies.c.setup).where(this).with_for_update()).scalar_one()
            new = old | to_jsonable_python(change(Setup(**old)))
            connection.execute(sa.update(studies).where(this).values(setup=new, used=time.time()))

    def rename(self, study_id: int, name: str) -> None:
        self.db.execute(sa.update(studies).where(studies.c.id == study_id).values(name=name))

    def delete(self, study_id: int) -> None:
        """Delete a study's rows. Its runs and findings go with it."""
        self.db.execute(sa.delete(studies).where(studies.c.id == study_id))

    def save_finding(self, study_id: int, kind: str, key: str, data: Json) -> None:
        self.db.upsert(
            findings, [{"study_id": study_id, "kind": kind, "key": key, "data": data}], ["study_id", "kind", "key"]
        )

    def findings(self, study_id: int, kind: str) -> list[Json]:
        """A study's findings of one kind, the newest first."""
        query = sa.select(findings.c.data).where(findings.c.study_id == study_id, findings.c.kind == kind)
        return [row.data for row in self.db.rows(query.order_by(findings.c.id.desc()))]
