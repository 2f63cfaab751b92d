from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.analysis.judging import errors_of
from evenhand.core.statistics.blind_sample import DOUBTFUL, SURE, UNGRADED, UNSURE, Strata
from evenhand.core.statistics.observations import NONE, intersection
from evenhand.core.steering.response import likely_truth
from tests.simulated import observed, shares_of
from tests.simulated_sampling import WORLDS, Labelling, World, performance

CONFIDENCE = np.tile([0.99, 0.8, 0.5], 200)
GRADED, NOBODY = Strata.single(600).graded(CONFIDENCE), np.zeros(600, bool)


def first(count, strata, rng, rater="Ada", taken=NOBODY, lots=None):
    """Marks the images that a rater gets first."""
    places = strata.places(rng.random(600) if lots is None else lots, np.arange(600) // 100, rater, taken)
    return places.argsort().argsort() < count


def test_images_are_drawn_at_their_rates_and_alike_within_a_stratum():
    rng, strata = np.random.default_rng(0), GRADED.paced(np.arange(600) >= 300)
    drawn = np.mean([first(70, strata, rng) for _ in range(400)], axis=0)
    assert strata.doubt[:3].tolist() == [SURE, UNSURE, DOUBTFUL]
    for code in np.unique(strata.codes):
        own, rate = drawn[strata.codes == code], strata.rates[strata.codes == code][0]
        assert own.mean() == pytest.approx(70 * rate / strata.rates.sum(), rel=0.1)
        assert own.std() < 1.3 * np.sqrt(own.mean() * (1 - own.mean()) / 400)


def test_a_place_in_the_order_does_not_betray_the_doubt():
    rng = np.random.default_rng(0)
    orders = [GRADED.places(rng.random(600), np.zeros(600, int), "Ada", NOBODY).argsort()[:100] for _ in range(300)]
    doubtful = GRADED.doubt[np.array(orders)] == DOUBTFUL
    assert doubtful.reshape(300, 10, 10).mean(axis=(0, 2)) == pytest.approx(np.full(10, 5 / 8), abs=0.05)


def test_raters_share_the_work_with_about_a_quarter_in_common():
    rng = np.random.default_rng(0)
    common = []
    for lots in rng.random((20, 600)):
        ada = first(100, GRADED, rng, lots=lots)
        common.append((ada & first(100, GRADED, rng, "Ben", ada, lots)).sum())
    assert 20 < np.mean(common) < 40 and min(common) >= 12


@given(st.lists(st.lists(st.booleans(), min_size=5, max_size=5), min_size=1, max_size=6))
def test_images_share_a_pace_exactly_if_they_were_settled_at_the_same_times(looks):
    strata = Strata.single(5)
    for settled in np.array(looks):
        strata = strata.paced(settled)
        assert (strata.pace % 2 == settled).all()
    histories = np.array(looks).T
    assert ((strata.pace[:, None] == strata.pace) == (histories[:, None] == histories).all(axis=2)).all()


def test_a_grade_is_given_once_and_only_where_there_is_a_score():
    strata = Strata.single(2).graded(np.array([0.99, np.nan]))
    assert strata.doubt.tolist() == [SURE, UNGRADED]
    assert strata.graded(np.array([0.1, 0.1])).doubt.tolist() == [SURE, DOUBTFUL]


@pytest.fixture(scope="module")
def tilted():
    """The labeller calls everyone group 0. A third are group 1, all of them doubtful, and so drawn most often."""
    truth, place = (GRADED.doubt == DOUBTFUL).astype(int), np.arange(600) // 3
    return observed(2, 0 * truth, truth, place < 10 * GRADED.rates).drawn_from(GRADED, ~NOBODY)


def test_everything_that_reads_blind_labels_undoes_the_tilt_of_the_sample(tilted):
    assert tilted.human[tilted.random].mean() == pytest.approx(5 / 8)
    assert tilted.chance[:3] == pytest.approx([0.05, 0.1, 0.25])
    without_labeller = replace(tilted, machine=np.full(600, NONE))
    with_another = intersection(tilted, observed(1, np.zeros(600, int), np.zeros(600, int), tilted.random))
    for seen in (tilted, without_labeller, with_another):
        assert shares_of(seen).share[1] == pytest.approx(1 / 3, abs=0.01)
    assert likely_truth(tilted)[:, 1].mean() == pytest.approx(1 / 3, abs=0.02)
    new_run = observed(2, np.zeros(600, int))
    assert likely_truth(new_run, tilted.blind_sample)[:, 1].mean() == pytest.approx(1 / 3, abs=0.03)


def test_the_errors_that_a_gap_allows_for_are_those_of_the_whole_run():
    run = Labelling(World(((0.5, 0.5),), 3000), np.random.default_rng(0)).give(1000)
    _, truth, machine, _ = run.images
    table = np.array(errors_of(run.judged().view.observed("gender"), "clip").sample)
    assert table[1, 0] / table[1].sum() == pytest.approx(np.mean(machine[truth == 1] == 0), abs=0.03)
    assert table.sum() < 900


@pytest.mark.parametrize(
    ("world", "labels", "repeats"),
    [
        ("Rare groups", 100, 100),
        ("Confidently wrong on 60% of a group", 60, 100),
        ("Wrong only when confident", 100, 100),
        ("12 prompts", 100, 30),
        ("Three noisy raters", 150, 60),
        ("One prompt, four groups", 0, 40),
    ],
)
def test_intervals_cover(world, labels, repeats):
    """With so few repeats, chance alone moves a figure by 2 points. The benchmark has more."""
    found = performance(WORLDS[world], labels, repeats)
    assert found.covered >= 0.92 and found.gap >= 0.92


def test_chosen_labels_give_narrower_intervals_than_a_simple_random_sample():
    chosen, plain = (performance(WORLDS["One prompt, four groups"], 100, 20, way).width for way in (True, False))
    assert chosen < 0.96 * plain
