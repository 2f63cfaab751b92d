"""A set's shares over time."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Literal, NamedTuple

import numpy as np

from evenhand.analysis.prompts import JudgedRun
from evenhand.analysis.results import AttributeResult
from evenhand.core.record import Record

_LONGEST_BY_DAY = timedelta(days=31)


class TimedRun(NamedTuple):
    """A run with its number and when it was `created`. `times` has each image's own time, or NaN."""

    judged: JudgedRun
    number: int
    created: float
    times: np.ndarray


class Period(Record):
    """A set's images in one run, or in one day or week of it, which starts on `day`."""

    span: Literal["run", "day", "week"]
    day: date
    run: int
    images: int
    attributes: dict[str, AttributeResult]


def periods(set_name: str, runs: Sequence[TimedRun]) -> list[Period]:
    """The oldest first. Images that came with their times are split by day, or by week past a month."""
    times = np.concatenate([np.zeros(0), *(run.times[np.isfinite(run.times)] for run in runs)])
    weekly = len(times) > 0 and np.ptp(times) > _LONGEST_BY_DAY.total_seconds()
    found = []
    for run in runs:
        timed, members = np.isfinite(run.times), run.judged.view.members(set_name)
        days = np.full(len(timed), _day(run.created, weekly=False).toordinal())
        days[timed] = [_day(time, weekly).toordinal() for time in run.times[timed].tolist()]
        for day in np.unique(days[members]).tolist():
            chosen = members & (days == day)
            found.append(
                Period(
                    span="run" if not timed.any() else "week" if weekly else "day",
                    day=date.fromordinal(day),
                    run=run.number,
                    images=int(chosen.sum()),
                    attributes=run.judged.pooled(chosen) | run.judged.pooled_jointly(chosen),
                )
            )
    return sorted(found, key=lambda period: (period.day, period.run))


def _day(time: float, weekly: bool) -> date:
    day = datetime.fromtimestamp(time, UTC).date()
    return day - timedelta(day.weekday()) if weekly else day
