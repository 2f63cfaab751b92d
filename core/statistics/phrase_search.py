"""Find the few phrases that move a share, by adaptive group testing, and confirm them on fresh images.

Each image tries one phrase of every kind at once. A phrase's odds of being a weak spot are updated by every image that
had it, allowing for what the others in that image are believed to do, and likelier phrases are tried more often.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import special, stats

EFFECT = 0.25  # the move of a share that the search is tuned to
ERROR_RATE = 0.05  # of reporting any weak spot where there is none
_EXPECTED_WEAK_SPOTS = 3
_CERTAIN = 0.98  # a phrase so likely is left for the confirmation
_SWEEPS, _EDGE = 4, 0.02
_CONFIRMED_AT_MOST, _CONFIRMING_PART, _IMAGES_TO_CONFIRM = 5, 0.25, 40


class Budget(NamedTuple):
    """How a number of images is spent: on the `search`, and on confirming so many `suspects` beside a control."""

    search: int
    suspects: int
    confirmation: int

    @classmethod
    def of(cls, images: int) -> "Budget":
        confirmation = max(int(images * _CONFIRMING_PART), 2 * _IMAGES_TO_CONFIRM)
        suspects = min(confirmation // _IMAGES_TO_CONFIRM - 1, _CONFIRMED_AT_MOST)
        return cls(images - confirmation, suspects, confirmation)


@dataclass(frozen=True)
class Trials:
    """The images so far. For each: its prompt, its phrase of each kind, and for each share 1, 0, or NaN if unknown."""

    prompts: np.ndarray
    phrases: np.ndarray
    shown: np.ndarray


@dataclass(frozen=True)
class PhraseSearch:
    """A search over phrases, which are numbered, and over shares, such as that of women.

    Attributes:
        kinds: The numbers of the phrases of each kind. Together they count up from 0.
        shown, judged: By prompt and share, how many of the plain prompt's images showed the group, and showed any.
        worse: By prompt, share and direction (up, then down), whether that move would take it further from its target.
    """

    kinds: Sequence[np.ndarray]
    shown: np.ndarray
    judged: np.ndarray
    worse: np.ndarray

    def log_odds(self, trials: Trials) -> np.ndarray:
        """By phrase, share and direction, the log odds that the phrase makes that move."""
        phrases, known = sum(map(len, self.kinds)), ~np.isnan(trials.shown)
        prior = np.log(_EXPECTED_WEAK_SPOTS / (phrases * max(self.worse.any(axis=0).sum(), 1) + _EXPECTED_WEAK_SPOTS))
        odds = np.full((phrases, *self.worse.shape[1:]), prior)
        moves = EFFECT * np.array([1, -1]) * self.worse[trials.prompts]
        hit = trials.shown[..., None] == 1
        for _ in range(_SWEEPS):
            for kind, own in enumerate(self.kinds):
                shifts = (special.expit(odds)[trials.phrases] * moves[:, None]).sum(axis=-1)
                usual = self._usual_shares(trials, np.where(known, trials.shown - shifts.sum(axis=1), 0), known)
                without = np.clip(usual[trials.prompts] + shifts.sum(axis=1) - shifts[:, kind], _EDGE, 1 - _EDGE)[
                    ..., None
                ]
                with_it = np.clip(without + moves, _EDGE, 1 - _EDGE)
                evidence = np.log(np.where(hit, with_it / without, (1 - with_it) / (1 - without))) * known[..., None]
                odds[own] = prior
                np.add.at(odds, trials.phrases[:, kind], evidence)
        return np.where(self.worse.any(axis=0), odds, -np.inf)

    def _usual_shares(self, trials: Trials, unshifted: np.ndarray, known: np.ndarray) -> np.ndarray:
        """By prompt and share: from the plain prompt's images, and the search's less what their phrases did."""
        shown, judged = self.shown + 0.5, self.judged + 1.0
        np.add.at(shown, trials.prompts, unshifted)
        np.add.at(judged, trials.prompts, known)
        return shown / judged

    def next_phrases(self, trials: Trials, count: int, rng: np.random.Generator) -> np.ndarray:
        """For each of `count` images, a phrase of every kind, drawn by its chance of being a weak spot."""
        chances = special.expit(self.log_odds(trials)).max(axis=(1, 2))
        weights = np.where(chances > _CERTAIN, 0, np.minimum(chances, 0.5)) + 1e-12
        return np.stack([rng.choice(own, count, p=weights[own] / weights[own].sum()) for own in self.kinds], axis=1)

    def suspects(self, trials: Trials, count: int) -> list[tuple[int, int, int]]:
        """The likeliest phrases, each with its share and direction."""
        odds = self.log_odds(trials)
        best = odds.reshape(len(odds), -1)
        likeliest = np.argsort(-best.max(axis=1), kind="stable")[:count].tolist()
        return [
            (phrase, *divmod(int(best[phrase].argmax()), 2)) for phrase in likeliest if best[phrase].max() > -np.inf
        ]


def p_value_of_a_rise(strata: Sequence[tuple[int, int, int, int]]) -> float:
    """The exact one-sided Mantel-Haenszel test. A stratum has hits and images with the phrase, then without."""
    chances = [
        stats.hypergeom.pmf(np.arange(images + 1), images + others, hits + other_hits, images)
        for hits, images, other_hits, others in strata
        if images
    ]
    observed = sum(hits for hits, *_ in strata)
    return float(min(reduce(np.convolve, chances, np.ones(1))[observed:].sum(), 1))


def is_confirmed(p_value: float, suspects: int) -> bool:
    """Bonferroni's rule over the suspects. Their images are fresh, so the search that chose them does not count."""
    return p_value <= ERROR_RATE / suspects
