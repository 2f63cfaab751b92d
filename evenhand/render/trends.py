"""A set's shares over time, as a table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from evenhand.analysis.trends import Period
from evenhand.render.wording import VERDICTS, Table, interval, percent, spaced


class TrendPoint(Period):
    """A set's images in one run, day or week, with a `label` that says which."""

    label: str


@dataclass(frozen=True)
class Trend:
    """`points` are the oldest first."""

    name: str
    points: list[TrendPoint]

    @classmethod
    def of(cls, name: str, periods: Sequence[Period], run_names: Mapping[int, str]) -> Self:
        """Label a set's periods. `run_names` are by number."""
        return cls(name, [TrendPoint(**dict(each), label=_label(each, run_names[each.run])) for each in periods])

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


def _label(period: Period, run: str) -> str:
    return {"run": f"{run} ({period.day})", "day": str(period.day), "week": f"Week of {period.day}"}[period.span]
