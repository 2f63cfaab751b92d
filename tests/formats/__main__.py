"""Add the fixture of a new storage format: python -m tests.formats. A fixture that exists is never changed."""

import json
import re
import shutil
import sys
import tempfile
from pathlib import Path

from evenhand.storage.tables import REVISION
from tests.studies import CURIE, DOCTOR, NURSE, PRACTICE, Inline, drawings

_STORED = {"prompt": True, "images": True, "attributes": {"__all__": {"excluded", "counted", "sample", "reason"}}}


def fill(folder):
    evenhand = Inline(folder / "workspace", defaults=PRACTICE)
    evenhand.define_attribute("habitat", ["water", "land"], about_people=False)
    evenhand.direction("gender=female", "a photo of a man", "a photo of a woman", "practice", n=10, search_images=2)
    evenhand.compare([DOCTOR, CURIE], "kept", "gender=female:3,male:1", 4, ["direction", "adaptive"])
    evenhand.recipe("kept", folder / "recipe", run=3)
    for wheel in (folder / "recipe").glob("*.whl"):  # it is ten times the rest, and no release reads it
        wheel.unlink()
    evenhand.explain(DOCTOR, ["nurse", "chef"], "kept", "practice", n=4, detector=None)
    evenhand.import_images(drawings(folder / "in", {NURSE: 15}), "kept")
    evenhand.give([row.id for row in evenhand.rows("kept")[:3]], "gender", "female", "a script", random=True)
    evenhand.give([evenhand.rows("kept")[3].id], "gender", "unclear", "a script")
    study = evenhand.study("kept")
    evenhand.give([evenhand.rows("kept")[4].id], "gender", "male", "a careless script", random=True)
    study.rater("a careless script").leave_out("Guessed")
    link = study.invite("by link", 2, attributes="gender").link
    packet = study.invite("by packet", 2, attributes="gender", packet=folder / "in" / "packet.html").packet
    code = re.search(r'"code": "(\w+)"', packet.read_text())[1]
    (folder / "answers.json").write_text(json.dumps({"evenhand_packet": code, "saved": 1, "answers": {0: "female"}}))
    evenhand.export("kept", folder / "study.zip")
    reports = {number: evenhand.report("kept", run=number) for number in (1, 2, 3, 4)}
    queued = Inline(evenhand.home, jobs="queued")
    expected = {
        "runs": {n: [prompt.model_dump(include=_STORED) for prompt in found.prompts] for n, found in reports.items()},
        "token": link.rpartition("/")[2],
        "queued job": queued.start(DOCTOR, "queued", "gender", 2).id,
    }
    (folder / "expected.json").write_text(json.dumps(expected))
    queued._backend.jobs._client.destroy()
    queued.close()
    evenhand.close()
    shutil.rmtree(folder / "in")


if (fixture := Path(__file__).with_name(f"{REVISION}.zip")).exists():
    sys.exit(f"{fixture.name} exists.")
with tempfile.TemporaryDirectory() as temporary:
    fill(Path(temporary))
    shutil.make_archive(str(fixture.with_suffix("")), "zip", temporary)
