"""Find the runs and targets that `rank` and `diff` are given, and compare them."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from evenhand.analysis.measures import Comparable, SavedReport
from evenhand.api.backend import Backend, TargetSpec, all_targets, listed, one_target
from evenhand.api.config import RankConfig
from evenhand.api.job import Job
from evenhand.api.run import Run
from evenhand.core.errors import BadInput
from evenhand.core.formats.text import read_text
from evenhand.core.targets.attributes import Catalogue
from evenhand.core.targets.target import Target, Targets
from evenhand.render.comparison import Comparison
from evenhand.render.report import Report
from evenhand.render.wording import listing
from evenhand.storage.records import RunRecord
from evenhand.storage.setups import catalogue_for_targets
from evenhand.tasks import comparisons, fidelity
from evenhand.tasks.reports.reporter import Reporter

RunSpec = str | Path | Run | Report


def find_run(backend: Backend, name: str, study_id: int | None = None) -> Run:
    """From STUDY for its latest run, or STUDY:RUN, where RUN is a number or a title. Within a study, RUN is enough."""
    workspace, (study, _, which) = backend.workspace, name.rpartition(":")
    within = [] if study_id is None else [(study_id, name)]
    within += [
        (row.id, rest) for text, rest in ((name, ""), (study, which)) if (row := workspace.studies.find(text.strip()))
    ]
    for owner, wanted in within:
        titled = [
            run for run in workspace.runs.of_study(owner or 0) if run.title.casefold() == wanted.strip().casefold()
        ]
        if wanted.strip().isdecimal() or not wanted:
            return Run(backend, workspace.runs.numbered(owner or 0, int(wanted) if wanted else None))
        if titled:
            return Run(backend, titled[-1])
    raise BadInput(f"'{name}' is no study, STUDY:RUN or file from report --json. `evenhand studies` lists the runs.")


def rank(
    backend: Backend, runs: Sequence[Run], baseline: Run | None, target: TargetSpec | None, config: RankConfig
) -> Comparison:
    """Compare runs against each of the targets. Raises BadInput if they cannot be ordered."""
    by_id = {run._id: run for run in (*filter(None, [baseline or _usual_baseline(runs)]), *runs)}
    if len(by_id) < 2:
        raise BadInput("A ranking needs at least two runs. Choose, draw or import another.")
    catalogue = catalogue_for_targets(backend.workspace, runs[-1]._reporter().study)
    specs = _alternatives(target, catalogue) or [_own_targets(runs)]
    wanted = [all_targets(each, config.get("prompt_targets"), catalogue) for each in specs]
    if not wanted[0].all:
        raise BadInput("A ranking needs a target. Give one, such as --target gender.")
    judged = [[_judged(run, each, config) for run in by_id.values()] for each in wanted]
    if unlabelled := [side.run.name for side in judged[0] if not _has_labels(side.report())]:
        raise BadInput(
            f"Run {listing(unlabelled)} has no labels for this target. Label the study first, or choose other runs."
        )
    measure(backend, [side.run for side in judged[0]], config.get("fidelity"))
    first, *others = (comparisons.compare(backend.workspace, sides, None, config.get("margin")) for sides in judged)
    if not first.with_gaps:
        raise BadInput(
            "These runs have no prompt in common with two images that show a group, so they cannot be compared. "
            "Choose others, or pool their prompts into a set."
        )
    return first.model_copy(update={"others": others})


def _judged(run: Run, targets: Targets, config: RankConfig) -> Reporter:
    """A run's own targets are not passed on, so that the report which it has already is used."""
    return run._reporter(targets if targets.all and targets != run.targets else None, labeller=config.get("labeller"))


def _usual_baseline(runs: Sequence[Run]) -> Run | None:
    """That of the latest steered run, if it is among them."""
    ids = {run._id for run in runs}
    return next((own for run in reversed(runs) if (own := run.baseline) and own._id in ids), None)


def _own_targets(runs: Sequence[Run]) -> Targets:
    """Those of the last run that has any."""
    return next((own for run in reversed(runs) if (own := run._reporter().targets).all), Targets())


def _has_labels(report: Report) -> bool:
    return any(result.basis != "unlabelled" for each in report.judged for result in each.attributes.values())


def measure(backend: Backend, runs: Sequence[RunRecord], wanted: bool | None) -> None:
    """Measure the fidelity of runs that lack it: if it is `wanted`, or with None if that is quick."""
    if len(runs) < 2:
        return
    if wanted is None:
        fidelity.measure_if_quick(backend.workspace, runs)
    elif wanted and fidelity.unmeasured(backend.workspace, runs):
        Job[None]._start(backend, fidelity.MeasureFidelity.of(runs)).wait()


def _alternatives(target: TargetSpec | None, catalogue: Catalogue) -> list[TargetSpec]:
    """Specs about different attributes combine, as they do everywhere.

    One that repeats an attribute is another target.
    """
    if isinstance(target, Target | Targets):
        return [target]
    groups: list[list[str]] = []
    for spec in listed(target or ()):
        if groups and set(one_target(spec, catalogue).names).isdisjoint(one_target(groups[-1], catalogue).names):
            groups[-1].append(spec)
        else:
            groups.append([spec])
    return list(groups)


def diff(backend: Backend, sides: tuple[RunSpec, RunSpec], target: TargetSpec | None, config: RankConfig) -> Comparison:
    found = [_resolved(backend, side) for side in sides]
    runs, catalogue = [side for side in found if isinstance(side, Run)], backend.workspace.library.catalogue()
    for run in runs:
        catalogue |= run.attributes
    given = all_targets(target, config.get("prompt_targets"), catalogue)
    # A run with no target of its own is judged on the attributes of the other's.
    judged = given if target else all_targets(_own_targets(runs), given.prompt_targets, catalogue)
    compared = [_judged(side, judged, config) if isinstance(side, Run) else side for side in found]
    measure(backend, [run._record for run in runs], config.get("fidelity"))
    for_reports = given if given.all and len(runs) < len(found) else None
    return comparisons.compare(backend.workspace, compared, for_reports, config.get("margin"))


def _resolved(backend: Backend, side: RunSpec) -> Run | Comparable:
    if isinstance(side, Run | Report):
        return side
    if isinstance(side, str) and not (side.lower().endswith(".json") and Path(side).is_file()):
        try:
            return find_run(backend, side)
        except BadInput:
            if not Path(side).is_file():
                raise
    try:
        return SavedReport.model_validate_json(read_text(Path(side)))
    except ValidationError as error:
        raise BadInput(f"{side} is not what `evenhand report --json` prints.") from error
