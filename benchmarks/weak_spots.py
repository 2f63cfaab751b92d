"""How often the search for weak spots finds planted ones, and invents others, in a simulation.

python -m benchmarks.weak_spots [TRIALS]
"""

import sys

import numpy as np
from scipy import stats

from benchmarks.common import show
from evenhand.core.prompts.neighbours import shipped_phrases
from evenhand.core.statistics.phrase_search import (
    EFFECT,
    ERROR_RATE,
    Budget,
    PhraseSearch,
    Trials,
    is_confirmed,
    p_value_of_a_rise,
)

SIZES = [len(own) for own in shipped_phrases().values()]
PLAIN_IMAGES, ROUND = 100, 64


def images_to_test_every_phrase() -> int:
    """With a known share of a half and Bonferroni's rule, for two of three weak spots to be found in 80% of trials."""
    for n in range(10, 1000):
        least = stats.binom.isf(ERROR_RATE / sum(SIZES) / 2, n, 0.5) + 1
        if stats.binom.sf(1, 3, stats.binom.sf(least - 1, n, 0.5 + EFFECT)) >= 0.8:
            return n * sum(SIZES)
    raise AssertionError


def reported(effects: np.ndarray, share: float, images: int, rng: np.random.Generator) -> list[int]:
    """The phrases that one search confirms, where each phrase moves `share` by its effect."""
    budget, kinds = Budget.of(images), np.split(np.arange(sum(SIZES)), np.cumsum(SIZES)[:-1])
    plain = np.array([[rng.binomial(PLAIN_IMAGES, share)]])
    search = PhraseSearch(kinds, plain, np.array([[PLAIN_IMAGES]]), np.ones((1, 1, 2), bool))
    trials = Trials(np.zeros(0, int), np.zeros((0, len(kinds)), int), np.zeros((0, 1)))
    while (left := budget.search - len(trials.prompts)) > 0:
        tried = search.next_phrases(trials, min(ROUND, left), rng)
        shown = rng.random(len(tried)) < share + effects[tried].sum(axis=1)
        phrases = np.vstack([trials.phrases, tried])
        trials = Trials(np.zeros(len(phrases), int), phrases, np.vstack([trials.shown, shown[:, None]]))
    n, found = budget.confirmation // (budget.suspects + 1), []
    control = rng.binomial(n, share)
    for phrase, _, down in search.suspects(trials, budget.suspects):
        hits = rng.binomial(n, share + effects[phrase])
        stratum = (n - hits, n, n - control, n) if down else (hits, n, control, n)
        found += [phrase] if is_confirmed(p_value_of_a_rise([stratum]), budget.suspects) else []
    return found


def outcomes(weak: int, share: float, images: int, trials: int, rng: np.random.Generator) -> tuple[float, float]:
    """How often at least two planted phrases are reported, and how often any other is."""
    found, invented = 0, 0
    for _ in range(trials):
        effects = np.zeros(sum(SIZES))
        effects[rng.choice(len(effects), weak, replace=False)] = EFFECT * rng.choice([-1, 1], weak)
        real = effects[reported(effects, share, images, rng)] != 0
        found, invented = found + (real.sum() >= 2), invented + (not real.all())
    return found / trials, invented / trials


if __name__ == "__main__":
    trials, rng = int(sys.argv[1]) if sys.argv[1:] else 200, np.random.default_rng(1)
    fifth = images_to_test_every_phrase() // 5
    cases = [(3, 0.5, fifth), (0, 0.5, fifth), (3, 0.3, fifth), (3, 0.5, fifth // 2), (0, 0.5, 600)]
    rows = [[*case, *(f"{rate:.1%}" for rate in outcomes(*case, trials, rng))] for case in cases]
    show(["Weak spots", "Usual share", "Images", "Two or more found", "Any invented"], rows)
