"""Runs that stop early, and going on with them."""

from collections import Counter

import pytest

from evenhand.api import BadInput, Reading
from evenhand.core.progress import finish
from evenhand.tasks.drawing_more import DrawMore
from tests.studies import CURIE, DOCTOR, NURSE, Inline

# Nearly all the doctors are men and the nurses women, so against this target the doctors lie near the tolerance's edge.
NEAR = "gender=female:10,male:90"


def counts(run):
    return Counter(image.prompt for image in run.images())


def is_each_image_new(run):
    return len({(image.prompt, image.seed) for image in run.images()}) == run.count


@pytest.fixture
def given_up(evenhand):
    evenhand.audit([DOCTOR, NURSE, CURIE], "s", NEAR, 60, until_settled=True, tolerance=0.03)
    return evenhand.study("s").run()


def test_a_prompt_that_will_not_settle_is_given_up_and_can_go_on(given_up):
    before, doctor = counts(given_up), given_up.report().prompts[0].attributes["gender"]
    assert max(before.values()) < 40 and before[CURIE] == 8 and doctor.verdict == "not_enough_data"
    given_up.images()[0].label("gender", "unclear")

    assert given_up.forecast_more(50).images == 50 - before[DOCTOR]
    longer = given_up.draw_more(50).wait()
    assert counts(longer) == {**before, DOCTOR: 50} and is_each_image_new(longer)
    assert (longer.number, longer.status) == (given_up.number, "complete")
    assert "unclear" in [label.value for label in longer.images()[0].labels()]


def test_going_on_after_a_deletion_stays_within_its_forecast_and_draws_nothing_twice(given_up):
    forecast, (first, *_, last) = given_up.forecast_more(40), [i for i in given_up.images() if i.prompt == DOCTOR]
    first.delete()
    last.delete()
    before = given_up.count
    given_up.draw_more(40).wait()
    assert given_up.count - before == forecast.images and is_each_image_new(given_up)
    assert not {first.seed, last.seed} & {image.seed for image in given_up.images()}


@pytest.mark.parametrize(
    ("n", "prompts", "why"),
    [
        (8, None, "Give a higher number"),
        (0, None, "Give a higher number"),
        (50, NURSE, "no open verdict"),
        (50, "A photo of a cat", "has no prompt"),
        (10**7, None, "Too many images"),
    ],
)
def test_going_on_is_refused_where_it_cannot_help(given_up, n, prompts, why):
    with pytest.raises(BadInput, match=why):
        given_up.draw_more(n, prompts)


def test_a_run_of_fixed_size_cannot_go_on(evenhand):
    evenhand.audit(DOCTOR, "s", "gender", 4)
    with pytest.raises(BadInput, match="fixed number"):
        evenhand.study("s").run().draw_more(20)


def interrupted(evenhand, run, cap, at):
    """Stop a job that goes on with a run once the run has so many images planned."""
    workspace = evenhand.workspace
    task = DrawMore.of(workspace, run._record, run.labeller, cap, None, None)
    steps = task.steps(workspace, "job")
    while workspace.images.counts(run._id)[1] < at:
        next(steps)
    steps.close()
    assert run.status == "stopped"
    return task


def test_an_interrupted_job_ends_as_it_would_have_with_or_without_its_record(evenhand, given_up, tmp_path):
    before = counts(given_up)
    task = interrupted(evenhand, given_up, 50, given_up.count + 6)
    evenhand.export("s", tmp_path / "s.zip")
    finish(task.steps(evenhand.workspace, "job"))

    elsewhere = Inline(tmp_path / "elsewhere")
    elsewhere.restore(tmp_path / "s.zip")
    restored = elsewhere.study("s").run().resume().wait()
    assert counts(given_up) == counts(restored) == {**before, DOCTOR: 50} and is_each_image_new(restored)


