"""Rank runs, and tell whether one is worse than another."""

from collections.abc import Sequence
from pathlib import Path

from pydantic import ValidationError

from evenhand.analysis.measures import Comparable, SavedReport
from evenhand.api.backend import Backend, PromptTargets, TargetSpec, all_targets, listed, one_target
from evenhand.api.run import Run
from evenhand.core.errors import BadInput
from evenhand.core.formats.text import read_text
from evenhand.core.targets.attributes import Catalogue
from evenhand.core.targets.target import Target, Targets
from evenhand.render.changes import Diff
from evenhand.render.ranking import Ranking
from evenhand.render.report import Report
from evenhand.storage.setups import catalogue_for_targets
from evenhand.tasks.reports import comparisons
from evenhand.tasks.reports.files import write_ranking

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
    backend: Backend,
    runs: Sequence[Run],
    target: TargetSpec | None,
    prompt_targets: PromptTargets | None,
    labeller: str | None,
    html: str | Path | None,
) -> Ranking:
    last = runs[-1]._reporter()
    catalogue = catalogue_for_targets(backend.workspace, last.study)
    wanted = [all_targets(each, prompt_targets, catalogue) for each in _alternatives(target, catalogue)]
    if not wanted:
        wanted = [all_targets(last.targets, prompt_targets, catalogue)]
    if not wanted[0].all:
        raise BadInput("A ranking needs a target. Give one, such as --target gender.")
    found = []
    for targets in wanted:
        reporters = [run._reporter(targets, labeller=labeller) for run in runs]
        found.append(comparisons.rank([reporter.report() for reporter in reporters], targets))
    result = found[0].model_copy(update={"others": found[1:]})
    if html:
        write_ranking(result, reporters, Path(html))
    return result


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


def diff(
    backend: Backend,
    sides: tuple[RunSpec, RunSpec],
    target: TargetSpec | None,
    prompt_targets: PromptTargets | None,
    margin: float | None,
) -> Diff:
    found = [_resolved(backend, side) for side in sides]
    runs, catalogue = [side for side in found if isinstance(side, Run)], backend.workspace.library.catalogue()
    for run in runs:
        catalogue |= run.attributes
    targets = all_targets(target, prompt_targets, catalogue) if target or prompt_targets else None
    # A run with no target of its own is judged on the attributes of the other's.
    judged = targets or next((own for run in reversed(runs) if (own := run._reporter().targets).all), None)
    before, after = (side.report(judged) if isinstance(side, Run) else side for side in found)
    return comparisons.diff(before, after, None if len(runs) == len(found) else targets, margin)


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
