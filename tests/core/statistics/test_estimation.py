from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

from evenhand.core.perception.labels import majority
from evenhand.core.statistics import metrics
from evenhand.core.statistics.intervals import Intervals, wilson
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.statistics.shares import estimate
from evenhand.core.statistics.tally import Tally
from evenhand.core.statistics.track_record import TrackRecord, joint_evidence
from evenhand.core.statistics.verdicts import Forecast, judge
from tests.simulated import draw_from, observed, one_prompt, sample, shares_of

HALVES = np.array([[0.5, 0.5]])
GOOD = np.array([[199.0, 1, 0], [1, 199, 0], [0, 0, 200]])


def biased(rng, share, images=300, labels=60, mistaken=0.3, excluded=0.1):
    """The labeller calls some of group 0 group 1."""
    truth = rng.choice(3, images, p=[share * (1 - excluded), (1 - share) * (1 - excluded), excluded])
    machine = np.where((truth == 0) & (rng.random(images) < mistaken), 1, truth)
    return observed(2, machine, truth, sample(rng, images, labels))


def coverage(found, rates):
    return np.mean([(each.low <= rates) & (rates <= each.high) for each in found], axis=0)


def obeyed_quota(rng, groups, labels, images=200):
    """A run that is exactly on target, with a perfect labeller."""
    asked = np.arange(images) % groups
    return observed(groups, asked, asked, sample(rng, images, labels), asked)


def test_wilson_agrees_with_scipy():
    theirs = binomtest(12, 200).proportion_ci(method="wilson")
    assert wilson(np.array(12), np.array(200)) == pytest.approx((0.06, theirs.low, theirs.high), abs=1e-6)


@pytest.mark.parametrize("total", [10, 50, 200])
def test_wilson_covers_even_the_rarest_shares(total):
    hits = np.arange(total + 1)
    _, low, high = wilson(hits, np.array(total))
    covered = [binom.pmf(hits, total, p)[(low <= p) & (p <= high)].sum() for p in np.linspace(0.001, 0.999, 200)]
    assert np.mean(covered) > 0.945 and min(covered) > 0.91


@pytest.mark.parametrize(
    ("share", "images", "labels"),
    [(0.5, 300, 60), (0.1, 300, 60), (0.97, 300, 15), (0.0, 300, 15), (1.0, 300, 10), (0.5, 2000, 30), (0.2, 2000, 30)],
)
def test_intervals_cover_despite_a_labeller_that_errs_by_group(share, images, labels):
    rng = np.random.default_rng(0)
    found = [shares_of(biased(rng, share, images, labels)) for _ in range(400)]
    assert coverage(found, share)[0] >= 0.94
    assert np.mean([each.share[0] for each in found]) == pytest.approx(share, abs=0.05)


def test_intervals_cover_under_quota_with_four_groups_and_few_labels():
    rng, asked = np.random.default_rng(0), np.arange(400) % 4
    model, labeller = 0.8 * np.eye(4) + 0.05, np.eye(4)
    labeller[3] = [0.3, 0, 0.1, 0.6]

    def run():
        truth = draw_from(rng, model, asked)
        return shares_of(observed(4, draw_from(rng, labeller, truth), truth, sample(rng, 400, 40), asked))

    assert coverage([run() for _ in range(400)], 0.25).min() >= 0.94


def test_with_no_blind_labels_the_interval_includes_the_errors_on_record():
    rng, record = np.random.default_rng(0), np.array([[14.0, 6, 0], [0, 20, 0], [0, 0, 20]])
    assert coverage([shares_of(biased(rng, 0.5, labels=0), record) for _ in range(200)], 0.5)[0] >= 0.95


def test_a_labeller_that_nobody_has_measured_proves_nothing():
    found = shares_of(observed(2, np.zeros(500, int)))
    assert (found.share[0], found.low[0], found.high[1]) == (1, 0, 1)


def test_a_blind_sample_overrules_a_record_that_it_contradicts():
    rng = np.random.default_rng(0)
    assert coverage([shares_of(biased(rng, 0.5, 600, 80), GOOD) for _ in range(200)], 0.5)[0] >= 0.93


def test_a_good_labeller_narrows_the_interval_of_the_sample_alone():
    corrected = shares_of(biased(np.random.default_rng(0), 0.5, 2000, 100, mistaken=0.04, excluded=0))
    alone = wilson(np.array(50), np.array(100))
    assert corrected.high[0] - corrected.low[0] < 0.65 * (alone.high - alone.low)


def test_prompts_share_what_the_blind_sample_shows_of_the_labeller():
    rng, prompt = np.random.default_rng(0), np.arange(600) // 50
    seen = biased(rng, 0.5, 600, 120, mistaken=0, excluded=0)
    together, alone = estimate(Tally.of(seen, prompt, 12)), shares_of(seen[prompt == 0])
    assert together.high[0, 0] - together.low[0, 0] < 0.85 * (alone.high[0] - alone.low[0])


@pytest.mark.parametrize(("groups", "has_record", "quota"), list(product([2, 4], [True, False], [True, False])))
def test_a_blind_label_that_agrees_never_widens_an_interval_by_a_point(groups, has_record, quota):
    rng, record = np.random.default_rng(0), 200 * np.eye(groups + 1) if has_record else None
    truth, order = np.arange(200) % groups, rng.permutation(200)
    found = [shares_of(observed(groups, truth, truth, order < n, truth if quota else None), record) for n in range(120)]
    assert np.diff([each.high - each.low for each in found], axis=0).max() <= 0.01


def test_eight_joint_groups_on_target_are_settled_by_75_blind_labels_of_200():
    rng, wanted = np.random.default_rng(0), np.full((1, 8), 1 / 8)
    verdicts = [judge(estimate(one_prompt(obeyed_quota(rng, 8, 75))), wanted, 0.05)[0] for _ in range(100)]
    assert verdicts.count("on_target") >= 90


