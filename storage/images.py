"""Image rows. A row is written when its image is planned, and gets its file and its main subject when it is stored."""

import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import sqlalchemy as sa

from evenhand.storage.database import Database
from evenhand.storage.runs import mark_changed
from evenhand.storage.tables import images, run_prompts, runs, subjects

STORED = images.c.file.is_not(None)


class ImageRow(NamedTuple):
    """One image of a run. `file` is empty until it is drawn. storage/tables.py explains the other fields."""

    id: int
    run_id: int
    position: int
    name: str
    sent: str
    seed: int | None
    asked: dict[str, str]
    others: list[dict[str, str]]
    steering: dict[str, Any]
    file: str
    digest: str | None
    blocked: bool
    refusal: str | None
    revised: str | None
    origin: str | None
    searched_by: str | None
    prompt: str


@dataclass(frozen=True)
class NewImage:
    """An image to add to a run: one that is planned, or one that was made elsewhere and has its `file`."""

    position: int
    name: str
    prompt: str
    sent: str
    seed: int | None = None
    asked: dict[str, str] = field(default_factory=dict)
    others: list[dict[str, str]] = field(default_factory=list)
    steering: dict[str, Any] = field(default_factory=dict)
    file: str | None = None
    digest: str | None = None
    blocked: bool = False
    refusal: str | None = None
    origin: str | None = None
    time: float | None = None
    arrival: int = 0


class DrawnImage(NamedTuple):
    """What became of the planned image with the id `image`."""

    image: int
    file: str
    blocked: bool
    refusal: str | None
    revised: str | None


IMAGE_COLUMNS = (*images.c[ImageRow._fields[:-1]], run_prompts.c.text)
_IMAGES = sa.select(*IMAGE_COLUMNS).join(run_prompts)
_BY_ID = sa.update(images).where(images.c.id == sa.bindparam("image"))


