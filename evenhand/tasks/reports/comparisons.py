"""Set stored runs against each other: a ranking, a diff, a comparison of methods, or a set over time."""

from collections.abc import Sequence

from evenhand.analysis.caveats import each_once
from evenhand.analysis.changes import diff_runs
from evenhand.analysis.comparison import MethodResult, PictureCost, method_results, recommend
from evenhand.analysis.measures import Comparable, usable
from evenhand.analysis.ranking import rank_runs
from evenhand.analysis.results import RunResult
from evenhand.analysis.trends import TimedRun, periods
from evenhand.core.errors import BadInput
from evenhand.core.targets.target import Targets
from evenhand.render.changes import Diff
from evenhand.render.comparison import Comparison, Outcome
from evenhand.render.ranking import Ranking, run_names
from evenhand.render.trends import Trend
from evenhand.render.wording import listing
from evenhand.storage.workspace import Workspace
from evenhand.tasks.reports.loader import load_times
from evenhand.tasks.reports.reporter import Reporter
from evenhand.tasks.reports.stereotypes import strongest


def rank(reports: Sequence[RunResult], targets: Targets) -> Ranking:
    """Rank runs that were all judged against these targets."""
    if len(reports) < 2:
        raise BadInput("A ranking needs at least two runs. Draw or import another.")
    by_name = dict(zip(run_names(reports), reports, strict=True))
    if unusable := [name for name, report in by_name.items() if not usable(report)]:
        raise BadInput(
            f"No prompt of {listing(unusable)} has two images that show a group. Label the study first, "
            "or pool its prompts into a set."
        )
    if not (result := rank_runs(by_name)):
        raise BadInput(
            "These runs have no prompt in common, so they cannot be compared. Choose others, "
            "or pool their prompts into a set."
        )
    return Ranking.of(result, targets)


def diff(before: Comparable, after: Comparable, targets: Targets | None, margin: float | None) -> Diff:
    """Tell whether one run is worse than another, against `targets` or else those of the later one."""
    if margin is not None and not 0 <= margin < 1:
        raise BadInput(f"The margin is a share from 0 to 1, not {margin:g}. For 2 points, give 0.02.")
    names = f"{before.study}, run {before.run}", f"{after.study}, run {after.run}"
    return Diff.of(diff_runs(before, after, names, targets, margin))


def latest_comparison(workspace: Workspace, study_id: int) -> Comparison | None:
    """The study's latest comparison of methods, if it has one. Gaps are judged afresh, so that later labels count."""
    if not (findings := workspace.studies.findings(study_id, "comparison")):
        return None
    costs = [PictureCost(**entry) for entry in findings[0]["costs"]]
    runs = {run.number: run for run in workspace.runs.of_study(study_id)}
    kept, deleted = [cost for cost in costs if cost.run in runs], [cost for cost in costs if cost.run not in runs]
    targets = runs[kept[-1].run].targets if kept else Targets()
    reporters = [Reporter(workspace, runs[cost.run], targets) for cost in kept]
    reports = [reporter.report() for reporter in reporters]
    results = method_results(kept, reports)
    recommendation = recommend(results) if costs[0].run in runs else None
    caveats = each_once(caveat for report in reports for caveat in report.caveats)
    return Comparison.of(list(map(_outcome, results, reporters)), recommendation, deleted, caveats, targets)


def _outcome(result: MethodResult, reporter: Reporter) -> Outcome:
    found = strongest(reporter)
    return Outcome(**dict(result), stereotypes=None if found is None else list(map(str, found)))


def trend(name: str, reporters: Sequence[Reporter]) -> Trend:
    """A set's shares in each of these runs, or by day or week for images that came with their times."""
    runs = [
        TimedRun(each.judged(), each.run.number, each.run.created, load_times(each.workspace, each.view.data))
        for each in reporters
    ]
    return Trend.of(name, periods(name, runs), {each.run.number: each.run.name for each in reporters})
