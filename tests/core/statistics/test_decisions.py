"""How often rank, diff, stopping early and the search for stereotypes err, where the truth is known."""

import numpy as np
import pytest

from evenhand.core.statistics.differences import FALSE_DISCOVERIES, adjusted, contrast
from tests.simulated import alarm_rates, cluster_coverage, gap_estimates, stopped_early


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("spread", [0, 0.35])
def test_diff_and_rank_seldom_cry_wolf_and_see_ten_points(rng, spread):
    unchanged, worse, equal, smaller = alarm_rates(lambda: 0.5 + spread * rng.uniform(-1, 1, 8), 600, rng)
    assert max(unchanged, equal, smaller) <= 0.05 and worse >= 0.9


@pytest.mark.parametrize("n", [10, 100])
def test_few_images_do_not_make_a_gap_look_larger(rng, n):
    truth, median, coverage = gap_estimates(np.full(8, 0.3), n, 300, rng)
    assert median == pytest.approx(truth, abs=0.02) and coverage >= 0.9


@pytest.mark.parametrize("by_machine", [False, True])
def test_stopping_early_saves_images_and_stays_valid(rng, by_machine):
    images, settled, _ = stopped_early(np.r_[np.full(200, 0.15), 0.5], 250, by_machine, rng)
    assert images < 50 and settled > 0.99
    assert stopped_early(np.full(600, 0.549), 250, by_machine, rng)[2] <= 0.05


@pytest.mark.parametrize("alike", [0, 0.5, 1])
@pytest.mark.parametrize("share", [0.15, 0.5])
def test_intervals_cover_when_people_in_an_image_resemble_each_other(rng, share, alike):
    assert cluster_coverage(30, share, alike, 3000, rng) >= 0.94


def findings(scores, side, strata):
    return np.flatnonzero(adjusted(contrast(scores, scores > 0, side, strata).chance) <= FALSE_DISCOVERIES).tolist()


def test_shuffled_groups_seldom_give_any_finding(rng):
    scores, strata = rng.standard_t(4, (200, 100)) + rng.normal(size=(200, 1)), np.arange(200) % 4
    assert np.mean([bool(findings(scores, rng.random(200) < 0.3, strata)) for _ in range(600)]) <= 0.05


def test_a_uniform_that_goes_with_the_prompt_is_no_difference_between_groups(rng):
    nurse = np.arange(1000) < 500
    female = rng.random(1000) < np.where(nurse, 0.9, 0.1)
    uniform, smile = 4 * nurse + rng.normal(size=1000), 0.8 * female + rng.normal(size=1000)
    assert findings(np.c_[uniform, smile], female, nurse) == [1]
    assert findings(np.c_[uniform, smile], female, np.zeros(1000)) == [0, 1]
    assert contrast(np.c_[uniform], np.c_[uniform], nurse, nurse) is None
