"""adaptive against a simulated image model and labeller, whose true rates are known."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.core.formats.typed_targets import parse_target
from evenhand.core.methods.adaptive.method import Adaptive
from evenhand.core.methods.quota import Quota
from evenhand.core.statistics.observations import NONE
from evenhand.core.steering.mix import LEAVE, Response, best_mix
from evenhand.core.steering.response import likely_truth
from tests import simulated
from tests.simulated_steering import SimulatedRun
from tests.studies import SKIN

GROUPS = ["light", "medium", "dark"]
MODEL = np.array([[0.96, 0.03, 0.01], [0.175, 0.65, 0.175], [0.01, 0.03, 0.96]])
OBEDIENT = PERFECT = np.eye(3)
POOR = np.array([[0.9, 0.1, 0], [0.3, 0.55, 0.15], [0.02, 0.13, 0.85]])
BLIND_TO_MEDIUM = np.array([[1, 0, 0], [0.7, 0.1, 0.2], [0, 0, 1]])
GOOD_RECORD = 200 * np.eye(4)


def simulation(model, labeller, seed=0, n=200, target="skin_tone", **options):
    """`model` is [group asked for, truth], and `labeller` [truth, label]. No image is excluded."""
    joint = np.pad(model[:, :, None] * labeller, (0, 1))
    return SimulatedRun(target, joint, n, seed, **options)


def mean_miss(method, model, labeller, **options):
    return np.mean([simulation(model, labeller, seed, **options).steered_by(method).miss for seed in range(15)])


def disobeying(group):
    """It is obeyed 70% of the time, and otherwise the lightest other group is drawn."""
    model = OBEDIENT.copy()
    model[group, group], model[group, 1 if group == 0 else 0] = 0.7, 0.3
    return model


@pytest.mark.parametrize(
    ("group", "options"), [(0, {}), (1, {}), (2, {}), (1, {"n": 100}), (2, {"target": SKIN, "n": 400})]
)
def test_a_poor_labeller_and_one_blind_sample_halve_the_miss_of_quota(group, options):
    quota, adaptive = (mean_miss(method, disobeying(group), POOR, **options) for method in (Quota(), Adaptive()))
    assert adaptive < quota / 2


@pytest.mark.parametrize("labeller", [POOR, BLIND_TO_MEDIUM])
def test_a_labellers_errors_are_not_taken_for_disobedience(labeller):
    assert mean_miss(Adaptive(), OBEDIENT, labeller) < 1.5
    assert mean_miss(Adaptive(blind_labels=0), OBEDIENT, labeller) > 10


@pytest.mark.parametrize(("n", "prompts", "labels"), [(500, 1, 60), (50, 1, 25), (20, 7, 60), (2, 100, 60), (1, 1, 0)])
def test_it_waits_once_and_draws_no_more_than_was_asked(n, prompts, labels):
    run = simulation(MODEL, POOR, n=n, prompt_count=prompts).steered_by(Adaptive())
    assert run.pauses == ([labels] if labels else [])
    assert np.bincount(run.prompt).tolist() == [n] * prompts


def test_nobody_is_asked_to_check_a_proven_labeller_or_one_that_saw_no_disobedience():
    assert not simulation(MODEL, PERFECT, good_record=GOOD_RECORD).steered_by(Adaptive()).pauses
    assert not simulation(OBEDIENT, PERFECT).steered_by(Adaptive()).pauses


def test_the_blind_sample_leans_to_the_group_that_the_labeller_doubts():
    runs = [simulation(OBEDIENT, POOR, seed).steered_by(Adaptive()) for seed in range(10)]
    assert np.mean([np.mean(run.asked[run.blind] == 1) for run in runs]) > 0.4


def test_an_earlier_sample_spares_the_wait_only_if_it_asked_for_every_group():
    seen = simulation(disobeying(1), POOR, seed=99).steered_by(Quota()).label_blind(150).seen
    sample = seen[seen.random]

    def pauses(earlier):
        return simulation(disobeying(1), POOR, earlier=earlier).steered_by(Adaptive()).pauses

    assert pauses(sample) == []
    assert pauses(sample[sample.asked != 1]) == pauses(replace(sample, asked=np.full(150, NONE))) == [60]
    assert mean_miss(Adaptive(), disobeying(1), POOR, earlier=sample) < 5


def test_a_few_blind_labels_do_not_undo_the_trust_in_a_proven_labeller():
    asked, truth = np.zeros(100, int), np.repeat([0, 1], [70, 30])
    seen = simulated.observed(3, truth, truth, np.arange(100) < 3, asked)
    assert likely_truth(seen, record=GOOD_RECORD)[:, 1].sum() == pytest.approx(30, abs=1)


@pytest.mark.parametrize(("labeller", "record", "repeats"), [(PERFECT, 10_000 * np.eye(4), 100), (POOR, None, 60)])
def test_intervals_still_cover_when_prompts_depend_on_earlier_labels(labeller, record, repeats):
    covered = []
    for seed in range(repeats):
        run = simulation(MODEL, labeller, seed, 300, SKIN, good_record=record).steered_by(Adaptive())
        rates = MODEL[run.asked].mean(axis=0)
        _, low, high = simulated.shares_of(run.seen, record)
        covered += [*(low <= rates) & (rates <= high)]
    assert np.mean(covered) >= 0.93


def test_intervals_cover_a_large_obedient_run_whose_sample_missed_some_kinds_of_error():
    scattered, covered = 0.7 * np.eye(4) + 0.1 * (1 - np.eye(4)), []
    for seed in range(30):
        rng, asked = np.random.default_rng(seed), np.arange(2000) % 4
        machine = simulated.draw_from(rng, np.vstack([scattered[:1], np.eye(4)[1:]]), asked)
        seen = simulated.observed(4, machine, asked, simulated.sample(rng, 2000, 40), asked)
        _, low, high = simulated.shares_of(seen, 10 * np.eye(5))
        covered += [*(low <= 0.25) & (high >= 0.25)]
    assert np.mean(covered) >= 0.93


def test_a_direction_goes_to_just_enough_images():
    response = Response.of([LEAVE, "female"], ["female", "male"], np.array([[0.1, 0.9], [0.9, 0.1]]))
    mix, _ = best_mix(parse_target("gender=female:30,male:70"), {"gender": response})
    assert mix["female",] == pytest.approx(0.25, abs=0.001)


@given(st.lists(st.floats(0.01, 1), min_size=3, max_size=3))
def test_any_reachable_target_is_reached(mix):
    shares = np.array(mix) / sum(mix) @ MODEL
    target = parse_target(
        "skin_tone=" + ",".join(f"{group}:{share}" for group, share in zip(GROUPS, shares, strict=True))
    )
    _, expected = best_mix(target, {"skin_tone": Response.of(GROUPS, GROUPS, MODEL)})
    assert list(expected.values()) == pytest.approx(shares, abs=0.001)
