"""How often the search for stereotypes errs, where the truth is known."""

import numpy as np
import pytest

from evenhand.core.statistics.differences import FALSE_DISCOVERIES, adjusted, contrast


@pytest.fixture
def rng():
    return np.random.default_rng(0)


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
