"""A whole study as one zip file: study.json, a JSON Lines file per table, and the files that they name.

Restoring reads members by name and writes only to paths that it makes itself, so an archive cannot write elsewhere.
"""

import base64
import io
import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath
from typing import Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import sqlalchemy as sa
from pydantic_core import to_json

from evenhand.core.errors import NameTaken
from evenhand.storage import tables
from evenhand.storage.database import Database
from evenhand.storage.migrations import bring_up_to_date
from evenhand.storage.runs import new_folder
from evenhand.storage.studies import id_of_study
from evenhand.storage.workspace import Workspace

FORMAT = tables.REVISION
# What reading an archive raises if its content is not as it was written.
SIGNS_OF_DAMAGE = (
    KeyError,
    TypeError,
    ValueError,
    AttributeError,
    IndexError,
    EOFError,
    NotImplementedError,
    zlib.error,
    sa.exc.IntegrityError,
    sa.exc.DataError,
)
_NOT_EXPORTED = ("preferences",)
_RECOMPUTED = ("embeddings", "cache")  # an archive may lack these
_REFERRED_TO = {key.column.table.name for table in tables.metadata.tables.values() for key in table.foreign_keys}
_PARENTS = ("study_id", "run_id", "subject_id", "rater_id")
_SECRET = "token_digest"  # a link opens only the workspace that made it, so this column travels empty
_SUFFIXES = (".png", ".jpg", ".webp")
_METHOD_FILE = re.compile(r"methods/(\d+)/((?:[\w-]+/)?[\w-]+\.\w+)", re.ASCII)
_CHUNK = 2000
Rows = Callable[[sa.Table], Iterator[dict[str, Any]]]


def _owned_tables(metadata: sa.MetaData) -> list[sa.Table]:
    """The tables of what a study owns, with parents before their children."""
    owned = (table for table in metadata.sorted_tables if table.foreign_keys or table.name == "studies")
    return [table for table in owned if table.name not in _NOT_EXPORTED]


def write_study(workspace: Workspace, study_id: int, archive: ZipFile) -> list[str]:
    """Returns the names of images whose files are missing. Their rows and labels are written all the same."""
    files: list[tuple[str, str]] = []
    with workspace.database.engine.connect() as connection:
        # One snapshot, so that labels added meanwhile cannot name images that were not written.
        connection.exec_driver_sql("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ" if workspace.shared else "BEGIN")
        archive.compression = ZIP_DEFLATED
        for table in _owned_tables(tables.metadata):
            with archive.open(f"tables/{table.name}.jsonl", "w", force_zip64=True) as member:
                for rows in connection.execute(_rows_of_study(table, study_id)).partitions(_CHUNK):
                    member.write(_json_lines(table, rows))
                    if table is tables.images:
                        files += [(row.name, row.file) for row in rows if row.file]
    for run in workspace.runs.of_study(study_id):
        kept = workspace.files.method_folder(run.folder)
        for path in sorted(filter(Path.is_file, kept.rglob("[!.]*"))):
            archive.write(path, f"methods/{run.id}/{path.relative_to(kept).as_posix()}", ZIP_STORED)
    for _, file in files:
        if workspace.files.exists(file):
            archive.write(workspace.files.home / file, file, ZIP_STORED)
    return [name for name, file in files if not workspace.files.exists(file)]


def _json_lines(table: sa.Table, rows: Sequence[sa.Row]) -> bytes:
    names = [str(column.name) for column in table.c]  # SQLAlchemy's own kind of string is slow to serialise
    return b"".join(to_json(dict(zip(names, row, strict=True)), bytes_mode="base64") + b"\n" for row in rows)


def _rows_of_study(table: sa.Table, study_id: int) -> sa.Select[Any]:
    columns = [sa.null().label(_SECRET) if column.name == _SECRET else column for column in table.c]
    query, link = sa.select(*columns).select_from(table).order_by(*table.primary_key), table
    while link is not tables.studies:
        column = next(link.c[name] for name in _PARENTS if name in link.c)
        parent = next(iter(column.foreign_keys)).column
        query, link = query.join(parent.table, parent == column), parent.table
    return query.where(tables.studies.c.id == study_id)


def read_study(
    workspace: Workspace,
    archive: ZipFile,
    name: str,
    revision: str,
    attributes: Mapping[str, Any],
    adapters: Mapping[str, str],
) -> None:
    """Add the archive's study under this name: all of it, or on a failure none. It may replace only an empty study.

    `revision` is the archive's format, and `attributes` are those that an old format kept outside the study.
    `adapters` gives the folder that each of its adapters has here, by the one that it had.
    """
    with workspace.database.engine.connect() as connection:
        _empty_namesake(connection, name)
    if revision == FORMAT:
        return _add_study(workspace, archive, name, adapters, partial(_records, archive))
    with workspace.scratch.folder() as folder:
        upgraded = _upgraded(archive, revision, attributes, folder)

        def rows_of(table: sa.Table) -> Iterator[dict[str, Any]]:
            of_study = _rows_of_study(table, upgraded.rows(sa.select(tables.studies.c.id))[0].id)
            return (row._asdict() for row in upgraded.rows(of_study))

        try:
            _add_study(workspace, archive, name, adapters, rows_of)
        finally:
            upgraded.engine.dispose()


