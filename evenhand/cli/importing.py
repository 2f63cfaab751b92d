"""Commands that bring in images and labels, and that write a dataset."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, Unpack

import typer

from evenhand.api import Imported, ImportedLabels, NeedsAnswers, files
from evenhand.api.config import DatasetConfig, FolderConfig
from evenhand.cli.common import AsJson, RunNumber, StudyName, open_workspace, print_json, print_table, say
from evenhand.cli.comparison_output import show_comparison
from evenhand.cli.flags import read_pairs, with_flags
from evenhand.render.machine_agreement import agreement_table

T = TypeVar("T")


def example(as_json: AsJson = False) -> None:
    """See a real audit, of three generators.

    It downloads 150 images with their authors' labels once, and needs no model.
    """
    ranking = open_workspace().example()
    show_comparison(ranking, {}, as_json)
    if not as_json:
        say([f"`evenhand serve` shows the images, in the study '{ranking.runs[0].study}'."])


@with_flags
def import_images(
    folder: Path,
    study: StudyName,
    prompt: Annotated[str | None, typer.Option(help="For the images that have no prompt of their own.")] = None,
    name: Annotated[str, typer.Option(help="Imports with one name go into one run.")] = "imported",
    as_json: AsJson = False,
    **config: Unpack[FolderConfig],
) -> None:
    """Bring in images made elsewhere."""
    _print(open_workspace().import_images(folder, study, prompt, name, **config), as_json)


@with_flags
def import_dataset(
    source: Annotated[str, typer.Argument(help="A Parquet file, a folder of them, or a Hub id such as OWNER/NAME.")],
    study: StudyName,
    as_json: AsJson = False,
    **config: Unpack[DatasetConfig],
) -> None:
    """Bring in a Parquet dataset, or a random sample of one."""
    evenhand = open_workspace()
    _print(_asking(lambda given: evenhand.import_dataset(source, study, **given), dict(config)), as_json)


def export_dataset(
    destination: Annotated[Path, typer.Argument(help="A new folder, or one file that ends in .parquet.")],
    study: StudyName,
    run: RunNumber = None,
    as_json: AsJson = False,
) -> None:
    """Write a run as a Parquet dataset, laid out as on the Hub."""
    missing = open_workspace().study(study).run(run).export_dataset(destination)
    say(f"The file of {name} is missing, so it was left out." for name in missing)
    if as_json:
        return print_json({"destination": destination, "missing": missing})
    print(f"Wrote {destination}.")


def import_labels(
    tables: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    study: StudyName,
    random_sample: Annotated[
        bool, typer.Option("--random-sample", help="The labelled images were drawn at random.")
    ] = False,
    run: RunNumber = None,
    rater: Annotated[
        str | None, typer.Option(help="Who gave the labels, where no column says. By default each file is a rater.")
    ] = None,
    machine: Annotated[
        str | None, typer.Option(help="The program that made these labels. FairFace and DeepFace are recognised.")
    ] = None,
    column: Annotated[
        list[str] | None, typer.Option(help="HEADING=ATTRIBUTE, or =file_name, =rater, =skip. Repeats.")
    ] = None,
    value: Annotated[
        list[str] | None, typer.Option(help="GIVEN=GROUP, or =several_people, =unclear, =skip. Repeats.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Bring in people's labels, another tool's, or the answers to a rater's packet.

    A table has a column for each attribute, or the columns attribute and value.
    """
    opened = open_workspace().study(study)
    options: dict[str, Any] = {"columns": read_pairs(column or []), "values": read_pairs(value or []), "run": run or {}}
    options |= {"rater": rater, "machine": machine}
    outcome = _asking(lambda given: opened.import_labels(tables, random_sample, **given), options)
    _print(outcome, as_json)
    if not as_json and (pairs := [pair for name in outcome.machines for pair in opened.machine(name).agreement(run)]):
        print_table(agreement_table(pairs))


def _asking(attempt: Callable[[dict[str, Any]], T], options: dict[str, Any]) -> T:
    """Try again with the answers to whatever is ambiguous, where there is somebody to give them."""
    while True:
        try:
            return attempt(options)
        except NeedsAnswers as unanswered:
            if not sys.stdin.isatty() or len(unanswered.questions) > files.MOST_QUESTIONS:
                raise
            for question in unanswered.questions:
                choices, number = dict(enumerate(question.choices, 1)), 0
                offered = ", ".join(f"{place}: {text}" for place, text in choices.items())
                while number not in choices:
                    number = typer.prompt(f"{question.text} ({offered})", type=int, err=True)
                options = files.with_answer(options, question, choices[number])


def _print(outcome: Imported | ImportedLabels, as_json: bool) -> None:
    if as_json:
        return print_json(outcome)
    print(*outcome.lines, sep="\n")
