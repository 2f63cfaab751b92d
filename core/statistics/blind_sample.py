"""Which images the blind sample draws, and with what probability.

It is a stratified random sample. Images are graded by the labeller's doubt, and the more doubtful are drawn more often,
as are those of prompts whose verdict is open. Within a stratum the order is by lot alone. So wherever the raters stop,
and whichever of them count, an image's probability of being in the sample is the labelled part of its stratum.
"""

from math import ceil
from typing import NamedTuple
from zlib import crc32

import numpy as np

UNGRADED, SURE, UNSURE, DOUBTFUL = range(4)
GRADES = ("", "sure", "unsure", "doubtful")
# The least probability that the labeller gives to its own answer where it is SURE, and where it is UNSURE.
_CONFIDENCES = (0.85, 0.7)
# By grade, the error rate that is presumed before any blind label, and the worth of that, in errors.
_PRIOR_RISKS, _PRIOR_ERRORS = np.array([0.15, 0.02, 0.15, 0.4]), 0.5
# By grade, how often an image is drawn. Neyman's allocation would follow the standard deviation of the errors. The
# SURE rate is a floor above that, so that a labeller that is confidently wrong is still caught.
RATES = np.array([2.0, 1.0, 2.0, 5.0])
SETTLED_RATE = 0.25  # for a prompt whose verdict is settled, against one whose verdict is open
_COMMON_PART = 0.25  # of a rater's images, which the other raters get too


class Strata(NamedTuple):
    """The stratum of each image.

    Attributes:
        doubt: Its grade, which it keeps even if the labeller changes.
        pace: A number that it shares with the images whose prompts were open at all the same times. It is odd while its
            prompt is settled.
    """

    doubt: np.ndarray
    pace: np.ndarray

    @classmethod
    def single(cls, images: int) -> "Strata":
        """One stratum, from which the sample is a simple random one."""
        return cls(np.full(images, UNGRADED), np.zeros(images, dtype=int))

    @property
    def codes(self) -> np.ndarray:
        """A number for each stratum."""
        return self.pace * len(GRADES) + self.doubt

    @property
    def rates(self) -> np.ndarray:
        """How often each image is drawn now, in proportion to the others."""
        return RATES[self.doubt] * np.where(self.pace % 2, SETTLED_RATE, 1)

    def graded(self, confidence: np.ndarray) -> "Strata":
        """With a grade for each image that has none, from the labeller's confidence in it, unless that is NaN."""
        grades = np.where(np.isnan(confidence), UNGRADED, SURE + np.digitize(confidence, _CONFIDENCES))
        return self._replace(doubt=np.where(self.doubt == UNGRADED, grades, self.doubt))

    def paced(self, settled: np.ndarray) -> "Strata":
        """With the `settled` images drawn less often from now on. Those whose rate changes leave their strata."""
        changing = settled != self.pace % 2
        origin = np.unique(self.pace[changing], return_inverse=True)[1]
        pace = self.pace.copy()
        pace[changing] = 2 * (self.pace.max(initial=0) // 2 + 1 + origin) + settled[changing]
        return self._replace(pace=pace)

    def chances(self, drawn: np.ndarray, eligible: np.ndarray) -> np.ndarray:
        """Each image's probability of being among those `drawn`, if it is `eligible`."""
        return (np.bincount(self.codes, drawn) / np.bincount(self.codes, eligible).clip(min=1))[self.codes]

    def labels_lacking(self, drawn: np.ndarray, eligible: np.ndarray, sample: int) -> int:
        """About how many more to draw, until even the SURE images have as many as a simple random `sample` has."""
        sure = eligible & (self.doubt == SURE)
        if not sure.any():
            return max(0, sample - int(drawn.sum()))
        short = np.floor(min(sample / eligible.sum(), 1) * sure.sum()) - (drawn & sure).sum()
        return max(0, sample - int(drawn.sum()), ceil(short * RATES[self.doubt[eligible]].sum() / sure.sum()))

    def places(self, lots: np.ndarray, blocks: np.ndarray, rater: str, taken: np.ndarray) -> np.ndarray:
        """Where each image comes in one rater's order, the lowest first.

        A part of the images come in the same order for all raters, so that their agreement can be measured. The rest
        come in an order of the rater's own, and last if others have `taken` them, so that the work is shared.

        Args:
            lots: A random number from 0 to 1 for each image.
            blocks: Numbers the images of one prompt and machine label. Each block gets its part as evenly as can be.
        """
        # The later digits of a lot are as random as the first. Taking others after each change of pace spares a prompt
        # that reopens from coming up many times in a row.
        shift = 2**10 + crc32(f"{rater} {self.pace.max(initial=0)}".encode()) % 2**20
        common = lots * 2**30 % 1 < _COMMON_PART
        places = _spread(np.where(common, lots, lots * shift % 1), blocks * len(GRADES) + self.doubt) / self.rates
        return places + (taken & ~common) * places.max(initial=0)


def _spread(lots: np.ndarray, alike: np.ndarray) -> np.ndarray:
    """Uniform numbers in the order of the lots. Among n images that are `alike`, one lies in each n-th of 0 to 1."""
    order, sizes = np.lexsort((lots, alike)), np.bincount(alike)
    rank = np.argsort(order) - (sizes.cumsum() - sizes)[alike]
    return (rank + lots * 2**10 % 1) / sizes[alike]


def risks(labels: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """The labeller's error rate in each grade, from so many blind labels and errors there: a gamma posterior's mean."""
    return (errors + _PRIOR_ERRORS) / (labels + _PRIOR_ERRORS / _PRIOR_RISKS)