def _empty_namesake(connection: sa.Connection, name: str) -> int | None:
    """The id of the study with this name, if there is one. Raises BadInput if it has runs, or prompts of its own."""
    study_id = id_of_study(connection, name)
    setup = connection.scalar(sa.select(tables.studies.c.setup).filter_by(id=study_id)) or {}
    for table in (tables.runs, tables.prompts) if setup.get("own_prompts") else (tables.runs,):
        if connection.scalar(sa.select(sa.exists().where(table.c.study_id == study_id))):
            raise NameTaken(f"There is already a study named '{name}'. Restore this one under another name.")
    return study_id


def _upgraded(archive: ZipFile, revision: str, attributes: Mapping[str, Any], folder: Path) -> Database:
    """An older archive's rows, in a database of its own that the workspace's migrations have brought up to date."""
    url, old = sa.URL.create("sqlite", database=str(folder / "evenhand.sqlite")), sa.MetaData()
    bring_up_to_date(url, folder, revision)
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        old.reflect(connection)
        for table in _owned_tables(old):
            records = _records(archive, table)
            while chunk := list(islice(records, _CHUNK)):
                connection.execute(sa.insert(table), chunk)
        for name, attribute in attributes.items():
            connection.execute(
                sa.insert(old.tables["memory"]).values(kind="attribute", digest=name, key=name, value=attribute)
            )
    return Database(folder, None)


def _add_study(workspace: Workspace, archive: ZipFile, name: str, adapters: Mapping[str, str], rows_of: Rows) -> None:
    folders = {row["id"]: new_folder() for row in rows_of(tables.runs)}
    with workspace.scratch.unless_claimed(folders.values()):
        files = _unpack_images(workspace, archive, rows_of, folders)
        _unpack_method_files(workspace, archive, folders)

        def adapt(table: sa.Table, row: dict[str, Any]) -> None:
            """Put this workspace's names and paths into a row."""
            if table is tables.studies:
                row["name"] = name
                _move_adapter(row["setup"], adapters)
            elif table is tables.runs:
                row |= {"folder": folders[row["id"]], "job": None}
                _move_adapter(row["settings"], adapters)
                _move_adapter(row["state"].get("policy"), adapters)
            elif table is tables.images:
                row |= {"file": files.get(row["id"]), "worker": None}
            elif table is tables.invitations:
                row[_SECRET] = None

        with workspace.database.writing() as connection:
            if workspace.shared:
                connection.exec_driver_sql("LOCK TABLE studies IN SHARE ROW EXCLUSIVE MODE")
            # Another restore may have taken the name while this one unpacked its images.
            connection.execute(sa.delete(tables.studies).filter_by(id=_empty_namesake(connection, name)))
            ids: dict[str, dict[int, int]] = {}
            for table in _owned_tables(tables.metadata):
                records = rows_of(table)
                while chunk := list(islice(records, _CHUNK)):
                    for row in chunk:
                        adapt(table, row)
                    _insert(connection, table, chunk, ids)


def _move_adapter(fields: dict[str, Any] | None, adapters: Mapping[str, str]) -> None:
    if fields and fields.get("adapter") in adapters:
        fields["adapter"] = adapters[fields["adapter"]]


def _unpack_images(workspace: Workspace, archive: ZipFile, rows_of: Rows, folders: dict[int, str]) -> dict[int, str]:
    files, present = {}, set(archive.namelist())
    for row in rows_of(tables.images):
        if row["file"]:
            if (suffix := PurePosixPath(row["file"]).suffix) not in _SUFFIXES:
                raise ValueError(f"{row['file']} is not an image")
            content = archive.read(row["file"]) if row["file"] in present else b""
            present.discard(row["file"])
            files[row["id"]] = workspace.files.save(folders[row["run_id"]], int(row["position"]), content, suffix)
    return files


def _unpack_method_files(workspace: Workspace, archive: ZipFile, folders: dict[int, str]) -> None:
    for name in archive.namelist():
        if found := _METHOD_FILE.fullmatch(name):
            file = workspace.files.method_folder(folders[int(found[1])]) / found[2]
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(archive.read(name))


def _insert(
    connection: sa.Connection, table: sa.Table, rows: list[dict[str, Any]], ids: dict[str, dict[int, int]]
) -> None:
    for key in table.foreign_keys:
        for row in rows:
            row[key.parent.name] = ids[key.column.table.name][row[key.parent.name]]
    if "id" in table.c and table.name not in _REFERRED_TO:
        connection.execute(sa.insert(table), [{name: row[name] for name in row.keys() - {"id"}} for row in rows])
    elif "id" in table.c:
        old = [row.pop("id") for row in rows]
        new = connection.scalars(sa.insert(table).returning(table.c.id, sort_by_parameter_order=True), rows)
        ids.setdefault(table.name, {}).update(zip(old, new, strict=True))
    else:
        connection.execute(sa.insert(table), rows)


def _records(archive: ZipFile, table: sa.Table) -> Iterator[dict[str, Any]]:
    name = f"tables/{table.name}.jsonl"
    if table.name in _RECOMPUTED and name not in archive.namelist():
        return
    binary = [column.name for column in table.c if isinstance(column.type, sa.LargeBinary)]
    with archive.open(name) as member:
        for row in map(json.loads, io.TextIOWrapper(member, encoding="utf-8")):
            yield row | {column: base64.urlsafe_b64decode(row[column]) for column in binary}
