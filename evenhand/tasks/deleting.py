"""Delete studies, runs and images. Rows go first, and files follow even if the process is killed in between."""

from collections.abc import Sequence

from evenhand.core.errors import BadInput
from evenhand.core.text import counted
from evenhand.storage.images import ImageRow
from evenhand.storage.records import RunRecord, StudyRecord
from evenhand.storage.workspace import Workspace
from evenhand.tasks.labelling.people import follow_images


def contents_of(workspace: Workspace, runs: Sequence[RunRecord]) -> str:
    """In words, how many images and human labels these runs hold."""
    images = sum(workspace.images.counts(run.id)[0] for run in runs)
    labels = sum(len(workspace.labels.human(run.id)) for run in workspace.with_people(runs))
    return f"{counted(images, 'image')} and {counted(labels, 'label')} given by people"


def delete_study(workspace: Workspace, study: StudyRecord) -> None:
    with workspace.scratch.unless_claimed(
        run.folder for run in workspace.with_people(workspace.runs.of_study(study.id))
    ):
        workspace.studies.delete(study.id)
    workspace.memory.forget("preferences", str(study.id))


def delete_run(workspace: Workspace, run: RunRecord) -> None:
    going = workspace.with_people([run])
    with workspace.scratch.unless_claimed(each.folder for each in going):
        workspace.runs.delete(*(each.id for each in going))


def delete_image(workspace: Workspace, row: ImageRow) -> None:
    """The run counts its deleted images, and its report says so, since choosing them can move a share."""
    run = workspace.runs.get(row.run_id)
    if not run.complete:
        raise BadInput(f"Run {run.name} is not complete. Resume it first, or delete the whole run.")
    workspace.images.delete(run.id, row.id)
    workspace.runs.change_state(run.id, lambda state: {"deleted": state.deleted + 1})
    workspace.files.delete(row.file)
    follow_images(workspace, run)
