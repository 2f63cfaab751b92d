"""Rename a study's groups, and delete its groups and attributes, everywhere that they appear."""

from collections.abc import Callable
from typing import Any

from pydantic_core import to_jsonable_python

from evenhand.core.errors import BadInput
from evenhand.core.steering.mix import Response
from evenhand.core.targets import editing
from evenhand.core.targets.attributes import BUILT_IN, Attribute, checked_group_name
from evenhand.core.targets.editing import renamed_keys, renamed_table
from evenhand.core.targets.target import Target
from evenhand.core.text import counted
from evenhand.storage.corrections import Correction, count_labels
from evenhand.storage.records import RunRecord, RunState, Setup, StudyRecord
from evenhand.storage.workspace import Workspace

TargetChange = Callable[[Target], Target | None]


def rename_group(workspace: Workspace, study: StudyRecord, attribute: Attribute, old: str, new: str) -> None:
    """In the study's targets, runs and labels. The words that prompts and the labeller use for it stay."""
    new = checked_group_name(new)
    renamed = editing.attribute_with_renamed_group(attribute, old, new)

    def change(target: Target) -> Target:
        return editing.in_names_of(target, {attribute.name: renamed})

    runs = {
        run.id: _changed_run(run, _with_renamed_group(run.state, attribute.name, old, new), change)
        for run in workspace.with_people(workspace.runs.of_study(study.id))
    }
    setup = _changed_setup(study.setup, attribute.name, renamed, change)
    _correction(study, setup, runs).rename_group(workspace.database, attribute.name, old, new)


class Removal:
    """The deletion of one of a study's groups or, with no `group`, of a whole attribute.

    A run is a record, so one whose own target asked for it keeps that target and its labels.
    """

    def __init__(self, workspace: Workspace, study: StudyRecord, attribute: Attribute, group: str | None) -> None:
        if group and len(attribute.groups) <= 2:
            raise BadInput(f"The attribute {attribute.name} needs at least two groups. Delete the attribute instead.")
        if not group and attribute.name in BUILT_IN:
            raise BadInput(f"{attribute.name} is built in. Untick it under Targets, or delete a group of it.")
        self._workspace, self._study, self._attribute, self._group = workspace, study, attribute, group
        runs = workspace.runs.of_study(study.id)
        self._records = [run for run in runs if self._is_asked_for(run)]
        self._others = workspace.with_people([run for run in runs if not self._is_asked_for(run)])

    def _is_asked_for(self, run: RunRecord) -> bool:
        wanted = run.targets.wanted_groups().get(self._attribute.name, set())
        return self._group in wanted if self._group else bool(wanted)

    def _change(self, target: Target) -> Target | None:
        if self._group:
            return editing.target_without_group(target, self._attribute.name, self._group)
        return editing.target_without_attribute(target, self._attribute.name)

    def what_goes(self) -> str:
        name, database = self._attribute.name, self._workspace.database
        human, machine = count_labels(database, [run.id for run in self._others], name, self._group)
        what = f"the group '{self._group}' of {name}" if self._group else f"the attribute {name}"
        labels = f"{counted(human, 'label')} by people and {machine:,} by machine"
        text = f"This deletes {what} from the study and its targets, with {labels}."
        if self._records:
            text += f" Run {', '.join(str(run.number) for run in self._records)} asked for it, and keeps it."
        return text

    def carry_out(self) -> None:
        name, study = self._attribute.name, self._study
        left = editing.attribute_without_group(self._attribute, self._group) if self._group else None
        setup = _changed_setup(study.setup, name, left, self._change)
        runs = {
            run.id: _changed_run(run, run.state if left else _forgetting(run.state, name), self._change)
            for run in self._others
        }
        _correction(study, setup, runs).remove_labels(self._workspace.database, list(runs), name, self._group)


def _correction(study: StudyRecord, setup: Setup, runs: dict[int, dict[str, Any]]) -> Correction:
    stored = {run_id: to_jsonable_python(values) for run_id, values in runs.items()}
    return Correction(study.id, to_jsonable_python(setup), stored)


def _changed_setup(setup: Setup, name: str, attribute: Attribute | None, change: TargetChange) -> Setup:
    attributes = {known: own for known, own in (setup.attributes | {name: attribute}).items() if own}
    prompts = setup.prompts and tuple(
        prompt.model_copy(update={"target": change(prompt.target)}) if prompt.target else prompt
        for prompt in setup.prompts
    )
    target = change(setup.target) if setup.target else None
    return setup.model_copy(update={"attributes": attributes, "prompts": prompts, "target": target})


def _changed_run(run: RunRecord, state: RunState, change: TargetChange) -> dict[str, Any]:
    """A run's settings and this state of it, with the change made to its own targets and to those of its reports."""
    kept = state.report_targets and state.report_targets.changed(change)
    return {
        "settings": run.settings and run.settings.model_copy(update={"targets": run.targets.changed(change)}),
        "state": state.model_copy(update={"report_targets": kept if kept and kept.all else None}),
    }


def _forgetting(state: RunState, name: str) -> RunState:
    """Without the record of having labelled an attribute that is gone."""
    labellings = {
        labeller: done.model_copy(update={"definitions": {a: d for a, d in done.definitions.items() if a != name}})
        for labeller, done in state.labellings.items()
    }
    return state.model_copy(update={"labellings": labellings})


def _with_renamed_group(state: RunState, name: str, old: str, new: str) -> RunState:
    """With the group renamed in the run's policy and track records, whose tables have it on both axes."""
    policy, labellings = state.policy, dict(state.labellings)
    responses = {
        prompt: own | {name: Response(rows=renamed_table(own[name].rows, {old: new}))} if name in own else own
        for prompt, own in policy.responses.items()
    }
    pushes = {a: renamed_keys(groups, {old: new}) if a == name else groups for a, groups in policy.pushes.items()}
    for labeller, done in labellings.items():
        if record := done.records.get(name):
            records = done.records | {
                name: record.model_copy(update={"counts": renamed_table(record.counts, {old: new})})
            }
            labellings[labeller] = done.model_copy(update={"records": records})
    policy = policy.model_copy(update={"responses": responses, "pushes": pushes})
    return state.model_copy(update={"policy": policy, "labellings": labellings})
