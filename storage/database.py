"""Connections and transactions, on SQLite or PostgreSQL."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from evenhand.storage.migrations import bring_up_to_date

Row = sa.Row[*tuple[Any, ...]]


class Database:
    def __init__(self, home: Path, url: str | None) -> None:
        self.shared = url is not None
        self.url = (
            sa.make_url(url).set(drivername="postgresql+psycopg")
            if url
            else sa.URL.create("sqlite", database=str(home / "evenhand.sqlite"))
        )
        home.mkdir(parents=True, exist_ok=True)
        bring_up_to_date(self.url, home)
        self.engine = sa.create_engine(self.url, max_overflow=64, pool_pre_ping=self.shared)
        if not self.shared:
            sa.event.listen(self.engine, "connect", _prepare_sqlite)

    def rows(self, query: sa.Executable) -> Sequence[Row]:
        with self.engine.connect() as connection:
            return connection.execute(query).all()

    def tuples(self, query: sa.Executable) -> Sequence[Sequence[Any]]:
        """Values as the driver gives them. The garbage collector skips these, but would rescan every one of `rows`."""
        with self.engine.connect() as connection, connection.execute(query) as result:
            return result.cursor.fetchall()

    def row(self, query: sa.Executable) -> Row | None:
        return next(iter(self.rows(query)), None)

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """Keep these short: no model work happens inside one."""
        with self.engine.begin() as connection:
            if not self.shared:
                # A transaction that only later asks to write would fail at once, without waiting its turn.
                connection.exec_driver_sql("BEGIN IMMEDIATE")
            yield connection

    def execute(self, statement: sa.Executable) -> int:
        """The number of rows changed."""
        with self.writing() as connection:
            return connection.execute(statement).rowcount

    def insert(self, table: sa.Table) -> sqlite.Insert | postgresql.Insert:
        return (postgresql if self.shared else sqlite).insert(table)

    def upsert(self, table: sa.Table, rows: Sequence[Mapping[str, Any]], keys: Sequence[str] = ()) -> None:
        if rows:
            keys = keys or [column.name for column in table.primary_key]
            insert = self.insert(table)
            changes = {name: insert.excluded[name] for name in rows[0] if name not in keys}
            with self.writing() as connection:
                connection.execute(insert.on_conflict_do_update(index_elements=keys, set_=changes), rows)


def _prepare_sqlite(connection: Any, _: Any) -> None:
    connection.isolation_level = None
    for pragma in ("busy_timeout = 60000", "foreign_keys = ON", "synchronous = FULL"):
        connection.execute(f"PRAGMA {pragma}")
