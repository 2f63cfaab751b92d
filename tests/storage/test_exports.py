"""An export holds what its reports are judged against, and is restored only as it was written."""

from zipfile import ZipFile

import pytest

from evenhand.api import BadInput
from evenhand.core.manifest import MANIFEST
from tests.studies import DOCTOR, Inline


@pytest.fixture(scope="module")
def members(tmp_path_factory):
    evenhand = Inline(tmp_path_factory.mktemp("home"))
    evenhand.audit(DOCTOR, "s", "gender", 4)
    evenhand.give([row.id for row in evenhand.rows("s")], "gender", "female")
    evenhand.study("s").setup.describe_target(reason="Patients are of both")
    evenhand.report("s", "gender=female:70,male:30", keep=True)
    evenhand.export("s", file := evenhand.home / "study.zip")
    with ZipFile(file) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def zipped(file, members):
    with ZipFile(file, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file


def test_it_keeps_its_targets_when_it_is_zipped_again(evenhand, members, tmp_path):
    evenhand.restore(zipped(tmp_path / "again.zip", members | {"tables/": b"", "__MACOSX/._study.json": b"x"}))
    assert evenhand.study("s").setup.target.reason == "Patients are of both"
    assert evenhand.study("s").run().targets.target.shares["gender"]["female"] == pytest.approx(0.7)


def test_a_changed_copy_is_refused(evenhand, members, tmp_path):
    labels, image = "tables/human_labels.jsonl", next(name for name in members if name.endswith(".png"))
    copies = {
        f"{labels} has changed": members | {labels: members[labels].replace(b'"female"', b'"male"')},
        f"{image} is missing": {name: content for name, content in members.items() if name != image},
        "methods/1/a.json is not in the manifest": members | {"methods/1/a.json": b"{}"},
        f"{MANIFEST} is missing": {name: content for name, content in members.items() if name != MANIFEST},
    }
    for cause, copy in copies.items():
        with pytest.raises(BadInput, match=cause):
            evenhand.restore(zipped(tmp_path / "copy.zip", copy))
    assert not evenhand.studies()
