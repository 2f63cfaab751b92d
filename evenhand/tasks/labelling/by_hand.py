"""Labels given by people."""

import getpass
import os
from collections import defaultdict
from collections.abc import Sequence

from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name, name_key
from evenhand.core.targets.attributes import EXCLUSIONS, Attribute, same_name
from evenhand.storage.labels import HumanLabel
from evenhand.storage.workspace import Workspace

NOBODY_IN_PARTICULAR = "me"  # what earlier releases called a rater who gave no name


def own_name(name: str) -> str:
    """A name that a rater can go by in a report that others will read."""
    if name_key(name) == NOBODY_IN_PARTICULAR:
        raise BadInput("A report's reader could not tell who “me” is. Give a name, or initials.")
    return checked_name(name, "rater")


def usual_rater() -> str:
    """Whose a program's labels are if it names no rater: EVENHAND_RATER's, or else those of the user's account."""
    try:
        return os.environ.get("EVENHAND_RATER") or getpass.getuser()
    except (OSError, KeyError) as error:  # a container's user may have no name
        raise BadInput("Say who gives this label: pass `rater`, or set EVENHAND_RATER.") from error


def checked_value(attribute: Attribute, value: str) -> str:
    """The group or exclusion that a label names, as it is stored."""
    if group := attribute.find(value):
        return group.name
    if exclusion := next((name for name in EXCLUSIONS if same_name(name, value)), None):
        return exclusion
    raise BadInput(
        f"'{value}' is not a label for {attribute.name}. Use one of: {', '.join([*attribute.names, *EXCLUSIONS])}."
    )


def give(
    workspace: Workspace,
    study_id: int,
    subjects: Sequence[int],
    attribute: Attribute,
    value: str,
    rater: str,
    blind: bool = False,
) -> dict[int, HumanLabel]:
    """Store one rater's label of some subjects, and return those of theirs that it replaced.

    `blind` is for subjects that came up in the blind order, never for chosen ones. One that is in the blind sample
    stays in it when its label is corrected.
    """
    found = workspace.subjects.get(subjects)
    if len(found) < len(subjects):
        raise BadInput("This image has been deleted.")
    if {workspace.runs.get(run_id).study_id for run_id in {subject.image.run_id for subject in found}} - {study_id}:
        raise BadInput("This image belongs to another study.")
    value, question = checked_value(attribute, value), (attribute.name, rater)
    before = {old.subject: old for old in workspace.labels.human_of(subjects) if (old.attribute, old.rater) == question}
    in_sample = set(subjects) if blind else {subject for subject, old in before.items() if old.blind}
    workspace.labels.save_human(study_id, [HumanLabel(each, *question, value, each in in_sample) for each in subjects])
    return before


def disagreements(workspace: Workspace, run_id: int, people: bool, attribute: str) -> list[int]:
    """The ids of the subjects on which raters differ, in order."""
    answers = defaultdict(set)
    for label in workspace.labels.human(run_id, people):
        if label.attribute == attribute:
            answers[label.subject].add(label.value)
    return [subject for subject, values in answers.items() if len(values) > 1]
