"""The options that a source, method or labeller declares, in a form that a command line or a form can offer."""

from dataclasses import dataclass
from types import UnionType
from typing import Any, Literal, Union, get_args, get_origin

from evenhand.core.labellers.base import LABELLERS, Labeller
from evenhand.core.record import Record


@dataclass(frozen=True)
class Option:
    """One option and its present `value`. It takes one of `choices` if it has any, and otherwise a `kind` of value."""

    name: str
    title: str
    help: str
    kind: type
    choices: tuple[str, ...]
    value: Any


def options_of(chosen: Record) -> list[Option]:
    """Return the options that users may set on a source, method or labeller: its fields that have a title."""
    options = []
    for name, field in type(chosen).model_fields.items():
        if field.title:
            kind: Any = (
                get_args(field.annotation)[0]
                if get_origin(field.annotation) in (Union, UnionType)
                else field.annotation
            )
            kind = list if get_origin(kind) is list else kind
            value, choices = getattr(chosen, name), get_args(kind) if get_origin(kind) is Literal else ()
            if isinstance(value, Labeller):
                value, choices = value.labeller, tuple(LABELLERS)
            options.append(Option(name, field.title, field.description or "", str if choices else kind, choices, value))
    return options
