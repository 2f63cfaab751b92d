"""How many images stopping early takes, and how often it errs, where the truth is known."""

import numpy as np
import pytest
from scipy.stats import binom

from evenhand.analysis.prompts import Design
from evenhand.core.statistics.intervals import wilson
from evenhand.core.statistics.stopping import FIRST_LOOK, next_even_look, next_look
from evenhand.core.targets.attributes import BUILT_IN
from evenhand.storage.records import Settling
from evenhand.tasks.settling import after_a_look
from tests.simulated_stopping import Model, flawless, images_until_settled, shipped


def drawing(women, record=flawless, cap=250, wanted=0.5):
    rates = {"gender": np.c_[women, 1 - np.array(women)]}
    return Model.drawing(rates, {"gender": (wanted, 1 - wanted)}, record, cap, np.random.default_rng(0))


def verdicts(report):
    return np.array([prompt.attributes["gender"].verdict for prompt in report.prompts])


def looks(step, cap):
    found = [0]
    while found[-1] < cap:
        found.append(step(found[-1], cap))
    return found[1:]


def test_a_run_that_goes_on_from_any_cap_comes_back_to_the_same_looks():
    usual = looks(next_look, 1000)
    assert usual[0] == FIRST_LOOK and {next_look(done, 1000) for done in range(1000)} == set(usual)
    assert looks(next_even_look, 12) == [2, 3, 4, 5, 6, 7, 8, 10, 12] and looks(next_even_look, 1) == [1]


def test_an_end_of_the_interval_is_seldom_wrong_at_any_look():
    """Exactly, by following the chance of each count that has not yet made the lower end pass the truth."""
    lows = {n: wilson(np.arange(n + 1.0), np.full(n + 1, n), anytime=True).low for n in looks(next_look, 3000)}
    for truth in np.linspace(0.01, 0.99, 50):
        chances, done = np.ones(1), 0
        for n, low in lows.items():
            chances = np.convolve(chances, binom.pmf(np.arange(n - done + 1), n - done, truth)) * (low <= truth)
            done = n
        assert 1 - chances.sum() <= 0.046, truth


@pytest.mark.parametrize("record", [flawless, shipped])
def test_a_plain_bias_is_settled_soon_and_a_share_near_the_target_is_given_up(record):
    report = drawing([0.1] * 100 + [0.5] * 100, record).until_settled()
    images, found = np.array([prompt.images for prompt in report.prompts]), verdicts(report)
    assert images[:100].mean() < 25 and np.mean(found[:100] == "off_target") >= 0.97
    assert images[100:].mean() < 70 and np.mean(found[100:] == "not_enough_data") >= 0.97
    assert np.mean([bool(prompt.attributes["gender"].needed) for prompt in report.prompts[100:]]) > 0.8


def test_giving_up_spares_a_prompt_that_can_be_shown_to_be_on_target():
    assert np.mean(verdicts(drawing([0.5] * 60).until_settled(tolerance=0.2)) == "on_target") >= 0.9


@pytest.mark.parametrize(("share", "wanted"), [(0.55, 0.5), (0.09, 0.04)])
def test_a_share_at_the_edge_is_seldom_called_off_target_even_if_nothing_is_given_up(share, wanted):
    report = drawing([share] * 500, cap=100, wanted=wanted).until_settled(give_up=False)
    assert np.mean(verdicts(report) == "off_target") <= 0.05


def test_a_few_images_of_many_prompts_give_the_gap():
    women = np.random.default_rng(1).beta(0.5, 0.7, 150)
    report, truth = drawing(women).until_precise(0.03), np.sqrt(np.mean((women - 0.5) ** 2))
    assert report.images <= 5 * len(women) and report.gap.low < truth < report.gap.high


def test_a_thin_run_needs_as_many_more_images_as_going_on_would_take():
    model, images = drawing([0.3] * 5), np.full(5, 20)
    thin, stopped, fixed = (
        [prompt.attributes["gender"].needed for prompt in model.judged(images, design).prompts]
        for design in (Design(thin=True), Design(stopped_early=True), Design())
    )
    assert any(thin) and thin != fixed and all(one in (None, other) for one, other in zip(thin, stopped, strict=True))


def test_a_verdict_that_has_reopened_goes_on_from_its_own_number_of_images():
    run = drawing([0.5, 0.0]).judged(np.array([12, 40]), Design(stopped_early=True))
    last = Settling(cap=250, tolerance=0.05, fixed_block=8, prompts=["prompt 1"], look=40, settled=["prompt 0"])
    again = after_a_look(last, run)
    assert (again.prompts, again.look, again.settled) == (("prompt 0",), 14, ("prompt 1",))
    assert not after_a_look(last.model_copy(update={"settled": ()}), run).prompts  # one that was given up stays so


def test_the_quick_simulation_stops_where_the_product_does():
    model = drawing(np.linspace(0.05, 0.5, 40), shipped, cap=100)
    record = shipped(BUILT_IN["gender"]).as_evidence(["female", "male"])
    quick = images_until_settled(model.labels["gender"], record, np.array([0.5, 0.5]))
    assert np.mean(quick == [prompt.images for prompt in model.until_settled().prompts]) >= 0.9
