"""How images respond to what is asked for, once the labeller's own errors are allowed for."""

import numpy as np

from evenhand.core.statistics.error_rates import borne_out
from evenhand.core.statistics.observations import NONE, Observations

_EM_ROUNDS = 60
# The Dirichlet priors, in images: that a request is obeyed or not, and that the labeller is right or not.
_PRIOR_OBEYED, _PRIOR_DISOBEYED = 1.0, 0.1
_PRIOR_RIGHT, _PRIOR_WRONG = 2.0, 0.6


def likely_truth(
    seen: Observations, earlier: Observations | None = None, record: np.ndarray | None = None
) -> np.ndarray:
    """For each image, the probability that a person would see each group, or exclude it: images x (groups + 1).

    EM on a latent class model: the truth depends on what was asked for, and the machine's
    label on the truth. Both are learned from the blind sample, which may lie in `earlier` images by the same labeller.
    Without one, the labeller is taken at its word. A human label always stands for its own image.

    `record` counts the labeller's answers on other images, by true label and machine label.
    """
    kinds = seen.groups + 1
    machine, human = np.minimum(seen.machine, seen.groups), np.minimum(seen.human, seen.groups)
    checked = _checked(seen, seen.weights_for_rest) + (0 if earlier is None else _checked(earlier, earlier.weights))
    truth = np.eye(kinds)[machine]
    if checked.any():
        unchecked = np.zeros((kinds, kinds))
        np.add.at(unchecked, (seen.asked[~seen.random], machine[~seen.random]), 1)
        truth = _posterior(checked, unchecked, record)[seen.asked, :, machine]
    return np.where((human != NONE)[:, None], np.eye(kinds)[human], truth)


def _checked(seen: Observations, weights: np.ndarray) -> np.ndarray:
    """The blind sample's weights by [group asked for, truth, machine label]. Asking for none comes last."""
    truth, given = np.minimum([seen.human, seen.machine], seen.groups)
    counts = np.zeros((seen.groups + 1,) * 3)
    rows = seen.random & (seen.machine != NONE)
    np.add.at(counts, (seen.asked[rows], truth[rows], given[rows]), weights[rows])
    return counts


def _posterior(checked: np.ndarray, unchecked: np.ndarray, record: np.ndarray | None) -> np.ndarray:
    """P(truth | group asked for, machine label), indexed as `checked`. `unchecked` lacks the axis of the truth."""
    kinds = len(checked)
    response_prior = _prior(kinds, _PRIOR_OBEYED, _PRIOR_DISOBEYED)
    response_prior[NONE] = _PRIOR_OBEYED / kinds
    confusion_prior = _prior(kinds, _PRIOR_RIGHT, _PRIOR_WRONG)
    if record is not None:
        confusion_prior += borne_out(record, checked.sum(axis=0))

    counts = checked
    for _ in range(_EM_ROUNDS):
        response, confusion = _rows(response_prior + counts.sum(axis=2)), _rows(confusion_prior + counts.sum(axis=0))
        joint = response[:, :, None] * confusion
        posterior = joint / joint.sum(axis=1, keepdims=True)
        counts = checked + posterior * unchecked[:, None, :]
    return posterior


def _prior(kinds: int, agreeing: float, differing: float) -> np.ndarray:
    """A square table whose rows have `agreeing` on the diagonal, and `differing` spread over the rest."""
    return np.where(np.eye(kinds, dtype=bool), agreeing, differing / (kinds - 1))


def _rows(counts: np.ndarray) -> np.ndarray:
    return counts / counts.sum(axis=-1, keepdims=True)


def response_table(used: np.ndarray, truth: np.ndarray, prior: np.ndarray, weight: float | np.ndarray) -> np.ndarray:
    """Arms x (groups + 1): what each arm yields. `prior` counts as `weight` subjects per arm.

    `used` is subjects x arms. One of several people could be the answer to any request of their image, so their row
    has each arm's part in those requests, and EM shares them out among the arms.
    """
    table = _rows(np.ones_like(prior))
    for _ in range(1 if np.isin(used, (0, 1)).all() else _EM_ROUNDS):
        table = _rows(weight * prior + table * (used.T @ (truth / (used @ table).clip(min=1e-12))))
    return table
