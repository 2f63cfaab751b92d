"""Audit a model finds the overall gap first, and a run goes on from Results."""

from evenhand.ui.screens import start
from tests.studies import DOCTOR, NURSE
from tests.ui.headless import Headless, call_of


def test_the_gap_comes_first_and_the_run_goes_on_within_the_forecast_that_was_shown(evenhand):
    study = evenhand.create_study("s")
    study.setup.set_source("avatars")
    study.setup.set_labeller("pixels")
    study.setup.add_prompts([DOCTOR, NURSE, "chef"])
    user = Headless(evenhand, study)
    assert "draws up to 192 images" in user.do(start.ask_to_audit()).dialog
    user.do(start.start_audit(), prompts="", model="", n="64", precision="10")
    evenhand.job(evenhand.jobs()[0].id).wait()
    thin = study.run().count
    assert thin < 64 and f"In {thin} images of 3 prompts" in user.see("generate").text

    asked = user.do(call_of(user.see("results").find("button", string="Go on to a verdict for each prompt")))
    assert f"draws up to {192 - thin} images" in asked.dialog
    asked_again = user.submit(asked, n="128")
    assert f"draws up to {384 - thin} images" in asked_again.dialog and len(evenhand.jobs()) == 1
    user.submit(asked_again, n="32")
    evenhand.job(evenhand.jobs()[0].id).wait()
    assert len(study.runs()) == 1 and thin < study.run().count < 96

    asked = user.do(call_of(user.see("results").find("button", string="Go on with the open prompts")))
    assert "chef" in asked.dialog and NURSE not in asked.dialog
