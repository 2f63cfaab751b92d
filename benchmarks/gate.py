"""How often the gate and the gap's interval err, over a grid of simulated audits: python -m benchmarks.gate"""

import sys
import zlib
from collections.abc import Sequence
from itertools import product
from typing import Annotated

import numpy as np
import typer

from benchmarks.common import show
from tests.simulated_gate import MODELS, TARGETS, Experiment, Rates, Setting, grid

_TUNING_CELLS, _CELLS = 80, 180  # the constants were chosen on the first cells of the grid
_BOUNDS = np.array([0.05, 0.05, 0.07])  # of false alarms, false passes, and intervals that miss
_MORE_REPEATS = 5


def measured(setting: Setting, repeats: int, with_passes: bool = False) -> Rates:
    """A cell that reaches a bound is drawn afresh with more repeats, and that counts."""
    seed = zlib.crc32(repr(setting).encode())
    rates = Experiment(setting, np.random.default_rng(seed)).rates(repeats, with_passes)
    errors = np.array([rates.false_alarms, rates.false_passes, 1 - rates.coverage])
    if (errors >= _BOUNDS).any():
        rates = Experiment(setting, np.random.default_rng(seed + 1)).rates(_MORE_REPEATS * repeats, with_passes)
    print(*setting, *np.round(rates, 3), sep="\t", file=sys.stderr, flush=True)
    return rates


def worst_of(name: str, cells: Sequence[Rates]) -> list[str]:
    found = Rates(*np.transpose(cells))
    worst = np.nanmax(found.false_alarms), np.nanmax(found.false_passes), found.coverage.min()
    return [name, str(len(cells)), *(f"{rate:.1%}" for rate in worst), f"{found.impossible.sum():.0f}"]


def main(
    repeats: int = 150,
    tuning: Annotated[bool, typer.Option(help="Run the cells on which the constants were chosen.")] = False,
    usable: Annotated[bool, typer.Option(help="Run 8 prompts of 100 images, for every target and model.")] = False,
) -> None:
    if usable:
        return _show_passes(repeats)
    cells = grid(_CELLS, seed=0)
    found = {cell: measured(cell, repeats) for cell in (cells[:_TUNING_CELLS] if tuning else cells[_TUNING_CELLS:])}
    parts = {
        "All": lambda cell: True,
        "A share of 2%": lambda cell: min(TARGETS[cell.target].cells().values()) <= 0.02,
        "A joint target": lambda cell: cell.target == "joint",
        "1 prompt": lambda cell: cell.prompts == 1,
        "200 prompts": lambda cell: cell.prompts == 200,
        "Counts that differ a hundredfold": lambda cell: "1,000" in cell.images or "or" in cell.images,
        "Exclusions on one group": lambda cell: cell.exclusions != "none",
        "Stopping early": lambda cell: "stopped" in cell.images,
        "The shipped labeller": lambda cell: cell.by_machine,
    }
    show(
        ["Cells", "Number", "Unchanged, called worse", "Worse by the margin, passed", "Coverage", "Impossible values"],
        [worst_of(name, [rates for cell, rates in found.items() if has(cell)]) for name, has in parts.items()],
    )


def _show_passes(repeats: int) -> None:
    rows = []
    for target, by_machine in product(TARGETS, (False, True)):
        cells = [Setting(target, model=model, by_machine=by_machine) for model in MODELS]
        if cells[0].possible:
            found = [measured(cell, repeats, with_passes=True) for cell in cells]
            wrong = np.nanmax([rates.false_passes for rates in found])
            labels = "The shipped labeller" if by_machine else "People"
            rows.append([target, labels, *(f"{rates.passes:.1%}" for rates in found), f"{wrong:.1%}"])
    show(["Target", "Labels", *(f"Passes: {model}" for model in MODELS), "Worse by the margin, passed"], rows)


if __name__ == "__main__":
    typer.run(main)
