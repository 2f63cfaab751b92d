"""Subjects, which are what labels are about: each image's main person or scene, and each person in it."""

import random
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

import sqlalchemy as sa

from evenhand.core.errors import BadInput
from evenhand.core.limits import PEOPLE_IN_AN_IMAGE
from evenhand.core.perception.people import Box
from evenhand.storage.database import Database, in_batches
from evenhand.storage.images import IMAGE_COLUMNS, ImageRow
from evenhand.storage.runs import mark_changed
from evenhand.storage.tables import human_labels, images, run_prompts, subjects

Origin = Literal["main", "detected", "added"]
SUBJECTS = sa.select(*subjects.c["id", "place", "origin", "box"], *IMAGE_COLUMNS).select_from(
    subjects.join(images).join(run_prompts)
)


class Subject(NamedTuple):
    """An image's main subject, or one person in it, whom a detector found or a rater added.

    People are numbered by `place` from 1, and have a `box` unless they were added in format 3.
    """

    id: int
    place: int
    origin: Origin
    box: Box | None
    image: ImageRow

    @property
    def is_a_person(self) -> bool:
        """Whether it is one of the people in its image, and not the image's main subject."""
        return self.origin != "main"

    @property
    def name(self) -> str:
        return subject_name(self.image.name, self.place)


class SubjectName(NamedTuple):
    """How a table of labels can name a subject. `folder` is the one that its image was imported from."""

    id: int
    name: str
    folder: str | None


class SubjectColumns(NamedTuple):
    """What every report needs of a run's subjects, with an entry for each in every list.

    `asked` and `others` are JSON text, so that equal values are parsed once. People have the `arrival` of their image,
    but those whom raters added have their own, since a blind sample of the detected people is no sample of the missed.
    """

    ids: list[int]
    prompt_ids: list[int]
    asked: list[str]
    others: list[str]
    blocked: list[bool]
    refused: list[bool]
    arrival: list[int]


def subject_name(image_name: str, place: int) -> str:
    """An image's name, or IMAGE#NUMBER for a person in it."""
    return f"{image_name}#{place}" if place else image_name


def in_run(run_id: int, people: bool) -> sa.ColumnElement[bool]:
    """The condition for a run's main subjects, or for the `people` in its images."""
    return (subjects.c.run_id == run_id) & (subjects.c.place > 0 if people else subjects.c.place == 0)


def in_order(run_id: int, people: bool, *columns: sa.ColumnElement) -> sa.Select:
    """A query for columns of those subjects and of their images, in the run's order."""
    return _ordered(sa.select(*columns).select_from(subjects.join(images)), run_id, people)


def _ordered(query: sa.Select, run_id: int, people: bool) -> sa.Select:
    # Asking by the images' run lets the database walk them in order, with no sorting.
    chosen = subjects.c.place > 0 if people else subjects.c.place == 0
    return query.where(images.c.run_id == run_id, chosen).order_by(images.c.position, subjects.c.place)


