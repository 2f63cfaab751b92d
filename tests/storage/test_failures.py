"""Full disks, damaged files, killed processes and folders that cannot be written."""

import errno
import os
import shutil
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import psutil
import pytest
import sqlalchemy as sa

from evenhand import BadInput, Evenhand
from evenhand.core.files import write_whole
from evenhand.storage.image_files import ImageFiles
from tests.processes import in_a_fork
from tests.studies import DOCTOR, Inline


def test_a_disk_that_fills_with_images_stops_the_job_and_loses_nothing(evenhand, monkeypatch):
    def write(path, content):
        if path.stem == "000070":
            raise OSError(errno.ENOSPC, "No space left on device")
        write_whole(path, content)

    with monkeypatch.context() as patch:
        patch.setattr("evenhand.storage.image_files.write_whole", write)
        with pytest.raises(BadInput, match="disk is full"):
            evenhand.audit(DOCTOR, "s", "gender", 80)
    assert len(evenhand.rows("s")) == 64
    evenhand.resume()
    assert len(evenhand.rows("s")) == len(list(evenhand.home.rglob("*.png"))) == 80


def test_a_full_disk_does_not_stop_a_deletion(evenhand, monkeypatch):
    def write_text(path, text):
        if list(evenhand.home.rglob("*.png")):
            raise OSError(errno.ENOSPC, "No space left on device")

    evenhand.audit(DOCTOR, "s", "gender", 2)
    monkeypatch.setattr(Path, "write_text", write_text)
    evenhand.study("s").delete()
    assert not evenhand.studies() and not list(evenhand.home.rglob("*.png"))


def test_room_is_kept_in_reserve_and_given_up_on_a_full_disk(evenhand, monkeypatch):
    assert (evenhand.home / ".reserve").exists()
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=0))
    Evenhand(evenhand.home)
    assert not (evenhand.home / ".reserve").exists()


def test_a_full_database_is_named(evenhand):
    evenhand.close()
    engine = evenhand.workspace.database.engine
    sa.event.listen(engine, "connect", lambda connection, _: connection.execute("PRAGMA max_page_count = 1"))
    with pytest.raises(BadInput, match="disk is full"):
        evenhand.audit(DOCTOR, "s", "gender", 5000)


@pytest.mark.parametrize("start", [0, 8192])
@pytest.mark.parametrize("name", ["evenhand.sqlite", "jobs.sqlite"])
def test_a_damaged_database_gives_one_line(command, tmp_path, name, start):
    evenhand = Inline(tmp_path / "made", jobs="queued")
    evenhand.start(DOCTOR, "s", "gender", 2)
    evenhand._backend.jobs._client.destroy()
    evenhand.close()
    shutil.rmtree(tmp_path / "home")
    file = shutil.copytree(evenhand.home, tmp_path / "home") / name
    file.write_bytes(file.read_bytes()[:start].ljust(file.stat().st_size, b"x"))
    message = command("jobs", status=2)
    assert len(message.splitlines()) == 1 and ("damaged" in message or "Could not open" in message)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    evenhand = Inline(tmp_path_factory.mktemp("home"))
    evenhand.audit(DOCTOR, "My study", "gender", 6)
    evenhand.export("My study", file := evenhand.home / "study.zip")
    return file


def test_a_damaged_member_of_an_archive_gives_one_line_and_leaves_nothing(command, exported, tmp_path):
    content = exported.read_bytes()
    for member in ZipFile(exported).infolist():
        if member.file_size:
            middle = member.header_offset + 30 + len(member.filename) + 20 + member.compress_size // 3
            (tmp_path / "bad.zip").write_bytes(content[:middle] + b"damage" + content[middle + 6 :])
            assert len(command("restore", "bad.zip", status=2).splitlines()) == 1
    assert not list((tmp_path / "home").rglob("*.png"))


def test_a_study_is_restored_over_an_empty_one_of_its_name(evenhand, exported):
    evenhand.audit(DOCTOR, "My study", "gender", 1)
    evenhand.study("My study").run().delete()
    assert evenhand.restore(exported) == "My study"
    assert [study.run().count for study in evenhand.studies()] == [6]


def _die_while_restoring(home, file):
    evenhand, really, saved = Evenhand(home), ImageFiles.save, []

    def save(*arguments):
        saved.append(really(*arguments))
        return saved[-1] if len(saved) < 3 else os._exit(9)

    ImageFiles.save = save
    evenhand.restore(file)


def _die_while_exporting(home, file):
    ZipFile.write = lambda *_: os._exit(9)
    Evenhand(home).export("My study", file)


@pytest.mark.slow
def test_what_a_killed_restore_or_export_leaves_is_swept_up(evenhand, exported, tmp_path):
    assert in_a_fork(_die_while_restoring, evenhand.home, exported) == 9
    assert len(list(evenhand.home.rglob("*.png"))) == 3
    assert not Evenhand(evenhand.home).studies() and not list(evenhand.home.rglob("*.png"))
    evenhand.restore(exported)
    assert in_a_fork(_die_while_exporting, evenhand.home, tmp_path / "out.zip") == 9
    Evenhand(evenhand.home)
    assert [file.name for file in tmp_path.iterdir()] == ["home"] and not list(evenhand.home.rglob("*.zip"))


def test_a_read_only_workspace_can_be_read_and_is_not_touched(evenhand, exported, tmp_path, monkeypatch):
    evenhand.restore(exported)
    expected = evenhand.report("My study")
    evenhand.close()
    before = {file: file.stat().st_mtime_ns for file in evenhand.home.rglob("*") if file.is_file()}
    monkeypatch.setattr(os, "access", lambda path, mode: path != evenhand.home)  # root could write anyway
    reader = Evenhand(evenhand.home)
    assert reader.report("My study") == expected and reader.export("My study", tmp_path / "out.zip") == []
    for change in (lambda: reader.create_study("new"), lambda: reader.label("My study")):
        with pytest.raises(BadInput, match="read-only"):
            change()
    assert {file: file.stat().st_mtime_ns for file in evenhand.home.rglob("*") if file.is_file()} == before


@pytest.mark.parametrize(("file_system", "journal"), [("ext4", "wal"), ("nfs4", "delete"), ("cifs", "delete")])
def test_wal_mode_is_not_used_on_a_network(tmp_path, monkeypatch, file_system, journal):
    disks = [
        SimpleNamespace(mountpoint=at, fstype=kind, opts="rw")
        for at, kind in (("/", "xfs"), (str(tmp_path), file_system))
    ]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: disks)
    assert Inline(tmp_path).workspace.database.rows(sa.text("PRAGMA journal_mode"))[0][0] == journal


@pytest.mark.parametrize(
    "form",
    [
        "ada:{secret}@/db?host={folder}",
        "ada@/db?host={folder}&password={secret}",
        "ada@/db?host={folder}&sslpassword={secret}",
        "ada:a@{secret}@/db?host={folder}",
        "ada:{secret}/db?host={folder}",
    ],
)
def test_a_database_that_cannot_be_reached_keeps_its_password(tmp_path, form):
    with pytest.raises(BadInput, match="database") as failed:
        Evenhand(tmp_path, "postgresql://" + form.format(secret="hunter2", folder=tmp_path))
    assert "hunter2" not in str(failed.value)
