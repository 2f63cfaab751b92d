"""Rename a study's groups, and delete its groups and attributes, everywhere that they appear."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from evenhand.core.errors import BadInput
from evenhand.core.targets import editing
from evenhand.core.targets.attributes import BUILT_IN, Attribute, checked_group_name
from evenhand.core.targets.editing import renamed_table
from evenhand.core.targets.target import Target
from evenhand.core.text import counted
from evenhand.storage.records import RunRecord, RunState, Setup, StudyRecord
from evenhand.storage.setups import known_attributes
from evenhand.storage.workspace import Workspace

TargetChange = Callable[[Target], Target | None]


def rename_group(workspace: Workspace, study: StudyRecord, attribute: Attribute, old: str, new: str) -> None:
    """Rename a group in the study's targets, runs and labels. The words that prompts and labellers use for it stay."""
    new, runs, renamed = checked_group_name(new), workspace.runs.of_study(study.id), dict[str, Attribute]()

    def change(target: Target) -> Target:
        return editing.in_names_of(target, renamed)

    def in_setup(setup: Setup) -> dict[str, Any]:
        present = _present(attribute.name, old, replace(study, setup=setup), runs)
        renamed[attribute.name] = editing.attribute_with_renamed_group(present, old, new)
        return _changed_setup(setup, attribute.name, renamed[attribute.name], change)

    def in_run(run: RunRecord) -> dict[str, Any]:
        return _changed_run(run, _with_renamed_group(run.state, attribute.name, old, new), change)

    workspace.corrections.rename_group(study.id, attribute.name, old, new, in_setup, in_run)


def _present(name: str, group: str | None, study: StudyRecord, runs: Sequence[RunRecord]) -> Attribute:
    """An attribute as the study has it now, which may not be as it was when the user chose one of its groups."""
    attribute = known_attributes(study, runs).get(name)
    if not attribute or (group and group not in attribute.names):
        raise BadInput(f"'{group or name}' has been renamed or deleted, perhaps in another tab.")
    return attribute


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
        self._runs = workspace.runs.of_study(study.id)

    def _is_asked_for(self, run: RunRecord) -> bool:
        wanted = run.targets.wanted_groups().get(self._attribute.name, set())
        return self._group in wanted if self._group else bool(wanted)

    def _change(self, target: Target) -> Target | None:
        if self._group:
            return editing.target_without_group(target, self._attribute.name, self._group)
        return editing.target_without_attribute(target, self._attribute.name)

    def what_goes(self) -> str:
        name, losing = self._attribute.name, [run.id for run in self._runs if not self._is_asked_for(run)]
        human, machine = self._workspace.corrections.count_labels(losing, name, self._group)
        what = f"the group '{self._group}' of {name}" if self._group else f"the attribute {name}"
        labels = f"{counted(human, 'label')} by people and {machine:,} by machine"
        text = f"This deletes {what} from the study and its targets, with {labels}."
        if keeping := [str(run.number) for run in self._runs if self._is_asked_for(run)]:
            text += f" Run {', '.join(keeping)} asked for it, and keeps it."
        return text

    def carry_out(self) -> None:
        name, group = self._attribute.name, self._group

        def in_setup(setup: Setup) -> dict[str, Any]:
            present = _present(name, group, replace(self._study, setup=setup), self._runs)
            left = present.without_group(group) if group else None
            return _changed_setup(setup, name, left, self._change)

        def in_run(run: RunRecord) -> dict[str, Any] | None:
            if self._is_asked_for(run):
                return None
            return _changed_run(run, run.state if group else _forgetting(run.state, name), self._change)

        self._workspace.corrections.remove(self._study.id, name, group, in_setup, in_run)


def _changed_setup(setup: Setup, name: str, attribute: Attribute | None, change: TargetChange) -> dict[str, Any]:
    attributes = {known: own for known, own in (setup.attributes | {name: attribute}).items() if own}
    prompts = tuple(
        prompt.model_copy(update={"target": change(prompt.target)}) if prompt.target else prompt
        for prompt in setup.prompts
    )
    target = change(setup.target) if setup.target else None
    return {"attributes": attributes, "prompts": prompts, "target": target}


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
    policy, labellings = state.policy.with_renamed_group(name, old, new), dict(state.labellings)
    for labeller, done in labellings.items():
        if record := done.records.get(name):
            records = done.records | {
                name: record.model_copy(update={"counts": renamed_table(record.counts, {old: new})})
            }
            labellings[labeller] = done.model_copy(update={"records": records})
    return state.model_copy(update={"policy": policy, "labellings": labellings})
