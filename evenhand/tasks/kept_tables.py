"""A study's copy of the table of statistics that was uploaded to it. Its prompts' targets go on following the rows."""

import hashlib
import shutil
from pathlib import Path

from evenhand.core.files import write_whole
from evenhand.storage.workspace import Workspace


def keep_table(workspace: Workspace, study_id: int, file: Path) -> Path:
    """Replace the study's copy. The new one's path holds a digest of its content, and ends in the file's own name."""
    content = file.read_bytes()
    kept = _folder(workspace, study_id) / hashlib.sha256(content).hexdigest()[:16] / file.name
    if kept != file:
        forget_table(workspace, study_id)
        write_whole(kept, content)
    return kept


def forget_table(workspace: Workspace, study_id: int) -> None:
    shutil.rmtree(_folder(workspace, study_id), ignore_errors=True)


def _folder(workspace: Workspace, study_id: int) -> Path:
    return workspace.home / "tables" / str(study_id)
