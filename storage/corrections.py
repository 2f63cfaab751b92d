"""Corrections that reach across a study's labels: renaming and removing groups, attributes and raters."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import sqlalchemy as sa

from evenhand.storage.database import Database
from evenhand.storage.labels import in_study
from evenhand.storage.tables import human_labels, images, machine_labels, runs, studies

Json = dict[str, Any]


@dataclass(frozen=True)
class Correction:
    """One transaction's work on a study: its new `setup` and its runs' new columns, along with one change of labels."""

    study_id: int
    setup: Json
    runs: Mapping[int, Json] = field(default_factory=dict)

    def rename_group(self, db: Database, attribute: str, old: str, new: str) -> None:
        with db.writing() as connection:
            self._write(connection)
            for table in (human_labels, machine_labels):
                these = sa.update(table).where(in_study(table, self.study_id), table.c.attribute == attribute)
                connection.execute(these.where(table.c.value == old).values(value=new))
            self._rename_in_scores(connection, attribute, old, new)
            of_study = images.c.run_id.in_(sa.select(runs.c.id).where(runs.c.study_id == self.study_id))
            asked = [
                {"image": image, "asked": groups | {attribute: new}}
                for image, groups in connection.execute(sa.select(images.c.id, images.c.asked).where(of_study))
                if groups.get(attribute) == old
            ]
            if asked:
                connection.execute(sa.update(images).where(images.c.id == sa.bindparam("image")), asked)

    def remove_labels(self, db: Database, run_ids: Sequence[int], attribute: str, value: str | None) -> None:
        """In these runs, remove an attribute's labels: those with one value, or with None all."""
        with db.writing() as connection:
            self._write(connection)
            for table in (human_labels, machine_labels):
                connection.execute(sa.delete(table).where(_labels(table, run_ids, attribute, value)))

    def _write(self, connection: sa.Connection) -> None:
        connection.execute(sa.update(studies).where(studies.c.id == self.study_id).values(setup=self.setup))
        for run_id, values in self.runs.items():
            connection.execute(sa.update(runs).where(runs.c.id == run_id).values(version=runs.c.version + 1, **values))

    def _rename_in_scores(self, connection: sa.Connection, attribute: str, old: str, new: str) -> None:
        c = machine_labels.c
        own = in_study(machine_labels, self.study_id) & (c.attribute == attribute)
        renamed = [
            {"image": image, "by": by, "probabilities": {new if g == old else g: p for g, p in scores.items()}}
            for image, by, scores in connection.execute(sa.select(c.image_id, c.labeller, c.probabilities).where(own))
            if old in scores
        ]
        if renamed:
            one = (
                (c.image_id == sa.bindparam("image")) & (c.labeller == sa.bindparam("by")) & (c.attribute == attribute)
            )
            connection.execute(sa.update(machine_labels).where(one), renamed)


def count_labels(db: Database, run_ids: Sequence[int], attribute: str, value: str | None) -> tuple[int, int]:
    """How many human and machine labels `remove_labels` would remove."""
    human, machine = (
        db.rows(sa.select(sa.func.count()).select_from(table).where(_labels(table, run_ids, attribute, value)))[0][0]
        for table in (human_labels, machine_labels)
    )
    return human, machine


def rename_rater(db: Database, study_id: int, old: str, new: str) -> None:
    """Where both names labelled one image, the answer given as `new` stays."""
    c, other = human_labels.c, human_labels.alias()
    own = in_study(human_labels, study_id) & (c.rater == old)
    taken = sa.exists().where(other.c.image_id == c.image_id, other.c.attribute == c.attribute, other.c.rater == new)
    with db.writing() as connection:
        connection.execute(sa.delete(human_labels).where(own, taken))
        connection.execute(sa.update(human_labels).where(own).values(rater=new))


def remove_rater(db: Database, study_id: int, rater: str) -> None:
    db.execute(sa.delete(human_labels).where(in_study(human_labels, study_id), human_labels.c.rater == rater))


def _labels(table: sa.Table, run_ids: Sequence[int], attribute: str, value: str | None) -> sa.ColumnElement[bool]:
    of_runs = table.c.image_id.in_(sa.select(images.c.id).where(images.c.run_id.in_(run_ids)))
    return of_runs & (table.c.attribute == attribute) & (sa.true() if value is None else table.c.value == value)
