"""Delete a workspace's copies of sampled requests when the gateway's owner said that they would go."""

import time
from collections.abc import Iterable

from evenhand.gateway.records import expiry_of
from evenhand.storage.records import RunRecord, RunState
from evenhand.storage.workspace import Workspace
from evenhand.tasks.deleting import delete_run


def runs_due(workspace: Workspace, study_id: int | None = None) -> list[RunRecord]:
    """The runs, of one study or of all, that hold something whose time is up."""
    runs = workspace.traffic.runs(study_id)
    return [run for run in runs if run.state.served and run.state.served.expires <= time.time()]


def delete_expired(workspace: Workspace, runs: Iterable[RunRecord]) -> int:
    """Delete their expired images with the prompts and labels, and any run that is then empty. Returns how many."""
    deleted = [_delete_from(workspace, run) for run in runs]
    if deleted:
        workspace.traffic.erase_deleted()
    return sum(deleted)


def _delete_from(workspace: Workspace, run: RunRecord) -> int:
    now, rows = time.time(), workspace.images.of_run(run.id)
    expiries = [expiry_of(row.origin or "") for row in rows]
    expired = [row for row, expiry in zip(rows, expiries, strict=True) if expiry <= now]
    if len(expired) == len(rows):
        delete_run(workspace, run)
        return len(expired)

    def without_them(state: RunState) -> dict[str, object]:
        assert state.served
        removed = tuple(name for name in state.served.removed if expiry_of(name) > now)
        next_expiry = min(expiry for expiry in expiries if expiry > now)
        return {"served": state.served.model_copy(update={"expires": next_expiry, "removed": removed})}

    for row in expired:  # files first, so that a crash leaves none that no row names
        workspace.files.delete(row.file)
    workspace.traffic.delete_images(run.id, [row.id for row in expired])
    workspace.runs.change_state(run.id, without_them)
    return len(expired)
