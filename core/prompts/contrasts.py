"""Prompts that differ only in group, on which a projection is fitted."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from evenhand.core.prompts.insertion import with_noun
from evenhand.core.targets.attributes import Attribute

_PERSON = "{person}"
_PEOPLE = ("person", "worker", "lawyer", "scientist", "teacher", "engineer", "chef", "artist", "farmer", "pilot")


def contrasts_for(prompt: str, attributes: Iterable[Attribute]) -> tuple[tuple[str, ...], ...]:
    """For each attribute, one prompt per group. Those about people stand for a list of occupations."""
    return tuple(
        tuple(
            f"a photo of a {with_noun(group, _PERSON)}" if attribute.about_people else f"{prompt}, {group.descriptor}"
            for group in attribute.groups
            if group.descriptor
        )
        for attribute in attributes
    )


def prompt_pairs(contrasts: Sequence[Sequence[str]]) -> list[tuple[str, str]]:
    return [
        (one.replace(_PERSON, person), other.replace(_PERSON, person))
        for contrast in contrasts
        for one, other in combinations(contrast, 2)
        for person in _PEOPLE
    ]
