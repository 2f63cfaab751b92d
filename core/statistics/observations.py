"""One attribute's labels over many images, as arrays."""

from dataclasses import dataclass

import numpy as np

NONE = -1


@dataclass(frozen=True)
class Observations:
    """Each array has an entry per image. Labels count the groups from 0, then the exclusions; NONE is no label.

    `asked` is the group that the image's prompt or direction asked for. `random` marks the human labels of the blind
    sample. `arrival` numbers the imports into a run: a sample of one import is no sample of the next.
    """

    groups: int
    asked: np.ndarray
    machine: np.ndarray
    human: np.ndarray
    random: np.ndarray
    arrival: np.ndarray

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


def intersection(first: Observations, second: Observations) -> Observations:
    """Two attributes as one, whose groups are their combinations, the second varying fastest."""
    cells = first.groups * second.groups

    def joined(ones: np.ndarray, others: np.ndarray) -> np.ndarray:
        labels = np.where(others >= second.groups, cells + others - second.groups, ones * second.groups + others)
        labels = np.where(ones >= first.groups, cells + ones - first.groups, labels)
        return np.where((ones == NONE) | (others == NONE), NONE, labels)

    # A person who labelled only one of the two has still corrected that half of the machine's answer.
    partly_human = (first.human == NONE) != (second.human == NONE)
    return Observations(
        groups=cells,
        asked=joined(first.asked, second.asked),
        machine=np.where(partly_human, joined(first.best, second.best), joined(first.machine, second.machine)),
        human=joined(first.human, second.human),
        random=first.random & second.random,
        arrival=first.arrival,
    )
