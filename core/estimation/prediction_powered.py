"""Correct a labeller's share of one group with a random sample of human labels.

The estimate is PPI++ (Angelopoulos, Duchi and Zrnic, 2023) for a ratio: the share θ among images that are not
excluded solves E[Z] = 0, with Z = 1[the group] - θ·1[not excluded], and the labeller's version F of Z is the
control variate. PPI's usual normal interval collapses when a small sample shows no errors. This one inverts a score
test, as Wilson's does: each candidate θ is tested with the variance that it would itself imply.
"""

from dataclasses import dataclass

import numpy as np

from evenhand.core.estimation.intervals import Interval, Z

GROUP, ANOTHER, EXCLUDED = 0, 1, 2
_CANDIDATES = np.linspace(0, 1, 1001)
_DOUBT = 2.0  # imagined labels per kind of truth, on which the labeller knows nothing
_BORROWED = 2.0  # the weight, in labels, of the whole run's errors beside one prompt's own
_BLIND = 0.2  # the part of that weight at which the labeller knows nothing about this prompt
_CONTINUITY = 0.04  # of one label


@dataclass(frozen=True)
class Moments:
    """Per kind of truth, the labeller's mean (a, b, a², ab, b²), with a = P(the group) and b = P(not excluded)."""

    means: np.ndarray

    @classmethod
    def of_run(cls, truths: np.ndarray, sampled: np.ndarray, everything: np.ndarray) -> "Moments":
        return cls(np.tile(_powers(everything).mean(axis=0), (3, 1))).updated(truths, sampled, _DOUBT)

    def of_prompt(self, truths: np.ndarray, sampled: np.ndarray, everything: np.ndarray) -> "Moments":
        """A labeller that is good elsewhere can be blind in one prompt: a probe may learn that a uniform means male."""
        prior = (1 - _BLIND) * self.means + _BLIND * _powers(everything).mean(axis=0)
        return Moments(prior).updated(truths, sampled, _BORROWED)

    def updated(self, truths: np.ndarray, sampled: np.ndarray, weight: float) -> "Moments":
        kinds = np.eye(3)[truths].T
        return Moments((kinds @ _powers(sampled) + weight * self.means) / (kinds.sum(axis=1, keepdims=True) + weight))


def _powers(scores: np.ndarray) -> np.ndarray:
    a, b = scores.T
    return np.stack([a, b, a * a, a * b, b * b], axis=1)


def corrected_share(
    truths: np.ndarray, sampled: np.ndarray, everything: np.ndarray, run: Moments
) -> tuple[Interval, float]:
    """The share with its interval, and the estimated part of the images that is not excluded.

    `sampled` and `everything` hold the labeller's (a, b) for the human-labelled images and for all images.
    """
    labels, images = len(truths), len(everything)
    seen = np.array([(truths == GROUP).mean(), (truths != EXCLUDED).mean()])
    machine = everything.mean(axis=0)
    shift = machine - sampled.mean(axis=0)
    usable = float(np.clip((labels * seen[1] + 2 * machine[1] + 0.5) / (labels + 2.5), 0.02, 1))
    usable = max(usable, seen[1])

    theta = _CANDIDATES[:, None]
    a, b, aa, ab, bb = run.of_prompt(truths, sampled, everything).means.T
    chances = np.hstack([theta * usable, (1 - theta) * usable, np.full_like(theta, 1 - usable)])
    z = np.hstack([1 - theta, -theta, np.zeros_like(theta)])
    f, f_squared = a - theta * b, aa - 2 * theta * ab + theta**2 * bb
    z_variance = (chances * z**2).sum(axis=1)
    f_variance = (chances * f_squared).sum(axis=1) - (chances * f).sum(axis=1) ** 2
    covariance = (chances * z * f).sum(axis=1)
    trust = (covariance / f_variance.clip(min=1e-9)).clip(0, 2)  # PPI++'s λ
    residual = (z_variance - 2 * trust * covariance + trust**2 * f_variance).clip(min=0)

    score = seen[0] - _CANDIDATES * seen[1] + trust * (shift[0] - _CANDIDATES * shift[1])
    spread = np.sqrt(z_variance / images + (1 / labels - 1 / images) * residual)
    accepted = _CANDIDATES[np.abs(score) <= Z * spread + _CONTINUITY / labels]

    guess = (seen[0] + machine[0]) / max(seen[1] + machine[1], 1e-9)
    hits, kept = seen + np.interp(guess, _CANDIDATES, trust) * shift
    # When the sample holds next to nothing but exclusions, the ratio is noise.
    share = float(np.clip(hits / kept if seen[1] and kept > usable / 3 else guess, 0, 1))
    if not len(accepted):
        return Interval(share, 0.0, 1.0), usable
    step = _CANDIDATES[1]
    return Interval(share, max(0.0, min(share, accepted[0] - step)), min(1.0, max(share, accepted[-1] + step))), usable
