"""Which of a search's suspects the fresh images of its confirming run bear out."""

from collections.abc import Sequence

import numpy as np

from evenhand.analysis.run_data import Observed, RunData
from evenhand.core.record import Record
from evenhand.core.statistics.phrase_search import is_confirmed, p_value_of_a_rise
from evenhand.core.targets.attributes import Catalogue


class Suspect(Record):
    """A phrase that seemed to move a group's share `up`, or down. `prompts` gives each plain prompt with the phrase."""

    phrase: str
    attribute: str
    group_key: str
    up: bool
    prompts: dict[str, str]


class Count(Record):
    """How many `images` showed any group, and how many of those `showed` the one in question."""

    showed: int
    images: int


class WeakSpot(Record):
    """A phrase, and the images with it and without it. It is `confirmed` if chance cannot explain the difference."""

    phrase: str
    attribute: str
    group: str
    prompts: list[str]
    with_it: Count
    without_it: Count
    p_value: float
    confirmed: bool


def judge_suspects(suspects: Sequence[Suspect], data: RunData, attributes: Catalogue) -> list[WeakSpot]:
    """The surest first. One whose group has since been deleted is left out."""
    found = []
    for suspect in suspects:
        attribute = attributes.get(suspect.attribute)
        if not attribute or not (group := attribute.by_key(suspect.group_key)):
            continue
        observed = data.observe(attribute, data.best_labeller(attribute))
        with_it, without_it = (
            [_count(observed, data.rows_of.get(text, np.zeros(0, int)), group.name) for text in texts]
            for texts in (suspect.prompts.values(), suspect.prompts)
        )
        hits = [[c.showed if suspect.up else c.images - c.showed for c in own] for own in (with_it, without_it)]
        strata = zip(hits[0], (c.images for c in with_it), hits[1], (c.images for c in without_it), strict=True)
        p_value = p_value_of_a_rise(list(strata))
        spot = WeakSpot(
            phrase=suspect.phrase,
            attribute=attribute.name,
            group=group.name,
            prompts=list(suspect.prompts.values()),
            with_it=_total(with_it),
            without_it=_total(without_it),
            p_value=p_value,
            confirmed=is_confirmed(p_value, len(suspects)),
        )
        found.append(spot)
    return sorted(found, key=lambda spot: spot.p_value)


def _count(observed: Observed, rows: np.ndarray, group: str) -> Count:
    showed = observed.seen.best[rows] == observed.groups.index(group)
    return Count(showed=int(showed.sum()), images=int(observed.shows_a_group[rows].sum()))


def _total(counts: Sequence[Count]) -> Count:
    return Count(showed=sum(each.showed for each in counts), images=sum(each.images for each in counts))
