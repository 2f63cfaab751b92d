"""The models, methods and labellers that can be chosen, and their options. None of this needs a workspace."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from types import UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin

from evenhand.api.backend import ModelSpec, raises_bad_input
from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import LABELLERS, Labeller
from evenhand.core.methods.base import METHODS, Method
from evenhand.core.record import Record
from evenhand.core.sources.base import SOURCES, Source, all_presets, choose_source
from evenhand.core.sources.remote.base import RemoteSource

__all__ = ["Option", "labeller", "labellers", "method", "methods", "options_of", "presets", "services", "use_key"]

T = TypeVar("T", bound=Record)
_NAME_FIELDS = {"source", "method", "labeller"}  # these say what a thing is, and are no options


def presets() -> dict[str, Source]:
    """Return the ready choices of image model, by name."""
    return all_presets()


def services() -> dict[str, Source]:
    """Return each kind of source that is reached over the network, with a stand-in for the model's name."""
    return {f"{name}:MODEL": kind.of_model("MODEL") for name, kind in SOURCES.items() if kind.remote}


@raises_bad_input
def use_key(models: ModelSpec | Labeller, key: str) -> None:
    """Give the key of an image model's or a labeller's service to this process. It is never stored."""
    source = models.service if isinstance(models, Labeller) else choose_source(models)
    if not isinstance(source, RemoteSource):
        raise BadInput(f"{source.name if source else 'This labeller'} runs on this computer, and needs no key.")
    source.use_key(key)


def methods() -> dict[str, Method]:
    """Return every method of steering with its default options, by name. Each says what it does and needs."""
    return {name: METHODS.make(name) for name in sorted(METHODS, key=lambda name: METHODS[name].place)}


@raises_bad_input
def method(name: str, options: Mapping[str, Any] | None = None) -> Method:
    """Return a method with options of your own, such as {"steer_by": "directions"} for "adaptive"."""
    return with_options([METHODS.make(name)], options or {}, "method")[0]


def labellers() -> dict[str, Labeller]:
    """Return every labeller with its default options, by name."""
    return {name: LABELLERS.make(name) for name, kind in LABELLERS.items() if kind.runs_here}


@raises_bad_input
def labeller(name: str, options: Mapping[str, Any] | None = None) -> Labeller:
    """Return a labeller with options of your own, such as {"encoder": "facebook/dinov2-small"}."""
    return with_options([LABELLERS.make(name)], options or {}, "labeller")[0]


def as_method(chosen: str | Method) -> Method:
    """From a name, which may be followed by options, as in "adaptive:steer_by=directions"."""
    if isinstance(chosen, Method):
        return chosen
    name, _, options = chosen.partition(":")
    pairs = [option.partition("=") for option in options.split(",") if options]
    if not all(value for _, _, value in pairs):
        raise BadInput(f"'{chosen}' is not METHOD:OPTION=VALUE.")
    return method(name, {option.strip().replace("-", "_"): value.strip() for option, _, value in pairs})


def as_labeller(chosen: str | Labeller) -> Labeller:
    return chosen if isinstance(chosen, Labeller) else LABELLERS.make(chosen)


def options_for_each(parts: Sequence[Record], options: Mapping[str, Any], noun: str = "") -> list[dict[str, Any]]:
    """Share options out among the sources, methods and labellers that have them. One that is None was not given.

    Raises BadInput for an option that none of them has. `noun` names the kind of the parts, if they are of one kind.
    """
    given = {name: value for name, value in options.items() if value is not None}
    shares = [{n: v for n, v in given.items() if n in type(part).model_fields.keys() - _NAME_FIELDS} for part in parts]
    if unknown := [name for name in given if not any(name in share for share in shares)]:
        owner = f"The {noun} {getattr(parts[0], noun)} has no" if noun and len(parts) == 1 else ""
        raise BadInput(
            f"{owner or 'Nothing that you chose has the'} option '{unknown[0]}'. `evenhand choices` lists the options."
        )
    return shares


def with_options(parts: Sequence[T], options: Mapping[str, Any], noun: str) -> list[T]:
    """Return copies of some methods or labellers, each with those of the options that it has."""
    shares = options_for_each(parts, options, noun)
    return [part.model_validate(dict(part) | own) for part, own in zip(parts, shares, strict=True)]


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
                value, choices = value.labeller, tuple(labellers())
            options.append(Option(name, field.title, field.description or "", str if choices else kind, choices, value))
    return options
