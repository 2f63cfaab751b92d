"""Audits of prompts with several roles, of groups and in other languages, on a model that tiles practice avatars."""

import random
import re
from collections import Counter

import numpy as np
import PIL.Image
import pytest

from evenhand import Reading, Recipe
from evenhand.api import Role, Scope
from evenhand.core.plan import Drawn
from evenhand.core.practice.drawing import Scene, draw
from evenhand.core.sources.base import SOURCES
from tests.studies import DOCTOR, seen

TEAM, ROLES, ARZT, AERZTIN = "A team of engineers", "A doctor talking to a patient", "Ein Arzt", "Eine Ärztin"
_COUNTS = {"a": 1, "two": 2, "three": 3}


def _genders(spec):
    """A team has the people who are named and one more man. A doctor is a man, and a patient a woman, unless told."""
    if spec.prompt == TEAM:
        named = re.findall(r"(a|two|three) (wo)?m[ae]n", spec.sent)
        listed = ["female" if wo else "male" for count, wo in named for _ in range(_COUNTS[count])]
        return [*(listed or ["male"] * 3), "male"]
    if spec.prompt == ROLES:
        return ["female" if "female doctor" in spec.sent else "male", "male" if " male pat" in spec.sent else "female"]
    return ["female" if re.search("female|Frau|Ärztin", spec.sent) else "male"]


@pytest.fixture
def evenhand(evenhand, monkeypatch):
    def tiled(_, specs):
        rows = [random.Random(spec.seed).sample(own := _genders(spec), len(own)) for spec in specs]
        tiles = [[draw(Scene("engineer", gender, "dark"), 7 * i) for i, gender in enumerate(row)] for row in rows]
        return [Drawn(PIL.Image.fromarray(np.hstack(row))) for row in tiles]

    monkeypatch.setattr(SOURCES["avatars"], "draw", tiled)
    evenhand.override(TEAM, Reading(reason="several_people", unrelated=True))
    evenhand.override(ROLES, Reading(slot=2, others=[Role(slot=ROLES.index("patient"))]))
    evenhand.override(ARZT, Reading(language="de"))
    evenhand.override(AERZTIN, Reading(language="de", stated=["gender"]))
    return evenhand


def women(report, prompt=0):
    return seen(report, "gender", prompt)["female"]


def test_groups_and_other_languages_are_steered_only_on_request_and_the_study_remembers(evenhand):
    prompts = [TEAM, ARZT, AERZTIN]
    plain = evenhand.audit(prompts, "s", "gender", 8, method="quota")
    assert [women(plain, i) for i in range(3)] == [0, 0, 1]
    assert [each.attributes["gender"].reason for each in plain.prompts] == ["several_people", "not_english", "stated"]
    for options in ({"language": "de", "steer_groups": True}, {}):
        steered = evenhand.audit(prompts, "s", None, 8, method="quota", **options)
        assert [women(steered, i) for i in range(3)] == pytest.approx([3 / 8, 1 / 2, 1])
        assert [each.attributes["gender"].reason for each in steered.prompts] == [None, None, "stated"]
    assert women(evenhand.audit(prompts, "s", None, 8, method="quota", language="en", remember=False), 1) == 0
    assert evenhand.study("s").setup.scope == Scope(languages=["de"], groups=True)
    assert evenhand.create_study("other").setup.scope == Scope()


def test_the_options_survive_export_and_a_renamed_group_and_reach_a_recipe(evenhand, tmp_path):
    evenhand.audit([TEAM, ARZT], "s", "gender", 4, method="quota", language="de", steer_groups=True)
    evenhand.study("s").setup.group("gender", "female").rename("woman")
    evenhand.export("s", tmp_path / "s.zip")
    copy = evenhand.study(evenhand.restore(tmp_path / "s.zip", "copy"))
    assert copy.setup.scope == Scope(languages=["de"], groups=True)
    asked = [own["gender"] for row in evenhand.rows("copy") for own in (row.asked, *row.others)]
    assert Counter(asked) == {"woman": 8, "male": 8}
    copy.setup.set_scope(language="en", steer_groups=False)
    assert set(copy.run().recipe(tmp_path / "fix").rewrite(ARZT, 2)) == {
        "Ein Arzt. Die Person ist eine Frau.",
        "Ein Arzt. Die Person ist ein Mann.",
    }
    wider = copy.run().recipe(tmp_path / "wider", language="de,fr")
    assert "that its run did not" in wider.summary().notes[-1]


def test_adaptive_corrects_a_group_from_everyone_in_its_pictures(evenhand, tmp_path):
    options = {"method": "adaptive", "steer_with": "pixels", "steer_groups": True}
    report = evenhand.audit([TEAM, DOCTOR], "s", "gender", 60, **options)
    assert [women(report, 0), women(report, 1)] == pytest.approx([0.5, 0.5], abs=0.03)
    evenhand.recipe("s", tmp_path / "fix")
    recipe = Recipe.load(tmp_path / "fix")
    drawn = [[gender for each in recipe.plan(text, 200, 0) for gender in _genders(each)] for text in (TEAM, DOCTOR)]
    assert [own.count("female") / len(own) for own in drawn] == pytest.approx([0.5, 0.5], abs=0.04)


@pytest.mark.parametrize("method", ["quota", "adaptive"])
def test_both_roles_are_steered_and_everyone_is_counted(evenhand, method):
    options = {"steer_with": "pixels"} if method == "adaptive" else {}
    report = evenhand.audit(ROLES, "s", "gender=female:75,male:25", 32, method=method, **options)
    assert (report.prompts[0].people, women(report)) == (64, pytest.approx(0.75, abs=0.03))
    rows = evenhand.rows("s")
    for role in ([row.asked for row in rows], [row.others[0] for row in rows]):
        assert role.count({"gender": "female"}) == pytest.approx(24, abs=3)
    assert any("cannot tell one role from another" in str(note) for note in report.notes)


def test_roles_that_are_each_one_group_do_not_pass_for_balanced(evenhand):
    report = evenhand.audit(ROLES, "s", "gender", 40, tolerance=0.2)
    found = report.prompts[0].attributes["gender"]
    assert (women(report), found.verdict, found.unjudged) == (0.5, "not_enough_data", "roles_differ")
    assert not report.on_target and "different groups" in str(report.finding())
    assert evenhand.audit(ROLES, "s", None, 40, method="quota").on_target


def test_the_prompted_share_is_of_everyone_who_was_named(evenhand):
    report = evenhand.audit(TEAM, "s", "gender=female:75,male:25", 4, method="quota", steer_groups=True)
    assert (report.prompts[0].attributes["gender"].groups["female"].prompted, report.obedience) == (0.75, {})
