"""Human labels, machine labels, and what models computed from images.

Human and machine labels have a table each, so a machine label cannot replace a human one.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_json

from evenhand.storage.database import Database, Row
from evenhand.storage.images import STORED, WITH_PROMPT, ImageRow
from evenhand.storage.tables import detections, embeddings, human_labels, images, machine_labels, runs, sightings

Rows = Sequence[Mapping[str, Any]]
_IDS_AT_ONCE = 5000


@dataclass
class Labels:
    db: Database

    def save_human(self, rows: Rows) -> None:
        """A rater's new answer replaces their old one. An image once in the random sample stays in it."""
        if rows:
            insert = self.db.insert(human_labels)
            changes: dict[str, Any] = {name: insert.excluded[name] for name in ("value", "created")}
            changes["random"] = sa.or_(human_labels.c.random, insert.excluded.random)
            statement = insert.on_conflict_do_update(index_elements=list(human_labels.primary_key), set_=changes)
            with self.db.writing() as connection:
                connection.execute(statement, [{**row, "created": time.time()} for row in rows])

    def remove_human(self, image_id: int, attribute: str, rater: str) -> None:
        self.db.execute(sa.delete(human_labels).filter_by(image_id=image_id, attribute=attribute, rater=rater))

    def human(self, run_id: int, attribute: str | None = None) -> Sequence[Row]:
        """Rows of image_id, attribute, rater, value, random and created."""
        # People label few images, so it is quicker to start from their labels than from the run's images.
        of_run = sa.exists().where(images.c.id == human_labels.c.image_id, images.c.run_id == run_id)
        query = sa.select(human_labels).where(of_run).order_by(human_labels.c.image_id, human_labels.c.rater)
        return self.db.rows(query.where(human_labels.c.attribute == attribute) if attribute else query)

    def raters(self, study_id: int) -> dict[str, int]:
        """Each rater's number of labels, the earliest rater first."""
        c = human_labels.c
        query = sa.select(c.rater, sa.func.count()).where(in_study(human_labels, study_id)).group_by(c.rater)
        return {row[0]: row[1] for row in self.db.rows(query.order_by(sa.func.min(c.created)))}

    def count_human(self, run_id: int, attribute: str, rater: str, blind: bool) -> int:
        c = human_labels.c
        query = self._of_run(human_labels, run_id).where(c.attribute == attribute, c.rater == rater).order_by(None)
        return self.db.rows((query.where(c.random) if blind else query).with_only_columns(sa.func.count()))[0][0]

    def save_machine(self, labeller: str, rows: Sequence[tuple[int, str, str, dict[str, float], int | None]]) -> None:
        """Store rows of image_id, attribute, value, probabilities and monk, in place of that labeller's older ones."""
        self.db.upsert_tuples(
            machine_labels,
            [
                (image, labeller, attribute, value, to_json(probabilities).decode(), monk)
                for image, attribute, value, probabilities, monk in rows
            ],
        )
        ids = list({row[0] for row in rows})
        for start in range(0, len(ids), _IDS_AT_ONCE):
            labelled = images.c.id.in_(ids[start : start + _IDS_AT_ONCE])
            of_these = runs.c.id.in_(sa.select(images.c.run_id).where(labelled))
            self.db.execute(sa.update(runs).where(of_these).values(version=runs.c.version + 1))

    def machine(self, run_id: int, labeller: str, attribute: str) -> Sequence[Sequence[Any]]:
        """Rows of image_id, value and monk."""
        c = machine_labels.c
        return self.db.tuples(self._by(run_id, labeller, attribute).with_only_columns(c.image_id, c.value, c.monk))

    def probabilities(self, run_id: int, labeller: str, attribute: str) -> dict[int, dict[str, float]]:
        return {row.image_id: row.probabilities for row in self.db.rows(self._by(run_id, labeller, attribute))}

    def _by(self, run_id: int, labeller: str, attribute: str) -> sa.Select[Any]:
        c = machine_labels.c
        return self._of_run(machine_labels, run_id).where(c.labeller == labeller, c.attribute == attribute)

    def of_images(self, ids: Sequence[int]) -> tuple[Sequence[Row], Sequence[Row]]:
        """The human and the machine labels of a few images."""
        human, machine = (sa.select(table).where(table.c.image_id.in_(ids)) for table in (human_labels, machine_labels))
        return self.db.rows(human), self.db.rows(machine)

    def next_for(
        self, run_id: int, attribute: str, rater: str, blind: bool, after: float, count: int
    ) -> list[ImageRow]:
        """The images that a rater has yet to label: by lot for the blind sample, else by position."""
        order, c = images.c.lot if blind else images.c.position, human_labels.c
        done = sa.exists().where(c.image_id == images.c.id, c.attribute == attribute, c.rater == rater)
        # An image that was labelled by choice must still come up in the blind order, or the sample would avoid it.
        query = WITH_PROMPT.where(
            images.c.run_id == run_id, STORED, order > after, ~(done.where(c.random) if blind else done)
        )
        return list(map(ImageRow._make, self.db.rows(query.where(~images.c.blocked).order_by(order).limit(count))))

    def without_label(self, run_id: int, labeller: str, attribute: str) -> Sequence[Row]:
        c = machine_labels.c
        labelled = sa.exists().where(c.image_id == images.c.id, c.labeller == labeller, c.attribute == attribute)
        query = sa.select(images.c.id, images.c.name, images.c.file).order_by(images.c.position)
        return self.db.rows(query.where(images.c.run_id == run_id, STORED, ~labelled))

    def without_embedding(self, run_id: int, encoder: str) -> Sequence[Row]:
        embedded = sa.exists().where(embeddings.c.image_id == images.c.id, embeddings.c.encoder == encoder)
        query = sa.select(images.c.id, images.c.file).where(images.c.run_id == run_id, STORED, ~images.c.blocked)
        return self.db.rows(query.where(~embedded).order_by(images.c.position))

    def save_embeddings(self, encoder: str, vectors: Mapping[int, bytes]) -> None:
        self.db.upsert(
            embeddings, [{"image_id": i, "encoder": encoder, "vector": vector} for i, vector in vectors.items()]
        )

    def embeddings(self, encoder: str, ids: Sequence[int]) -> dict[int, bytes]:
        query = sa.select(embeddings.c.image_id, embeddings.c.vector).where(embeddings.c.encoder == encoder)
        return self._by_image(query, ids)

    def save_sightings(self, detector: str, found: Mapping[int, dict[str, Any]]) -> None:
        self.db.upsert(sightings, [{"image_id": i, "detector": detector, "people": seen} for i, seen in found.items()])

    def sightings(self, detector: str, ids: Sequence[int]) -> dict[int, str]:
        """As JSON text."""
        query = sa.select(sightings.c.image_id, sa.cast(sightings.c.people, sa.Text))
        return self._by_image(query.where(sightings.c.detector == detector), ids)

    def save_detections(self, detector: str, found: Mapping[int, list[str]]) -> None:
        self.db.upsert(
            detections, [{"image_id": i, "detector": detector, "objects": names} for i, names in found.items()]
        )

    def detections(self, run_id: int, detector: str) -> dict[int, list[str]]:
        rows = self.db.rows(self._of_run(detections, run_id).where(detections.c.detector == detector))
        return {row.image_id: row.objects for row in rows}

    def _by_image(self, query: sa.Select[Any, Any], ids: Sequence[int]) -> dict[int, Any]:
        """A query for an image's id and one value, for these images."""
        chunks = (
            query.where(query.selected_columns[0].in_(ids[i : i + _IDS_AT_ONCE]))
            for i in range(0, len(ids), _IDS_AT_ONCE)
        )
        return {image: value for chunk in chunks for image, value in self.db.tuples(chunk)}

    @staticmethod
    def _of_run(table: sa.Table, run_id: int) -> sa.Select[Any]:
        """In the run's order. Left to itself, SQLite would take the blind sample's, which is over twice as slow."""
        query = sa.select(table).join(images, images.c.id == table.c.image_id)
        return query.where(images.c.run_id == run_id).order_by(images.c.position)


def in_study(table: sa.Table, study_id: int) -> sa.ColumnElement[bool]:
    """The condition that a row of labels is of one study's images."""
    return sa.exists().where(images.c.id == table.c.image_id, images.c.run_id == runs.c.id, runs.c.study_id == study_id)
