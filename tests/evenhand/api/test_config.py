"""One config stands behind the command line, the API and the job."""

import inspect

import pytest
import typer.main

from evenhand import cli
from evenhand.api import BadInput, Evenhand, Study, choices
from evenhand.api.backend import Backend
from evenhand.api.keywords import keywords_of
from tests.studies import DOCTOR, NURSE

BASE = {"models": "practice", "labeller": "clip", "method": "adaptive"}
# Each option as Python gives it and as it is typed, with whatever else it needs in order to matter.
AUDIT_OPTIONS = {
    "method": ("quota", ["--method=quota"]),
    "baseline": (True, ["--baseline"]),
    "until_settled": (True, ["--until-settled"], {"method": "none"}),
    "tolerance": (0.1, ["--tolerance=10"], {"method": "none", "until_settled": True}),
    "precision": (0.025, ["--precision=2.5"], {"method": "none"}),
    "name": ("First try", ["--name=First try"]),
    "models": ("sd15", ["--models=sd15"]),
    "labeller": ("pixels", ["--labeller=pixels"]),
    "prompt_targets": ({NURSE: "skin_tone"}, ["--targets=targets.csv"]),
    "seed": (7, ["--seed=7"]),
    "image_model": ("someone/model", ["--image-model=someone/model"]),
    "clip": ("someone/clip", ["--clip=someone/clip"]),
    "steps": (3, ["--steps=3"]),
    "guidance": (1.5, ["--guidance=1.5"]),
    "size": (128, ["--size=128"]),
    "width": (128, ["--width=128"]),
    "height": (128, ["--height=128"]),
    "negative_prompt": ("blur", ["--negative-prompt=blur"]),
    "lora": (["someone/a", "someone/b:0.5"], ["--lora=someone/a", "--lora=someone/b:0.5"]),
    "batch": (3, ["--batch=3"]),
    "encoder": ("someone/encoder", ["--encoder=someone/encoder"]),
    "detector": ("none", ["--detector=none"]),
    "confidence": (0.9, ["--confidence=0.9"]),
    "everyone": (False, ["--main-person"]),
    "steer_by": ("guidance", ["--steer-by=guidance"]),
    "language": (["de", "ja"], ["--language=de", "--language=Japanese"]),
    "steer_groups": (True, ["--steer-groups"]),
    "steer_with": ("pixels", ["--steer-with=pixels"]),
    "options": ({"confidence": 0.7, "steps": 2}, ["--option=confidence=0.7", "--option=steps=2"]),
}


@pytest.fixture
def submitted(monkeypatch):
    """The tasks that would have been queued. Each is refused once it has been seen, so no model is loaded."""
    tasks = []

    def refuse(backend, task):
        tasks.append(task)
        raise BadInput("Seen.")

    monkeypatch.setattr(Backend, "submit", refuse)
    return tasks


def test_every_option_of_an_audit_is_tried_here():
    assert {each.name for each in keywords_of(Study.audit)} == {*AUDIT_OPTIONS, "adapter", "remember"}


@pytest.mark.parametrize("name", AUDIT_OPTIONS)
def test_an_option_changes_the_job_alike_from_python_and_the_command_line(name, evenhand, command, submitted, tmp_path):
    value, typed, *needs = AUDIT_OPTIONS[name]
    base, study = BASE | dict(*needs), evenhand.create_study("s")
    for config in (base, base | {name: value}):
        with pytest.raises(BadInput, match="Seen"):
            study.audit([DOCTOR, NURSE], "gender", 4, **config)
    (tmp_path / "prompts.txt").write_text(f"{DOCTOR}\n{NURSE}")
    (tmp_path / "targets.csv").write_text(f"prompt,target\n{NURSE},skin_tone")
    flags = [f"--{key.replace('_', '-')}" + ("" if each is True else f"={each}") for key, each in base.items()]
    command("audit", "prompts.txt", "--study=s", "--target=gender", "-n4", "--detach", *flags, *typed, status=2)

    without, from_python, from_the_command_line = submitted
    assert from_python != without
    assert from_the_command_line == from_python


@pytest.mark.parametrize(
    "name", ["audit", "compare", "label", "report", "rank", "direction", "explain", "tune", "draft"]
)
def test_a_command_has_each_option_of_its_method_with_the_same_default_and_help(name):
    flags = {each.name: each for each in typer.main.get_command(cli.app).commands[name].params}
    method = getattr(Evenhand, name)
    for option in keywords_of(method):
        assert flags[option.name].default == option.default and flags[option.name].help.startswith(option.help)
        assert option.name in inspect.signature(method).parameters and option.help in method.__doc__


@pytest.mark.parametrize(
    ("options", "refused"),
    [
        ({"labeller": "question", "confidence": 0.9}, "question has no option 'confidence'"),
        ({"labeller": "question", "encoder": "someone/encoder"}, "question has no option 'encoder'"),
        ({"labeller": choices.labeller("pixels"), "encoder": "someone/encoder"}, "pixels has no option 'encoder'"),
        ({"labeller": None, "confidence": 0.9}, "option 'confidence'"),
        ({"method": "quota", "steer_by": "guidance"}, "quota has no option 'steer_by'"),
        ({"method": choices.method("quota"), "steer_with": "pixels"}, "quota has no option 'steer_with'"),
        ({"options": {"rounds": 2}}, "option 'rounds'"),
        ({"options": {"method": "quota"}}, "option 'method'"),
        ({"steps": 2}, "option 'steps'"),
        ({"tolerence": 0.1}, "option 'tolerence'"),
    ],
)
def test_an_option_that_nothing_has_is_refused_and_leaves_no_study(evenhand, options, refused):
    with pytest.raises(BadInput, match=refused):
        evenhand.audit(DOCTOR, "s", "gender", 4, **options)
    assert not evenhand.studies()


@pytest.mark.parametrize("flag", ["--confidence=0.9", "--encoder=someone/encoder", "--models=practice"])
def test_label_refuses_an_option_that_its_labeller_lacks(evenhand, command, flag):
    evenhand.audit(DOCTOR, "s", "gender", 4)
    assert "question has no option" in command("label", "--study=s", "--labeller=question", flag, status=2)
    assert evenhand.study("s").setup.labeller.labeller == "pixels"


def test_a_comparison_gives_an_option_to_the_methods_that_have_it(evenhand, submitted):
    with pytest.raises(BadInput, match="Seen"):
        evenhand.compare(DOCTOR, "s", "gender", 4, ["quota", "adaptive"], steer_with="pixels")
    assert [method.steering_labeller for method in submitted[0].methods] == [None, choices.labeller("pixels")]


def test_a_method_steers_with_the_options_of_the_runs_labeller_unless_it_was_given_its_own(evenhand, submitted):
    for method in ("adaptive", choices.method("adaptive")):
        with pytest.raises(BadInput, match="Seen"):
            evenhand.audit(DOCTOR, "s", "gender", 4, method=method, labeller="clip", encoder="someone/encoder")
    assert [task.settings.method.steering_labeller.encoder for task in submitted] == ["someone/encoder", None]
