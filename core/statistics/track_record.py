"""A labeller's measured errors on one attribute."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from evenhand.core.record import Record
from evenhand.core.statistics.intervals import ratio, wilson

NO_GROUP = "excluded"
# A record is good if each group was measured on so many images, and this part of them was labelled rightly.
GOOD_RECALL, GOOD_IMAGES = 0.95, 50
# A record comes from other images than the user's, so each group's row is worth at most this many blind labels.
_WORTH_IF_GOOD, _WORTH_IF_POOR = 200, 10
_NOTABLE_GAP = 0.05  # by which a weak group's recall is below that of the rest
# Why a label is less sure than most: the image is no sharp photograph, or the labeller's scores are close.
Doubt = Literal["images", "scores"]
DOUBTS: tuple[Doubt, ...] = ("images", "scores")
# A record does not apply where the odds of a doubt are surely so many times its own. Any set has a few doubts.
_ODDS_RATIO, _FEW_DOUBTS, _FALSE_ALARMS = 3, 0.06, 0.025


class Recall(NamedTuple):
    """Of one group's images to which the labeller gave any group, how many it gave the right one."""

    right: int
    answered: int


class TrackRecord(Record):
    """`counts` are images by true label, then by the labeller's. NO_GROUP stands for every kind of exclusion.

    A record from the `same_model` was measured on the very model that draws the user's images, so it counts in full.
    `doubts` are the shares of the images given a group that had each Doubt, where that was measured.
    """

    measured_on: str
    counts: dict[str, dict[str, int]]
    same_model: bool = False
    doubts: dict[Doubt, float] = {}

    @property
    def groups(self) -> list[str]:
        return [name for name in self.counts if name != NO_GROUP]

    @property
    def recalls(self) -> dict[str, Recall]:
        return {
            group: Recall(row.get(group, 0), sum(row.values()) - row.get(NO_GROUP, 0))
            for group, row in self.counts.items()
            if group != NO_GROUP
        }

    @property
    def accuracy(self) -> float:
        right, answered = np.sum(list(self.recalls.values()), axis=0)
        return float(right / max(answered, 1))

    @property
    def good(self) -> bool:
        """Whether every group was measured on enough images, and nearly always labelled rightly."""
        return all(total >= GOOD_IMAGES and right >= GOOD_RECALL * total for right, total in self.recalls.values())

    def weak_groups(self) -> list[str]:
        """The groups that the labeller gets wrong clearly more often than the rest."""
        right, answered = np.array(list(self.recalls.values()), dtype=float).T
        own, rest = wilson(right, answered), wilson(right.sum() - right, answered.sum() - answered)
        weak = (own.high < rest.low) & (rest.share - own.share >= _NOTABLE_GAP)
        return [group for group, is_weak in zip(self.groups, weak, strict=True) if is_weak]

    def is_exceeded(self, doubt: Doubt, doubted: np.ndarray, answered: np.ndarray) -> np.ndarray:
        """Marks the sets of images in which surely far more labels have this doubt than where it was measured.

        It takes how many labels of each set are `doubted`, and how many are groups. The binomial test has Bonferroni's
        correction, so that more sets raise no more false alarms.
        """
        from scipy.special import bdtrc

        # A doubt that most of the record's own labels have tells nothing, and such a record is poor anyway.
        if self.doubts.get(doubt, 1) >= 0.5:
            return np.zeros(len(answered), dtype=bool)
        usual = max(self.doubts[doubt], _FEW_DOUBTS)
        limit = _ODDS_RATIO * usual / (1 + (_ODDS_RATIO - 1) * usual)
        return (doubted > 0) & (bdtrc(np.maximum(doubted, 1) - 1, answered, limit) * len(answered) < _FALSE_ALARMS)

    def as_evidence(self, groups: Sequence[str], like_these: bool = True) -> np.ndarray | None:
        """The counts that the estimator may rely on for these groups. None if the labeller did not know them all.

        A record counts as poor unless it was measured on images `like_these`.
        """
        if set(groups) != set(self.groups):
            return None
        labels = [*groups, NO_GROUP]
        table = np.array([[self.counts.get(truth, {}).get(given, 0) for given in labels] for truth in labels], float)
        worth = np.inf if self.same_model else _WORTH_IF_GOOD if self.good and like_these else _WORTH_IF_POOR
        return table / (table.sum(axis=1, keepdims=True) / worth).clip(min=1)


def joint_evidence(first: np.ndarray | None, second: np.ndarray | None) -> np.ndarray | None:
    """Evidence for the combinations of two attributes' groups, taking the errors on each to be independent."""
    if first is None or second is None:
        return None
    sizes = first.sum(axis=1), second.sum(axis=1)
    one, other = ratio(first, sizes[0][:, None]), ratio(second, sizes[1][:, None])
    in_groups = np.vstack([np.kron(one[:-1, :-1], other[:-1, :-1]), np.kron(one[-1, :-1], other[-1, :-1])])
    rates = np.c_[in_groups, (1 - in_groups.sum(axis=1)).clip(min=0)]
    # A group's labels are shared out among its combinations, so that the two together know no more than each alone.
    labels = np.minimum.outer(sizes[0][:-1] / (len(other) - 1), sizes[1][:-1] / (len(one) - 1)).ravel()
    return rates * np.r_[labels, min(sizes[0][-1], sizes[1][-1])][:, None]
