"""A model or service that is no preset shows trial images and its settings before a long run."""

import io
import json

import pytest

from evenhand import BadInput
from evenhand.core.sources.base import choose_source
from evenhand.tasks.trials import LONG_RUN, TRIAL_IMAGES, Trial
from evenhand.ui.screens import generate
from tests.stand_ins import SERVICES, workflow
from tests.studies import DOCTOR
from tests.ui.headless import Headless

LONG = LONG_RUN + 1


@pytest.mark.parametrize("kind", SERVICES)
def test_a_long_run_begins_with_trial_images_once(evenhand, service, tmp_path, caplog, kind):
    source, study = service.source(kind, tmp_path, size=256), evenhand.create_study("s")
    assert study.forecast(DOCTOR, "gender", LONG_RUN, models=source).images == LONG_RUN
    assert study.forecast(DOCTOR, "gender", LONG, models=source).images == LONG + TRIAL_IMAGES
    evenhand.audit(DOCTOR, "s", "gender", LONG, models=source, labeller=None)
    trial = study.trial(source)
    assert len(service.drawn) == LONG + TRIAL_IMAGES and len({image.tobytes() for image in trial.images()}) == 4
    assert "256" in trial.settings and service.url in trial.settings and str(trial) in caplog.text
    assert study.forecast(DOCTOR, "gender", LONG, models=source).images == LONG


def test_a_preset_needs_none(evenhand):
    assert not evenhand.create_study("s").forecast(DOCTOR, "gender", 1000, models="sdxl", steps=5).needs_trial


def test_what_was_accepted_is_tried_again_when_a_setting_or_the_workflow_changes(evenhand, service, tmp_path):
    accepted = evenhand.create_study("s").try_model(service.source("comfyui", tmp_path)).wait().confirmed
    assert not accepted.is_unfamiliar and not accepted.with_options(concurrency=5).is_unfamiliar
    assert accepted.with_options(steps=3).is_unfamiliar
    (tmp_path / "workflow.json").write_text(json.dumps(workflow("another.safetensors")))
    assert accepted.is_unfamiliar


def test_whichever_checkpoint_is_loaded_is_tried_each_time(evenhand, service, caplog):
    source = choose_source("a1111:", url=service.url, clip="practice")
    for checkpoint in ("first.safetensors", "second.safetensors"):
        service.checkpoints = [checkpoint]
        evenhand.audit(DOCTOR, "s", "gender", LONG, models=source, labeller=None)
        assert f"Trial images of a1111:{checkpoint}" in caplog.text


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def audit(service, tmp_path):
    (tmp_path / "p.txt").write_text(DOCTOR)
    model = ["--models=a1111:avatars", f"--option=url={service.url}", "--clip=practice", "--labeller=pixels"]
    return ["audit", "p.txt", "--study=s", "--target=gender", f"-n{LONG}", *model]


def test_at_a_terminal_the_run_waits_for_a_yes(command, audit, service, monkeypatch):
    monkeypatch.setattr("sys.stdin", Terminal("n\ny\n"))
    assert "size 512, steps 25, guidance 7" in command(*audit, status=2)
    assert len(service.drawn) == TRIAL_IMAGES
    report = command(*audit)
    assert len(service.drawn) == TRIAL_IMAGES + LONG and "by its name" not in report + command.said


def test_with_no_terminal_it_goes_on_and_the_report_says_what_was_guessed(command, audit, service, caplog):
    report = command(*audit, "--json")
    assert "Trial images of a1111:avatars are in" in caplog.text and len(service.drawn) == TRIAL_IMAGES + LONG
    assert "by its name" in " ".join(report["notes"])


def test_the_dashboard_counts_the_baseline_and_waits_for_a_yes(evenhand, service, tmp_path):
    study = evenhand.create_study("s")
    study.setup.add_prompts([DOCTOR])
    study.setup.set_target("gender")
    study.setup.set_source(service.source("openai", tmp_path, quality="low"))
    user = Headless(evenhand, study)
    generate._generate(user.visit(), "quota", 20)
    evenhand.work()
    assert "with quality low" in user.see("generate").text and len(service.drawn) == TRIAL_IMAGES
    with pytest.raises(BadInput, match="First look at the trial images"):
        generate._generate(user.visit(), "quota", 20)
    user.do(generate.accept_trial())
    generate._generate(user.visit(), "quota", 20)
    assert [job.kind for job in evenhand.jobs()] == ["audit", "trial"]


def test_the_result_of_an_earlier_releases_trial_is_read(tmp_path):
    stored = {"source": choose_source("practice").model_dump(mode="json"), "file": str(tmp_path / "trial.png")}
    assert Trial.model_validate(stored).file.name == "trial.png"
