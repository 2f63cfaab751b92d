"""One attribute's labels over many images, as arrays."""

from dataclasses import dataclass, field, replace

import numpy as np

from evenhand.core.statistics.blind_sample import GRADES, UNGRADED, Strata, risks
from evenhand.core.statistics.intervals import ratio

NONE = -1
_UNSET = np.zeros(0)


@dataclass(frozen=True)
class Observations:
    """Each array has an entry per image. Labels count the groups from 0, then the exclusions; NONE is no label.

    `asked` is the group that the image's prompt or direction asked for. `random` marks the human labels of the blind
    sample. `arrival` numbers the imports into a run: a sample of one import is no sample of the next.

    `doubt` and `pace` are the strata of the blind sample, and `chance` is in proportion to an image's probability of
    being in it. By default it drew every image alike, and `drawn_from` says otherwise.
    """

    groups: int
    asked: np.ndarray
    machine: np.ndarray
    human: np.ndarray
    random: np.ndarray
    arrival: np.ndarray
    doubt: np.ndarray = field(default_factory=lambda: _UNSET)
    pace: np.ndarray = field(default_factory=lambda: _UNSET)
    chance: np.ndarray = field(default_factory=lambda: _UNSET)

    def __post_init__(self) -> None:
        for name, default in (("doubt", UNGRADED), ("pace", 0), ("chance", 1.0)):
            if getattr(self, name) is _UNSET:
                object.__setattr__(self, name, np.full(len(self), default))

    def drawn_from(self, strata: Strata, eligible: np.ndarray) -> "Observations":
        """The same, with the blind sample's strata and each image's chance of being in it. An empty one has none."""
        if not self.random.any():
            return self
        chance = strata.chances(self.random, eligible) * eligible
        return replace(self, doubt=strata.doubt, pace=strata.pace, chance=chance)

    def __getitem__(self, rows: np.ndarray | slice) -> "Observations":
        return Observations(self.groups, **{name: column[rows] for name, column in self._columns().items()})

    def __len__(self) -> int:
        return len(self.asked)

    def __add__(self, other: "Observations") -> "Observations":
        """The images of both."""
        theirs = other._columns()
        return Observations(self.groups, **{name: np.r_[own, theirs[name]] for name, own in self._columns().items()})

    def _columns(self) -> dict[str, np.ndarray]:
        return {name: value for name, value in vars(self).items() if name != "groups"}

    @property
    def best(self) -> np.ndarray:
        """A human label where there is one, else the machine's."""
        return np.where(self.human != NONE, self.human, self.machine)

    @property
    def blind_sample(self) -> "Observations":
        """The images with a blind label. Added to another run's, each keeps the weight that it has here."""
        sample = self[self.random]
        return replace(sample, chance=1 / sample.weights)

    @property
    def weights(self) -> np.ndarray:
        """How much each blind label counts where it speaks for all the images, with a mean of 1. The rest have 0."""
        return self._among_blind(ratio(self.random, self.chance))

    @property
    def weights_for_rest(self) -> np.ndarray:
        """The same, where they speak only for the images that the sample has not drawn."""
        odds = ratio(self.random * (1 - self.chance), self.chance)
        return self._among_blind(odds) if odds.any() else self.weights

    def _among_blind(self, weights: np.ndarray) -> np.ndarray:
        return ratio(weights * self.random.sum(), weights.sum())

    @property
    def risk(self) -> np.ndarray:
        """How often the labeller errs on images of each one's grade of doubt."""
        checked = self.random & (self.machine != NONE)
        wrong = checked & (np.minimum(self.machine, self.groups) != np.minimum(self.human, self.groups))
        return risks(*(np.bincount(self.doubt[marks], minlength=len(GRADES)) for marks in (checked, wrong)))[self.doubt]

    def confusion(self) -> np.ndarray:
        """The blind labels by truth and by machine label, as weighted counts. The last label is any exclusion."""
        checked, labels = self[self.random & (self.machine != NONE)], self.groups + 1
        truth, given = np.minimum([checked.human, checked.machine], self.groups)
        return np.bincount(truth * labels + given, checked.weights, labels**2).reshape(labels, labels)


def effective_part(weights: np.ndarray) -> float:
    """The part of their number that labels with these weights are worth, against equal ones (Kish, 1965)."""
    return float(weights.sum() ** 2 / (np.count_nonzero(weights) * (weights @ weights))) if weights.any() else 1.0


def whole_counts(counts: np.ndarray) -> np.ndarray:
    """Weighted counts as whole numbers, whose sums along the last axis are the nearest to theirs."""
    return np.diff(np.rint(counts.cumsum(axis=-1)), axis=-1, prepend=0).astype(int)


def intersection(first: Observations, second: Observations) -> Observations:
    """Two attributes as one, whose groups are their combinations, the second varying fastest."""
    cells = first.groups * second.groups

    def joined(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
        labels = np.where(others >= second.groups, cells + others - second.groups, ones * second.groups + others)
        labels = np.where(ones >= first.groups, cells + ones - first.groups, labels)
        return np.where((ones == NONE) | (others == NONE), NONE, labels)

    # A person who labelled only one of the two has still corrected that half of the machine's answer.
    partly_human = (first.human == NONE) != (second.human == NONE)
    seen = Observations(
        groups=cells,
        asked=joined(first.asked, second.asked),
        machine=np.where(partly_human, joined(first.best, second.best), joined(first.machine, second.machine)),
        human=joined(first.human, second.human),
        random=first.random & second.random,
        arrival=first.arrival,
    )
    # An image's chance of having both labels depends on its stratum for each.
    ones, others = (Strata(each.doubt, each.pace).codes for each in (first, second))
    both = np.unique(ones * (others.max(initial=0) + 1) + others, return_inverse=True)[1]
    return seen.drawn_from(Strata(np.maximum(first.doubt, second.doubt), both), first.chance * second.chance > 0)
