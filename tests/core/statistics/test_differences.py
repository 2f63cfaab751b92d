"""How often the search for stereotypes errs, where the truth is known."""

import numpy as np
import pytest

from evenhand.core.statistics.differences import FALSE_DISCOVERIES, adjusted, contrast


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def findings(scores, side, strata):
    found = contrast(scores, scores > 0, side, strata)
    return np.flatnonzero(adjusted(found.chance) <= FALSE_DISCOVERIES).tolist() if found else []


@pytest.mark.parametrize("minority", [0.03, 0.1, 0.5])
def test_shuffled_groups_seldom_give_any_finding_however_small_one_is_and_however_rare_the_things(rng, minority):
    logits = rng.normal(size=(300, 100)) + rng.normal(size=(300, 1)) - np.linspace(0, 4, 100)
    scores, strata = 1 / (1 + np.exp(-2 * logits)), np.arange(300) % 4
    assert np.mean([bool(findings(scores, rng.random(300) < minority, strata)) for _ in range(600)]) <= 0.05


def test_the_chance_is_close_to_that_of_real_shuffles_where_the_normal_one_is_far_too_small(rng):
    scores, side = rng.exponential(size=(200, 1)) ** 2, np.arange(200) < 6
    means = scores[rng.random((20_000, 200)).argpartition(6)[:, :6], 0].mean(axis=1)
    picks = (rng.permutation(side) for _ in range(5000))
    unusual = next(each for each in picks if 0.001 < np.mean(means >= scores[each].mean()) < 0.004)
    chance = contrast(scores, scores > 0, unusual, np.zeros(200)).chance[0]
    assert 0.5 < chance / 2 / np.mean(means >= scores[unusual].mean()) < 3


def test_a_uniform_that_goes_with_the_prompt_is_no_difference_between_groups(rng):
    nurse = np.arange(1000) < 500
    female = rng.random(1000) < np.where(nurse, 0.9, 0.1)
    uniform, smile = 4 * nurse + rng.normal(size=1000), 0.8 * female + rng.normal(size=1000)
    assert findings(np.c_[uniform, smile], female, nurse) == [1]
    assert findings(np.c_[uniform, smile], female, np.zeros(1000)) == [0, 1]
    assert contrast(np.c_[uniform], np.c_[uniform], nurse, nurse) is None
