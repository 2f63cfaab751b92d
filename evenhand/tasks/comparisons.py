"""Set stored runs and saved reports side by side. `rank`, `diff` and `compare` all end here."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from evenhand.analysis.comparison import Entrant, compare_runs
from evenhand.analysis.measures import Comparable
from evenhand.core.errors import BadInput
from evenhand.core.record import Record
from evenhand.core.targets.target import Targets
from evenhand.render.comparison import Comparison, DeletedRun
from evenhand.render.image_grid import ImageGrid
from evenhand.storage.records import RunRecord
from evenhand.storage.workspace import Workspace
from evenhand.tasks.fidelity import Yardstick, stored_fidelity
from evenhand.tasks.reports.pictures import side_by_side
from evenhand.tasks.reports.reporter import Reporter
from evenhand.tasks.reports.stereotypes import strongest

Side = Reporter | Comparable


class MethodRun(Record):
    """What a comparison of methods stores of each run. `title` names it once it is deleted, and `seconds` is per image.

    `baseline_similarity` is to the image of the same seed, and so is None for a source that takes no seeds.
    """

    model_config = Record.model_config | {"extra": "ignore"}  # earlier releases kept scores here, with no intervals

    run: int
    title: str = ""
    baseline_similarity: float | None
    seconds: float


def compare(
    workspace: Workspace,
    sides: Sequence[Side],
    targets: Targets | None,
    margin: float | None = None,
    methods: Sequence[MethodRun] = (),
) -> Comparison:
    """Compare runs or reports, of which the first is the baseline, with whatever fidelity the runs have stored.

    `targets` are for the prompts that they name, and the others keep those that they were judged on. A comparison of
    methods passes all its `methods`, the baseline first, including any that has been deleted.
    """
    if margin is not None and not 0 <= margin < 1:
        raise BadInput(f"The margin is a share from 0 to 1, not {margin:g}. For 10 points, give 0.1.")
    reports = [side.report() if isinstance(side, Reporter) else side for side in sides]
    stored = {place: side for place, side in enumerate(sides) if isinstance(side, Reporter)}
    names, yardstick = _names(reports), Yardstick.of(workspace, [side.run for side in stored.values()])
    by_number = {each.run: each for each in methods}
    entrants = [Entrant(name, report) for name, report in zip(names, reports, strict=True)]
    for place, side in stored.items():
        is_fix = 0 in stored and steers(side.run, stored[0].run)
        entrant = replace(entrants[place], is_fix=is_fix, fidelity=stored_fidelity(workspace, side.run, yardstick))
        entrants[place] = _as_a_method(entrant, side, by_number[side.run.number]) if methods else entrant

    result = workspace.cache.call(("comparison", *names), compare_runs, entrants, targets, margin)
    judged_against = stored[len(sides) - 1].targets if len(sides) - 1 in stored else targets or Targets()
    kept = {report.run for report in reports}
    deleted = [DeletedRun(run=each.run, title=each.title) for each in methods if each.run not in kept]
    return Comparison.of(result, judged_against, partial(_images, stored, names), deleted)


def _as_a_method(entrant: Entrant, side: Reporter, method: MethodRun) -> Entrant:
    """With what only a comparison of methods knows of a run."""
    found = strongest(side)
    stereotypes = None if found is None else list(map(str, found))
    return replace(
        entrant, baseline_similarity=method.baseline_similarity, seconds=method.seconds, stereotypes=stereotypes
    )


def steers(run: RunRecord, baseline: RunRecord) -> bool:
    """Whether a run is a fix of the model that the baseline shows untouched."""
    if not (run.steered and run.source and baseline.source) or baseline.steered:
        return False
    return run.study_id == baseline.study_id and run.source.identity == baseline.source.identity


def _names(reports: Sequence[Comparable]) -> list[str]:
    """Each run's title, with its study or number where that is needed to tell it apart."""
    titles = [report.title or f"Run {report.run}" for report in reports]
    if len({report.study for report in reports}) > 1:
        titles = [f"{report.study}: {title}" for report, title in zip(reports, titles, strict=True)]
    names = [
        f"{title} (run {report.run})" if titles.count(title) > 1 else title
        for title, report in zip(titles, reports, strict=True)
    ]
    # A run may be titled as another is named here, and two workspaces may have a study of one name.
    return names if len(set(names)) == len(names) else [f"{place}. {title}" for place, title in enumerate(titles, 1)]


def _images(
    stored: Mapping[int, Reporter], names: Sequence[str], places: Sequence[int], prompts: Sequence[str], count: int
) -> ImageGrid:
    if not (shown := [place for place in places if place in stored]):
        return ImageGrid("", [], [])
    grid = side_by_side([stored[place] for place in shown], prompts, count)
    return ImageGrid(grid.title, [names[place] for place in shown], grid.rows)


def compared_methods(workspace: Workspace, study_id: int) -> list[MethodRun]:
    """The runs of the study's latest comparison of methods, the baseline first. Empty if it has had none."""
    findings = workspace.studies.findings(study_id, "comparison")
    return [MethodRun(**entry) for entry in findings[0]["costs"]] if findings else []


def runs_of(workspace: Workspace, study_id: int, methods: Sequence[MethodRun]) -> list[RunRecord]:
    """Those that have not been deleted."""
    runs = {run.number: run for run in workspace.runs.of_study(study_id)}
    return [runs[each.run] for each in methods if each.run in runs]


def latest_comparison(workspace: Workspace, study_id: int) -> Comparison | None:
    """The study's latest comparison of methods, if it has one. Gaps are judged afresh, so that later labels count."""
    if not (methods := compared_methods(workspace, study_id)):
        return None
    runs = runs_of(workspace, study_id, methods)
    return compare(workspace, [Reporter(workspace, run, runs[-1].targets) for run in runs], None, methods=methods)
