"""Restore an exported study, asking for another name if its own is taken. The demo has no such dialog."""

from pathlib import Path

from evenhand.api import NameTaken
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import ask, field, still_pending
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import inform


def restore(visit: Visit, file: str, name: str | None = None) -> None:
    try:
        restored = visit.evenhand.restore(file, name)
    except NameTaken as error:
        if name:
            raise
        visit.pending.archive = file
        new_name = field("name", "Name", Path(file).stem + " 2")
        return ask(visit, "Restore the study", restore_under_name(), [new_name], "Restore", str(error))
    visit.switch_to(visit.evenhand.study(restored).id)
    visit.open("results")
    inform(f"Restored '{restored}'.")


@Action
def restore_under_name(visit: Visit) -> None:
    restore(visit, still_pending(visit.pending.archive), visit.form["name"])
