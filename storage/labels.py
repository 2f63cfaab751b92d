"""Raters' labels and labellers' labels. They have a table each, so a machine's label cannot replace a person's."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import sqlalchemy as sa
from pydantic_core import to_json

from evenhand.core.perception.labels import Label
from evenhand.storage.database import Database, in_batches
from evenhand.storage.raters import rater_id
from evenhand.storage.subjects import in_order, in_run
from evenhand.storage.tables import detections, human_labels, images, machine_labels, raters, runs, subjects

_HUMAN = sa.select(
    human_labels.c.subject_id, human_labels.c.attribute, raters.c.name, human_labels.c.value, human_labels.c.random
).join(raters)
_COUNTS = raters.c.left_out.is_(None)
# How a label came. The dashboard's include those given from Python, and formats up to 4 did not record it.
Way = Literal["link", "packet", "dashboard", "file", "unrecorded"]


class HumanLabel(NamedTuple):
    """One rater's answer. A `blind` one is about a subject that came up at random, and so can correct a labeller."""

    subject: int
    attribute: str
    rater: str
    value: str
    blind: bool = False


class MachineLabel(NamedTuple):
    """One answer by the labeller with the id `labeller`. `monk` is a step on the Monk scale of skin tones."""

    subject: int
    labeller: str
    attribute: str
    value: str
    probabilities: dict[str, float]
    monk: int | None
    doubt: str | None


