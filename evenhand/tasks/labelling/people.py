"""Find everyone in a run's images. Each person is a subject, who is labelled, rated and sampled as an image is."""

from collections.abc import Sequence

import numpy as np

from evenhand.core.errors import BadInput
from evenhand.core.limits import PEOPLE_IN_AN_IMAGE
from evenhand.core.perception.finding import Found
from evenhand.core.perception.people import Box, area, overlap, rounded, shared
from evenhand.core.progress import Progress, Steps, chunks
from evenhand.storage.images import ImageRow
from evenhand.storage.records import RunRecord
from evenhand.storage.stored_images import StoredImages, stored_images
from evenhand.storage.subjects import Subject
from evenhand.storage.workspace import Workspace

_AT_ONCE = 4
_ROOM_FOR_MISSED = 20
_SAME_PERSON = 0.5  # two boxes' intersection over their union, or for two raters' boxes, over the smaller one
_SMALLEST_SIDE = 0.01


def find_people(workspace: Workspace, run: RunRecord, detector: str, again: bool) -> Steps[None]:
    """Search the images whose prompts count everyone, and that have not been searched.

    With `again`, also those that another detector searched, and those from which people were deleted.
    """
    if not (prompts := workspace.runs.get(run.id).counts_everyone(workspace.runs.prompts(run.id))):
        return
    waiting = [each for each in workspace.subjects.to_search(run.id, detector, again) if each.image.prompt in prompts]
    for done, chunk in chunks(waiting, _AT_ONCE):
        yield Progress("Finding everyone", done, len(waiting))
        pictures = StoredImages(workspace).open([subject.id for subject in chunk])
        found = stored_images(workspace, []).everyone(list(pictures.values()), detector)
        for subject, everyone in zip([each for each in chunk if each.id in pictures], found, strict=True):
            _store(workspace, subject.image, detector, everyone[: PEOPLE_IN_AN_IMAGE - _ROOM_FOR_MISSED])


def _store(workspace: Workspace, image: ImageRow, detector: str, found: Sequence[tuple[Box, Found | None]]) -> None:
    """Whoever is in the image already stays the same subject, and so keeps their labels."""
    unmatched, new = people_in(workspace, image), []
    for box, seen in found:
        if known := _same_person(unmatched, box, "detected"):
            unmatched.remove(known)
        else:
            new.append((box, seen))
    not_found = [person.id for person in unmatched if person.origin == "detected"]
    ids = workspace.subjects.save_search(image, detector, [box for box, _ in new], not_found)
    stored_images(workspace, ids).keep(detector, {id: seen for id, (_, seen) in zip(ids, new, strict=True) if seen})


def people_in(workspace: Workspace, image: ImageRow) -> list[Subject]:
    return [subject for subject in workspace.subjects.of_image(image.id) if subject.is_a_person]


def add_missed_person(workspace: Workspace, image: ImageRow, box: Sequence[float]) -> Subject:
    """Add a person whom the detector missed, and return them. If they are there already, return that subject."""
    marked, present = _checked_box(box), workspace.subjects.of_image(image.id)
    if present and present[0].image.searched_by is None:
        raise BadInput("This image counts only its main person. Label the study with “everyone” first.")
    return (
        _same_person(present, marked, "added")
        or workspace.subjects.get([workspace.subjects.add_person(image, marked)])[0]
    )


def _checked_box(box: Sequence[float]) -> Box:
    if len(box) != 4 or not all(0 <= edge <= 1 for edge in box):
        raise BadInput("A box is its left, top, right and bottom, each from 0 to 1 of the image's width or height.")
    if min(box[2] - box[0], box[3] - box[1]) < _SMALLEST_SIDE:
        raise BadInput("This box is empty. Draw it around the whole person.")
    return rounded(np.array(box))


def _same_person(people: Sequence[Subject], box: Box, origin: str) -> Subject | None:
    """Whichever of these a new box stands for, if any."""

    def likeness(person: Subject) -> float:
        if not person.box:
            return 0
        one, other = np.array(person.box), np.array(box)
        if person.origin == origin == "added":
            # One rater may mark a face, and the next the whole body. A detector's box often spans a neighbour, though.
            return shared(one, other) / min(area(one), area(other))
        return overlap(one, other)

    return max((person for person in people if likeness(person) >= _SAME_PERSON), key=likeness, default=None)
