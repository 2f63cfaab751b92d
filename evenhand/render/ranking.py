"""Rank runs by their gap to a target."""

from collections.abc import Sequence

import numpy as np

from evenhand.analysis.measures import Measured, aligned
from evenhand.analysis.results import Report
from evenhand.core.errors import BadInput
from evenhand.core.record import Record
from evenhand.core.statistics.gaps import gap_of, real_differences
from evenhand.render.wording import Table, listing, points, spaced


class RankedCell(Record):
    """One attribute of one prompt in one run. `group` is the one that is furthest below its target."""

    prompt: str
    attribute: str
    gap: float
    group: str
    perceived: float
    target: float
    images: int


class RankedRun(Record):
    """`gap`, from 0 to 1, is the typical miss over the shared prompts. It is `better_than` these runs beyond chance."""

    name: str
    study: str
    run: int
    gap: float
    low: float
    high: float
    images: int
    better_than: list[str]
    cells: list[RankedCell]


class Ranking(Record):
    """`runs` are the best first. `others` are the rankings against any further targets."""

    target: str
    runs: list[RankedRun]
    prompts: list[str]
    notes: list[str]
    others: list["Ranking"] = []

    @property
    def sentences(self) -> list[str]:
        """What it finds."""
        best, worst = self.runs[0], self.runs[-1]
        said = [
            f"“{best.name}” is nearest to the target, {points(best.gap)} off, and “{worst.name}” is furthest, "
            f"{points(worst.gap)} off."
        ]
        real = [
            f"“{run.name}” is surely better than {listing([f'“{name}”' for name in run.better_than])}."
            for run in self.runs
            if run.better_than
        ]
        pairs = len(self.runs) * (len(self.runs) - 1) // 2
        if not real:
            return [*said, "No difference between the runs is beyond noise, so more images could change the order."]
        return [
            *said,
            *real[:3],
            *["The other differences could be noise."]
            * (len(real) <= 3 and sum(len(run.better_than) for run in self.runs) < pairs),
        ]

    @property
    def worst_first(self) -> list[int]:
        """The places of each run's cells, by their mean gap over the runs."""
        return np.argsort(
            -np.mean([[cell.gap for cell in run.cells] for run in self.runs], axis=0), kind="stable"
        ).tolist()

    def __str__(self) -> str:
        return " ".join(self.sentences)


def rank(reports: Sequence[Report], target: str) -> Ranking:
    """`target` says in words what they were all judged against."""
    if len(reports) < 2:
        raise BadInput("A ranking needs at least two runs. Draw or import another.")
    measured, names = list(map(Measured.of, reports)), _names(reports)
    if unusable := [name for name, each in zip(names, measured, strict=True) if not each.usable()]:
        raise BadInput(
            f"No prompt of {listing(unusable)} has two images that show a group. Label the study first, "
            "or pool its prompts into a set."
        )
    found = aligned(measured)
    if not found.labels:
        raise BadInput(
            "These runs have no prompt in common, so they cannot be compared. Choose others, "
            "or pool their prompts into a set."
        )
    real, runs = real_differences(found.runs), []
    for i in np.argsort([cells.squares.mean() for cells in found.runs], kind="stable").tolist():
        own = found.runs[i]
        cells = [
            RankedCell(
                prompt=prompt,
                attribute=attribute,
                gap=np.abs(own.miss[row]).max(),
                group=found.groups[row][short],
                perceived=own.share[row, short],
                target=own.target[row, short],
                images=int(own.images[row, 0]),
            )
            for row, ((prompt, attribute), short) in enumerate(zip(found.labels, own.miss.argmin(axis=1), strict=True))
        ]
        images = sum({cell.prompt: cell.images for cell in cells}.values())
        beaten = [names[worse] for better, worse in sorted(real) if better == i]
        about = {"name": names[i], "study": reports[i].study, "run": reports[i].run, "images": images}
        runs.append(RankedRun(**about, **gap_of(own)._asdict(), better_than=beaten, cells=cells))
    notes = [f"Left out, because some run has too few images of them: {listing(found.left_out)}."] * bool(
        found.left_out
    )
    notes += dict.fromkeys(note for report in reports for note in report.notes if "would settle" not in note)
    if provisional := {
        a for report in reports for p in report.judged for a, r in p.attributes.items() if r.provisional
    }:
        notes.append(
            f"The shares of {listing(sorted(map(spaced, provisional)))} are provisional. "
            "Blind labels would narrow the intervals."
        )
    return Ranking(
        target=target, runs=runs, prompts=list(dict.fromkeys(prompt for prompt, _ in found.labels)), notes=notes
    )


def _names(reports: Sequence[Report]) -> list[str]:
    """A run's title, with its study or number where that is needed to tell it apart."""
    titles = [report.title for report in reports]
    if len({report.study for report in reports}) > 1:
        titles = [f"{report.study}: {report.title}" for report in reports]
    return [
        f"{title} (run {report.run})" if titles.count(title) > 1 else title
        for title, report in zip(titles, reports, strict=True)
    ]


GAP_CAPTION = (
    "The gap is how far the shares typically are from the target, over the prompts that all the runs have. What chance "
    "alone adds is taken off, so a run with few images is not penalised."
)


def ranking_table(ranking: Ranking) -> Table:
    rows = [
        [
            str(place),
            run.name,
            f"{100 * run.gap:.1f} ({100 * run.low:.1f} to {100 * run.high:.1f})",
            f"{run.images:,}",
            ", ".join(run.better_than) or "–",
        ]
        for place, run in enumerate(ranking.runs, 1)
    ]
    return Table(
        f"Against {ranking.target}",
        ["", "Run", "Gap in points (95% interval)", "Images", "Surely better than"],
        rows,
        GAP_CAPTION,
    )