def test_labels_picked_by_hand_count_for_their_own_images():
    truth, machine = (np.arange(40) < 14).astype(int), np.zeros(40, int)
    blind = np.arange(40) >= 37
    found = shares_of(observed(2, machine, truth, blind, picked=np.arange(40) != 20), GOOD)
    assert found.share[1] == pytest.approx(14 / 40, abs=0.02)


def test_picking_out_one_group_to_confirm_does_not_bias_the_share():
    rng = np.random.default_rng(0)
    truth = rng.integers(0, 2, 400)
    found = shares_of(observed(2, truth, truth, sample(rng, 400, 40), picked=truth == 0))
    assert found.share[0] == pytest.approx(np.mean(truth == 0))


def test_a_sample_of_one_import_says_nothing_of_the_next():
    truth, later = np.r_[np.ones(36, int), np.zeros(30, int)], np.arange(66) >= 36
    found = shares_of(observed(2, np.full(66, NONE), truth, np.arange(66) < 10, arrival=later.astype(int)))
    assert found.low[0] <= 30 / 66 <= found.high[0]


def test_a_quota_that_is_obeyed_has_a_narrow_interval():
    labels = np.arange(200) % 2
    planned, free = (estimate(one_prompt(observed(2, labels, asked=asked)), GOOD) for asked in (labels, None))
    assert (judge(planned, HALVES, 0.05), judge(free, HALVES, 0.05)) == ("on_target", "not_enough_data")


@given(
    st.lists(st.tuples(*[st.integers(-1, 3)] * 3, st.booleans(), st.integers(0, 1)), min_size=1, max_size=30),
    st.booleans(),
)
def test_any_labels_give_ordered_intervals_whose_shares_sum_to_one(rows, has_record):
    asked, machine, human, random, arrival = map(np.array, zip(*rows, strict=True))
    seen = Observations(3, asked.clip(max=2), machine, human, random & (human != NONE), arrival)
    share, low, high = shares_of(seen, 20 * np.eye(4) + 1 if has_record else None)
    if not np.isnan(share).all():
        assert ((low >= 0) & (low <= share) & (share <= high) & (high <= 1)).all()
        assert share.sum() == pytest.approx(1)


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
    assert judge(Intervals(*np.array([[[(low + high) / 2]], [[low]], [[high]]])), np.array([[0.5]]), 0.05) == verdict


@pytest.mark.parametrize("share", [0.5, 0.38])
def test_the_images_said_to_be_needed_do_settle_the_verdict(share):
    def tally(total):
        truth = (np.arange(total) >= round(share * total)).astype(int)
        return one_prompt(observed(2, truth, truth, np.ones(total, bool)))

    [needed] = Forecast(tally(100), None, HALVES, 0.05).needed(np.array([True]))
    assert judge(estimate(tally(100 + round(1.1 * needed.images))), HALVES, 0.05) != "not_enough_data"
    assert judge(estimate(tally(100 + needed.images // 2)), HALVES, 0.05) == "not_enough_data"


def test_the_labels_said_to_be_needed_are_about_those_that_settle_the_verdict():
    def tally(labels):
        return one_prompt(obeyed_quota(np.random.default_rng(0), 2, labels))

    [needed] = Forecast(tally(10), None, HALVES, 0.05).needed(np.array([True]))
    enough = next(n for n in range(10, 200) if judge(estimate(tally(n)), HALVES, 0.05) == "on_target")
    assert needed.images == 0 and 10 + needed.labels == pytest.approx(enough, rel=0.2)


@pytest.mark.parametrize("seed", range(20))
def test_merging_prompts_with_equal_counts_changes_no_interval(seed):
    rng, prompts, images = np.random.default_rng(seed), 120, 400
    truth = rng.choice(3, images, p=[0.7, 0.25, 0.05])
    machine = np.where(rng.random(images) < 0.1, rng.integers(NONE, 3, images), truth)
    blind, asked = sample(rng, images, seed * 8), rng.choice([NONE, 0], images, p=[0.9, 0.1])
    seen = observed(2, machine, truth, blind, asked, sample(rng, images, 9), rng.choice(2, images, p=[0.95, 0.05]))
    tally = replace(
        Tally.of(seen, rng.integers(prompts, size=images), prompts), worth=rng.choice([1, 0.5], (prompts, 2))
    )
    traits, record = rng.integers(2, size=prompts), GOOD if seed % 2 else None
    merged, kept, place = tally.merged(traits)
    assert merged.prompts < prompts and (traits[kept][place] == traits).all()
    for few, every in zip(estimate(merged, record), estimate(tally, record), strict=True):
        np.testing.assert_allclose(few[place], every, atol=1e-9)


def test_a_record_is_good_only_if_every_group_is_well_measured_and_names_its_weak_groups():
    def record(male_right, male_wrong):
        counts = {"female": {"female": 200, "excluded": 9}, "male": {"male": male_right, "female": male_wrong}}
        return TrackRecord(measured_on="a test", counts=counts)

    assert [each.good for each in (record(99, 1), record(20, 0), record(80, 20))] == [True, False, False]
    assert (record(99, 1).weak_groups(), record(80, 20).weak_groups()) == ([], ["male"])
    assert record(99, 1).as_evidence(["female", "male", "non-binary"]) is None


def test_two_records_together_know_no_more_than_each_alone():
    joint = joint_evidence(GOOD, 20 * np.eye(4))
    assert joint.shape == (7, 7) and joint[:-1].sum() <= 3 * 20 + 1e-9
    assert joint[0, 3] / joint[0].sum() == pytest.approx(1 / 200)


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
