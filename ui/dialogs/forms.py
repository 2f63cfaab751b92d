"""Forms in a dialog, made from the options that the API declares or that a screen lists."""

from collections.abc import Mapping, Sequence
from typing import Any

from evenhand.api import BadInput, Option
from evenhand.api.display import fragment
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import lines, optional_number

Form = Mapping[str, str]


class Password(str):
    """The kind of a field whose text is hidden, and never sent back to the page."""


def field(
    name: str, title: str, value: Any, help: str = "", choices: Sequence[Any] = (), kind: type | None = None
) -> Option:
    """A field of the kind of its value, where a list is typed as lines. A choice is a value, or a text and a value."""
    return Option(name, title, help, kind or type(value), tuple(choices), value)


def ask(
    visit: Visit, heading: str, action: str, fields: Sequence[Option], button: str = "Save", text: str = "", **args: Any
) -> None:
    """Open a form whose button calls `action` with these arguments and the form's values."""
    visit.dialog = fragment("dialogs.form", heading, action, args, fields, button, text)


def answers(fields: Sequence[Option], form: Form) -> dict[str, Any]:
    """Each field's value as its own kind, and None for an empty one. A message names the field by its title."""
    values: dict[str, Any] = {}
    for each in fields:
        text = str(form.get(each.name, "")).strip()
        if each.choices:
            offered = [choice if isinstance(choice, str) else choice[1] for choice in each.choices]
            if not (chosen := [value for value in offered if str(value) == text]):
                raise BadInput(f"That choice for “{each.title}” is no longer on offer.")
            values[each.name] = chosen[0]
        elif each.kind is bool:
            values[each.name] = each.name in form
        elif each.kind in (int, float):
            values[each.name] = optional_number(text, each.title)
        else:
            values[each.name] = lines(text) if each.kind is list else text or None
    return values
