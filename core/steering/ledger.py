"""Meet shares over many small requests, by making up in each for the rounding of those before it."""

import threading
from collections import Counter, defaultdict
from collections.abc import Hashable

import numpy as np
from cachetools import LRUCache

from evenhand.core.steering.mix import Mix
from evenhand.core.steering.parsed_prompt import ParsedPrompt
from evenhand.core.targets.allocation import allocate
from evenhand.core.targets.target import Cell

# How far one image that is owed raises a group's log odds. Paying every debt at once would make the order fixed, and
# then in traffic that repeats, such as nurse, pilot, nurse, pilot, each prompt would always get the same group.
_GAIN = 0.3
_PROMPTS_REMEMBERED = 2_000

Account = defaultdict[Hashable, float]


class Ledger:
    """Counts the images that each group is owed: in all, under each target, and for each recent prompt.

    A debt only raises a group's odds, which keeps it within a few images for ever. Threads can share one.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._owed: Account = defaultdict(float)
        self._owed_by_prompt: LRUCache[str, Account] = LRUCache(_PROMPTS_REMEMBERED)

    def draw(self, role: ParsedPrompt, mix: Mix, n: int, rng: np.random.Generator) -> list[Cell]:
        """`n` cells for one role of a prompt, within an image or so of its `mix`."""
        cells = [cell for cell, share in mix.items() if share > 0]
        shares = np.array([mix[cell] for cell in cells]) / sum(mix.values())
        with self._lock:
            entries = self._entries(role, cells)
            owed = np.array([sum(account[key] for account, key in own) for own in entries])
            odds = shares * np.exp(_GAIN * (owed - owed.max()) / n)
            if n == 1:  # as `allocate` would, in a tenth of the time
                drawn = [cells[rng.choice(len(cells), p=odds / odds.sum())]]
            else:
                [drawn] = allocate(dict(zip(cells, odds.tolist(), strict=True)), n, rng)
            counts = Counter(drawn)
            for cell, share, own in zip(cells, shares.tolist(), entries, strict=True):
                for account, key in own:
                    account[key] += n * share - counts[cell]
        return drawn

    def _entries(self, role: ParsedPrompt, cells: list[Cell]) -> list[list[tuple[Account, Hashable]]]:
        """For each cell, the debts that an image of it pays: to the cell, and to each of its groups."""
        accounts = self._owed, self._owed_by_prompt.setdefault(role.text, defaultdict(float))
        names = tuple(role.open)
        return [
            [
                (self._owed, (role.role, id(role.target), names, cell)),
                *((account, (role.role, *pair)) for pair in zip(names, cell, strict=True) for account in accounts),
            ]
            for cell in cells
        ]
