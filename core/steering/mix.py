"""How often to use each arm. An arm is one thing to ask of an attribute: a group, or nothing."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import reduce
from itertools import product

import numpy as np

from evenhand.core.record import Record
from evenhand.core.targets.target import Cell, Target

LEAVE = ""
Mix = dict[Cell, float]  # how often to ask for each combination of arms


class Response(Record):
    """For one attribute, the share of each group that each arm yields. What a row leaves of 1 is excluded."""

    rows: dict[str, dict[str, float]]

    @classmethod
    def of(cls, arms: Sequence[str], groups: Sequence[str], table: np.ndarray) -> "Response":
        rows = table[:, : len(groups)].tolist()
        return cls(rows={arm: dict(zip(groups, row, strict=True)) for arm, row in zip(arms, rows, strict=True)})

    @classmethod
    def obeyed(cls, groups: Collection[str]) -> "Response":
        return cls.of(list(groups), list(groups), np.eye(len(groups)))


def pooled(responses: Iterable[Mapping[str, Response]]) -> dict[str, Response]:
    """Several prompts' responses averaged: the best guess for a prompt that was not measured."""
    rows: dict[str, dict[str, list[dict[str, float]]]] = defaultdict(lambda: defaultdict(list))
    for by_attribute in responses:
        for name, response in by_attribute.items():
            for arm, row in response.rows.items():
                rows[name][arm].append(row)
    result = {}
    for name, arms in rows.items():
        groups = dict.fromkeys(group for seen in arms.values() for row in seen for group in row)
        means = {arm: {g: sum(row.get(g, 0) for row in seen) / len(seen) for g in groups} for arm, seen in arms.items()}
        result[name] = Response(rows=means)
    return result


def best_mix(
    target: Target, responses: Mapping[str, Response], so_far: Mapping[Cell, float] | None = None, to_come: float = 1
) -> tuple[dict[Cell, float], dict[Cell, float]]:
    """The share of each combination of arms that brings the total nearest to the target, and the shares expected.

    `so_far` counts the images already seen. Attributes are taken to respond independently.
    """
    from scipy.optimize import nnls

    if not responses:
        return {(): 1.0}, {(): 1.0}
    names = list(responses)
    groups = [list(next(iter(responses[name].rows.values()))) for name in names]
    cells, arms = list(product(*groups)), list(product(*(responses[name].rows for name in names)))
    yields = reduce(
        np.kron, [np.array([list(row.values()) for row in responses[name].rows.values()]) for name in names]
    )
    shares = target.cells(names)
    wanted = np.array([shares.get(cell, 0.0) for cell in cells])
    totals = yields + np.array([(so_far or {}).get(cell, 0.0) for cell in cells]) / to_come
    usable = totals.sum(axis=1, keepdims=True)
    # An arm whose images are all excluded misses no share, so a miss is measured at the best arm's yield.
    misses = (totals / usable.clip(min=1e-9) - wanted) * np.where(usable < 0.1 * usable.max(), usable.max(), usable)
    # Among mixes that do equally well, the lightest touch wins: the heavy row holds the mix to a sum of 1.
    touch = [1e-3 * sum(arm != LEAVE for arm in combination) for combination in arms]
    system = np.vstack([misses.T, touch, np.full(len(arms), 1e3)])
    mix = nnls(system, np.r_[np.zeros(len(cells) + 1), 1e3], maxiter=100 * len(arms))[0]
    expected = mix @ totals
    return (
        dict(zip(arms, (mix / mix.sum()).tolist(), strict=True)),
        dict(zip(cells, (expected / max(expected.sum(), 1e-9)).tolist(), strict=True)),
    )


def next_batch_size(done: int, total: int) -> int:
    """Small at first, while little is known, and small again at the end, where misses can no longer be made up."""
    left = total - done
    return min(left, max(4, total // 50, min(max(total // 10, 8, done), round(left * 0.4))))
