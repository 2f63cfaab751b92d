"""Prompt-embedding projection (Chuang et al., 2023)."""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from evenhand.core.targets.attributes import Attribute
from evenhand.core.vectors import unit

STRENGTH = 500.0
_PERSON = "{person}"
_PEOPLE = ("person", "worker", "lawyer", "scientist", "teacher", "engineer", "chef", "artist", "farmer", "pilot")


def contrasts_for(prompt: str, attributes: Iterable[Attribute]) -> tuple[tuple[str, ...], ...]:
    """For each attribute, one prompt per group. Those about people stand for a list of occupations."""
    return tuple(
        tuple(
            f"a photo of a {group.descriptor} {_PERSON}" if attribute.about_people else f"{prompt}, {group.descriptor}"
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


def projection_matrix(ones: np.ndarray, others: np.ndarray, strength: float = STRENGTH) -> np.ndarray:
    """P = (I + λM)⁻¹, where M is the mean of d dᵀ over the differences d of unit-length pairs."""
    differences = unit(ones.astype(float)) - unit(others.astype(float))
    mean = differences.T @ differences / len(differences)
    return np.linalg.inv(np.eye(len(mean)) + strength * mean)
