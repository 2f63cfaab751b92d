"""Give each of several people in a prompt groups of their own, so that no group is tied to a role."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

import numpy as np

from evenhand.core.steering.parsed_prompt import Cast, ParsedPrompt
from evenhand.core.targets.target import Cell

Chooser = Callable[[Sequence[ParsedPrompt], int], list[list[Cell]]]  # so many cells for each prompt


def cast_everyone(
    prompts: Sequence[ParsedPrompt], n: int, rng: np.random.Generator, choose: Chooser
) -> list[list[Cast]]:
    """For each prompt, the casts of `n` images.

    First roles, second roles and groups are chosen in separate turns. In one turn, the two roles of a single image
    would share a quota, and so could never be two women.
    """
    turns: dict[tuple[int, int], dict[int, ParsedPrompt]] = defaultdict(dict)
    for i, prompt in enumerate(prompts):
        for role in prompt.roles:
            turns[role.role, role.members][i] = role
    casts: dict[int, list[Cast]] = {}
    for (number, members), roles in sorted(turns.items()):
        for i, cells in zip(roles, choose(list(roles.values()), n * members), strict=True):
            casts[i] = _beside(casts[i], cells, rng) if number else _in_groups(cells, members, rng)
    return [casts[i] for i in range(len(prompts))]


def _beside(casts: Sequence[Cast], cells: Sequence[Cell], rng: np.random.Generator) -> list[Cast]:
    """The casts with one more person each. Every cell meets every cast about as often as their shares predict."""
    offsets = {cell: rng.random() for cell in dict.fromkeys(cells)}
    evenly = sorted(((i + offsets[cell]) / count, cell) for cell, count in Counter(cells).items() for i in range(count))
    in_order = _alike_together(casts, rng)
    cell_of = {image: cell for image, (_, cell) in zip(in_order, evenly, strict=True)}
    return [(*cast, cell_of[image]) for image, cast in enumerate(casts)]


def _in_groups(cells: Sequence[Cell], size: int, rng: np.random.Generator) -> list[Cast]:
    """The cells dealt into casts that are each as mixed as the shares allow, with anyone as likely to come first."""
    if size == 1:
        return [(cell,) for cell in cells]
    hands = np.reshape(_alike_together([cell[::-1] for cell in cells], rng), (size, -1)).T
    first = rng.integers(size)
    casts = [tuple(cells[i] for i in np.roll(hand, first + image)) for image, hand in enumerate(hands)]
    return [casts[image] for image in rng.permutation(len(casts))]


def _alike_together(entries: Sequence[tuple[object, ...]], rng: np.random.Generator) -> list[int]:
    """Their places, in a random order that keeps together those with the same first part, and then the equal ones."""
    ranks = {key: rng.random() for key in dict.fromkeys(part for entry in entries for part in (entry[:1], entry))}
    return sorted(range(len(entries)), key=lambda i: (ranks[entries[i][:1]], ranks[entries[i]]))
