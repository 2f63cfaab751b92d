"""A result from the cache is the one that a workspace opened afresh would give."""

import pytest

from evenhand import ImageFilter
from tests.studies import DOCTOR, NURSE, Inline


@pytest.fixture
def study(evenhand):
    evenhand.audit([DOCTOR, NURSE], "s", ["gender", "skin_tone"], 6, method="quota", baseline=True)
    evenhand.study("s").run().images()[0].label("gender", "unclear", "Ada")
    return evenhand.study("s")


CHANGES = {
    "a label": lambda study: study.run().images()[1].label("gender", "unclear"),
    "a label withdrawn": lambda study: study.run().images()[0].label("gender", None, "Ada"),
    "nobody seen, on another attribute": lambda study: study.run().images()[1].label("age", "no_person"),
    "a run's name": lambda study: study.run().rename("Other"),
    "the study's name": lambda study: study.rename("t"),
    "a group's name": lambda study: study.setup.group("gender", "female").rename("woman"),
    "a rater's name": lambda study: study.raters()[0].rename("Grace"),
    "a rater deleted": lambda study: study.raters()[0].delete(),
    "an image deleted": lambda study: study.run().images()[1].delete(),
    "a set": lambda study: study.pool("care", [DOCTOR, NURSE]),
    "the tolerance": lambda study: study.setup.set_tolerance(0.3),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_report_follows_a_change_that_was_made_through_another_workspace_object(study, evenhand, change):
    before = study.run().report()
    assert study.run().report() is before
    CHANGES[change](Inline(evenhand.home).study("s"))
    assert before != study.run().report() == Inline(evenhand.home).study(study.name).run().report()


def test_two_workspaces_with_the_same_ids_and_versions_share_no_results(tmp_path):
    one, other = Inline(tmp_path / "one"), Inline(tmp_path / "other")
    one.audit(DOCTOR, "s", "gender", 6)
    other.audit(NURSE, "s", "gender", 6)
    assert [each.report("s").prompts[0].prompt for each in (one, other, one)] == [DOCTOR, NURSE, DOCTOR]


def test_a_label_on_one_attribute_does_not_judge_the_others_again(study):
    before = study.run().report().prompts[0].attributes
    study.run().images(ImageFilter(prompt=DOCTOR))[-1].label("gender", "unclear")
    after = study.run().report().prompts[0].attributes
    assert after["skin_tone"] is before["skin_tone"] and after["gender"] != before["gender"]
