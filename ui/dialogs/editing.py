"""Rename and delete anything, and create and export studies."""

from dataclasses import dataclass
from typing import Any, Literal

from evenhand.api import BadInput
from evenhand.core.text import counted
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import ask, confirm, field
from evenhand.ui.dialogs.images import find_image
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import inform

Kind = Literal[
    "study",
    "run",
    "image",
    "person",
    "prompt",
    "all prompts",
    "group",
    "attribute",
    "rater",
    "machine's labels",
    "set",
    "direction",
    "tuning run",
    "training prompt",
    "job",
]


@dataclass
class _AllPrompts:
    visit: Visit

    def what_goes(self) -> str:
        count = len(self.visit.study.setup.prompts)
        return (
            f"This removes {counted(count, 'prompt')}, with any separate targets and overrides. Their images are kept."
        )

    def delete(self) -> None:
        self.visit.require_seen_setup()
        self.visit.study.setup.clear_prompts()


def _find(visit: Visit, kind: Kind, key: Any) -> Any:
    study, evenhand = visit.study, visit.evenhand
    finders = {
        "study": lambda: evenhand.study(key or study.id),
        "run": lambda: study.run(int(key)),
        "image": lambda: find_image(visit, key)[1],
        "person": lambda: find_image(visit, key)[1],
        "prompt": lambda: study.setup.prompt(key),
        "all prompts": lambda: _AllPrompts(visit),
        "group": lambda: study.setup.group(*key),
        "attribute": lambda: study.setup.group(key),
        "rater": lambda: study.rater(key),
        "machine's labels": lambda: study.machine(key),
        "set": lambda: study.set(key),
        "direction": lambda: evenhand.library.direction(key),
        "tuning run": lambda: evenhand.library.tuning_run(key),
        "training prompt": lambda: evenhand.library.training_prompt(key),
        "job": lambda: evenhand.job(key),
    }
    if kind == "tuning run" and visit.site.demo:
        raise BadInput("That cannot be done here.")
    return finders[kind]()


@Action
def ask_to_rename(visit: Visit, kind: Kind, key: Any) -> None:
    found = _find(visit, kind, key)
    now = next(getattr(found, name) for name in ("text", "title", "name") if hasattr(found, name))
    verb, label = ("Edit", "Text") if hasattr(found, "text") else ("Rename", "Name")
    ask(visit, f"{verb} the {kind}", rename(kind, key), [field("name", label, now)])


@Action
def rename(visit: Visit, kind: Kind, key: Any) -> None:
    _find(visit, kind, key).rename(visit.form["name"])
    visit.opened = True


@Action
def ask_to_delete(visit: Visit, kind: Kind, key: Any) -> None:
    # The study is named by its id, so that a second click can never delete the one that takes its place.
    then = delete(kind, visit.study.id if kind == "study" else key)
    heading = f"Delete {kind}?" if kind.startswith("all") else f"Delete the {kind}?"
    confirm(visit, heading, _find(visit, kind, key).what_goes(), then, "Delete")


@Action
def delete(visit: Visit, kind: Kind, key: Any) -> None:
    _find(visit, kind, key).delete()
    visit.opened = True
    if kind == "study":
        visit.switch_to(None)


@Action
def ask_for_a_study(visit: Visit) -> None:
    ask(visit, "New study", create_study(), [field("name", "Name", "")], "Create")


@Action
def create_study(visit: Visit) -> None:
    source, study = visit.study.setup.source, visit.evenhand.create_study(visit.form["name"], exist_ok=False)
    if source:
        study.setup.set_source(source)
    visit.switch_to(study.id)
    visit.open("start")


@Action
def export_study(visit: Visit) -> None:
    if missing := visit.study.export(visit.study_file(".zip")):
        inform(f"Only rows and labels were exported for {counted(len(missing), 'missing image file')}.")
