"""Forms in a dialog, made from the options that the API declares or that a screen lists."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from pydantic import ValidationError

from evenhand.api import BadInput, Option
from evenhand.ui.action import Call
from evenhand.ui.markup import Template
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import lines, optional_number

T = TypeVar("T")
Form = Mapping[str, str]
_HTML = Template("dialogs/forms.html")


class Password(str):
    """The kind of a field whose text is hidden, and never sent back to the page."""


def field(
    name: str, title: str, value: Any, help: str = "", choices: Sequence[Any] = (), kind: type | None = None
) -> Option:
    """A field of the kind of its value, where a list is typed as lines. A choice is a value, or a text and a value."""
    return Option(name, title, help, kind or type(value), tuple(choices), value)


def ask(visit: Visit, heading: str, then: Call, fields: Sequence[Option], button: str = "Save", text: str = "") -> None:
    """Open a form whose button makes a call, in which `visit.form` holds the values."""
    visit.dialog = _HTML.form(heading, then, fields, button, text)


def confirm(visit: Visit, heading: str, text: str, then: Call, button: str) -> None:
    visit.dialog = _HTML.confirm(heading, text, then, button)


def still_pending(upload: T | None) -> T:
    """What a dialog was asking about. Raises BadInput if the page has turned to another study since."""
    if upload is None:
        raise BadInput("The upload that this asks about is gone. Close this, and upload it again.")
    return upload


@contextmanager
def checking(fields: Sequence[Option]) -> Iterator[None]:
    """Have the refusal of an option that is out of range name it as the form does."""
    try:
        yield
    except (BadInput, ValidationError) as error:
        invalid = error if isinstance(error, ValidationError) else error.__cause__
        if isinstance(invalid, ValidationError):
            first = invalid.errors()[0]
            for each in fields:
                if each.name in first["loc"]:
                    raise BadInput(f"“{each.title}” {first['msg'].removeprefix('Input ')}.") from None
        raise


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
