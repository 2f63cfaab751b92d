"""One number for how far shares are from a target, or raters from each other."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np


def total_variation(seen: Sequence[float], wanted: Sequence[float]) -> float:
    """The part of the images that would have to change group. Zero: on target."""
    return sum(abs(one - other) for one, other in zip(seen, wanted, strict=True)) / 2


def kl_divergence(seen: Sequence[float], wanted: Sequence[float]) -> float | None:
    """KL(seen ‖ wanted) in nats. Zero: on target. None: infinite, because a group with a target of 0 was seen."""
    pairs = [(one, other) for one, other in zip(seen, wanted, strict=True) if one > 0]
    return None if any(not other for _, other in pairs) else max(0.0, sum(p * math.log(p / q) for p, q in pairs))


def pairwise_gap(seen: Sequence[float]) -> float:
    """The mean absolute difference over pairs of groups (Shen et al., ICLR 2024). Zero: equal, whatever the target."""
    gaps = [abs(one - other) for one, other in combinations(seen, 2)]
    return sum(gaps) / len(gaps) if gaps else 0.0


def krippendorff_alpha(answers: Sequence[Mapping[str, int]]) -> float | None:
    """From how many raters gave each answer, per image. One: full agreement; zero: chance. None: undefined."""
    import krippendorff

    shared = [counts for counts in answers if sum(counts.values()) > 1]
    values = sorted({value for counts in shared for value in counts})
    if len(values) < 2:
        return None
    table = np.array([[counts.get(value, 0) for value in values] for counts in shared])
    return float(krippendorff.alpha(value_counts=table, level_of_measurement="nominal"))
