"""Corrections that reach across a study: renaming a group, and removing a group, an attribute or a machine's labels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from pydantic_core import to_jsonable_python

from evenhand.storage.database import Database
from evenhand.storage.records import RunRecord, Setup
from evenhand.storage.runs import Runs
from evenhand.storage.studies import SetupChange, Studies
from evenhand.storage.tables import human_labels, images, machine_labels, runs, subjects

# Gives a run's new `settings` and `state`, or None to leave the run and its labels as they are.
RunChange = Callable[[RunRecord], Mapping[str, Any] | None]


@dataclass
class Corrections:
    """Each is one transaction, which reads the setup and the runs that it changes, so no other edit is lost."""

    db: Database
    studies: Studies
    runs: Runs

    def rename_group(
        self, study_id: int, attribute: str, old: str, new: str, setup: SetupChange, run: RunChange
    ) -> None:
        """Change a study's setup and runs, and rename a group in those runs' labels and in what they asked for."""
        with self.db.writing() as connection:
            run_ids = self._change(connection, study_id, setup, run)
            for table in (human_labels, machine_labels):
                connection.execute(sa.update(table).where(_labels(table, run_ids, attribute, old)).values(value=new))
            _rename_in_probabilities(connection, run_ids, attribute, old, new)
            _rename_in_requests(connection, run_ids, attribute, old, new)

    def remove(self, study_id: int, attribute: str, group: str | None, setup: SetupChange, run: RunChange) -> None:
        """Change a study's setup and runs, and remove those runs' labels of one group, or with None of all."""
        with self.db.writing() as connection:
            run_ids = self._change(connection, study_id, setup, run)
            for table in (human_labels, machine_labels):
                connection.execute(sa.delete(table).where(_labels(table, run_ids, attribute, group)))

    def count_labels(self, run_ids: Sequence[int], attribute: str, group: str | None) -> tuple[int, int]:
        """How many human and machine labels `remove` would take from these runs."""
        human, machine = (
            self.db.rows(sa.select(sa.func.count()).select_from(table).where(_labels(table, run_ids, attribute, group)))
            for table in (human_labels, machine_labels)
        )
        return human[0][0], machine[0][0]

    def count_by_machine(self, labellers: Mapping[int, str]) -> int:
        """How many labels `remove_machine` would take."""
        return self.db.rows(sa.select(sa.func.count()).select_from(machine_labels).where(_given_by(labellers)))[0][0]

    def remove_machine(self, study_id: int, labellers: Mapping[int, str], short_name: str) -> None:
        """Remove the labels of one labeller, whose id is given for each run that it labelled."""

        def in_setup(setup: Setup) -> dict[str, Any]:
            return {"labels_from": None} if setup.labels_from in (short_name, *labellers.values()) else {}

        def in_run(run: RunRecord) -> dict[str, Any] | None:
            left = {id: done for id, done in run.state.labellings.items() if id != labellers.get(run.id)}
            return {"state": run.state.model_copy(update={"labellings": left})} if run.id in labellers else None

        with self.db.writing() as connection:
            self._change(connection, study_id, in_setup, in_run)
            connection.execute(sa.delete(machine_labels).where(_given_by(labellers)))

    def _change(self, connection: sa.Connection, study_id: int, setup: SetupChange, change: RunChange) -> list[int]:
        """Returns the ids of the runs that were changed."""
        self.studies.change_setup_within(connection, study_id, setup)
        changed = {
            run.id: values for run in self.runs.locked(connection, study_id) if (values := change(run)) is not None
        }
        for run_id, values in changed.items():
            this = sa.update(runs).where(runs.c.id == run_id)
            connection.execute(this.values(version=runs.c.version + 1, **to_jsonable_python(values)))
        return list(changed)


def _rename_in_requests(connection: sa.Connection, run_ids: Sequence[int], attribute: str, old: str, new: str) -> None:
    def renamed(groups: dict[str, str]) -> dict[str, str]:
        return groups | {attribute: new} if groups.get(attribute) == old else groups

    stored = sa.select(*images.c["id", "asked", "others"]).where(images.c.run_id.in_(run_ids))
    changed = [
        {"image": image, "asked": renamed(asked), "others": list(map(renamed, others))}
        for image, asked, others in connection.execute(stored)
        if any(groups.get(attribute) == old for groups in (asked, *others))
    ]
    if changed:
        connection.execute(sa.update(images).where(images.c.id == sa.bindparam("image")), changed)


def _given_by(labellers: Mapping[int, str]) -> sa.ColumnElement[bool]:
    def of_runs(labeller: str) -> sa.Select:
        return sa.select(subjects.c.id).where(
            subjects.c.run_id.in_([i for i, own in labellers.items() if own == labeller])
        )

    c = machine_labels.c
    return sa.or_(*((c.labeller == each) & c.subject_id.in_(of_runs(each)) for each in set(labellers.values())))


def _rename_in_probabilities(
    connection: sa.Connection, run_ids: Sequence[int], attribute: str, old: str, new: str
) -> None:
    c = machine_labels.c
    stored = sa.select(c.subject_id, c.labeller, c.probabilities).where(_labels(machine_labels, run_ids, attribute))
    renamed = [
        {"subject": subject, "by": labeller, "probabilities": {new if g == old else g: p for g, p in scores.items()}}
        for subject, labeller, scores in connection.execute(stored)
        if old in scores
    ]
    if renamed:
        one = c.subject_id == sa.bindparam("subject"), c.labeller == sa.bindparam("by"), c.attribute == attribute
        connection.execute(sa.update(machine_labels).where(*one), renamed)


def _labels(
    table: sa.Table, run_ids: Sequence[int], attribute: str, value: str | None = None
) -> sa.ColumnElement[bool]:
    of_runs = table.c.subject_id.in_(sa.select(subjects.c.id).where(subjects.c.run_id.in_(run_ids)))
    return of_runs & (table.c.attribute == attribute) & (sa.true() if value is None else table.c.value == value)
