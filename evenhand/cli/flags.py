"""Make a command's flags from a config of the API, so that the two cannot differ."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import typer

from evenhand.api import BadInput, Labeller, Method, choices, files
from evenhand.api.config import LabellerOptions, MethodOptions, ModelOptions, ScopeOptions
from evenhand.api.keywords import Keyword, keywords_of, with_keywords
from evenhand.cli.comparison_output import ComparisonFiles


class _Form(NamedTuple):
    """How an option is typed on the command line. `read` turns that into what Python would pass."""

    flag: str | None = None
    kind: Any = None
    read: Callable[[Any], Any] = lambda typed: typed
    help: str = ""


def _from_points(points: float) -> float:
    if not 0 < points < 100:
        raise BadInput(f"Points must be above 0 and below 100, which {points:g} is not.")
    return points / 100


def _read_options(entries: list[str]) -> dict[str, str]:
    if bare := [entry for entry in entries if "=" not in entry]:
        raise BadInput(f"'{bare[0]}' is not NAME=VALUE.")
    return {name.strip().replace("-", "_"): value for name, _, value in (entry.partition("=") for entry in entries)}


def read_pairs(entries: list[str]) -> dict[str, str]:
    """From GIVEN=MEANING, where only what is given may hold an equals sign of its own."""
    pairs = {}
    for entry in entries:
        given, _, meaning = (part.strip() for part in entry.rpartition("="))
        if not given or not meaning:
            raise BadInput(f"'{entry}' is not GIVEN=MEANING.")
        pairs[given] = meaning
    return pairs


# Any other option is its name with dashes, and takes the first of its types.
_FORMS = {
    "n": _Form("-n"),
    "count": _Form("-n"),
    "everyone": _Form("--everyone/--main-person"),
    "language": _Form(kind=list[str], help="Repeats."),
    "steer_groups": _Form("--steer-groups/--no-steer-groups"),
    "methods": _Form("--method", list[str], help="Repeats."),
    "lora": _Form(kind=list[str], help="Repeats."),
    "search_prompts": _Form("--search-prompt", list[str], help="Repeats."),
    "options": _Form("--option", list[str], _read_options, "NAME=VALUE. Repeats."),
    "prompt_targets": _Form(
        "--targets", Path, files.read_prompt_targets, "A table with the columns prompt and target."
    ),
    "into_set": _Form("--set"),
    "labels": _Form("--label", list[str], help="Repeats."),
    "values": _Form("--value", list[str], read_pairs, "GIVEN=MEANING. Repeats."),
    "tolerance": _Form(read=_from_points, help="In points."),
    "precision": _Form(read=_from_points, help="In points."),
    "margin": _Form(read=lambda points: points and _from_points(points), help="In points."),
    "fidelity": _Form("--fidelity/--no-fidelity"),
    "threshold": _Form(read=_from_points, help="In points."),
}
# The headings of --help, by option. The others come first.
_HEADINGS = {
    name: heading
    for heading, names in {
        "Image model": ModelOptions.__annotations__,
        "Labelling": LabellerOptions.__annotations__,
        "Steering": [*MethodOptions.__annotations__, *ScopeOptions.__annotations__, "adapter"],
        "Files": ComparisonFiles.__annotations__,
        "More": ["everyone", "options", "remember"],
    }.items()
    for name in names
}


def with_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each option of its `**config`. It is passed those that have a value."""
    keywords = keywords_of(command)

    @wraps(command)
    def call(**typed: Any) -> None:
        given = {each.name: typed.pop(each.name) for each in keywords}
        config = {name: _FORMS.get(name, _Form()).read(value) for name, value in given.items() if value is not None}
        command(**typed, **config)

    signature = with_keywords(command, [_parameter(each) for each in keywords])
    call.__signature__ = signature  # type: ignore[attr-defined]
    call.__annotations__ = {name: each.annotation for name, each in signature.parameters.items()}
    return call


def _parameter(option: Keyword) -> inspect.Parameter:
    form = _FORMS.get(option.name, _Form())
    kinds = get_args(option.kind) if get_origin(option.kind) in (Union, UnionType) else (option.kind,)
    flag = form.flag or f"--{option.name.replace('_', '-')}"
    if option.default is True:
        flag += f"/--no-{flag[2:]}"
    names = choices.methods() if Method in kinds else choices.labellers() if Labeller in kinds else {}
    help = " ".join(filter(None, [option.help, form.help, f"One of: {', '.join(names)}." if names else ""]))
    typed_as = typer.Option(flag, help=help, rich_help_panel=_HEADINGS.get(option.name))
    annotation = Annotated[(form.kind or kinds[0]) | None, typed_as]  # type: ignore[valid-type]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=option.default, annotation=annotation)
