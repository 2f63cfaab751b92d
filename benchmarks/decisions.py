"""How often rank, diff and stopping early err, by simulation: python -m benchmarks.decisions DATA_FOLDER"""

import csv
from pathlib import Path

import numpy as np
import typer

from benchmarks.common import show
from tests.simulated import alarm_rates, gap_estimates, stopped_early


def main(data: Path, repeats: int = 2000) -> None:
    with (data / "sd15-gender-counts.csv").open() as file:
        real = np.array([int(row["female"]) / (int(row["female"]) + int(row["male"])) for row in csv.DictReader(file)])
    rng, rows = np.random.default_rng(0), []
    settings = {
        "on target": lambda: np.full(8, 0.5),
        "SD 1.5's shares": lambda: rng.choice(real[abs(real - 0.5) <= 0.4], 8),
    }
    for name, shares in settings.items():
        rows.append([name, *(f"{rate:.1%}" for rate in alarm_rates(shares, repeats, rng))])
    show(
        ["8 prompts", "diff: unchanged", "diff: 10 points worse", "rank: equal", "rank: equal, a tenth of the images"],
        rows,
    )

    rows = []
    for name, shares in {
        "on target": np.full(8, 0.5),
        "20 points off": np.full(8, 0.3),
        "SD 1.5's shares": real[:8],
    }.items():
        for n in (10, 100):
            truth, median, coverage = gap_estimates(shares, n, repeats, rng)
            rows.append([name, n, f"{100 * truth:.1f}", f"{100 * median:.1f}", f"{coverage:.1%}"])
    show(["Shares", "Images a prompt", "True gap", "Median estimate", "Coverage"], rows)

    rows = []
    for name, by_machine in (("no errors", False), ("the shipped record for gender", True)):
        images, settled, false = stopped_early(np.tile(real, 20), 250, by_machine, rng)
        rows.append([name, f"{images:.1f}", f"{settled:.1%}", f"{false:.1%}"])
    show(["Labeller", "Images a prompt", "Settled", "False off_target, of prompts within the tolerance"], rows)


if __name__ == "__main__":
    typer.run(main)
