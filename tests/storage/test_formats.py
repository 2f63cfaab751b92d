import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from evenhand import Recipe
from evenhand.core.errors import BadInput
from evenhand.storage import tables
from evenhand.storage.workspace import Workspace
from tests.studies import DOCTOR, Inline

FIXTURES = Path(__file__).parents[1] / "formats"
FORMATS = sorted(FIXTURES.glob("????.zip"))


def test_the_migrations_make_the_schema(evenhand):
    with evenhand.workspace.database.engine.connect() as connection:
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


@pytest.mark.slow
@pytest.mark.parametrize("fixture", FORMATS, ids=lambda file: file.stem)
def test_what_any_release_stored_opens_whole(fixture, tmp_path):
    with ZipFile(fixture) as archive:
        archive.extractall(tmp_path)
    expected = json.loads((tmp_path / "expected.json").read_text())
    opened, restored = Inline(tmp_path / "workspace", jobs="at once"), Inline(tmp_path / "restored")
    restored.restore(tmp_path / "study.zip")
    for evenhand in (opened, restored):
        study = evenhand.study("kept")
        for number, prompts in expected["runs"].items():
            assert_holds(evenhand.report("kept", run=int(number)).model_dump()["prompts"], prompts)
            assert {image.open().size for image in study.run(int(number)).images()} == {(64, 64)}
        assert {run.status for run in study.runs()} == {"complete"}
        assert [direction.card.group for direction in evenhand.library.directions()] == ["female"]
        assert study.setup.attributes["habitat"].names == ["water", "land"]
        assert len(study.comparison().outcomes) == 3
        assert study.explanations()[0].concept == DOCTOR
        assert [run.baseline and run.baseline.number for run in study.runs()] == [None, 1, 1, None]
        pushed = next(image for image in study.run(2).images() if image.asked)
        assert np.abs(np.asarray(pushed.remake(), int) - pushed.open()).max() <= 2
    assert [(job.id, job.state) for job in opened.resume()] == [(expected["queued job"], "done")]
    assert len(opened.rows("queued")) == 2
    assert len(Recipe.load(tmp_path / "recipe").rewrite(DOCTOR, n=3)) == 3


def test_a_workspace_from_a_newer_release_is_refused_untouched(evenhand, tmp_path):
    evenhand.workspace.database.engine.dispose()
    home = shutil.copytree(evenhand.home, tmp_path / "newer")
    with closing(sqlite3.connect(home / "evenhand.sqlite")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = {file: file.read_bytes() for file in home.iterdir()}
    with pytest.raises(BadInput, match="newer Evenhand"):
        Workspace(home)
    assert {file: file.read_bytes() for file in home.iterdir()} == before
