"""Turn a config, which is a TypedDict of options, into the keyword arguments of a method."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import wraps
from typing import Any, NamedTuple, ParamSpec, TypeVar, get_args, get_type_hints

from evenhand.core.errors import BadInput

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Help:
    """What an option of a config does, and its default if it has one."""

    text: str
    default: Any = None


class Keyword(NamedTuple):
    """One option of a config. `kind` is its type."""

    name: str
    kind: Any
    help: str
    default: Any


def keywords_of(function: Callable[..., Any]) -> list[Keyword]:
    """Return the options of the config that a function takes as `**config: Unpack[...]`."""
    [config] = get_args(function.__annotations__["config"])
    declared = {name: get_args(hint) for name, hint in get_type_hints(config, include_extras=True).items()}
    return [Keyword(name, kind, about.text, about.default) for name, (kind, about) in declared.items()]


def with_keywords(function: Callable[..., Any], keywords: list[inspect.Parameter]) -> inspect.Signature:
    """Return a function's signature, with these parameters in place of its `**config`."""
    signature = inspect.signature(function)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    return signature.replace(parameters=[*own, *keywords])


def configured(method: Callable[P, R]) -> Callable[P, R]:
    """Give a method its config's defaults, refuse any other keyword, and show the options in `help()` and notebooks."""
    keywords = keywords_of(method)
    defaults = {each.name: each.default for each in keywords if each.default is not None}
    signature = with_keywords(
        method,
        [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=defaults.get(name, ...), annotation=kind)
            for name, kind, _, _ in keywords
        ],
    )

    @wraps(method)
    def call(*args: P.args, **given: P.kwargs) -> R:
        if unknown := given.keys() - signature.parameters.keys():
            raise BadInput(f"{method.__qualname__} has no option '{min(unknown)}'. help() lists those that it has.")
        for name, default in defaults.items():
            given.setdefault(name, default)
        return method(*args, **given)

    options = "".join(f"\n    {each.name}: {each.help}" for each in keywords)
    call.__doc__ = f"{inspect.getdoc(method)}\n\nKeyword Args:{options}"
    call.__signature__ = signature  # type: ignore[attr-defined]
    return call


def given_of(config: Mapping[str, Any], part: type) -> dict[str, Any]:
    """Return the options in a config that belong to one part of it, and that were given a value."""
    return {name: config[name] for name in part.__annotations__ if config.get(name) is not None}
