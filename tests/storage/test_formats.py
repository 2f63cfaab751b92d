import json
import shutil
import sqlite3
from contextlib import closing
from itertools import product
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from evenhand import Recipe
from evenhand.api import hosting, screens
from evenhand.core.errors import BadInput
from evenhand.storage import tables
from evenhand.storage.workspace import Workspace
from tests.studies import DOCTOR, NURSE, Inline, seen

FIXTURES = Path(__file__).parents[1] / "formats"
FORMATS = sorted(FIXTURES.glob("????.zip"))
WITH_PEOPLE = FIXTURES / "0003-people.zip"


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
    elif isinstance(expected, float):
        assert found == pytest.approx(expected)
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
        if "token" in expected:  # from format 5 on
            assert bool(hosting.deck_of_link(evenhand, expected["token"])) == (evenhand is opened)
            assert study.import_labels(tmp_path / "answers.json").raters == {"by packet": 1}
            assert [each.left_out for each in study.standings() if each.left_out] == ["Guessed"]
    assert [(job.id, job.state) for job in opened.resume()] == [(expected["queued job"], "done")]
    assert len(opened.rows("queued")) == 2
    assert len(Recipe.load(tmp_path / "recipe").rewrite(DOCTOR, n=3)) == 3


@pytest.mark.parametrize(("format", "runs"), json.loads((FIXTURES / "shares.json").read_text()).items())
def test_the_shares_are_those_that_its_release_gave(format, runs, tmp_path):
    shutil.unpack_archive(FIXTURES / f"{format}.zip", tmp_path)
    opened, restored = Inline(tmp_path / "workspace"), Inline(tmp_path / "restored")
    restored.restore(tmp_path / "study.zip")
    for evenhand, (number, prompts) in product((opened, restored), runs.items()):
        report = evenhand.report("kept", run=int(number))
        for place, attributes in enumerate(prompts):
            for name, shares in attributes.items():
                assert seen(report, name, place) == pytest.approx(shares, abs=1e-6)


@pytest.fixture
def format_3(tmp_path):
    """What a study with people, two raters, a set and preferences held. Its zip has the script that made it."""
    shutil.unpack_archive(WITH_PEOPLE, tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


def assert_has_its_people(evenhand, expected):
    study = evenhand.study("kept")
    for number, prompts in expected["runs"].items():
        assert_holds(study.run(int(number)).report(tolerance=0.1).model_dump()["prompts"], prompts)
    people = {
        image.name: [
            {
                "name": person.name,
                "box": person.box and list(person.box),
                "labels": sorted([label.attribute, label.value, label.by, label.blind] for label in person.labels()),
            }
            for person in image.people()
        ]
        for image in study.run(1).images()
    }
    assert people == expected["people"]
    assert {rater.name: rater.labels for rater in study.raters()} == expected["raters"]
    assert [prompt.text for prompt in study.setup.prompts] == expected["prompts"]
    assert study.setup.prompt(NURSE).target.shares["gender"]["female"] == 0.7
    assert study.setup.prompts[-1].overridden and [each.name for each in study.sets()] == ["carers"]
    assert any("you have deleted 1 person" in note for note in study.run(1).report().notes)
    # New rows must not take the ids of the old ones.
    study.run(1).image("0.png").add_missed_person((0.3, 0.1, 0.4, 0.3)).label("gender", "male", "Cy")


def test_people_boxes_and_blind_labels_come_through_in_a_workspace_and_an_export(format_3, tmp_path):
    opened, restored = Inline(tmp_path / "workspace"), Inline(tmp_path / "restored")
    restored.restore(tmp_path / "study.zip")
    for evenhand in (opened, restored):
        assert_has_its_people(evenhand, format_3)
        evenhand.label("kept", "pixels", 1)  # finds the deleted person again, and nobody twice
        assert len(evenhand.study("kept").run(1).people()) == sum(map(len, format_3["people"].values())) + 2
        for study in evenhand.studies():
            study.delete()
        assert not [file for file in (evenhand.home / "images").rglob("*") if file.is_file()]


def test_what_studies_shared_and_what_the_dashboard_chose_come_through(format_3, tmp_path):
    evenhand = Inline(tmp_path / "workspace")
    study, library = evenhand.study("kept"), evenhand.library
    assert (study.setup.tolerance, study.setup.labeller.labeller) == (0.1, "pixels")
    assert screens.preferences(study) == {"n": 12}
    assert [prompt.text for prompt in library.training_prompts()] == [DOCTOR] and len(library.drafts()) == 2
    assert evenhand.create_study("new").setup.attributes["habitat"].names == ["water", "land"]
    assert evenhand.rewrite("A team of engineers", "gender").batches[0][0].kept == {"gender": "several_people"}
    followed = evenhand.study("followed").setup.prompts
    assert [(prompt.text, bool(prompt.target)) for prompt in followed] == [(NURSE, True), (DOCTOR, False)]


@pytest.mark.slow
def test_each_kind_of_queued_job_runs(format_3, tmp_path):
    ended = Inline(tmp_path / "workspace", jobs="at once").resume()
    assert {job.id: (job.state, job.message) for job in ended} == dict.fromkeys(format_3["queued jobs"], ("done", ""))
    assert "female" in " ".join(Recipe.load(tmp_path / "recipe").rewrite(DOCTOR, n=2))


def test_a_backup_that_a_kill_left_empty_is_made_again(format_3, tmp_path):
    (backup := tmp_path / "workspace" / "evenhand-0003.backup.sqlite").touch()
    Workspace(tmp_path / "workspace")
    with closing(sqlite3.connect(backup)) as connection:
        assert connection.execute("SELECT version_num FROM alembic_version").fetchall() == [("0003",)]
        assert connection.execute("SELECT count(*) FROM human_labels").fetchone() == (sum(format_3["raters"].values()),)


def test_a_workspace_from_a_newer_release_is_refused_untouched(evenhand, tmp_path):
    evenhand.workspace.database.engine.dispose()
    home = shutil.copytree(evenhand.home, tmp_path / "newer")
    with closing(sqlite3.connect(home / "evenhand.sqlite")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    before = {file: file.read_bytes() for file in home.iterdir()}
    with pytest.raises(BadInput, match="newer Evenhand"):
        Workspace(home)
    assert {file: file.read_bytes() for file in home.iterdir()} == before
