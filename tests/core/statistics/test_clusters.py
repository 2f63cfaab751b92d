"""Intervals for people who share an image."""

import numpy as np
import pytest

from tests.simulated import cluster_coverage


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("alike", [0, 0.5, 1])
@pytest.mark.parametrize("share", [0.15, 0.5])
def test_intervals_cover_when_people_in_an_image_resemble_each_other(rng, share, alike):
    assert cluster_coverage(30, share, alike, 3000, rng) >= 0.94
