"""Studies, and the findings kept with them."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from evenhand.storage.database import Database, Row
from evenhand.storage.tables import findings, studies


@dataclass
class Studies:
    db: Database

    def names(self) -> list[str]:
        """The most recently changed first."""
        return [row.name for row in self.db.rows(sa.select(studies.c.name).order_by(studies.c.used.desc()))]

    def find(self, name: str) -> Row | None:
        return self.db.row(sa.select(studies).where(studies.c.name == name))

    def save(self, name: str, changes: dict[str, Any]) -> None:
        """Create the study if need be, and change only these parts of its setup."""
        with self.db.writing() as connection:
            connection.execute(self.db.insert(studies).values(name=name, setup={}, used=0).on_conflict_do_nothing())
            this = studies.c.name == name
            setup = connection.execute(sa.select(studies.c.setup).where(this).with_for_update()).scalar_one()
            connection.execute(sa.update(studies).where(this).values(setup=setup | changes, used=time.time()))

    def save_finding(self, study_id: int, kind: str, key: str, data: dict[str, Any]) -> None:
        self.db.upsert(
            findings, [{"study_id": study_id, "kind": kind, "key": key, "data": data}], ["study_id", "kind", "key"]
        )

    def findings(self, study_id: int, kind: str) -> Sequence[Row]:
        """The newest first."""
        query = sa.select(findings).where(findings.c.study_id == study_id, findings.c.kind == kind)
        return self.db.rows(query.order_by(findings.c.id.desc()))
