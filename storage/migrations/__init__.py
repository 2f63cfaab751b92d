"""Open a workspace of this or any earlier release, and refuse a later one untouched."""

from pathlib import Path

import sqlalchemy as sa
from filelock import FileLock

from evenhand.storage.tables import REVISION


class UnusableWorkspace(Exception):
    """The database cannot be opened by this release."""


def bring_up_to_date(url: sa.URL, home: Path, revision: str = REVISION) -> None:
    # This engine leaves SQLite's foreign keys off: with them on, rebuilding a table deletes its children's rows.
    engine = sa.create_engine(url, poolclass=sa.NullPool)
    try:
        if _revision(engine) != revision:
            _migrate(engine, home, revision)
    except sa.exc.DatabaseError as error:
        shown = url.set(query={})  # a query can hold secrets, such as sslpassword
        raise UnusableWorkspace(f"Could not open the database {shown}: {str(error.orig).splitlines()[0]}") from error


def _revision(engine: sa.Engine) -> str | None:
    with engine.connect() as connection:
        if not sa.inspect(connection).has_table("alembic_version"):
            return None
        return connection.scalar(sa.text("SELECT version_num FROM alembic_version"))


def _migrate(engine: sa.Engine, home: Path, revision: str) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    known = {None, *(script.revision for script in ScriptDirectory.from_config(config).walk_revisions())}
    if (found := _revision(engine)) not in known:
        raise UnusableWorkspace(
            f"This workspace was saved by a newer Evenhand (format {found}; this release reads up to {REVISION}). "
            "It was left untouched. Upgrade Evenhand, or set EVENHAND_HOME to another folder."
        )
    on_sqlite = engine.dialect.name == "sqlite"
    with FileLock(home / ".migration.lock"), engine.connect() as connection:
        if on_sqlite:
            # Another process may have migrated it while this one waited for the lock.
            if (found := _revision(engine)) not in (None, revision):
                _back_up(connection, home / f"evenhand-{found}.backup.sqlite")
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        config.attributes.update(connection=connection, home=home)
        command.upgrade(config, revision)
        if on_sqlite and connection.exec_driver_sql("PRAGMA foreign_key_check").first():
            raise UnusableWorkspace(
                "Upgrading this workspace would break links between its rows, so it was left as it is."
            )
        connection.commit()


def _back_up(connection: sa.Connection, backup: Path) -> None:
    """Copy the database whole or not at all, in place of whatever an earlier attempt left."""
    partial = backup.with_suffix(".partial")
    partial.unlink(missing_ok=True)
    try:
        connection.exec_driver_sql("VACUUM INTO ?", (str(partial),))
        partial.replace(backup)
    finally:
        partial.unlink(missing_ok=True)
