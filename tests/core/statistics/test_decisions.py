"""How often rank and diff err, where the truth is known."""

import numpy as np
import pytest

from tests.simulated import alarm_rates, cluster_coverage, gap_estimates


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


@pytest.mark.parametrize("alike", [0, 0.5, 1])
@pytest.mark.parametrize("share", [0.15, 0.5])
def test_intervals_cover_when_people_in_an_image_resemble_each_other(rng, share, alike):
    assert cluster_coverage(30, share, alike, 3000, rng) >= 0.94
