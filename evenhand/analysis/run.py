"""Gather everything that is known of one run into its result."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from evenhand.analysis import reliability
from evenhand.analysis.blind_sample import progress
from evenhand.analysis.caveats import Caveat, Deleted, Flag, Incomplete, Noted, RaterLeftOut, each_once
from evenhand.analysis.gaps import own_gap
from evenhand.analysis.judging import errors_of
from evenhand.analysis.obedience import obedience_of, refusals_of
from evenhand.analysis.prompts import JudgedRun
from evenhand.analysis.results import LabellerErrors, RunHeader, RunResult
from evenhand.core.targets.attributes import Attribute


@dataclass(frozen=True)
class RunFacts:
    """What is known of a run besides its labels.

    Attributes:
        per_prompt: How many images each prompt is to have, if the run draws them and is not complete.
        deleted: How many of its images the user has removed.
        people_deleted: How many of the people who were found in its images.
        noted: Remarks from the job that made it, and on the targets that it is judged against.
        left_out: The raters whose labels of it do not count.
    """

    header: RunHeader
    per_prompt: int | None = None
    deleted: int = 0
    people_deleted: int = 0
    noted: tuple[Noted, ...] = ()
    left_out: tuple[RaterLeftOut, ...] = ()


def analyse_run(run: JudgedRun, facts: RunFacts) -> RunResult:
    view, images = run.view, len(run.view.data.ids)
    planned = len(run.prompts) * facts.per_prompt if facts.per_prompt else images
    # Where every prompt counts everyone, it is the labels of the people that matter.
    counted = run.people if run.people and all(result.people for result in run.prompts) else run
    samples = {name: progress(counted, name) for name in view.attributes}
    labellers = reliability.labeller_results(counted.view, samples)
    commonest = Counter(labeller.options for labeller in labellers.values()).most_common(1)
    overall = run.pooled(np.ones(images, dtype=bool), binding=False)
    result = RunResult(
        **dict(facts.header),
        labeller=commonest[0][0] if commonest else None,
        labellers=labellers,
        tolerance=run.tolerance,
        images=images,
        planned=planned,
        caveats=each_once([*_caveats(run, facts, planned), *reliability.label_caveats(labellers, run.judged)]),
        until_settled=run.design.stopped_early,
        thin=run.design.thin,
        prompts=run.prompts,
        sets=run.sets,
        overall={name: result.groups for name, result in overall.items()},
        obedience={name: table for name in view.attributes if (table := obedience_of(view.observed(name)))},
        refusals={name: found for name in view.attributes if (found := refusals_of(view.observed(name)))},
        confusion=reliability.confusion(counted.view),
        agreement=reliability.agreement(counted.view),
        first_names={each.name: renamed for each in view.judged if (renamed := _first_names(each))},
        errors=dict(_labeller_errors(run)),
        blind_samples=samples,
    )
    return result.model_copy(update={"gap": own_gap(result)})


def _labeller_errors(run: JudgedRun) -> Iterator[tuple[str, LabellerErrors]]:
    """For each attribute and combination that has a labeller. Where any prompt counts everyone, on those people."""
    counted = run.people if run.people and any(result.people for result in run.prompts) else run
    for name in dict.fromkeys(name for result in run.judged for name in (*result.attributes, *result.intersections)):
        parts = name.split("&")
        view = counted.view if all(run.view.attributes[part].about_people for part in parts) else run.view
        if any(labellers := [view.labellers[part] or "" for part in parts]):
            yield name, errors_of(view.observed(name), "&".join(map(view.data.revision_name, labellers)))


def _first_names(attribute: Attribute) -> dict[str, str]:
    return {group.name: group.key for group in attribute.groups if group.former_names}


def _caveats(run: JudgedRun, facts: RunFacts, planned: int) -> Iterator[Caveat]:
    """What was noted as the run was made, and what has been done to it since."""
    if source := facts.header.models:
        attributes = list(dict.fromkeys(name for result in run.prompts for name in result.attributes))
        yield from (Noted(kind="source", text=text) for text in source.caveats(attributes))
    if facts.header.status != "complete":
        yield Incomplete(images=len(run.view.data.ids), planned=planned)
    if run.design.stopped_early:
        yield Flag(kind="stopped_early")
    if facts.deleted:
        yield Deleted(kind="images_deleted", count=facts.deleted)
    if facts.people_deleted:
        yield Deleted(kind="people_deleted", count=facts.people_deleted)
    yield from facts.left_out
    yield from facts.noted
    if not run.targets.all:
        yield Flag(kind="no_target")
