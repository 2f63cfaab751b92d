"""The table of statistics that the dashboard keeps for a study. This is not public, and may change in any release."""

from pathlib import Path

from evenhand.api.backend import raises_bad_input
from evenhand.api.study import Study
from evenhand.tasks import kept_tables


@raises_bad_input
def keep_table(study: Study, file: str) -> str:
    """Keep a copy of an upload with the study, in place of any other. Returns the copy's path."""
    return str(kept_tables.keep_table(study._workspace, study.id, Path(file)))


def forget_table(study: Study) -> None:
    """Delete that copy."""
    kept_tables.forget_table(study._workspace, study.id)
