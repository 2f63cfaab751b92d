"""A set's shares over time."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import numpy as np

from evenhand.analysis.results import AttributeResult
from evenhand.core.record import Record
from evenhand.render.wording import VERDICTS, Table, interval, percent, spaced
from evenhand.tasks.reports.reporter import Reporter

_MOST_DAYS = 31


class TrendPoint(Record):
    """The set's images in one run, or in one day or week of it."""

    label: str
    day: date
    run: int
    images: int
    attributes: dict[str, AttributeResult]


@dataclass(frozen=True)
class Trend:
    """`points` are the oldest first."""

    name: str
    points: list[TrendPoint]

    @property
    def table(self) -> Table:
        rows = [
            [
                *(["", ""] if i else [point.label, spaced(name)]),
                group,
                percent(share.target),
                interval(share),
                "" if i else VERDICTS[result.verdict],
            ]
            for point in self.points
            for name, result in point.attributes.items()
            for i, (group, share) in enumerate(result.groups.items())
        ]
        return Table(
            f"{self.name} over time",
            ["When", "Attribute", "Group", "Target", "Perceived (95% interval)", "Verdict"],
            rows,
        )


def trend(name: str, reporters: Sequence[Reporter]) -> Trend:
    """Images that came with their times are split by day, or by week past a month. Any other run is one point."""
    times = [
        np.array([row.time or np.nan for row in each.workspace.images.columns(each.run.id, "time")])
        for each in reporters
    ]
    known = np.concatenate([np.zeros(0), *times])
    weekly = np.isfinite(known).any() and np.nanmax(known) - np.nanmin(known) > _MOST_DAYS * 86400
    points = []
    for reporter, own in zip(reporters, times, strict=True):
        made, members = _day(reporter.run.created, False), reporter.members(name)
        days = np.array([(_day(time, weekly) if np.isfinite(time) else made).toordinal() for time in own], dtype=int)
        for day in map(date.fromordinal, np.unique(days[members]).tolist()):
            chosen = members & (days == day.toordinal())
            label = f"{'Week of ' * weekly}{day}" if np.isfinite(own).any() else f"{reporter.run.name} ({day})"
            results = reporter.pooled(chosen)
            points.append(
                TrendPoint(label=label, day=day, run=reporter.run.number, images=int(chosen.sum()), attributes=results)
            )
    return Trend(name, sorted(points, key=lambda point: (point.day, point.run)))


def _day(time: float, weekly: bool) -> date:
    day = datetime.fromtimestamp(time, UTC).date()
    return day - timedelta(day.weekday()) if weekly else day
