"""A ranking of runs, in words and as a table."""

from collections.abc import Sequence
from typing import Self

from evenhand.analysis.ranking import RankingResult
from evenhand.analysis.results import RunResult
from evenhand.core.targets.target import Targets
from evenhand.render.notes import notes_on
from evenhand.render.wording import Table, listing, points, target_summary

_RUNS_SPELT_OUT = 3


class Ranking(RankingResult):
    """`runs` are the best first, against the `target`. `others` are the rankings against any further targets."""

    target: str
    notes: list[str]
    others: list["Ranking"] = []

    @classmethod
    def of(cls, result: RankingResult, targets: Targets) -> Self:
        """Add the words to a ranking against these targets."""
        parts = target_summary(targets.target) if targets.target else []
        if targets.prompt_targets:
            parts.append("each prompt's own target")
        return cls(**dict(result), target="; ".join(parts), notes=notes_on(result.caveats))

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
        said += real[:_RUNS_SPELT_OUT]
        if len(real) <= _RUNS_SPELT_OUT and sum(len(run.better_than) for run in self.runs) < pairs:
            said.append("The other differences could be noise.")
        return said

    def __str__(self) -> str:
        return " ".join(self.sentences)


def run_names(reports: Sequence[RunResult]) -> list[str]:
    """A run's title, with its study or number where that is needed to tell it apart."""
    titles = [report.title for report in reports]
    if len({report.study for report in reports}) > 1:
        titles = [f"{report.study}: {report.title}" for report in reports]
    if len(set(titles)) == len(titles):
        return titles
    names = [
        f"{title} (run {report.run})" if titles.count(title) > 1 else title
        for title, report in zip(titles, reports, strict=True)
    ]
    # A run may be titled as another is named here, and two workspaces may have a study of one name.
    return names if len(set(names)) == len(names) else [f"{place}. {name}" for place, name in enumerate(names, 1)]


_GAP_CAPTION = (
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
        _GAP_CAPTION,
    )
