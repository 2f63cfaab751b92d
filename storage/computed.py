"""The table `cache`: what models computed from subjects and texts. Thrown away, it is only computed again."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from evenhand.storage.database import Database, digest, in_batches
from evenhand.storage.subjects import in_order
from evenhand.storage.tables import cache, images, subjects


@dataclass
class Computed:
    """A `kind` names the model and the question, so that an entry is never out of date."""

    db: Database

    def of_subjects(self, kind: str, ids: Sequence[int]) -> dict[int, bytes]:
        """The entries that there are for these subjects."""
        query = sa.select(cache.c.subject_id, cache.c.value).where(cache.c.kind == kind)
        batches = (self.db.tuples(query.where(cache.c.subject_id.in_(batch))) for batch in in_batches(ids))
        return {subject: value for batch in batches for subject, value in batch}

    def save_for_subjects(self, kind: str, values: Mapping[int, bytes]) -> None:
        rows = [{"kind": kind, "subject_id": subject, "value": value} for subject, value in values.items()]
        self.db.upsert(cache, rows, ["subject_id", "kind"])

    def lacking(self, kind: str, run_id: int) -> dict[int, str]:
        """The files of a run's images that have no entry and are not blocked, by their main subject."""
        cached = sa.exists().where(cache.c.subject_id == subjects.c.id, cache.c.kind == kind)
        return dict(
            self.db.tuples(in_order(run_id, False, subjects.c.id, images.c.file).where(~images.c.blocked, ~cached))
        )

    def of_texts(self, kind: str, texts: Sequence[str]) -> dict[str, bytes]:
        """The entries that there are for these texts."""
        text_of = {digest(text): text for text in texts}
        query = sa.select(cache.c.digest, cache.c.value).where(cache.c.kind == kind)
        batches = (self.db.tuples(query.where(cache.c.digest.in_(batch))) for batch in in_batches(list(text_of)))
        return {text_of[key]: value for batch in batches for key, value in batch}

    def save_for_texts(self, kind: str, values: Mapping[str, bytes]) -> None:
        rows = [{"kind": kind, "digest": digest(text), "value": value} for text, value in values.items()]
        self.db.upsert(cache, rows, ["digest", "kind"])

    def clear(self) -> None:
        self.db.execute(sa.delete(cache))
