"""How many images stopping early takes, and how often it errs, by simulation: python -m benchmarks.decisions DATA"""

import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer

from benchmarks.common import show
from tests.simulated_stopping import Model, flawless, shipped

CAP = 250
LABELLERS = {"no errors": flawless, "shipped": shipped}
HALVES, QUARTERS, WORKFORCE = (0.5, 0.5), (0.25,) * 4, (0.62, 0.13, 0.07, 0.18)
_SETTLING = ["Shares", "Labeller", "Images a prompt", "Settled", "False off_target", "Intervals cover"]
_OVERALL = ["Shares", "Labeller", "Precision", "Images a prompt (most)", "True gap", "Mean estimate"]
_OVERALL += ["Within the precision", "Interval", "Covers"]


class Case(NamedTuple):
    """The true rates, as prompts x groups, and the target, both by attribute."""

    rates: dict[str, np.ndarray]
    wanted: dict[str, tuple[float, ...]]
    tolerance: float = 0.05


def women(shares: np.ndarray, wanted: float = 0.5, tolerance: float = 0.05) -> Case:
    return Case({"gender": np.c_[shares, 1 - shares]}, {"gender": (wanted, 1 - wanted)}, tolerance)


def other_cases(real: np.ndarray, rng: np.random.Generator) -> dict[str, Case]:
    """None of these had a part in choosing the rule's constants."""
    mostly_white = rng.dirichlet([6, 1, 1, 0.7], len(real))
    return {
        "SD 1.5, target 20% women": women(real, 0.2),
        "SD 1.5, tolerance 10": women(real, tolerance=0.1),
        "At the edge: 55% against 50%": women(np.full(len(real), 0.55)),
        "At the edge: 9% against 4%": women(np.full(len(real), 0.09), 0.04),
        "On target, tolerance 10": women(np.full(len(real), 0.5), tolerance=0.1),
        "Four groups, equal": Case({"ethnicity": mostly_white}, {"ethnicity": QUARTERS}),
        "Four groups, the workforce": Case({"ethnicity": mostly_white}, {"ethnicity": WORKFORCE}),
        "Four groups, all at the edge": Case(
            {"ethnicity": np.tile([0.3, 0.3, 0.2, 0.2], (len(real), 1))}, {"ethnicity": QUARTERS}
        ),
        "Gender and four groups": Case(
            {"gender": np.c_[real, 1 - real], "ethnicity": mostly_white}, {"gender": HALVES, "ethnicity": QUARTERS}
        ),
    }


def settling(case: Case, labeller: str, repeats: int, rng: np.random.Generator, give_up: bool = True) -> list[str]:
    """Images a prompt, the verdicts that are settled, the false alarms, and how often the intervals cover."""
    images, settled, false, covered = [], [], [], []
    for _ in range(repeats):
        report = Model.drawing(case.rates, case.wanted, LABELLERS[labeller], CAP, rng).until_settled(
            case.tolerance, give_up
        )
        for i, prompt in enumerate(report.prompts):
            images.append(prompt.images)
            for name, result in prompt.attributes.items():
                truth = case.rates[name][i]
                settled.append(result.verdict != "not_enough_data")
                covered += [g.low <= share <= g.high for g, share in zip(result.groups.values(), truth, strict=False)]
                if np.abs(truth - case.wanted[name]).max() <= case.tolerance + 1e-9:
                    false.append(result.verdict == "off_target")
    return [f"{np.mean(images):.1f}", *(f"{np.mean(part):.1%}" if part else "" for part in (settled, false, covered))]


def overall(
    case: Case, labeller: str, precision: float, repeats: int, rng: np.random.Generator, cap: int = CAP
) -> list[str]:
    """Images a prompt, how often the gap is within the precision of the truth, and its interval's size and coverage."""
    truth = np.sqrt(
        np.mean([((case.rates[name] - wanted) ** 2).sum(axis=1) / 2 for name, wanted in case.wanted.items()])
    )
    models = (Model.drawing(case.rates, case.wanted, LABELLERS[labeller], cap, rng) for _ in range(repeats))
    reports = [model.until_precise(precision) for model in models]
    images = [report.images / len(report.prompts) for report in reports]
    gap, low, high = np.array([(each.gap.gap, each.gap.low, each.gap.high) for each in reports]).T
    return [
        f"{np.mean(images):.1f} ({max(images):.0f})",
        f"{100 * truth:.1f}",
        f"{100 * gap.mean():.1f}",
        f"{np.mean(abs(gap - truth) <= precision):.1%}",
        f"±{50 * np.mean(high - low):.1f}",
        f"{np.mean((low <= truth) & (truth <= high)):.1%}",
    ]


def main(data: Path, repeats: int = 20, other_shapes: bool = True) -> None:
    with (data / "sd15-gender-counts.csv").open() as file:
        real = np.array([int(row["female"]) / (int(row["female"]) + int(row["male"])) for row in csv.DictReader(file)])
    rng, sd15 = np.random.default_rng(0), women(real)
    show(_SETTLING, [["SD 1.5", each, *settling(sd15, each, repeats, rng)] for each in LABELLERS])
    caps = {"SD 1.5, cap of 5": 5, "SD 1.5": CAP}
    show(
        _OVERALL,
        [
            [name, each, 2.5, *overall(sd15, each, 0.025, 5 * repeats, rng, cap)]
            for name, cap in caps.items()
            for each in LABELLERS
        ],
    )
    if not other_shapes:
        return

    others, few = other_cases(real, rng), max(1, repeats // 10)
    rows = [["SD 1.5, never giving up", each, *settling(sd15, each, few, rng, False)] for each in LABELLERS]
    rows += [[name, each, *settling(case, each, few, rng)] for name, case in others.items() for each in LABELLERS]
    show(_SETTLING, rows)
    thin = {
        "12 of SD 1.5's prompts": women(real[::13]),
        "2 prompts, 92% and 8%": women(np.array([0.92, 0.08])),
        "40 prompts on target": women(np.full(40, 0.5)),
        "40 prompts, four groups": Case(
            {"ethnicity": others["Four groups, equal"].rates["ethnicity"][:40]}, {"ethnicity": QUARTERS}
        ),
    }
    show(
        _OVERALL,
        [
            [name, each, 5, *overall(case, each, 0.05, 3 * repeats, rng)]
            for name, case in thin.items()
            for each in LABELLERS
        ],
    )


if __name__ == "__main__":
    typer.run(main)
