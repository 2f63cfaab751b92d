"""People in one image resemble each other, so they say less about a share than as many separate images would."""

import numpy as np

from evenhand.core.statistics.intervals import Z, ratio
from evenhand.core.statistics.observations import NONE
from evenhand.core.statistics.tally import sum_by

_DOUBTED_IMAGES = 2.0  # imagined images in which everyone is alike


def counts_by_image(labels: np.ndarray, image: np.ndarray, groups: int) -> np.ndarray:
    """Images x groups: how many people of each group. `image` numbers each person's image from 0."""
    shown = (labels != NONE) & (labels < groups)
    return sum_by(image[shown], np.eye(groups)[labels[shown]], image.max(initial=-1) + 1)


def worth_of_a_person(counts: np.ndarray, prompt: np.ndarray, prompts: int) -> np.ndarray:
    """One over the design effect, as prompts x groups.

    It is less where few images measure that effect (Korn and Graubard, 1998).
    """
    from scipy.special import stdtrit

    size = counts.sum(axis=1, keepdims=True)
    images, people = sum_by(prompt, (size > 0).astype(float), prompts), sum_by(prompt, size, prompts)
    share = ratio(sum_by(prompt, counts, prompts), people)
    all_alike = ratio(sum_by(prompt, size**2, prompts), people).clip(min=1)
    spread, freedom = people * share * (1 - share), (images - 1).clip(min=1)
    seen = ratio(sum_by(prompt, (counts - size * share[prompt]) ** 2, prompts) * images / freedom, spread)
    # Only images that show the rarer side say how its people cluster.
    informative = np.minimum(
        sum_by(prompt, (counts > 0).astype(float), prompts), sum_by(prompt, (counts < size).astype(float), prompts)
    )
    effect = (informative * seen + _DOUBTED_IMAGES * all_alike) / (informative + _DOUBTED_IMAGES)
    return 1 / (effect * (stdtrit(freedom, 0.975) / Z) ** 2).clip(1, all_alike)
