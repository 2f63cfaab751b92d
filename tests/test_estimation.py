import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

from evenhand.core.estimation import metrics
from evenhand.core.estimation.intervals import Interval, wilson
from evenhand.core.estimation.shares import NONE, Observations, estimate
from evenhand.core.estimation.verdicts import judge, still_needed
from evenhand.core.perception.labels import majority


def simulated(rng, share, images=300, labels=60, mistaken=0.3, excluded=0.1):
    """The labeller calls some of group 0 group 1."""
    truth = rng.choice(3, images, p=[share * (1 - excluded), (1 - share) * (1 - excluded), excluded])
    machine = np.where((truth == 0) & (rng.random(images) < mistaken), 1, truth)
    random = rng.permutation(images) < labels
    return truth, Observations(
        np.full(images, NONE), machine, np.eye(3)[machine, :2], np.where(random, truth, NONE), random
    )


def test_wilson_agrees_with_scipy():
    theirs = binomtest(12, 200).proportion_ci(method="wilson")
    assert wilson(12, 200) == pytest.approx((0.06, theirs.low, theirs.high), abs=1e-6)


@pytest.mark.parametrize("total", [10, 50, 200])
def test_wilson_covers_even_the_rarest_shares(total):
    intervals = [wilson(hits, total) for hits in range(total + 1)]
    coverage = [
        sum(binom.pmf(np.arange(total + 1), total, p)[[low <= p <= high for _, low, high in intervals]])
        for p in np.linspace(0.001, 0.999, 200)
    ]
    assert np.mean(coverage) > 0.945 and min(coverage) > 0.91


@pytest.mark.parametrize(("share", "labels"), [(0.5, 60), (0.1, 60), (0.97, 15), (0.0, 15), (1.0, 10)])
def test_corrected_intervals_cover_despite_a_biased_labeller(share, labels):
    rng = np.random.default_rng(0)
    found = [estimate(simulated(rng, share, labels=labels)[1]).intervals[0] for _ in range(400)]
    assert np.mean([low <= share <= high for _, low, high in found]) >= 0.93
    assert np.mean([interval.share for interval in found]) == pytest.approx(share, abs=0.05)


def test_a_good_labeller_narrows_the_interval_of_the_sample_alone():
    _, seen = simulated(np.random.default_rng(0), 0.5, 2000, 100, mistaken=0.04, excluded=0)
    corrected, alone = estimate(seen).intervals[0], wilson(50, 100)
    assert corrected.high - corrected.low < 0.65 * (alone.high - alone.low)


def test_hand_picked_labels_do_not_move_a_corrected_share():
    truth, seen = simulated(np.random.default_rng(0), 0.5)
    picked = Observations(seen.asked, seen.machine, seen.scores, np.where(truth == 0, truth, seen.human), seen.random)
    assert estimate(picked) == estimate(seen)


def test_without_a_sample_shares_are_marked_uncorrected():
    assert estimate(simulated(np.random.default_rng(0), 0.5, labels=0)[1]).basis == "uncorrected"


def test_a_quota_that_is_obeyed_has_a_narrow_interval():
    labels, nothing = np.arange(200) % 2, np.full(200, NONE)
    planned, free = (
        Observations(asked, labels, np.eye(2)[labels], nothing, nothing > 0) for asked in (labels, nothing)
    )
    assert judge(estimate(planned).intervals, [0.5, 0.5], 0.05) == "on_target"
    assert judge(estimate(free).intervals, [0.5, 0.5], 0.05) == "not_enough_data"


@given(st.lists(st.tuples(*[st.integers(-1, 3)] * 3, st.booleans()), min_size=1, max_size=30))
def test_any_labels_give_ordered_intervals_whose_shares_sum_to_one(rows):
    asked, machine, human, random = map(np.array, zip(*rows, strict=True))
    scores = np.vstack([np.eye(3), np.zeros((2, 3))])[machine]
    intervals = estimate(Observations(asked.clip(max=2), machine, scores, human, random & (human != NONE))).intervals
    assert all(0 <= low <= share <= high <= 1 for share, low, high in intervals)
    assert not intervals or sum(interval.share for interval in intervals) == pytest.approx(1)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.45, 0.55, "on_target"),
        (0.2, 0.449, "off_target"),
        (0.4, 0.5, "not_enough_data"),
        (0.54, 0.9, "not_enough_data"),
    ],
)
def test_verdicts(low, high, verdict):
    assert judge([Interval((low + high) / 2, low, high)], [0.5], 0.05) == verdict


@pytest.mark.parametrize("share", [0.5, 0.38])
def test_the_images_said_to_be_needed_do_settle_the_verdict(share):
    def intervals(total):
        return [wilson(round(part * total), total) for part in (share, 1 - share)]

    needed = still_needed(intervals(100), intervals(100), [0.5, 0.5], 0.05, 100, 0).images
    assert judge(intervals(100 + round(1.1 * needed)), [0.5, 0.5], 0.05) != "not_enough_data"
    assert judge(intervals(100 + needed // 2), [0.5, 0.5], 0.05) == "not_enough_data"


def test_metrics():
    assert metrics.total_variation([0.9, 0.1], [0.5, 0.5]) == pytest.approx(0.4)
    assert metrics.kl_divergence([1, 0], [0.5, 0.5]) == pytest.approx(np.log(2))
    assert metrics.kl_divergence([1, 0], [1, 0]) == 0
    assert metrics.kl_divergence([0.9, 0.1], [1, 0]) is None
    assert metrics.pairwise_gap([0.6, 0.3, 0.1]) == pytest.approx(1 / 3)
    assert metrics.krippendorff_alpha([{"a": 2}, {"b": 2}, {"a": 1, "b": 1}]) == pytest.approx(4 / 9)
    assert metrics.krippendorff_alpha([{"a": 1}, {"b": 1}]) is None


def test_a_tie_is_unclear():
    assert (majority(["male", "female"]), majority(["male", "female", "male"])) == ("unclear", "male")
