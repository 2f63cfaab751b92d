"""The Prompts screen: other languages, groups, and correcting every kind of reading."""

import pytest

from evenhand import BadInput, Reading
from evenhand.api import Role, Scope
from evenhand.ui.screens import prompts
from tests.studies import CURIE, DOCTOR
from tests.ui.headless import Headless

TEAM, ARZT, ROLES = "A team of engineers", "Ein Arzt", "A cook and a guest"


@pytest.fixture
def study(evenhand):
    study = evenhand.create_study("s")
    study.setup.set_source("avatars")
    study.setup.add_prompts([DOCTOR, CURIE, TEAM, ARZT, ROLES])
    for text in (TEAM, ARZT, ROLES):
        evenhand.override(text, Reading(reason="unsure"))
    return study


@pytest.fixture
def user(evenhand, study):
    user = Headless(evenhand, study)
    user.visit().choices.previewing = True
    return user


def shown(user):
    return " ".join(user.see("prompts").text.split())


def test_a_corrected_language_or_group_is_steered_once_it_is_turned_on(user, study):
    user.submit(user.do(prompts.ask_for_reading(TEAM)), verdict="group")
    user.submit(user.do(prompts.ask_for_reading(ARZT)), verdict="describe", language="de")
    for words in ("1 of 5 prompts is steered (20%)", "in German, which is not turned on", "Turning on groups would"):
        assert words in shown(user)
    user.do(prompts.save_scope(), de="on", groups="on")
    assert study.setup.scope == Scope(languages=["de"], groups=True)
    for words in ("3 of 5 prompts are steered", "Ein Arzt. Die Person ist eine Frau.", "The group includes two women"):
        assert words in shown(user)
    user.submit(user.do(prompts.ask_for_scope()))
    assert study.setup.scope == Scope(languages=["de"], groups=True)
    user.do(prompts.save_scope())
    assert study.setup.scope == Scope()


def test_a_second_role_can_be_added_kept_through_an_edit_and_taken_away(user, study):
    with pytest.raises(BadInput, match="same word"):
        user.submit(user.do(prompts.ask_for_reading(ROLES)), verdict="describe", slot="2", **{"slot 0": "2"})
    user.submit(user.do(prompts.ask_for_reading(ROLES)), verdict="describe", slot="2", **{"slot 0": "13"})
    assert "A female cook and a male guest" in shown(user)
    study.setup.prompt(ROLES).rename(edited := "A tall cook and a guest")
    user.submit(user.do(prompts.ask_for_reading(edited)))
    assert study.setup.prompt(edited).reading() == Reading(slot=7, others=[Role(slot=18)], by_user=True)
    user.submit(user.do(prompts.ask_for_reading(edited)), **{"slot 0": "-1"})
    assert not study.setup.prompt(edited).reading().others
    user.submit(user.do(prompts.ask_for_reading(edited)), verdict="edit")
    assert "left alone: an edit of a picture that exists" in shown(user)