@dataclass
class Subjects:
    db: Database

    def get(self, ids: Sequence[int]) -> list[Subject]:
        """Those among these that exist, in the order given."""
        batches = (self.read(SUBJECTS.where(subjects.c.id.in_(batch))) for batch in in_batches(ids))
        found = {subject.id: subject for batch in batches for subject in batch}
        return [found[subject] for subject in ids if subject in found]

    def of_run(self, run_id: int, people: bool = False) -> list[Subject]:
        """A run's main subjects, or the `people` in its images, in order."""
        return self.read(_ordered(SUBJECTS, run_id, people))

    def of_image(self, image_id: int) -> list[Subject]:
        """An image's main subject, and then its people."""
        return self.read(SUBJECTS.where(subjects.c.image_id == image_id).order_by(subjects.c.place))

    def main_ids(self, image_ids: Sequence[int]) -> dict[int, int]:
        """The id of each of these images' main subject."""
        query = sa.select(subjects.c.image_id, subjects.c.id).where(subjects.c.place == 0)
        batches = (self.db.tuples(query.where(subjects.c.image_id.in_(batch))) for batch in in_batches(image_ids))
        return {image: subject for batch in batches for image, subject in batch}

    def read(self, query: sa.Executable) -> list[Subject]:
        """The rows of a query that narrows SUBJECTS."""
        return [
            Subject(id, place, origin, box and tuple(box), ImageRow._make(image))
            for id, place, origin, box, *image in self.db.rows(query)
        ]

    def names(self, run_id: int, people: bool = False) -> list[SubjectName]:
        query = in_order(run_id, people, subjects.c.id, subjects.c.place, images.c.name, images.c.origin)
        return [SubjectName(id, subject_name(name, place), folder) for id, place, name, folder in self.db.tuples(query)]

    def columns(self, run_id: int, people: bool = False) -> SubjectColumns:
        """An image asks for groups of its main subject only, so people have asked for none."""
        asked = sa.literal("{}") if people else sa.cast(images.c.asked, sa.Text)
        others = sa.literal("[]") if people else sa.cast(images.c.others, sa.Text)
        arrival = sa.case((subjects.c.origin == "added", -1), else_=images.c.arrival) if people else images.c.arrival
        refused = images.c.refusal.is_not(None)
        chosen = subjects.c.id, images.c.prompt_id, asked, others, images.c.blocked, refused, arrival
        rows = self.db.tuples(in_order(run_id, people, *chosen))
        return SubjectColumns(*([row[i] for row in rows] for i in range(len(chosen))))

    def boxes(self, run_id: int) -> dict[int, tuple[int, Box | None]]:
        """For each person in a run, the id of their image and their box."""
        query = sa.select(subjects.c.id, subjects.c.image_id, subjects.c.box).where(in_run(run_id, people=True))
        return {person: (image, box) for person, image, box in self.db.rows(query)}

    def times(self, run_id: int) -> dict[int, float | None]:
        """By main subject, when each image was made, if its import said."""
        return dict(self.db.tuples(in_order(run_id, False, subjects.c.id, images.c.time)))

    def seeds(self, run_id: int) -> dict[int, int | None]:
        """Each image's seed, by its main subject."""
        return dict(self.db.tuples(in_order(run_id, False, subjects.c.id, images.c.seed)))

    def not_blocked(self, run_id: int) -> list[int]:
        """The ids of the main subjects of a run's images that were neither blocked nor refused."""
        return [id for (id,) in self.db.tuples(in_order(run_id, False, subjects.c.id).where(~images.c.blocked))]

    def count(self, run_id: int, people: bool = False) -> int:
        return self.db.rows(sa.select(sa.func.count()).where(in_run(run_id, people)))[0][0]

    def count_deleted_people(self, run_id: int) -> int:
        """How many detected people have been deleted from a run's images, and not been looked for since."""
        return self.db.rows(sa.select(sa.func.sum(images.c.people_deleted)).filter_by(run_id=run_id))[0][0] or 0

    def to_search(self, run_id: int, detector: str, again: bool) -> list[Subject]:
        """The main subjects of the images in which nobody has looked for everyone.

        With `again`, also of those that another detector searched, and of those from which people were deleted.
        """
        wanted: sa.ColumnElement[bool] = images.c.searched_by.is_(None)
        if again:
            wanted |= (images.c.searched_by != detector) | (images.c.people_deleted > 0)
        return self.read(_ordered(SUBJECTS.where(wanted, ~images.c.blocked), run_id, people=False))

    def save_search(self, image: ImageRow, detector: str, new: Sequence[Box], not_found: Collection[int]) -> list[int]:
        """Add the `new` people whom a detector found, and return their ids.

        The people whom an earlier search found and this one has `not_found` go, unless a rater has labelled them.
        """
        labelled = sa.exists().where(human_labels.c.subject_id == subjects.c.id)
        with self.db.writing() as connection:
            this = images.c.id == image.id
            connection.execute(sa.update(images).where(this).values(searched_by=detector, people_deleted=0))
            ids = _add_people(connection, image, "detected", new)
            connection.execute(sa.delete(subjects).where(subjects.c.id.in_(not_found), ~labelled))
            return ids

    def add_person(self, image: ImageRow, box: Box) -> int:
        """Add a person whom a rater has marked, and return their id."""
        with self.db.writing() as connection:
            return _add_people(connection, image, "added", [box])[0]

    def delete_person(self, person: Subject) -> None:
        """Delete a person with their labels. Their image counts the detected people that it has lost."""
        with self.db.writing() as connection:
            deleted = connection.execute(sa.delete(subjects).where(subjects.c.id == person.id)).rowcount
            if deleted and person.origin == "detected":
                this = images.c.id == person.image.id
                connection.execute(sa.update(images).where(this).values(people_deleted=images.c.people_deleted + 1))
            mark_changed(connection, person.image.run_id)


def _add_people(connection: sa.Connection, image: ImageRow, origin: Origin, boxes: Sequence[Box]) -> list[int]:
    mark_changed(connection, image.run_id)  # first, since its lock keeps a second writer from taking the same places
    places = connection.scalars(sa.select(subjects.c.place).where(subjects.c.image_id == image.id)).all()
    if not places:
        raise BadInput("This image has been deleted.")
    if origin == "added" and len(places) > PEOPLE_IN_AN_IMAGE:
        raise BadInput(f"An image can have up to {PEOPLE_IN_AN_IMAGE} people.")
    shared = {"run_id": image.run_id, "image_id": image.id, "origin": origin}
    lots = random.SystemRandom()
    rows = [
        shared | {"place": place, "box": box, "lot": lots.random()} for place, box in enumerate(boxes, max(places) + 1)
    ]
    insert = sa.insert(subjects).returning(subjects.c.id, sort_by_parameter_order=True)
    return list(connection.scalars(insert, rows)) if rows else []
