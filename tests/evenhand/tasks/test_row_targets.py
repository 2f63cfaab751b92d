"""Prompts' targets from a table's rows follow the attributes that the study ticks."""

import pytest

from evenhand.api import files
from tests.studies import CURIE, DOCTOR, NURSE

NURSES = "Registered nurses"


@pytest.fixture
def setup(evenhand):
    setup = evenhand.create_study("jobs").setup
    setup.add_prompts([NURSE, DOCTOR], {NURSE: setup.target_from_row(files.read_table(), NURSES), DOCTOR: "gender"})
    return setup


def shares(setup, prompt=NURSE):
    return setup.prompt(prompt).target.shares


def test_an_attribute_ticked_later_gets_the_row_s_figures_and_goes_when_unticked(setup):
    row = files.read_table().target(NURSES).shares
    setup.choose_attributes(["gender", "ethnicity"])
    assert shares(setup) == {name: pytest.approx(row[name]) for name in ("gender", "ethnicity")}
    setup.choose_attributes(["ethnicity"])
    assert shares(setup) == {"ethnicity": pytest.approx(row["ethnicity"])}
    setup.choose_attributes(["age"])
    setup.set_target("us-workforce-2022")
    assert shares(setup) == {name: pytest.approx(row[name]) for name in ("gender", "ethnicity")}
    assert setup.prompt(NURSE).target.source == NURSES
    assert list(shares(setup, DOCTOR)) == ["gender"], "A typed target is the user's own."


def test_rows_follow_a_target_that_an_audit_gives_the_study(evenhand, setup):
    evenhand.start(DOCTOR, "jobs", ["gender", "ethnicity"], 2, remember=False)
    assert list(shares(setup)) == ["gender"]
    evenhand.start(DOCTOR, "jobs", ["gender", "ethnicity"], 2)
    row = files.read_table().target(NURSES).shares
    assert shares(setup) == {name: pytest.approx(row[name]) for name in ("gender", "ethnicity")}
    assert list(shares(setup, DOCTOR)) == ["gender"]


def test_an_attribute_that_the_row_lacks_follows_the_study_in_either_order(setup):
    setup.choose_attributes(["gender", "skin_tone"])
    setup.add_prompts(CURIE, {CURIE: setup.target_from_row(files.read_table(), NURSES)})
    setup.group("skin_tone", "medium").delete()
    setup.group("skin_tone", "dark").rename("deep")
    setup.set_shares("skin_tone", {"light": 0.2, "deep": 0.8})
    setup.set_shares("gender", {"female": 0.1, "male": 0.9})
    for prompt in (NURSE, CURIE):
        assert shares(setup, prompt)["skin_tone"] == {"light": 0.2, "deep": 0.8}
        assert shares(setup, prompt)["gender"]["female"] == pytest.approx(0.879)


@pytest.mark.parametrize(("at_hand", "white"), [(True, 0.7), (False, 0.25)])
def test_a_table_of_the_user_s_own_gives_its_figures_while_it_is_at_hand(setup, tmp_path, at_hand, white):
    (tmp_path / "ours.csv").write_text(
        f"job,Women,White,Black,Asian,Hispanic\n{NURSES},30,70,10,10,10\nCooks,5,1,1,1,97"
    )
    table = files.read_table(tmp_path / "ours.csv")
    setup.prompt(NURSE).set_target(setup.target_from_row(table, NURSES))
    setup.choose_attributes(["gender", "ethnicity"], table if at_hand else None)
    assert (shares(setup)["gender"]["female"], shares(setup)["ethnicity"]["White"]) == pytest.approx((0.3, white))
