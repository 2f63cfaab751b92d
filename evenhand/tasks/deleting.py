"""Delete studies, runs and images, with their files."""

from collections.abc import Callable, Sequence

from evenhand.core.errors import BadInput, is_disk_full
from evenhand.core.text import counted
from evenhand.storage.images import ImageRow
from evenhand.storage.records import RunRecord, RunState, StudyRecord
from evenhand.storage.workspace import Workspace
from evenhand.tasks.kept_tables import forget_table


def contents_of(workspace: Workspace, runs: Sequence[RunRecord]) -> str:
    """In words, how many images and human labels these runs hold."""
    images = sum(workspace.images.counts(run.id)[0] for run in runs)
    labels = sum(len(workspace.labels.human(run.id, people, left_out=True)) for run in runs for people in (False, True))
    return f"{counted(images, 'image')} and {counted(labels, 'label')} given by people"


def what_goes_with_run(workspace: Workspace, run: RunRecord) -> str:
    """In words, what a run holds, and what else in its study rests on it."""
    said = [f"This deletes run {run.name}, with its {contents_of(workspace, [run])}."]
    others = workspace.runs.of_study(run.study_id)
    if steered := [str(other.number) for other in others if other.state.baseline == run.number]:
        said.append(f"It is the baseline of run {', '.join(steered)}.")
    for comparison in workspace.studies.findings(run.study_id, "comparison")[:1]:
        if run.number in (cost["run"] for cost in comparison["costs"]):
            said.append("It is in the comparison of methods, which will say that it is gone.")
    if any(str(run.number) in found["runs"] for found in workspace.studies.findings(run.study_id, "explanation")):
        said.append("Its images will no longer be counted in what was found about a concept.")
    return " ".join(said)


def delete_study(workspace: Workspace, study: StudyRecord) -> None:
    _delete_with_files(workspace, workspace.runs.of_study(study.id), lambda: workspace.studies.delete(study.id))
    forget_table(workspace, study.id)


def delete_run(workspace: Workspace, run: RunRecord) -> None:
    _delete_with_files(workspace, [run], lambda: workspace.runs.delete(run.id))


def _delete_with_files(workspace: Workspace, runs: Sequence[RunRecord], delete_rows: Callable[[], None]) -> None:
    """Rows go first, and files follow even if the process is killed in between. A full disk reverses the order."""
    try:
        with workspace.scratch.unless_claimed(run.folder for run in runs):
            delete_rows()
    except Exception as error:
        if not is_disk_full(error):
            raise
        for run in runs:
            workspace.files.delete_folder(run.folder)
        delete_rows()


def delete_image(workspace: Workspace, image: ImageRow) -> None:
    """The run counts its deleted images, and its report says so, since choosing them can move a share."""
    run = workspace.runs.get(image.run_id)
    if not run.complete:
        raise BadInput(f"Run {run.name} is not complete. Resume it first, or delete the whole run.")
    if workspace.images.delete(image):
        workspace.runs.change_state(run.id, lambda state: _after_deleting(image, state))
        workspace.files.delete(image.file)


def _after_deleting(image: ImageRow, state: RunState) -> dict[str, object]:
    """A gateway's sample also notes the image's request, which would otherwise be taken in again."""
    served = state.served and state.served.model_copy(update={"removed": (*state.served.removed, image.origin)})
    return {"deleted": state.deleted + 1, "served": served}
