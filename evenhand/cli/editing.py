"""Commands that rename and delete."""

import sys
from typing import Annotated, Any

import typer

from evenhand.api import BadInput, Evenhand
from evenhand.cli.common import RunNumber, Yes, open_workspace, say

InStudy = Annotated[str | None, typer.Option("--study", help="The study itself, or the one that holds what is named.")]
ImageName = Annotated[str | None, typer.Option("--image", help="An image's file name, in the latest run or in --run.")]
PromptText = Annotated[str | None, typer.Option("--prompt", help="One of the study's prompts.")]
GroupName = Annotated[str | None, typer.Option("--group", help="ATTRIBUTE=GROUP, such as gender=non-binary.")]
RaterName = Annotated[str | None, typer.Option("--rater", help="A rater, with all their labels in the study.")]
SetName = Annotated[str | None, typer.Option("--set", help="A set of prompts.")]
DirectionName = Annotated[str | None, typer.Option("--direction", help="As `evenhand library` lists it.")]
TuningName = Annotated[str | None, typer.Option("--tuning", help="A tuning run's folder or title.")]
TrainingText = Annotated[str | None, typer.Option("--training-prompt", help="A training prompt's text.")]


def rename(
    to: Annotated[str, typer.Option(help="The new name, or a prompt's new text.")],
    study: InStudy = None,
    run: RunNumber = None,
    image: ImageName = None,
    prompt: PromptText = None,
    group: GroupName = None,
    rater: RaterName = None,
    pool: SetName = None,
    direction: DirectionName = None,
    tuning: TuningName = None,
    training_prompt: TrainingText = None,
) -> None:
    """Rename a study, or anything else that you made."""
    in_study = {"image": image, "prompt": prompt, "group": group, "rater": rater, "set": pool}
    in_library = {"direction": direction, "tuning": tuning, "training-prompt": training_prompt}
    _find(open_workspace(), study, run, in_study, in_library).rename(to)
    say([f"Renamed to '{to}'."])


def delete(
    study: InStudy = None,
    run: RunNumber = None,
    image: ImageName = None,
    prompt: PromptText = None,
    group: GroupName = None,
    attribute: Annotated[str | None, typer.Option(help="With no --study, the one that new studies start with.")] = None,
    rater: RaterName = None,
    pool: SetName = None,
    direction: DirectionName = None,
    tuning: TuningName = None,
    training_prompt: TrainingText = None,
    labeller: Annotated[str | None, typer.Option(help="A machine's labels in the study, such as fairface's.")] = None,
    job: Annotated[str | None, typer.Option(help="A stopped job's id.")] = None,
    yes: Yes = False,
) -> None:
    """Delete anything that you made, after saying what goes."""
    evenhand = open_workspace()
    in_study = {"image": image, "prompt": prompt, "group": group, "attribute": attribute, "rater": rater, "set": pool}
    in_study["labeller"] = labeller
    in_library = {"direction": direction, "tuning": tuning, "training-prompt": training_prompt, "job": job}
    if attribute and study is None:
        _confirm(f"This makes new studies start without your definition of {attribute}.", yes)
        evenhand.library.forget_attribute(attribute)
    else:
        found = _find(evenhand, study, run, in_study, in_library)
        _confirm(found.what_goes(), yes)
        found.delete()
    say(["Deleted."])


def _confirm(what_goes: str, yes: bool) -> None:
    if not yes and not sys.stdin.isatty():
        raise BadInput(f"{what_goes} Add --yes to go ahead.")
    say([what_goes])
    if not yes and not typer.confirm("Go ahead?", err=True):
        raise BadInput("Nothing was deleted.")


def _find(
    evenhand: Evenhand,
    study: str | None,
    run: int | None,
    in_study: dict[str, str | None],
    in_library: dict[str, str | None],
) -> Any:
    """The one thing that the options name. An empty value names nothing, and must never fall back on the study."""
    named = [(kind, name) for kind, name in (in_study | in_library).items() if name is not None]
    if len(named) > 1 or (run is not None and named and named[0][0] != "image"):
        raise BadInput("Name one thing at a time.")
    kind, name = named[0] if named else ("run" if run is not None else "study", "")
    finders: dict[str, Any] = {
        "direction": evenhand.library.direction,
        "tuning": evenhand.library.tuning_run,
        "training-prompt": evenhand.library.training_prompt,
        "job": evenhand.job,
    }
    if kind in finders:
        return finders[kind](name)
    if study is None:
        raise BadInput("Name a study with --study, or something of the library, such as --direction.")
    opened = evenhand.study(study)
    if kind == "group" and not name.partition("=")[2].strip():
        raise BadInput(f"'{name}' is not ATTRIBUTE=GROUP, such as gender=non-binary.")
    finders = {
        "study": lambda: opened,
        "run": lambda: opened.run(run),
        "image": lambda: opened.run(run).image(name),
        "prompt": lambda: opened.setup.prompt(name),
        "group": lambda: opened.setup.group(*name.split("=", 1)),
        "attribute": lambda: opened.setup.group(name),
        "rater": lambda: opened.rater(name),
        "labeller": lambda: opened.machine(name),
        "set": lambda: opened.set(name),
    }
    return finders[kind]()
