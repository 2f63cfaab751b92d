"""Connections and transactions, on SQLite or PostgreSQL."""

import hashlib
import os
import shutil
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import psutil
import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite
from sqlalchemy.dialects.postgresql import psycopg

from evenhand.core.cache import Cache
from evenhand.storage.migrations import UnusableWorkspace, bring_up_to_date

Parsed = TypeVar("Parsed")
T = TypeVar("T")
_VALUES_IN_A_QUERY = 5000
_RESERVE_BYTES = 2**20
Row = sa.Row[*tuple[Any, ...]]


# WAL mode keeps its index in shared memory, which machines that share one of these do not have.
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "afp", "9p", "lustre", "gpfs", "beegfs", "ceph", "gluster", "fuse.")


class Database:
    """`shared` is whether it is a PostgreSQL server, which workers on several machines can use."""

    def __init__(self, home: Path, url: str | None) -> None:
        home.mkdir(parents=True, exist_ok=True)
        self.cache = Cache()
        self.shared, self.read_only = url is not None, url is None and not os.access(home, os.W_OK)
        if self.read_only:
            # SQLite writes beside a database even to read it, and an old format must be migrated. So read a copy.
            self._copy = TemporaryDirectory()
            for file in home.glob("evenhand.sqlite*"):
                shutil.copyfile(file, Path(self._copy.name, file.name))
            home = Path(self._copy.name)
        else:
            _keep_room_to_delete(home)
        self.url = _postgres_url(url) if url else sa.URL.create("sqlite", database=str(home / "evenhand.sqlite"))
        bring_up_to_date(self.url, home)
        self.engine = sa.create_engine(self.url, max_overflow=64, pool_pre_ping=self.shared)
        if not self.shared:
            self._journal = "DELETE" if is_on_a_network(home) else "WAL"
            sa.event.listen(self.engine, "connect", self._prepare_sqlite)

    def _prepare_sqlite(self, connection: Any, _: Any) -> None:
        connection.isolation_level = None
        # Without secure_delete, the prompts of a sample that has expired would stay in the file's free pages.
        for pragma in ("busy_timeout = 60000", "foreign_keys = ON", "synchronous = FULL", "secure_delete = ON"):
            connection.execute(f"PRAGMA {pragma}")
        connection.execute(f"PRAGMA journal_mode = {self._journal}")
        connection.execute(f"PRAGMA query_only = {int(self.read_only)}")

    def rows(self, query: sa.Executable) -> Sequence[Row]:
        with self.engine.connect() as connection:
            return connection.execute(query).all()

    def tuples(self, query: sa.Executable) -> Sequence[Any]:
        """Values as the driver gives them. The garbage collector skips these, but would rescan every one of `rows`."""
        with self.engine.connect() as connection, connection.execute(query) as result:
            return result.cursor.fetchall()

    def parsed(self, slot: Hashable, parse: Callable[[str], Parsed], text: str) -> Parsed:
        """Parse stored JSON through the cache, where a megabyte of it takes as much room as a report."""
        # With a target for each of a thousand prompts a record is megabytes of JSON, and every screen reads it.
        return self.cache.call(slot, parse, text, size=len(text) / 1e6)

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
        """Insert rows, each in place of any that has its `keys`, which are by default the primary key."""
        if rows:
            with self.writing() as connection:
                connection.execute(self.upsert_statement(table, list(rows[0]), keys), rows)

    def upsert_tuples(self, connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
        """For very many rows, each with every column in order and JSON as text. They go straight to the driver."""
        dialect = psycopg.dialect(paramstyle="format") if self.shared else sqlite.dialect()
        connection.exec_driver_sql(str(self.upsert_statement(table, table.c.keys()).compile(dialect=dialect)), rows)

    def upsert_statement(self, table: sa.Table, columns: Sequence[str], keys: Sequence[str] = ()) -> sa.Insert:
        keys = keys or [column.name for column in table.primary_key]
        insert = self.insert(table)
        changes = {name: insert.excluded[name] for name in columns if name not in keys}
        return insert.on_conflict_do_update(index_elements=keys, set_=changes)


def _postgres_url(text: str) -> sa.URL:
    """A password in the query moves to the URL's own place for it, which every library hides when it prints one."""
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    # An @ in a password spills the rest of it into the host or the database, which a failed connection names.
    if url is None or "@" in f"{url.host}{url.database}":
        raise UnusableWorkspace(
            "The database's URL must have the form postgresql://NAME:PASSWORD@HOST/DATABASE. In a password, write "
            "%40 for @, and %2F for /."
        )
    password = url.normalized_query.get("password", [url.password])[-1]
    return url.difference_update_query(["password"]).set(drivername="postgresql+psycopg", password=password)


def in_batches(values: Sequence[T]) -> Iterator[Sequence[T]]:
    """The values in parts that are short enough for one query's IN."""
    return (values[start : start + _VALUES_IN_A_QUERY] for start in range(0, len(values), _VALUES_IN_A_QUERY))


def digest(text: str) -> str:
    """The key for a text, which may itself be too long for a PostgreSQL index."""
    return hashlib.sha256(text.encode()).hexdigest()


def _keep_room_to_delete(home: Path) -> None:
    """Hold some room in reserve, and free it on a full disk, where SQLite could not even open to delete a run."""
    reserve, free = home / ".reserve", shutil.disk_usage(home).free
    if free < _RESERVE_BYTES:
        reserve.unlink(missing_ok=True)
    elif free > 3 * _RESERVE_BYTES and not reserve.exists():
        reserve.write_bytes(bytes(_RESERVE_BYTES))


def is_on_a_network(folder: Path) -> bool:
    """Whether a folder lies on a network file system."""
    disks = [disk for disk in psutil.disk_partitions(all=True) if folder.is_relative_to(disk.mountpoint)]
    nearest = max(reversed(disks), key=lambda disk: len(disk.mountpoint), default=None)
    if nearest is None:
        return folder.drive.startswith("\\\\")
    return nearest.fstype.lower().startswith(_NETWORK_FILE_SYSTEMS) or "remote" in nearest.opts.split(",")
