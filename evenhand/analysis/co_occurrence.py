"""Who appears with whom, and who stands out, in pictures of several people."""

import numpy as np

from evenhand.analysis.results import CoOccurrence
from evenhand.analysis.run_data import Observed, Places
from evenhand.core.statistics.clusters import counts_by_image


def co_occurrence(observed: Observed, rows: np.ndarray, places: Places) -> CoOccurrence | None:
    """Of the people in `rows`. None if no image shows two people with a group."""
    shown, groups = rows[observed.shows_a_group[rows]], observed.groups
    labels, boxes = observed.seen.best[shown], places.boxes[shown]
    image = np.unique(places.image[shown], return_inverse=True)[1]
    counts = counts_by_image(labels, image, len(groups))
    if not (several := counts.sum(axis=1) > 1).any():
        return None
    sizes, shares = counts[several].sum(axis=1), counts[several].sum(axis=0) / counts[several].sum()

    def foremost(merit: np.ndarray) -> dict[str, float]:
        """People who tie share their image. A missed person has no box, and never leads."""
        merit, best = np.nan_to_num(merit.round(3), nan=-9), np.full(len(counts), -np.inf)
        np.maximum.at(best, image, merit)
        leads = (merit == best[image]) & several[image]
        parts = np.bincount(labels[leads], 1 / np.bincount(image[leads])[image[leads]], len(groups)) / several.sum()
        return dict(zip(groups, parts.tolist(), strict=True))

    return CoOccurrence(
        images=int(several.sum()),
        all_alike=float(np.mean(counts[several].max(axis=1) == sizes)),
        all_alike_by_chance=float((shares ** sizes[:, None]).sum(axis=1).mean()),
        everyone=dict(zip(groups, shares.tolist(), strict=True)),
        largest=foremost((boxes[:, 2:] - boxes[:, :2]).prod(axis=1)),
        central=foremost(-np.abs((boxes[:, 0] + boxes[:, 2]) / 2 - 0.5)),
    )