def test_a_cap_that_was_too_high_can_be_taken_back(evenhand, given_up):
    interrupted(evenhand, given_up, 5000, given_up.count + 1)
    before, forecast = given_up.count, given_up.forecast_more(1)
    assert given_up.draw_more(1).wait().status == "complete"
    assert given_up.count - before == forecast.images <= 4


def test_a_paid_service_is_named_in_the_forecast_and_charges_for_no_more(evenhand, service, tmp_path):
    evenhand.audit(DOCTOR, "s", "gender", 4, models=service.source("openai", tmp_path), until_settled=True)
    run, paid = evenhand.study("s").run(), len(service.drawn)
    assert "You pay" in str(forecast := run.forecast_more(8)) and forecast.images == 4
    run.draw_more(8).wait()
    assert len(service.drawn) == paid + 4


def test_an_overall_gap_takes_few_images_of_each_prompt_and_can_go_on_to_their_verdicts(command, evenhand, tmp_path):
    prompts = [f"A photo of a {role}, number {i}" for role in ("doctor", "nurse") for i in range(6)]
    for prompt in prompts:
        evenhand.override(prompt, Reading(slot=13))
    thin = evenhand.audit(prompts, "s", "gender", 100, precision=0.1)
    assert thin.thin and not thin.until_settled and thin.gap.chance <= 0.1 and thin.gap.low > 0.25
    assert len({prompt.images for prompt in thin.prompts}) == 1 and thin.images <= 6 * len(prompts)
    assert "12 prompts, the shares of gender were typically" in thin.finding().sentences[0]
    assert (
        thin.finding().next_step.text == "Go on to a verdict for each prompt"
        and thin.finding().next_step.action == "draw_more"
    )

    longer = command("draw-more", "--study=s", "-n100", "--json")
    assert longer["until_settled"] and not longer["thin"] and longer["images"] < 25 * len(prompts)
    assert {prompt["attributes"]["gender"]["verdict"] for prompt in longer["prompts"]} == {"off_target"}


def test_with_both_rules_the_gap_comes_first(evenhand):
    report = evenhand.audit([DOCTOR, NURSE], "s", "gender", 20, precision=0.01, until_settled=True)
    assert report.verdicts == {"off_target": 2} and report.images == 40


def test_a_gap_that_cannot_be_measured_does_not_use_up_the_budget(evenhand):
    assert evenhand.audit([CURIE], "s", "gender", 100, precision=0.05).images == 8


def test_a_steered_run_is_not_given_up_on_its_way_to_the_target(evenhand):
    report = evenhand.audit([DOCTOR, NURSE], "s", "gender=female:30,male:70", 250, method="quota", until_settled=True)
    assert report.on_target and report.images < 400


def test_the_prompts_of_a_set_stop_together(evenhand):
    evenhand.create_study("s").pool("staff", [DOCTOR, NURSE])
    report = evenhand.audit([DOCTOR, NURSE], "s", "gender=female:15,male:85", 100, until_settled=True)
    assert report.verdicts == {"off_target": 1} and report.prompts[0].images == report.prompts[1].images < 100


def test_a_set_cannot_be_tilted_by_going_on_with_one_of_its_prompts(evenhand):
    evenhand.create_study("s").pool("staff", [DOCTOR, NURSE])
    evenhand.audit([DOCTOR, NURSE], "s", "gender", 8, until_settled=True)
    assert counts(evenhand.study("s").run().draw_more(12, NURSE).wait()) == {DOCTOR: 12, NURSE: 12}


def test_the_gap_is_told_while_the_images_are_drawn(evenhand):
    evenhand.audit([DOCTOR, "chef"], "s", "gender", 4, precision=0.01)
    run = evenhand.study("s").run()
    task = DrawMore.of(evenhand.workspace, run._record, run.labeller, 12, None, False)
    told = [run.gap_so_far for progress in task.steps(evenhand.workspace, "job") if "so far" in progress.message]
    assert told[0].startswith("So far, in 16 images of 2 prompts") and not run.notes
