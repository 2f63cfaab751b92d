"""What the Compare screen chooses when the user has not, and what it offers."""

from evenhand.api import screens
from tests.studies import DOCTOR
from tests.ui.headless import Headless, call_of


def page_of(evenhand, study, **choices):
    page = Headless(evenhand, evenhand.study(study))
    for name, value in choices.items():
        setattr(page.visit().choices, name, value)
    return page


def button(shown, text):
    return next((each for each in shown.select("button") if text in each.text), None)


def test_it_compares_only_the_runs_that_were_chosen_and_never_defaults_to_another_study(evenhand):
    for study, seed in (("other", 0), ("other", 1), ("s", 2)):
        evenhand.audit(DOCTOR, study, "gender", 8, seed=seed)
    other, own = evenhand.study("other").id, evenhand.study("s").id
    assert "needs two runs" in page_of(evenhand, "s", compared="runs").see("compare").text
    assert "needs two runs" in page_of(evenhand, "other", runs_to_compare=[f"{other}:1"]).see("compare").text

    shown = page_of(evenhand, "s", runs_to_compare=[f"{other}:2", f"{own}:1", "99:1"]).see("compare")
    assert len(shown.select(".eh-compared")) == 2 and "other: Baseline" in shown.text


def test_a_fix_is_offered_only_once_it_is_measured_and_every_file_downloads(evenhand):
    evenhand.audit(DOCTOR, "s", "gender", 20, method="quota", baseline=True)
    shown = (page := page_of(evenhand, "s")).see("compare")
    assert not button(shown, "recipe") and "Prompt match" not in shown.text

    page.do(call_of(button(shown, "Measure match")))
    evenhand.work()
    shown = page.see("compare")
    assert button(shown, "recipe") and "Prompt match" in shown.text and not button(shown, "Measure match")
    files = [page.do(call_of(each)).download for each in shown.select(".eh-downloads button")]
    assert sorted(file.suffix for file in files if file.stat().st_size) == ".csv .csv .html .md .pdf .svg .tex".split()


def test_a_comparison_of_methods_that_the_baseline_wins_offers_no_recipe(evenhand):
    evenhand.compare(DOCTOR, "s", "gender=female:10,male:90", 60, ["quota"])
    shown = page_of(evenhand, "s").see("compare")
    assert screens.has_just_compared(evenhand.study("s"))
    assert "leaving the model alone" in shown.text and not button(shown, "recipe")
