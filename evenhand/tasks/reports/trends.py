"""A set of prompts over time."""

from collections.abc import Sequence

from evenhand.analysis.trends import TimedRun, periods
from evenhand.render.trends import Trend
from evenhand.tasks.reports.loader import load_times
from evenhand.tasks.reports.reporter import Reporter


def trend(name: str, reporters: Sequence[Reporter]) -> Trend:
    """A set's shares in each of these runs, or by day or week for images that came with their times."""
    runs = [
        TimedRun(each.judged(), each.run.number, each.run.created, load_times(each.workspace, each.view.data))
        for each in reporters
    ]
    return Trend.of(name, periods(name, runs), {each.run.number: each.run.name for each in reporters})
