"""Commands that bring in images and labels."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from evenhand.api import BadInput, NeedsAnswers, files
from evenhand.cli.common import AsJson, RunNumber, StudyName, open_workspace, print_json


def import_images(
    folder: Path,
    study: StudyName,
    pattern: Annotated[str | None, typer.Option(help="Take run and prompt from each path: '{run}/{prompt}/*'.")] = None,
    prompt: Annotated[str | None, typer.Option(help="For the images that have no prompt of their own.")] = None,
    name: Annotated[str, typer.Option(help="Imports with one name go into one run.")] = "imported",
    metadata: Annotated[Path | None, typer.Option(help="A table of file names and prompts, or a recipe's log.")] = None,
    into_set: Annotated[str | None, typer.Option("--set", help="Judge the prompts together, as this set.")] = None,
    as_json: AsJson = False,
) -> None:
    """Bring in images made elsewhere."""
    outcome = open_workspace().import_images(
        folder, study, prompt, name, pattern=pattern, metadata=metadata, into_set=into_set
    )
    if as_json:
        return print_json(outcome)
    print(*outcome.lines, sep="\n")


def import_labels(
    tables: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    study: StudyName,
    random_sample: Annotated[
        bool, typer.Option("--random-sample", help="The labelled images were drawn at random.")
    ] = False,
    run: RunNumber = None,
    column: Annotated[
        list[str] | None, typer.Option(help="HEADING=ATTRIBUTE, or =file_name, =rater, =skip. Repeats.")
    ] = None,
    value: Annotated[
        list[str] | None, typer.Option(help="GIVEN=GROUP, or =several_people, =unclear, =skip. Repeats.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Bring in people's labels.

    A table has a column for each attribute, or the columns attribute and value.
    """
    opened = open_workspace().study(study)
    given: dict[str, Any] = {"columns": _pairs(column), "values": _pairs(value), "run": run or {}}
    while True:
        try:
            outcome = opened.import_labels(tables, random_sample, **given)
            break
        except NeedsAnswers as unanswered:
            if not sys.stdin.isatty() or len(unanswered.questions) > files.MOST_QUESTIONS:
                raise
            for each in unanswered.questions:
                offered = ", ".join(f"{number}: {text}" for number, text in enumerate(each.choices, 1))
                while (number := typer.prompt(f"{each.text} ({offered})", type=int, err=True)) not in range(
                    1, len(each.choices) + 1
                ):
                    pass
                given = files.with_answer(given, each, each.choices[number - 1])
    if as_json:
        return print_json(outcome)
    print(*outcome.lines, sep="\n")


def _pairs(entries: list[str] | None) -> dict[str, str]:
    pairs = {}
    for entry in entries or ():
        given, _, meaning = (part.strip() for part in entry.rpartition("="))
        if not given or not meaning:
            raise BadInput(f"'{entry}' is not GIVEN=MEANING.")
        pairs[given] = meaning
    return pairs
