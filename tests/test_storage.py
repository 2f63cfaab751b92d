import errno
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from evenhand import Recipe, directions, explaining
from evenhand.comparing import latest_comparison
from evenhand.core.errors import BadInput
from evenhand.storage import tables
from evenhand.storage.image_files import ImageFiles
from evenhand.workspace import Workspace
from tests.studies import DOCTOR, Inline

FORMATS = sorted((Path(__file__).parent / "formats").glob("*.zip"))


def test_the_migrations_make_the_schema(evenhand):
    with evenhand.workspace.store.database.engine.connect() as connection:
        context = MigrationContext.configure(connection)
        assert context.get_current_revision() == tables.REVISION
        assert compare_metadata(context, tables.metadata) == []


def test_every_format_has_a_fixture():
    assert FORMATS[-1].stem == tables.REVISION


def assert_holds(found, expected):
    """A later release may add fields."""
    if isinstance(expected, dict):
        for key, value in expected.items():
            assert_holds(found[key], value)
    elif isinstance(expected, list):
        for pair in zip(found, expected, strict=True):
            assert_holds(*pair)
    else:
        assert found == expected


@pytest.mark.parametrize("fixture", FORMATS, ids=lambda file: file.stem)
def test_what_any_release_stored_opens_whole(fixture, tmp_path):
    with ZipFile(fixture) as archive:
        archive.extractall(tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    opened, restored = Inline(tmp_path / "workspace"), Inline(tmp_path / "restored")
    restored.restore(tmp_path / "study.zip")
    for evenhand in (opened, restored):
        workspace, study = evenhand.workspace, evenhand.workspace.study("kept")
        for number, prompts in expected["runs"].items():
            assert_holds(evenhand.report("kept", run=int(number)).model_dump()["prompts"], prompts)
            assert all(
                workspace.store.files.open(row.file).size == (64, 64) for row in evenhand.rows("kept", int(number))
            )
        assert [directions.load(workspace, card.name).card.group for card in directions.library(workspace)] == [
            "female"
        ]
        assert workspace.catalogue()["habitat"].names == ["water", "land"]
        assert len(latest_comparison(workspace, study).outcomes) == 3
        assert explaining.explanations(workspace, study)[0].concept == DOCTOR
    opened.finish(expected["queued job"])
    assert len(opened.rows("queued")) == 2
    assert len(Recipe.load(tmp_path / "recipe").rewrite(DOCTOR, n=3)) == 3


def test_a_workspace_from_a_newer_release_is_refused_untouched(evenhand, tmp_path):
    evenhand.workspace.store.database.engine.dispose()
    home = shutil.copytree(evenhand.workspace.home, tmp_path / "newer")
    with closing(sqlite3.connect(home / "evenhand.sqlite")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = {file: file.read_bytes() for file in home.iterdir()}
    with pytest.raises(BadInput, match="newer Evenhand"):
        Workspace(home)
    assert {file: file.read_bytes() for file in home.iterdir()} == before


def test_a_disk_that_fills_with_images_stops_the_job_and_loses_nothing(evenhand, monkeypatch):
    def write(path, content):
        if path.stem == "000070":
            raise OSError(errno.ENOSPC, "No space left on device")
        really(path, content)

    really = ImageFiles._write
    with monkeypatch.context() as patch:
        patch.setattr(ImageFiles, "_write", staticmethod(write))
        with pytest.raises(BadInput, match="disk is full"):
            evenhand.audit(DOCTOR, "s", "gender", 80)
    jobs = evenhand.workspace.store.jobs
    assert len(evenhand.rows("s")) == 64
    jobs.requeue(jobs.latest().id, evenhand.workspace.worker)
    evenhand.finish(jobs.latest().id)
    assert len(evenhand.rows("s")) == len(list(evenhand.workspace.home.rglob("*.png"))) == 80


def test_a_full_database_is_named(evenhand):
    database = evenhand.workspace.store.database
    database.engine.dispose()
    sa.event.listen(database.engine, "connect", lambda connection, _: connection.execute("PRAGMA max_page_count = 1"))
    with pytest.raises(BadInput, match="disk is full"):
        evenhand.audit(DOCTOR, "s", "gender", 5000)


def test_a_damaged_database_is_named(tmp_path):
    (tmp_path / "evenhand.sqlite").write_text("not a database" * 100)
    with pytest.raises(BadInput, match="Could not open the database"):
        Workspace(tmp_path)
