"""adaptive's arithmetic against a simulated model, whose true rates are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from evenhand.core.methods.adaptive.planning import next_mix
from evenhand.core.steering.evidence import Evidence
from evenhand.core.steering.mix import LEAVE, Response, best_mix, next_batch_size
from evenhand.core.steering.response import likely_truth
from evenhand.core.targets.allocation import allocate
from evenhand.core.targets.specs import parse_target
from tests import simulated
from tests.studies import SKIN

GROUPS, TARGET, WANTED = ["light", "medium", "dark"], parse_target(SKIN), [0.2, 0.5, 0.3]
MODEL = np.array([[0.96, 0.03, 0.01], [0.175, 0.65, 0.175], [0.01, 0.03, 0.96]])


def drawn(asked, rng, mistaken, sampled):
    truth = (rng.random(len(asked))[:, None] > MODEL[asked].cumsum(axis=1)).sum(axis=1)
    machine = np.where((truth == 2) & (rng.random(len(asked)) < mistaken), 0, truth)
    return truth, machine, rng.random(len(asked)) < sampled


def observed(asked, truth, machine, random):
    return simulated.observed(3, machine, truth, random, asked)


def steer(rng, total, mistaken=0.0, sampled=0.0, earlier=None):
    columns = [np.zeros(0, kind) for kind in (int, int, int, bool)]
    while (done := len(columns[0])) < total:
        truth = likely_truth(observed(*columns), earlier) if done else np.zeros((0, 4))
        evidence = {"skin_tone": Evidence(GROUPS, GROUPS, columns[0], truth, np.ones(done, bool))}
        mix = next_mix(TARGET, evidence, np.arange(done), total - done, 60)
        asked = np.array([GROUPS.index(cell[0]) for cell in allocate(mix, next_batch_size(done, total), rng)[0]])
        columns = [
            np.r_[old, new] for old, new in zip(columns, (asked, *drawn(asked, rng, mistaken, sampled)), strict=True)
        ]
    return observed(*columns), np.bincount(columns[1], minlength=3) / total


@pytest.mark.parametrize(("mistaken", "sampled", "repeats"), [(0, 0, 200), (0.3, 0.3, 60)])
def test_intervals_still_cover_when_prompts_depend_on_earlier_labels(mistaken, sampled, repeats):
    rng, covered = np.random.default_rng(0), []
    for _ in range(repeats):
        seen, _ = steer(rng, 300, mistaken, sampled)
        rates = MODEL[seen.asked].mean(axis=0)
        _, low, high = simulated.shares_of(seen, None if sampled else 10_000 * np.eye(4))
        covered += [*(low <= rates) & (rates <= high)]
    assert np.mean(covered) >= 0.93


def test_a_labellers_errors_are_copied_unless_they_were_measured():
    rng, asked = np.random.default_rng(0), np.repeat([0, 1, 2], [40, 100, 60])

    def miss(earlier):
        return np.abs(steer(rng, 600, 0.3, earlier=earlier)[1] - WANTED).max()

    assert np.mean([miss(None) for _ in range(5)]) > 0.06
    assert np.mean([miss(observed(asked, *drawn(asked, rng, 0.3, 1))) for _ in range(10)]) < 0.05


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
