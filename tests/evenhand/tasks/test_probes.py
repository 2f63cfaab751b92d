"""Which labeller measures a method's probes, and steering without any."""

import pytest

from evenhand.api import choices
from evenhand.core.labellers.pixels import Pixels
from evenhand.core.perception.labels import Label
from tests.studies import DOCTOR

GUIDED = {"method": "guidance", "models": "practice", "steps": 2}


def asked(evenhand):
    return sorted(row.asked.get("gender", "") for row in evenhand.rows("s"))


@pytest.mark.slow
@pytest.mark.parametrize(("steer_with", "steers"), [(None, False), ("clip", True)])
def test_probes_are_measured_by_the_runs_labeller_unless_another_is_named(evenhand, monkeypatch, steer_with, steers):
    monkeypatch.setattr("evenhand.core.labellers.pixels._label", lambda *_: Label("female", {}))
    options = GUIDED | {"steps": 8, "labeller": Pixels(), "steer_with": steer_with}
    evenhand.audit(DOCTOR, "s", "gender=female:100", 4, **options)
    assert ("female" in asked(evenhand)) is steers


def test_a_labeller_that_must_first_learn_leaves_the_probes_to_captions(evenhand):
    study, submitted = evenhand.create_study("s"), []
    evenhand._backend.jobs.submit = submitted.append
    for labeller in ("learned", "pixels"):
        study.audit(DOCTOR, "gender", 4, **GUIDED | {"method": choices.method("guidance"), "labeller": labeller})
    assert [task.settings.method.steering_labeller.labeller for task in submitted] == ["clip", "pixels"]


@pytest.mark.slow
def test_steering_every_image_draws_no_probes(evenhand):
    options = GUIDED | {"method": "guidance:every_image=true"}
    assert evenhand.create_study("s").forecast(DOCTOR, "gender", 4, **options).images == 4
    evenhand.audit(DOCTOR, "s", "gender=female:75,male:25", 4, **options)
    assert asked(evenhand) == ["female"] * 3 + ["male"]
