"""Undo a labeller's errors in a whole run's shares, and say how unsure that correction is.

If M holds the rate at which each group gets each label, shares p are labelled as pM, and the inverse of M takes them
back (Rogan and Gladen, 1978). M is itself measured, so its rows are drawn from their Dirichlet posterior.
"""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import numpy as np

from evenhand.core.statistics.error_rates import borne_out, credibility

_DRAWS = 200
_PRIOR_RIGHT, _PRIOR_WRONG = 0.5, 0.3  # imagined labels of each group
_FEWEST_LABELS = 10  # of the record and the sample together, below which nothing is known of the errors
_COARSE_RECALL, _COARSE_LABELS = 0.85, 4  # a poor record gives each cell of a joint target nearly 5 labels
_LEAST_CONTRAST = 0.15  # the smallest singular value of M at which the labeller still tells the groups apart


@dataclass(frozen=True, eq=False)
class Confusion:
    """What is known of a labeller's errors. Each table counts images by true group, then by the label that they got.

    Attributes:
        record: As much of its track record as may be relied on.
        samples: The blind samples that measure it. The first is that of the run itself.
        seeds: One for the record and one for each sample. Runs that share a table draw it alike, so that its doubt
            cancels between them.
    """

    record: np.ndarray
    samples: tuple[np.ndarray, ...]
    seeds: tuple[int, ...] = (0, 1)

    def beside(self, other: "Confusion") -> tuple["Confusion", "Confusion"]:
        """For two runs by one labeller: each borrows the other's blind sample, as far as its own bears it out."""
        ours, theirs = self.samples[0], other.samples[0]
        return (
            replace(self, samples=(ours, borne_out(theirs, ours)), seeds=(0, 1, 2)),
            replace(other, samples=(theirs, borne_out(ours, theirs)), seeds=(0, 2, 1)),
        )

    def apart(self) -> "Confusion":
        """For a run whose labeller is not that of the run beside it, so that none of the doubt cancels."""
        return replace(self, seeds=(3, 4))

    @cached_property
    def _tables(self) -> list[np.ndarray]:
        return [borne_out(self.record, sum(self.samples[1:], self.samples[0])), *self.samples]

    @cached_property
    def _rates(self) -> np.ndarray:
        counts = np.sum(self._tables, axis=0) + 1e-6 * np.eye(len(self.record))
        return counts / counts.sum(axis=1, keepdims=True)

    @cached_property
    def known(self) -> bool:
        """Whether the errors were measured, and leave enough of the truth in the labels for it to be recovered."""
        enough = np.sum(self._tables) >= _FEWEST_LABELS
        return bool(enough and np.linalg.svd(self._rates, compute_uv=False)[-1] >= _LEAST_CONTRAST)

    @property
    def coarse(self) -> bool:
        """Whether the labeller often takes some group for another, so that a change shows only in part."""
        measured = np.sum(self._tables, axis=(0, 2)) >= _COARSE_LABELS
        return bool((np.diag(self._rates)[measured] < _COARSE_RECALL).any())

    @cached_property
    def correction(self) -> np.ndarray:
        """Labels x groups: what to add to the shares for each image with a label, to undo the errors in full."""
        return np.linalg.inv(self._rates) - np.eye(len(self.record)) if self.known else np.zeros(self.record.shape)

    @property
    def believed(self) -> np.ndarray:
        """As much of the correction as blind labels have borne out. A track record alone moves no figure."""
        return credibility(self.samples[0].sum()) * self.correction

    @cached_property
    def plausible(self) -> np.ndarray:
        """Draws x labels x groups: corrections that the evidence allows. They are the same on every call."""
        same = np.eye(len(self.record))
        prior = _PRIOR_RIGHT * same + _PRIOR_WRONG * (1 - same) / max(len(same) - 1, 1)
        tables = zip(self.seeds, (self._tables[0] + prior, *self._tables[1:]), strict=True)
        gammas = sum(_gammas(tuple(table.flat), seed).reshape(-1, *same.shape) for seed, table in tables)
        rates, inverse = gammas / np.sum(gammas, axis=-1, keepdims=True), same + self.correction
        # The inverse is taken to first order, since one draw that is nearly singular would swamp the rest.
        return self.correction - inverse @ (rates - self._rates) @ inverse


@lru_cache(maxsize=32)
def _gammas(shapes: tuple[float, ...], seed: int) -> np.ndarray:
    """Draws x shapes. They are quantiles of fixed numbers, so that nearly equal tables get nearly equal draws."""
    from scipy.special import gammaincinv

    # Unlike a Generator, RandomState promises the same numbers in every release of NumPy.
    uniform, shape = np.random.RandomState(seed).random_sample((_DRAWS, len(shapes))), np.array(shapes)
    return np.where(shape > 1e-6, gammaincinv(np.where(shape > 1e-6, shape, np.nan), uniform), 0)
