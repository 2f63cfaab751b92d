"""Find everyone in a run's images.

Each person becomes a row of their own in a hidden run beside it, so that they are labelled, rated and sampled just as
images are. That run has the negative of the run's number.
"""

from collections.abc import Sequence
from typing import Any

from PIL import Image
from pydantic_core import to_jsonable_python

from evenhand.core.errors import BadInput
from evenhand.core.limits import PEOPLE_IN_AN_IMAGE
from evenhand.core.perception.images import Images
from evenhand.core.perception.people import Box, cropped
from evenhand.core.progress import Progress, Steps, chunks
from evenhand.core.thumbnails import jpeg
from evenhand.storage.images import ImageRow
from evenhand.storage.records import RunRecord, RunState
from evenhand.storage.stored_images import StoredImages, stored_images
from evenhand.storage.workspace import Workspace

_AT_ONCE, _CROP_SIDE = 4, 448
_ROOM_FOR_MISSED = 20
_SEARCHED = "everyone"
_MISSED = -1  # an import of their own, since a blind sample of the detected people is no sample of the missed


def find_people(workspace: Workspace, run: RunRecord, detector: str) -> Steps[RunRecord | None]:
    """In the images whose prompts count everyone, and that have not been searched. Returns the run of the people."""
    prompts = workspace.runs.get(run.id).counts_everyone(workspace.runs.prompts(run.id))
    if not prompts:
        return None
    searched = workspace.labels.detections(run.id, _SEARCHED)
    rows = [
        row
        for row in workspace.images.of_run(run.id)
        if row.prompt in prompts and not row.blocked and row.id not in searched
    ]
    people = _run_of_people(workspace, run)
    for done, chunk in chunks(rows, _AT_ONCE):
        yield Progress("Finding everyone", done, len(rows))
        pictures = StoredImages(workspace).open([row.id for row in chunk])
        found = stored_images(workspace, []).everyone(list(pictures.values()), detector)
        for row, everyone in zip([row for row in chunk if row.id in pictures], found, strict=True):
            everyone = everyone[: PEOPLE_IN_AN_IMAGE - _ROOM_FOR_MISSED]
            ids = _add(workspace, people, row, pictures[row.id], [box for box, _ in everyone], 0)
            Images(ids, StoredImages(workspace)).keep(
                detector, {i: seen for i, (_, seen) in zip(ids, everyone, strict=True) if seen}
            )
        workspace.labels.save_detections(_SEARCHED, {image: [] for image in pictures})
    return workspace.runs.get(people.id)


def add_missed_person(workspace: Workspace, image: ImageRow) -> int:
    """Add a person whom the detector missed, for people to label, and return their id. They have no box."""
    run = workspace.runs.get(image.run_id)
    if not (people := workspace.runs.people_of(run)) or image.id not in workspace.labels.detections(run.id, _SEARCHED):
        raise BadInput("This image counts only its main person. Label the study with “everyone” first.")
    taken = [row.position % PEOPLE_IN_AN_IMAGE for row in workspace.people_in(image)]
    if (place := max(taken, default=-1) + 1) >= PEOPLE_IN_AN_IMAGE:
        raise BadInput(f"An image can have up to {PEOPLE_IN_AN_IMAGE} people.")
    return _add(workspace, people, image, workspace.files.open(image.file, _CROP_SIDE), [None], place)[0]


def follow_images(workspace: Workspace, run: RunRecord) -> None:
    """Delete the people of deleted images, and move those of images whose prompt was corrected."""
    if not workspace.runs.people_of(run):
        return
    people = _run_of_people(workspace, run)
    images = {row.position: row for row in workspace.images.of_run(run.id)}
    prompt_ids, moved = {row.text: row.id for row in workspace.runs.prompts(people.id)}, []
    for person in workspace.images.of_run(people.id):
        if not (image := images.get(person.steering["image"])):
            workspace.images.delete(people.id, person.id)
            workspace.files.delete(person.file)
        elif image.prompt != person.prompt:
            moved.append({"image": person.id, "prompt_id": prompt_ids[image.prompt], "sent": image.sent})
    workspace.images.change(people.id, moved)


def _run_of_people(workspace: Workspace, run: RunRecord) -> RunRecord:
    runs = workspace.runs
    row = runs.ensure_people(run.id, to_jsonable_python(RunState()))
    runs.add_prompts(row.id, {prompt.text: prompt.reading for prompt in runs.prompts(run.id)})
    return row


def _add(
    workspace: Workspace,
    people: RunRecord,
    image: ImageRow,
    picture: Image.Image,
    boxes: Sequence[Box | None],
    first: int,
) -> list[int]:
    rows = list[dict[str, Any]]()
    prompt_id = workspace.runs.prompt_id(people.id, image.prompt)
    for place, box in enumerate(boxes, first):
        position = image.position * PEOPLE_IN_AN_IMAGE + place
        file = workspace.files.save(
            people.folder, position, jpeg(cropped(picture, box) if box else picture, _CROP_SIDE), ".jpg"
        )
        row = {"position": position, "name": f"{image.name}#{place + 1}", "prompt_id": prompt_id, "sent": image.sent}
        row |= {"asked": {}, "steering": {"image": image.position, "box": box}, "file": file}
        rows.append(row | {"arrival": image.arrival if box else _MISSED})
    workspace.images.add(people.id, rows)
    return [row.id for row in workspace.people_in(image)][-len(rows) :] if rows else []
