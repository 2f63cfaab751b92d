"""What a study holds of a gateway's traffic: the runs of its sample, and JSON documents among its findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from evenhand.storage.database import Database, in_batches
from evenhand.storage.records import SERVED_KEY, RunRecord
from evenhand.storage.runs import Runs, mark_changed
from evenhand.storage.studies import Studies
from evenhand.storage.tables import findings, images, run_prompts, runs

_KIND = "live traffic"


@dataclass
class TrafficRows:
    db: Database
    studies: Studies
    all_runs: Runs

    def runs(self, study_id: int | None = None) -> list[RunRecord]:
        """The runs that hold a sample, of one study or of all."""
        query = sa.select(runs.c.id).where(runs.c.key.startswith(SERVED_KEY)).order_by(runs.c.id)
        found = self.db.rows(query if study_id is None else query.where(runs.c.study_id == study_id))
        return [self.all_runs.get(row.id) for row in found]

    def document(self, study_id: int, key: str) -> str | None:
        """As text, so that it need be parsed only when it has changed."""
        query = sa.select(sa.cast(findings.c.data, sa.Text)).filter_by(study_id=study_id, kind=_KIND, key=key)
        return next((text for (text,) in self.db.rows(query)), None)

    def save_document(self, study_id: int, key: str, data: dict[str, Any]) -> None:
        self.studies.save_finding(study_id, _KIND, key, data)

    def delete_documents(self, study_id: int) -> None:
        self.db.execute(sa.delete(findings).filter_by(study_id=study_id, kind=_KIND))

    def delete_images(self, run_id: int, ids: Sequence[int]) -> None:
        """Delete images' rows with their labels, and every prompt that then has no image, even in an unfinished run."""
        with self.db.writing() as connection:
            for batch in in_batches(ids):
                connection.execute(sa.delete(images).where(images.c.id.in_(batch)))
            unused = ~sa.exists().where(images.c.prompt_id == run_prompts.c.id)
            connection.execute(sa.delete(run_prompts).where(run_prompts.c.run_id == run_id, unused))
            mark_changed(connection, run_id)

    def erase_deleted(self) -> None:
        """Empty SQLite's write-ahead log, which would go on holding the text of rows that were deleted."""
        if not self.db.shared:
            self.db.rows(sa.text("PRAGMA wal_checkpoint(TRUNCATE)"))
