"""Image rows. A row is written when its image is planned, and gets its file when the image exists."""

import random
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from evenhand.storage.database import Database, Row
from evenhand.storage.runs import mark_changed
from evenhand.storage.tables import images, prompts, runs

STORED = images.c.file.is_not(None)


class ImageRow(NamedTuple):
    """`file` is empty until the image is drawn. `lot` is its place in the blind order."""

    id: int
    run_id: int
    position: int
    name: str
    sent: str
    seed: int | None
    asked: dict[str, str]
    steering: dict[str, Any]
    file: str
    digest: str | None
    blocked: bool
    refusal: str | None
    revised: str | None
    worker: str | None
    lot: float
    arrival: int
    prompt: str


WITH_PROMPT = sa.select(*images.c[ImageRow._fields[:-1]], prompts.c.text).join(
    prompts, prompts.c.id == images.c.prompt_id
)


@dataclass
class Images:
    db: Database

    def add(self, run_id: int, rows: Sequence[Mapping[str, Any]]) -> None:
        """A position that is taken keeps its row, so a step that runs twice adds nothing twice."""
        if rows:
            lots = random.SystemRandom()
            with self.db.writing() as connection:
                values = [{**row, "run_id": run_id, "lot": lots.random()} for row in rows]
                connection.execute(self.db.insert(images).on_conflict_do_nothing(), values)
                mark_changed(connection, run_id)

    def counts(self, run_id: int) -> tuple[int, int]:
        """How many images are stored, and how many are stored or planned."""
        count = sa.select(sa.func.count()).where(images.c.run_id == run_id)
        [(waiting, total)] = self.db.rows(sa.select(count.where(~STORED).scalar_subquery(), count.scalar_subquery()))
        return total - waiting, total

    def claim(self, run_id: int, after: int, size: int, worker: str, others: Collection[str]) -> list[ImageRow]:
        """Take the first planned images past a position that none of the other living workers has taken."""
        free = (images.c.position > after) & (images.c.worker.is_(None) | images.c.worker.not_in(others))
        with self.db.writing() as connection:
            connection.execute(sa.select(runs.c.id).where(runs.c.id == run_id).with_for_update(key_share=True))
            query = WITH_PROMPT.where(images.c.run_id == run_id, ~STORED, free).order_by(images.c.position).limit(size)
            rows = list(map(ImageRow._make, connection.execute(query)))
            connection.execute(sa.update(images).where(images.c.id.in_([row.id for row in rows])).values(worker=worker))
            return rows

    def release(self, run_id: int, worker: str) -> None:
        self.db.execute(
            sa.update(images).where(images.c.run_id == run_id, ~STORED, images.c.worker == worker).values(worker=None)
        )

    def fill(self, run_id: int, rows: Sequence[Mapping[str, Any]], seconds: float) -> None:
        """Each row has `image` (the id), `file`, `blocked`, `refusal` and `revised`."""
        with self.db.writing() as connection:
            connection.execute(sa.update(runs).where(runs.c.id == run_id).values(seconds=runs.c.seconds + seconds))
            connection.execute(sa.update(images).where(images.c.id == sa.bindparam("image")), rows)
            mark_changed(connection, run_id)

    def change(self, run_id: int, changes: Sequence[Mapping[str, Any]]) -> None:
        """Each change has `image` (the id) and the same columns' new values."""
        if changes:
            with self.db.writing() as connection:
                connection.execute(sa.update(images).where(images.c.id == sa.bindparam("image")), changes)
                _drop_unused_prompts(connection, run_id)
                mark_changed(connection, run_id)

    def delete(self, run_id: int, image_id: int) -> None:
        """Its labels go with it."""
        with self.db.writing() as connection:
            connection.execute(sa.delete(images).where(images.c.id == image_id))
            _drop_unused_prompts(connection, run_id)
            mark_changed(connection, run_id)

    def next_position(self, run_id: int) -> int:
        last = self.db.rows(sa.select(sa.func.max(images.c.position)).where(images.c.run_id == run_id))[0][0]
        return 0 if last is None else last + 1

    def get(self, ids: Sequence[int]) -> list[ImageRow]:
        """The stored ones among these, in the order given."""
        found = {row.id: row for row in self._rows(WITH_PROMPT.where(images.c.id.in_(ids), STORED))}
        return [found[image] for image in ids if image in found]

    def of_run(self, run_id: int) -> list[ImageRow]:
        return self._rows(WITH_PROMPT.where(images.c.run_id == run_id, STORED).order_by(images.c.position))

    def between(self, run_id: int, first: int, end: int) -> list[ImageRow]:
        """Those from one position up to, and not including, another."""
        inside = images.c.position.between(first, end - 1)
        return self._rows(WITH_PROMPT.where(images.c.run_id == run_id, STORED, inside).order_by(images.c.position))

    def _rows(self, query: sa.Executable) -> list[ImageRow]:
        return list(map(ImageRow._make, self.db.rows(query)))

    def columns(self, run_id: int, *names: str) -> Sequence[Row]:
        """Some columns of every stored image, in order."""
        return self.db.rows(_in_order(run_id, *images.c[names]))

    def outline(self, run_id: int) -> list[list[Any]]:
        """Id, prompt_id, asked (as text, so that equal values are parsed once), blocked, arrival, and if refused."""
        chosen = images.c.id, images.c.prompt_id, sa.cast(images.c.asked, sa.Text), images.c.blocked, images.c.arrival
        rows = self.db.tuples(_in_order(run_id, *chosen, images.c.refusal.is_not(None)))
        return [[row[i] for row in rows] for i in range(len(chosen) + 1)]


def _in_order(run_id: int, *columns: sa.ColumnElement[Any]) -> sa.Executable:
    return sa.select(*columns).where(images.c.run_id == run_id, STORED).order_by(images.c.position)


def _drop_unused_prompts(connection: sa.Connection, run_id: int) -> None:
    """Only in a complete run, since any other may yet draw their images."""
    complete = sa.select(runs.c.id).where(runs.c.id == run_id, runs.c.complete)
    unused = ~sa.exists().where(images.c.prompt_id == prompts.c.id)
    connection.execute(sa.delete(prompts).where(prompts.c.run_id.in_(complete), unused))
