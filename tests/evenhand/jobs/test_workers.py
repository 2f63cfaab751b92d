"""Two workers on PostgreSQL."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from zipfile import ZipFile

import pytest
import sqlalchemy as sa

from evenhand.storage import tables
from evenhand.storage.migrations import bring_up_to_date
from tests.browser import free_port
from tests.processes import kill, start, until
from tests.storage.test_formats import FORMATS, WITH_PEOPLE, assert_has_its_people
from tests.studies import DOCTOR, NURSE, Inline, lacking

pytestmark = pytest.mark.slow
AUDIT = "--target=gender -n80 --method=quota --models=avatars --batch=4 --option=pause=0.04 --labeller=pixels".split()


@pytest.fixture(scope="module")
def url():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        lacking("PostgreSQL")
    with tempfile.TemporaryDirectory() as folder:
        port, options = free_port(), {"check": True, "cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL will not run as root
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        subprocess.run([initdb, "-D", "data", "-U", "evenhand", "-A", "trust", "-E", "UTF8", "--no-sync"], **options)
        control = [Path(initdb).with_name("pg_ctl"), "-D", "data", "-o", f"-p {port} -k {folder} -h 127.0.0.1"]
        subprocess.run([*control, "start"], **options)
        yield f"postgresql://evenhand@127.0.0.1:{port}/postgres"
        subprocess.run([*control, "-m", "immediate", "stop"], **options)


@pytest.fixture(scope="module")
def shared(url, tmp_path_factory):
    return Inline(tmp_path_factory.mktemp("shared"), url, jobs="queued")


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    evenhand = Inline(tmp_path_factory.mktemp("alone"))
    evenhand.audit([DOCTOR, NURSE], "s", "gender", 80, method="quota")
    return evenhand


def drawn_by(evenhand, study):
    """The workers that have stored an image of the study's run."""
    of_run = tables.images.c.run_id == evenhand.study(study).run()._id, tables.images.c.file.is_not(None)
    return set(evenhand.workspace.database.rows(sa.select(tables.images.c.worker).where(*of_run)))


@pytest.mark.parametrize("killed", ["nobody", "the leader", "the helper"])
def test_two_workers_make_the_images_of_one(url, shared, alone, tmp_path, killed):
    store, home = shared.workspace, shared.home
    (tmp_path / "prompts.txt").write_text(f"{DOCTOR}\n{NURSE}")
    workers = [start(home, "worker", EVENHAND_DATABASE_URL=url) for _ in range(2)]
    try:
        until(lambda: len(store.workers.living()) == 2)
        start(
            home, "audit", tmp_path / "prompts.txt", "--study", killed, *AUDIT, "--detach", EVENHAND_DATABASE_URL=url
        ).join()
        until(lambda: store.studies.find(killed) and store.runs.of_study(shared.study(killed).id))
        until(lambda: len(drawn_by(shared, killed)) == 2)
        if killed != "nobody":
            [job] = shared._backend.jobs._client.list_workflows(workflow_ids=[shared.jobs()[0].id])
            leader = store.database.rows(tables.workers.select().filter_by(id=job.executor_id))[0].pid
            kill(next(worker for worker in workers if (worker.pid == leader) == (killed == "the leader")))
            assert len(shared.rows(killed)) < 160
        shared.job(shared.jobs()[0].id).wait()
    finally:
        for worker in workers:
            kill(worker)
    for ours, theirs in zip(shared.rows(killed), alone.rows("s"), strict=True):
        assert (ours.seed, ours.sent) == (theirs.seed, theirs.sent)
        assert store.files.open(ours.file).tobytes() == alone.workspace.files.open(theirs.file).tobytes()
    assert len(list((home / ours.file).parent.glob("*.png"))) == 160
    assert shared.report(killed).prompts == alone.report("s").prompts


def test_a_study_moves_between_sqlite_and_postgresql(shared, alone, tmp_path):
    alone.export("s", tmp_path / "there.zip")
    shared.restore(tmp_path / "there.zip")
    shared.give([shared.rows("s")[0].id], "gender", "unclear", random=True)
    shared.export("s", tmp_path / "back.zip")
    alone.restore(tmp_path / "back.zip", "back")
    assert alone.report("back").prompts == shared.report("s").prompts != alone.report("s").prompts


@pytest.mark.parametrize("fixture", [*FORMATS, WITH_PEOPLE], ids=lambda file: file.stem)
def test_a_postgresql_database_of_any_release_is_migrated(url, fixture, tmp_path):
    with ZipFile(fixture) as archive:
        archive.extractall(tmp_path)
    server = sa.make_url(url).set(drivername="postgresql+psycopg")
    with sa.create_engine(server, isolation_level="AUTOCOMMIT", poolclass=sa.NullPool).connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE format{fixture.stem.replace('-', '_')}")
    bring_up_to_date(
        old_url := server.set(database=f"format{fixture.stem.replace('-', '_')}"), tmp_path, fixture.stem[:4]
    )
    schema, source = (
        sa.MetaData(),
        sa.create_engine(f"sqlite:///{tmp_path}/workspace/evenhand.sqlite", poolclass=sa.NullPool),
    )
    with sa.create_engine(old_url, poolclass=sa.NullPool).begin() as target, source.connect() as rows:
        schema.reflect(rows)
        for table in schema.sorted_tables:
            if table.name != "alembic_version" and (stored := rows.execute(table.select()).mappings().all()):
                target.execute(sa.Table(table.name, sa.MetaData(), autoload_with=target).insert(), stored)
                if "id" in table.c and table.c.id.type.python_type is int:
                    target.exec_driver_sql(f"SELECT setval('{table.name}_id_seq', max(id)) FROM {table.name}")
    on_postgresql, on_sqlite = Inline(tmp_path / "workspace", str(old_url)), Inline(tmp_path / "workspace")
    for run in (1, 2, 3, 4):
        assert on_postgresql.report("kept", run=run) == on_sqlite.report("kept", run=run)
    if fixture == WITH_PEOPLE:
        assert_has_its_people(on_postgresql, json.loads((tmp_path / "expected.json").read_text()))
        study = on_postgresql.study("kept")
        study.setup.group("gender", "female").rename("woman")
        study.rater("Cy").rename("Bo")
        study.label("pixels", 1).wait()
        study.delete()