@dataclass
class ImageRows:
    db: Database

    def prompt_ids(self, run_id: int) -> dict[str, int]:
        """The id of each of a run's prompts, by its text."""
        return dict(self.db.tuples(sa.select(run_prompts.c.text, run_prompts.c.id).filter_by(run_id=run_id)))

    def add(self, run_id: int, new: Sequence[NewImage], prompt_ids: Mapping[str, int] | None = None) -> None:
        """Add images of prompts that the run has. A position that is taken keeps its row, so nothing is added twice.

        Whoever adds many small batches passes `prompt_ids`, since a run may have as many prompts as images.
        """
        if not new:
            return
        prompt_ids = prompt_ids or self.prompt_ids(run_id)
        with self.db.writing() as connection:
            mark_changed(connection, run_id)
            rows = [vars(image) | {"run_id": run_id, "prompt_id": prompt_ids[image.prompt]} for image in new]
            connection.execute(self.db.insert(images).on_conflict_do_nothing(), rows)
            if stored := [image.position for image in new if image.file]:
                among = (images.c.run_id == run_id) & images.c.position.between(min(stored), max(stored))
                self._add_main_subjects(connection, run_id, connection.scalars(_stored_ids(among)).all())

    def fill(self, run_id: int, drawn: Sequence[DrawnImage], seconds: float) -> None:
        """Record that planned images have been drawn, and how long that took."""
        with self.db.writing() as connection:
            mark_changed(connection, run_id)
            connection.execute(sa.update(runs).where(runs.c.id == run_id).values(seconds=runs.c.seconds + seconds))
            connection.execute(_BY_ID, [image._asdict() for image in drawn])
            self._add_main_subjects(connection, run_id, [image.image for image in drawn])

    def _add_main_subjects(self, connection: sa.Connection, run_id: int, image_ids: Sequence[int]) -> None:
        lots, shared = random.SystemRandom(), {"run_id": run_id, "place": 0, "origin": "main", "box": None}
        rows = [shared | {"image_id": image, "lot": lots.random()} for image in image_ids]
        connection.execute(self.db.insert(subjects).on_conflict_do_nothing(), rows)

    def counts(self, run_id: int) -> tuple[int, int]:
        """How many images are stored, and how many are stored or planned."""
        count = sa.select(sa.func.count()).where(images.c.run_id == run_id)
        [(waiting, total)] = self.db.rows(sa.select(count.where(~STORED).scalar_subquery(), count.scalar_subquery()))
        return total - waiting, total

    def any_rewritten(self, run_id: int) -> bool:
        """Whether any of a run's images was drawn from other words than its prompt's."""
        return bool(
            self.db.rows(_IMAGES.where(images.c.run_id == run_id, images.c.sent != run_prompts.c.text).limit(1))
        )

    def last_seeds(self, run_id: int) -> dict[str, int]:
        """By the text of each of a generated run's prompts, the seed of its latest image, stored or planned."""
        query = sa.select(run_prompts.c.text, sa.func.max(images.c.seed)).select_from(images).join(run_prompts)
        return dict(self.db.tuples(query.where(images.c.run_id == run_id).group_by(run_prompts.c.text)))

    def claim(self, run_id: int, after: int, size: int, worker: str, others: Collection[str]) -> list[ImageRow]:
        """Take the first planned images past a position that none of the other living workers has taken."""
        free = (images.c.position > after) & (images.c.worker.is_(None) | images.c.worker.not_in(others))
        with self.db.writing() as connection:
            connection.execute(sa.select(runs.c.id).where(runs.c.id == run_id).with_for_update(key_share=True))
            query = _IMAGES.where(images.c.run_id == run_id, ~STORED, free).order_by(images.c.position).limit(size)
            rows = list(map(ImageRow._make, connection.execute(query)))
            connection.execute(sa.update(images).where(images.c.id.in_([row.id for row in rows])).values(worker=worker))
            return rows

    def release(self, run_id: int, worker: str) -> None:
        self.db.execute(
            sa.update(images).where(images.c.run_id == run_id, ~STORED, images.c.worker == worker).values(worker=None)
        )

    def rename(self, image: ImageRow, name: str) -> None:
        self._change(image.run_id, [{"image": image.id, "name": name}])

    def set_files(self, run_id: int, files: Mapping[int, tuple[str, str]]) -> None:
        """Record the file and the digest of some images, given by id."""
        self._change(run_id, [{"image": id, "file": file, "digest": digest} for id, (file, digest) in files.items()])

    def set_prompts(self, run_id: int, prompts: Mapping[int, str]) -> None:
        """Move some images, given by id, to other prompts that the run has. Their labels stay with them."""
        ids = self.prompt_ids(run_id)
        self._change(run_id, [{"image": id, "prompt_id": ids[text], "sent": text} for id, text in prompts.items()])

    def _change(self, run_id: int, changes: Sequence[Mapping[str, Any]]) -> None:
        if changes:
            with self.db.writing() as connection:
                connection.execute(_BY_ID, changes)
                _drop_unused_prompts(connection, run_id)
                mark_changed(connection, run_id)

    def delete(self, image: ImageRow) -> bool:
        """Delete an image's row with its subjects and their labels. Returns whether it was still there."""
        with self.db.writing() as connection:
            deleted = connection.execute(sa.delete(images).where(images.c.id == image.id)).rowcount
            _drop_unused_prompts(connection, image.run_id)
            mark_changed(connection, image.run_id)
            return bool(deleted)

    def next_position(self, run_id: int) -> int:
        last = self.db.rows(sa.select(sa.func.max(images.c.position)).where(images.c.run_id == run_id))[0][0]
        return 0 if last is None else last + 1

    def of_run(self, run_id: int, first: int = 0) -> list[ImageRow]:
        """A run's stored images in order, from the position `first`."""
        query = _IMAGES.where(images.c.run_id == run_id, STORED, images.c.position >= first).order_by(images.c.position)
        return list(map(ImageRow._make, self.db.rows(query)))


def _stored_ids(among: sa.ColumnElement[bool]) -> sa.Select:
    return sa.select(images.c.id).where(among, STORED).order_by(images.c.position)


def _drop_unused_prompts(connection: sa.Connection, run_id: int) -> None:
    """Only in a complete run, since any other may yet draw their images."""
    complete = sa.select(runs.c.id).where(runs.c.id == run_id, runs.c.complete)
    unused = ~sa.exists().where(images.c.prompt_id == run_prompts.c.id)
    connection.execute(sa.delete(run_prompts).where(run_prompts.c.run_id.in_(complete), unused))
