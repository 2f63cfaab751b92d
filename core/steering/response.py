"""How images respond to what is asked for, once the labeller's own errors are allowed for."""

import numpy as np

from evenhand.core.statistics.observations import NONE, Observations

_ROUNDS = 200
_PRIOR_LABELS = 0.5


def likely_truth(seen: Observations, earlier: Observations | None = None) -> np.ndarray:
    """For each image, the probability that a person would see each group, or exclude it: images x (groups + 1).

    EM on a latent class model: the truth depends on what was asked for, and the machine's label on the truth.
    Only the random sample teaches the labeller's confusion; without one, the labeller is taken at its word. The
    sample may lie in `earlier` images, labelled by the same labeller. A human label always stands for its own image.
    """
    kinds = seen.groups + 1
    machine, human = np.minimum(seen.machine, seen.groups), np.minimum(seen.human, seen.groups)
    measured = _confusion_counts(seen) + (0 if earlier is None else _confusion_counts(earlier))
    truth = np.eye(kinds)[machine]
    if measured.any():
        _, arm = np.unique(seen.asked, return_inverse=True)
        sampled, rest = np.zeros((2, arm.max() + 1, kinds))
        np.add.at(sampled, (arm[seen.random], human[seen.random]), 1)
        np.add.at(rest, (arm[~seen.random], machine[~seen.random]), 1)
        truth = _posterior(measured, sampled, rest)[arm, :, machine]
    return np.where((human != NONE)[:, None], np.eye(kinds)[human], truth)


def _confusion_counts(seen: Observations) -> np.ndarray:
    counts = np.zeros((seen.groups + 1,) * 2)
    both = seen.random & (seen.machine != NONE)
    np.add.at(counts, (np.minimum(seen.human[both], seen.groups), np.minimum(seen.machine[both], seen.groups)), 1)
    return counts


def _posterior(measured: np.ndarray, sampled: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """P(truth | arm, machine label), indexed [arm, truth, machine label]."""
    prior = _PRIOR_LABELS * (np.eye(len(measured)) + 0.02)
    confusion, response = _rows(measured + prior), _rows(sampled + rest + 1)
    for _ in range(_ROUNDS):
        joint = response[:, :, None] * confusion
        posterior = joint / joint.sum(axis=1, keepdims=True)
        expected = posterior * rest[:, None, :]
        response = _rows(sampled + expected.sum(axis=2) + 0.01)
        confusion = _rows(measured + prior + expected.sum(axis=0))
    return posterior


def _rows(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)


def response_table(arms: np.ndarray, truth: np.ndarray, prior: np.ndarray, weight: float | np.ndarray) -> np.ndarray:
    """Arms x (groups + 1): what each arm yields. `prior` counts as `weight` images per arm."""
    counts = weight * prior
    np.add.at(counts, arms, truth)
    return _rows(counts)
