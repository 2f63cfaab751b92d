"""Labels given by people."""

from collections.abc import Sequence

from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name, name_key
from evenhand.core.targets.attributes import EXCLUSIONS, Attribute, same_name
from evenhand.storage.records import RunRecord
from evenhand.storage.workspace import Workspace
from evenhand.tasks.reports.loader import load_run

DEFAULT_RATER = "me"


class Raters:
    """A study's raters. "Cy" and "cy" are one, who goes by the spelling that came first."""

    def __init__(self, workspace: Workspace, study_id: int) -> None:
        self._exact = workspace.labels.raters(study_id)
        self._spellings = {name_key(name): name for name in reversed(self._exact)}

    def spelling(self, name: str) -> str:
        name = checked_name(name, "rater")
        return name if name in self._exact else self._spellings.setdefault(name_key(name), name)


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
    workspace: Workspace, images: Sequence[int], attribute: Attribute, value: str, rater: str, random: bool = False
) -> None:
    """Store one rater's label. `random` is for images that came up in the blind order, never for chosen ones."""
    if len(workspace.images.get(images)) < len(set(images)):
        raise BadInput("This image has been deleted.")
    label = {"attribute": attribute.name, "value": checked_value(attribute, value), "rater": rater, "random": random}
    workspace.labels.save_human([{"image_id": image, **label} for image in images])


def disagreements(workspace: Workspace, run: RunRecord, attribute: str) -> list[int]:
    """The ids of the images on which raters differ, in order."""
    data = load_run(workspace, run)
    answers = data.answers.get(attribute, {})
    return sorted(int(data.ids[row]) for row, given in answers.items() if len({value for _, value, _ in given}) > 1)
