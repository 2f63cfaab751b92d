"""How far the machines that labelled a run agree with each other."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from evenhand.analysis.run_data import Observed, RunData
from evenhand.core.statistics.observations import NONE
from evenhand.core.targets.attributes import Attribute


@dataclass(frozen=True)
class MachineAgreement:
    """Two labellers on one attribute. `counts` are of the images to which both gave a group, by their two answers."""

    attribute: str
    labellers: tuple[str, str]
    counts: dict[tuple[str, str], int]

    @property
    def images(self) -> int:
        return sum(self.counts.values())

    @property
    def agreed(self) -> int:
        return sum(count for (one, other), count in self.counts.items() if one == other)


def machine_agreement(runs: Sequence[RunData], attributes: Iterable[Attribute]) -> list[MachineAgreement]:
    """For each attribute, every pair of labellers that gave a group to some of the same images."""
    counts: dict[tuple[str, tuple[str, str]], Counter[tuple[str, str]]] = defaultdict(Counter)
    for attribute, data in product(attributes, runs):
        own = {name: id for name, id in data.labeller_ids.items() if attribute.name in data.labellers[id].records}
        for names in combinations(sorted(own), 2):
            pairs = zip(*(_groups(data.observe(attribute, own[name])) for name in names), strict=True)
            counts[attribute.name, names].update((one, other) for one, other in pairs if one and other)
    return [MachineAgreement(*key, dict(own)) for key, own in counts.items() if own]


def _groups(observed: Observed) -> list[str]:
    """The labeller's group for each image, or nothing."""
    groups = observed.groups
    return [groups[code] if code != NONE and code < len(groups) else "" for code in observed.seen.machine.tolist()]
