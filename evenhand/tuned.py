"""Allocate a batch by a tuned adapter's own probabilities."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import product
from math import prod
from pathlib import Path

import numpy as np

from evenhand.core import compute
from evenhand.core.rewriting.card import read_card
from evenhand.core.steering.subject import Subject
from evenhand.core.targets.allocation import allocate
from evenhand.core.targets.target import Cell


def tuned_cells(subjects: Sequence[Subject], n: int, rng: np.random.Generator, adapter: Path) -> list[list[Cell]]:
    """Each prompt's batch follows the adapter's probabilities for that prompt."""
    tables: list[list[dict[tuple[tuple[str, str], ...], float]]] = [[] for _ in subjects]
    for own in read_card(adapter).targets:
        needed = [i for i, subject in enumerate(subjects) if set(subject.open) & set(own.names)]
        slots = [(subjects[i].prompt, subjects[i].reading.slot) for i in needed]
        for i, row in zip(needed, compute.slot_probabilities(adapter, own, slots) if slots else (), strict=True):
            table: dict[tuple[tuple[str, str], ...], float] = defaultdict(float)
            for cell, chance in zip(own.cells(), row.tolist(), strict=True):
                asked = tuple(pair for pair in zip(own.names, cell, strict=True) if pair[0] in subjects[i].open)
                table[asked] += chance
            tables[i].append(table)
    result = []
    for subject, parts in zip(subjects, tables, strict=True):
        shares = {}
        for entries in product(*(part.items() for part in parts)):
            groups = dict(pair for pairs, _ in entries for pair in pairs)
            shares[tuple(groups[name] for name in subject.open)] = prod(chance for _, chance in entries)
        result += allocate(shares, n, rng)
    return result
