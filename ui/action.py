"""Actions: what a click or a form in the page's own HTML has the server do."""

import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any, Concatenate, Generic, ParamSpec, get_type_hints

from markupsafe import Markup
from pydantic import TypeAdapter

from evenhand.ui.visit import Visit

P = ParamSpec("P")


class Action(Generic[P]):
    """Decorates a function of a visit. Calling the result with the other arguments gives a `Call` for a template.

    Example:
        @Action
        def open_run(visit: Visit, run: int) -> None: ...

        _HTML = Template("screens/runs.html", open_run=open_run)

        <button {{ open_run(row.number) }}>Open</button>
    """

    def __init__(self, handler: Callable[Concatenate[Visit, P], None]) -> None:
        self.handler = handler
        self.name = f"{handler.__module__.removeprefix('evenhand.ui.')}.{handler.__name__}"
        signature = inspect.signature(handler)
        self.signature = signature.replace(parameters=list(signature.parameters.values())[1:])

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> "Call":
        return Call(self, self.signature.bind(*args, **kwargs).arguments)

    def checked(self, name: str, value: object) -> Any:
        """One argument as the type that the handler declares for it."""
        return self._types[name].validate_python(value)

    @cached_property
    def _types(self) -> dict[str, TypeAdapter[Any]]:
        hints = get_type_hints(self.handler)
        return {name: TypeAdapter(hints[name]) for name in self.signature.parameters}


@dataclass(frozen=True)
class Call:
    """An action with its arguments. In a template it becomes the attributes that make a button or a form send it."""

    action: Action[...]
    args: Mapping[str, Any]

    def __html__(self) -> str:
        return Markup('data-act="{}" data-args="{}"').format(self.action.name, json.dumps(dict(self.args)))

    def run(self, visit: Visit) -> None:
        self.action.handler(visit, **{name: self.action.checked(name, value) for name, value in self.args.items()})


def actions_in(module: ModuleType) -> list[Action[...]]:
    """The actions that a module defines, without those that it imports."""
    found = (each for each in vars(module).values() if isinstance(each, Action))
    return [each for each in found if each.handler.__module__ == module.__name__]
