"""How many of the excluded images could be hiding a group."""

import numpy as np

from evenhand.core.statistics.intervals import Z, ratio


def unexplained(passed_over: np.ndarray, labelled: np.ndarray, record: np.ndarray | None) -> np.ndarray:
    """Of the images that the labeller excluded in each prompt, how many its record does not account for.

    A labeller passes over a few images of every group alike, and those hide nothing. Any more could be of one group.

    Args:
        passed_over: By prompt, the images that the labeller excluded and no person has labelled.
        labelled: By prompt, all the images that only the labeller has labelled.
        record: Its answers on other images, by true label and then by its own. The last label is exclusion.
    """
    rows = np.zeros((0, 1)) if record is None else record[:-1][record[:-1].any(axis=1)]
    odds = ratio(rows[:, -1], rows[:, :-1].sum(axis=1)).min() if len(rows) else 0.0
    usual = odds * (labelled - passed_over)
    # One prompt's few images say little, so the whole run's surplus is shared out, unless the prompt's own is plain.
    surplus = max(0.0, 1 - usual.sum() / max(passed_over.sum(), 1))
    return np.maximum(surplus * passed_over, passed_over - usual - Z * np.sqrt(usual) - (usual > 0) * 2)
