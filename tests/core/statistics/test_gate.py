"""How often the gate and a gap's interval err, in a few cells of the grid that `benchmarks/gate.py` runs in full."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from evenhand.analysis.gate import gate, real_differences
from evenhand.analysis.measures import aligned
from evenhand.core.statistics.cells import Cells
from evenhand.core.statistics.changes import Pair
from evenhand.core.statistics.confusion import Confusion
from evenhand.core.statistics.gaps import gap_of
from tests.simulated_gate import TARGETS, Drawn, Experiment, Setting, report_of
from tests.simulated_stopping import shipped

REPEATS = 150
SLACK = 2 * np.sqrt(0.05 * 0.95 / REPEATS)  # of a rate of 5% from so few repeats


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    "setting",
    [
        Setting("2/98", 8, "100, then 4"),
        Setting("2/98", 8, "10, then 1,000", "near"),
        Setting("50/50", 40, "100, then stopped", "biased"),
        Setting("50/50", 8, "400", exclusions="both runs", worsening="to one group"),
        Setting("8 groups", 200, "4", "varied"),
        Setting("3 groups", 1, "400", "near"),
    ],
    ids=str,
)
def test_the_gate_and_the_interval_keep_their_promises(setting, rng):
    rates = Experiment(setting, rng).rates(REPEATS)
    assert max(rates.false_alarms, rates.false_passes, 1 - rates.coverage) <= 0.05 + SLACK and not rates.impossible


@pytest.mark.parametrize(
    "setting",
    [Setting(), Setting(model="near"), Setting("55/15/15/15", by_machine=True, worsening="to one group")],
    ids=str,
)
def test_eight_prompts_of_a_hundred_images_let_an_unchanged_model_pass(setting, rng):
    rates = Experiment(setting, rng).rates(REPEATS)
    assert rates.passes >= 0.9 and rates.false_passes <= 0.05 + SLACK


@pytest.mark.parametrize("n", [4, 100])
def test_few_images_do_not_make_a_gap_look_larger(rng, n):
    gaps = [gap_of(Cells(rng.multinomial(n, [0.25, 0.75], 40), np.full((40, 2), 0.5))).gap for _ in range(100)]
    assert np.median(gaps) == pytest.approx(0.25, abs=0.015)


def test_the_images_that_a_diff_asks_for_let_an_unchanged_model_pass(rng):
    def draw(n):
        return Cells(rng.multinomial(n, [0.44, 0.56], 8), np.full((8, 2), 0.5))

    needed = Pair(draw(10), draw(10), 0.08).images_needed()
    assert (
        needed < 400 and np.mean([Pair(draw(needed), draw(needed), 0.08).change.high < 0.08 for _ in range(100)]) >= 0.9
    )


def test_one_unclear_image_among_four_is_no_alarm():
    target = np.full((1, 2), 0.5)
    before, after = Cells(np.array([[490, 495]]), target, 15, 15), Cells(np.array([[1, 2]]), target, 1, 1)
    assert not Pair(before, after, 0.12).more_excluded.any()


def test_a_ranking_seldom_parts_equal_runs_and_agrees_with_the_diff(rng):
    def run(share, n=100):
        return Experiment(Setting(), rng).through_reports(Drawn(rng.multinomial(n, [share, 1 - share, 0], 8)))

    assert sum(bool(real_differences(aligned([run(0.3), run(0.3), run(0.3, 10)]).measures, 3)) for _ in range(20)) <= 1
    near, far = run(0.4), run(0.2)
    assert real_differences(aligned([near, far]).measures, 2) == {(0, 1)}
    assert (gate(near, far).verdict, gate(far, near).verdict) == ("worse", "better")


def test_a_labeller_that_errs_more_than_its_record_gives_no_false_pass_once_it_is_checked(rng):
    """A true 40% of women is labelled as 50%, since 17% of the men are read as women."""
    target, passed = TARGETS["50/50"], 0
    for _ in range(40):
        truth = (rng.random(1500) > 0.4).astype(int)
        labels = truth * (rng.random(1500) > 0.17)
        records = {"gender": shipped(target.attribute("gender"))}
        passed += report_of(target, {"gender": labels}, 0 * truth, records, blind={"gender": truth[:100]}).on_target
    assert passed <= 2


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    counts=arrays(int, (2, 3, 4), elements=st.sampled_from([0, 0, 1, 2, 7, 5000])),
    wanted=st.sampled_from([(1, 0, 0), (0.5, 0.5, 0), (0.02, 0.49, 0.49)]),
    recall=st.sampled_from([1, 0.7, 1 / 3]),
    stopped=st.booleans(),
)
def test_any_counts_give_only_possible_values(counts, wanted, recall, stopped):
    confusion = Confusion(50 * (recall * np.eye(3) + (1 - recall) / 2 * (1 - np.eye(3))), (np.zeros((3, 3)),))
    runs = [
        Cells(
            own[:, :3], np.tile(wanted, (3, 1)), own[:, 3], own[:, 3], 1.0, confusion=confusion, stopped_early=stopped
        )
        for own in counts
    ]
    most = np.sqrt(np.square(np.eye(3) - wanted).sum(axis=1).max() / 2)
    for gap in filter(None, map(gap_of, runs)):
        assert 0 <= gap.low <= gap.gap <= gap.high <= most + 1e-9
    found, itself = Pair(*runs, 0.12), Pair(runs[0], runs[0], 0.12)
    assert -most - 1e-9 <= found.change.low <= found.change.change <= found.change.high <= most + 1e-9
    assert not (itself.is_worse or itself.worse_alone.any() or itself.erased.any() or itself.more_excluded.any())
    assert (found.images_needed() or 8) >= 8
