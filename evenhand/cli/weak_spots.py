"""The search for weak spots."""

from typing import Annotated

import typer

from evenhand.api import Run, WeakSpots
from evenhand.cli.common import AsJson, RunNumber, StudyName, Yes, go_ahead, open_workspace, print_json, say

Budget = Annotated[int | None, typer.Option("--budget", help="The most images that the search draws. By default 600.")]


def weak_spots(
    study: StudyName,
    run: RunNumber = None,
    budget: Budget = None,
    add: Annotated[bool, typer.Option("--add", help="Add the prompts that are found to the study.")] = False,
    check: Annotated[bool, typer.Option("--check", help="Exit with 3 if a weak spot is confirmed.")] = False,
    yes: Yes = False,
    as_json: AsJson = False,
) -> None:
    """Search other wordings of a run's prompts for those on which its shares get worse."""
    opened = open_workspace().study(study)
    searched = opened.run(run)
    found = search(searched, budget, yes)
    if as_json:
        print_json(found)
    else:
        print(found)
    if add:
        say([f"The study has {searched.add_weak_spots():,} more prompts."])
    if check and found.found:
        raise typer.Exit(3)


def search(run: Run, budget: int | None, yes: bool) -> WeakSpots:
    """Say what the search costs, and wait for it."""
    say([str(forecast := run.forecast_search(budget))])
    if forecast.paid_to:
        go_ahead("Search for weak spots?", yes)
    return run.search(budget).wait()
