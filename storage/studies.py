"""Studies, and the findings kept with them."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from evenhand.storage.database import Database, Row
from evenhand.storage.tables import findings, runs, studies

Json = dict[str, Any]
HAS_NO_RUNS = ~sa.exists().where(runs.c.study_id == studies.c.id)
_STUDIES = sa.select(studies.c.id, studies.c.name, sa.cast(studies.c.setup, sa.Text))


class StudyRow(NamedTuple):
    """`setup` is JSON text."""

    id: int
    name: str
    setup: str


@dataclass
class Studies:
    db: Database

    def names(self) -> dict[int, str]:
        """By id, the most recently changed first."""
        query = sa.select(studies.c.id, studies.c.name).order_by(studies.c.used.desc())
        return {row.id: row.name for row in self.db.rows(query)}

    def find(self, name_or_id: str | int) -> StudyRow | None:
        column = studies.c.name if isinstance(name_or_id, str) else studies.c.id
        row = self.db.row(_STUDIES.where(column == name_or_id))
        return StudyRow._make(row) if row else None

    def create(self, name: str, setup: Json) -> None:
        """A study that exists is left as it is."""
        self.db.execute(
            self.db.insert(studies).values(name=name, setup=setup, used=time.time()).on_conflict_do_nothing()
        )

    def change_setup(self, study_id: int, change: Callable[[Json], Json]) -> None:
        """Read, change and write a study's setup, with no other writer in between."""
        with self.db.writing() as connection:
            this = studies.c.id == study_id
            setup = connection.execute(sa.select(studies.c.setup).where(this).with_for_update()).scalar_one()
            connection.execute(sa.update(studies).where(this).values(setup=change(setup), used=time.time()))

    def rename(self, study_id: int, name: str) -> None:
        self.db.execute(sa.update(studies).where(studies.c.id == study_id).values(name=name))

    def delete(self, study_id: int) -> None:
        """Its runs and findings go with it."""
        self.db.execute(sa.delete(studies).where(studies.c.id == study_id))

    def save_finding(self, study_id: int, kind: str, key: str, data: Json) -> None:
        self.db.upsert(
            findings, [{"study_id": study_id, "kind": kind, "key": key, "data": data}], ["study_id", "kind", "key"]
        )

    def findings(self, study_id: int, kind: str) -> Sequence[Row]:
        """The newest first."""
        query = sa.select(findings).where(findings.c.study_id == study_id, findings.c.kind == kind)
        return self.db.rows(query.order_by(findings.c.id.desc()))