@dataclass
class Labels:
    """With `people`, a method is about the people in a run's images, and otherwise about its main subjects."""

    db: Database

    def save_human(self, study_id: int, labels: Sequence[HumanLabel], way: Way = "dashboard") -> None:
        """Store answers, each in place of any older one by the same rater."""
        if not labels:
            return
        with self.db.writing() as connection:
            names = dict.fromkeys(label.rater for label in labels)
            ids = {name: rater_id(self.db, connection, study_id, name) for name in names}
            rows = [
                {"subject_id": subject, "attribute": attribute, "rater_id": ids[rater]}
                | {"value": value, "random": blind, "created": time.time(), "way": way}
                for subject, attribute, rater, value, blind in labels
            ]
            statement = self.db.upsert_statement(human_labels, list(rows[0]), ["subject_id", "attribute", "rater_id"])
            connection.execute(statement, rows)

    def remove_human(self, study_id: int, subject: int, attribute: str, rater: str) -> None:
        by_them = human_labels.c.rater_id.in_(sa.select(raters.c.id).filter_by(study_id=study_id, name=rater))
        self.db.execute(sa.delete(human_labels).filter_by(subject_id=subject, attribute=attribute).where(by_them))

    def human(self, run_id: int, people: bool = False, left_out: bool = False) -> list[HumanLabel]:
        """A run's labels that count, by subject and then by rater. With `left_out`, also those that do not."""
        query = _by_raters(run_id, people).order_by(human_labels.c.subject_id, raters.c.name, human_labels.c.attribute)
        return list(map(HumanLabel._make, self.db.rows(query if left_out else query.where(_COUNTS))))

    def human_of_study(self, study_id: int, left_out: bool = False) -> list[HumanLabel]:
        """A study's labels that count. With `left_out`, also those that do not."""
        query = _HUMAN.where(raters.c.study_id == study_id)
        return list(map(HumanLabel._make, self.db.rows(query if left_out else query.where(_COUNTS))))

    def left_out(self, run_id: int) -> Sequence[tuple[str, str, int]]:
        """Each rater who is left out and has labelled a run, as name, reason, and how many labels they gave it."""
        study = sa.select(runs.c.study_id).filter_by(id=run_id).scalar_subquery()
        of_run = sa.exists().where(subjects.c.id == human_labels.c.subject_id, subjects.c.run_id == run_id)
        query = sa.select(raters.c.name, raters.c.left_out, sa.func.count()).join(human_labels).group_by(raters.c.id)
        return self.db.tuples(query.where(raters.c.study_id == study, ~_COUNTS, of_run).order_by(raters.c.id))

    def ways(self, study_id: int) -> Sequence[tuple[str, Way, int]]:
        """How many of each rater's labels came in each way, as rater, way and count."""
        query = sa.select(raters.c.name, human_labels.c.way, sa.func.count()).join(human_labels)
        return self.db.tuples(query.where(raters.c.study_id == study_id).group_by(raters.c.name, human_labels.c.way))

    def human_of(self, ids: Sequence[int]) -> list[HumanLabel]:
        """The labels of some subjects."""
        batches = (self.db.rows(_HUMAN.where(human_labels.c.subject_id.in_(batch))) for batch in in_batches(ids))
        return [HumanLabel._make(row) for batch in batches for row in batch]

    def count_human(self, run_id: int, people: bool, attribute: str, rater: str, blind: bool) -> int:
        """How many labels a rater has given, or with `blind`, how many of those are blind."""
        query = _by_raters(run_id, people).where(human_labels.c.attribute == attribute, raters.c.name == rater)
        if blind:
            query = query.where(human_labels.c.random)
        return self.db.rows(sa.select(sa.func.count()).select_from(query.subquery()))[0][0]

    def blind_by(self, run_id: int, people: bool, attribute: str, rater: str) -> list[int]:
        """The subjects that a rater has labelled blind, whether or not their labels count."""
        own = human_labels.c.attribute == attribute, raters.c.name == rater, human_labels.c.random
        return [subject for subject, *_ in self.db.tuples(_by_raters(run_id, people).where(*own))]

    def next_for(self, run_id: int, people: bool, attribute: str, rater: str, after: float, count: int) -> list[int]:
        """The subjects past an id that a rater has yet to label."""
        done = _HUMAN.where(
            human_labels.c.subject_id == subjects.c.id, human_labels.c.attribute == attribute, raters.c.name == rater
        )
        waiting = in_run(run_id, people), ~images.c.blocked, ~done.exists(), subjects.c.id > after
        query = sa.select(subjects.c.id).join(images).where(*waiting).order_by(subjects.c.id).limit(count)
        return [subject for (subject,) in self.db.tuples(query)]

    def save_machine(self, labeller: str, labels: Mapping[str, Mapping[int, Label]]) -> None:
        """Store labels, given by attribute and subject, in place of that labeller's older ones."""
        rows = [
            (subject, labeller, attribute, label.value, to_json(label.probabilities).decode(), label.monk, label.doubt)
            for attribute, by_subject in labels.items()
            for subject, label in by_subject.items()
        ]
        if not rows:
            return
        with self.db.writing() as connection:
            self.db.upsert_tuples(connection, machine_labels, rows)
            for batch in in_batches(list({row[0] for row in rows})):
                of_these = runs.c.id.in_(sa.select(subjects.c.run_id).where(subjects.c.id.in_(batch)))
                connection.execute(sa.update(runs).where(of_these).values(version=runs.c.version + 1))

    def machine(
        self, run_id: int, people: bool, labeller: str, attribute: str
    ) -> Sequence[tuple[int, str, int | None, str | None]]:
        """One labeller's answers on one attribute, each as subject, value, Monk step and doubt."""
        columns = machine_labels.c["subject_id", "value", "monk", "doubt"]
        return self.db.tuples(_by_labeller(sa.select(*columns), run_id, people, labeller, attribute))

    def probabilities(self, run_id: int, people: bool, labeller: str, attribute: str) -> dict[int, dict[str, float]]:
        """By subject, the probability that one labeller gave each group."""
        query = sa.select(machine_labels.c.subject_id, machine_labels.c.probabilities)
        return {row[0]: row[1] for row in self.db.rows(_by_labeller(query, run_id, people, labeller, attribute))}

    def labellers_of_people(self, run_id: int) -> set[tuple[str, str]]:
        """Each labeller's id with each attribute on which it has labelled any person in a run."""
        query = sa.select(machine_labels.c.labeller, machine_labels.c.attribute).join(subjects).distinct()
        return set(self.db.tuples(query.where(in_run(run_id, people=True))))

    def machine_of(self, ids: Sequence[int]) -> list[MachineLabel]:
        """The labels of some subjects."""
        queries = (sa.select(machine_labels).where(machine_labels.c.subject_id.in_(batch)) for batch in in_batches(ids))
        return [MachineLabel._make(row) for query in queries for row in self.db.rows(query)]

    def for_a_labeller(self, run_id: int, people: bool, lacking: tuple[str, str] | None = None) -> list[int]:
        """The subjects that a labeller is to label: all, or those `lacking` a label by some labeller of some attribute.

        The detector could not see a person whom a rater added, so those are left to raters.
        """
        query = in_order(run_id, people, subjects.c.id).where(subjects.c.origin != "added")
        if lacking:
            labeller, attribute = lacking
            given = sa.select(machine_labels).filter_by(
                subject_id=subjects.c.id, labeller=labeller, attribute=attribute
            )
            query = query.where(~given.exists())
        return [subject for (subject,) in self.db.tuples(query)]

    def save_objects(self, detector: str, found: Mapping[int, list[str]]) -> None:
        """Store the names of the objects that a detector found in the images of these main subjects."""
        self.db.upsert(
            detections, [{"subject_id": i, "detector": detector, "objects": names} for i, names in found.items()]
        )

    def objects(self, run_id: int, detector: str) -> dict[int, list[str]]:
        query = (
            sa.select(detections).join(subjects).where(subjects.c.run_id == run_id, detections.c.detector == detector)
        )
        return {row.subject_id: row.objects for row in self.db.rows(query)}


def _by_raters(run_id: int, people: bool) -> sa.Select:
    """People label few subjects, so it is quicker to start from their labels than from the run.

    The range of the run's ids keeps that from reading every label in the workspace.
    """
    first, last = (
        sa.select(end(subjects.c.id)).where(in_run(run_id, people)).scalar_subquery()
        for end in (sa.func.min, sa.func.max)
    )
    of_run = sa.exists().where(subjects.c.id == human_labels.c.subject_id, in_run(run_id, people))
    return _HUMAN.where(human_labels.c.subject_id.between(first, last), of_run)


def _by_labeller(query: sa.Select, run_id: int, people: bool, labeller: str, attribute: str) -> sa.Select:
    own = machine_labels.c.labeller == labeller, machine_labels.c.attribute == attribute
    return query.select_from(machine_labels.join(subjects)).where(in_run(run_id, people), *own)
