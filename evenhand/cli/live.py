"""The command that watches a gateway's traffic, and corrects its recipe."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Unpack

import typer

from evenhand.api import BLIND_LABELS, BadInput, Correction, Job, Live, LiveReport, NeedsLabels, TakenIn
from evenhand.api.config import LiveConfig
from evenhand.api.evenhand import starting_in
from evenhand.cli.common import AsJson, StudyName, open_workspace, print_json, print_table, say
from evenhand.cli.flags import with_flags

_SECONDS_BETWEEN_LOOKS = 10


@with_flags
def live(
    study: StudyName,
    log: Annotated[
        Path | None, typer.Argument(help="The gateway's --log. With none, only what was taken in is reported.")
    ] = None,
    labeller: Annotated[str | None, typer.Option(help="What labels the sample. By default the study's.")] = None,
    recipe: Annotated[
        str | None, typer.Option(help="An id, or the name that it is served under. By default the one in place.")
    ] = None,
    days: Annotated[int | None, typer.Option(min=1, help="Count only so many days, today among them.")] = None,
    correct: Annotated[Path | None, typer.Option(help="Write a corrected recipe into this empty folder.")] = None,
    blind_labels: Annotated[
        int, typer.Option(min=0, help="How many a correction needs where the labeller is unproven.")
    ] = BLIND_LABELS,
    follow: Annotated[bool, typer.Option("--follow", help="Go on taking in what is new, until Ctrl+C.")] = False,
    as_json: AsJson = False,
    **config: Unpack[LiveConfig],
) -> None:
    """See what a gateway did, and correct its recipe.

    It takes in the log and the sample, and labels the new images. Run it as often as you like.
    """
    if follow and (correct or not log):
        raise BadInput("--follow needs the log's path, and cannot go with --correct.")
    evenhand = open_workspace()
    if log:
        with starting_in(evenhand, study) as opened:
            job = opened.live.take_in(log, labeller, **config)
        say([job.wait().summary])
    traffic = evenhand.study(study).live
    if follow:
        _follow(traffic, partial(traffic.take_in, log, labeller, **config), recipe, days, as_json)
    report = traffic.report(recipe, days)
    if not as_json:
        _print(report)
    try:
        correction = traffic.correct(correct, recipe, days, blind_labels) if correct else None
    except NeedsLabels as error:
        raise BadInput(f"{error} Give them under Label in `evenhand serve`, and run this again.") from error
    if as_json:
        print_json(dict(report) | {"correction": correction})
    elif correction:
        _print_correction(correction, correct)


def _follow(
    traffic: Live, take_in: Callable[[], Job[TakenIn]], recipe: str | None, days: int | None, as_json: bool
) -> None:
    """Print a line, or a line of JSON, each time that something was new. Only Ctrl+C or a failed job ends it."""
    while True:
        try:
            report = traffic.report(recipe, days)
            print(report.model_dump_json() if as_json else report, flush=True)
        except BadInput as error:  # no request has come yet
            say([str(error)])
        while True:
            time.sleep(_SECONDS_BETWEEN_LOOKS)
            if traffic.has_news:
                break
        say([take_in().wait().summary])


def _print(report: LiveReport) -> None:
    for table in report.tables:
        print_table(table)
    print(report)
    say(report.notes)


def _print_correction(correction: Correction, folder: Path | None) -> None:
    print_table(correction.table)
    print(correction)
    say([*correction.notes, f"`evenhand rollout SERVED_FOLDER --recipe {folder}` puts it in place."])
