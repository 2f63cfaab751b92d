"""Decide which runs a dossier holds, what each is judged against, and which are compared."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from evenhand.core.errors import BadInput
from evenhand.core.limits import prompt_key
from evenhand.core.targets.target import Target, Targets
from evenhand.storage.records import RunRecord, StudyRecord
from evenhand.storage.workspace import Workspace
from evenhand.tasks.comparisons import steers
from evenhand.tasks.reports.reporter import Reporter


@dataclass(frozen=True)
class Request:
    """What a user asks of a dossier. What is None or empty is left to the study and its runs.

    Attributes:
        account: The target's `credit`, `year` and `reason`, where they are given for this dossier.
        runs: Their numbers. A steered run brings its baseline.
    """

    targets: Targets | None
    account: Mapping[str, str | None]
    runs: Collection[int]
    labeller: str | None
    tolerance: float | None
    images: bool


@dataclass(frozen=True)
class Cohort:
    """Runs that are judged against the same targets, and compared with the first. That is the baseline of any fixes."""

    targets: Targets
    runs: list[RunRecord]

    @property
    def has_a_fix(self) -> bool:
        return any(steers(run, self.runs[0]) for run in self.runs)


def cohorts_of(workspace: Workspace, study: StudyRecord, request: Request) -> list[Cohort]:
    """Runs go together if they have the same targets, no two baselines, and mostly the same prompts.

    A baseline is judged against the target of its fix, so one that served two targets is in two cohorts.
    """
    every = workspace.runs.of_study(study.id)
    chosen = [workspace.runs.numbered(study.id, number) for number in sorted(set(request.runs))] or every
    with_images = {run.id for run in every if workspace.subjects.count(run.id)}
    if not (chosen := [run for run in chosen if run.id in with_images]):
        raise BadInput(f"There are no images to write a dossier of in '{study.name}'. Draw or import some first.")
    baselines = {
        run.id: baseline
        for run in chosen
        if (baseline := workspace.runs.baseline_of(run)) and baseline.id in with_images
    }
    serve_as_baselines = {baseline.id for baseline in baselines.values()}
    own = {run.id: request.targets or Reporter(workspace, run).targets for run in chosen}
    latest = next((targets for targets in reversed(own.values()) if targets.all), Targets())
    prompts = {run: {prompt_key(prompt.text) for prompt in workspace.runs.prompts(run)} for run in with_images}

    cohorts: list[Cohort] = []
    for run in sorted(chosen, key=lambda run: run.id not in baselines):  # fixes first, since they found the cohorts
        if run.id in serve_as_baselines:
            continue
        targets = _accounted_for(own[run.id] if own[run.id].all else latest, study.setup.target, request.account)
        baseline = baselines.get(run.id)
        for cohort in cohorts:
            ours, theirs = prompts[run.id], prompts[cohort.runs[0].id]
            is_alike = cohort.targets == targets and 2 * len(ours & theirs) >= max(len(ours), len(theirs))
            if is_alike and (not baseline or baseline.id == cohort.runs[0].id):
                cohort.runs.append(run)
                break
        else:
            cohorts.append(Cohort(targets, [baseline, run] if baseline else [run]))
    ordered = [replace(each, runs=[each.runs[0], *sorted(each.runs[1:], key=_number)]) for each in cohorts]
    return sorted(ordered, key=lambda cohort: max(map(_number, cohort.runs)))


def _number(run: RunRecord) -> int:
    return run.number


def _accounted_for(targets: Targets, of_study: Target | None, account: Mapping[str, str | None]) -> Targets:
    """With the source and reason that were given, or else those that the study has stated since for the same shares."""
    if not (target := targets.target):
        return targets.changed(lambda each: each.described(**account))
    if of_study and of_study.wants_the_same_as(target):
        target = target.model_copy(update={name: text for name, text in of_study.provenance.items() if text})
    own = {
        text: each.described(reason=each.reason or account["reason"]) for text, each in targets.prompt_targets.items()
    }
    return Targets(target=target.described(**account), prompt_targets=own)


def omitted_runs(workspace: Workspace, study: StudyRecord, held: Sequence[RunRecord]) -> dict[int, str]:
    """Why a dossier of these runs lacks each other number, up to that of the study's latest."""
    runs, numbers = {run.number: run for run in workspace.runs.of_study(study.id)}, set(map(_number, held))
    return {
        number: "deleted"
        if number not in runs
        else "not chosen"
        if workspace.subjects.count(runs[number].id)
        else "empty"
        for number in range(1, max(runs) + 1)
        if number not in numbers
    }
