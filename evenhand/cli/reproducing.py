"""Reproduce a paper."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from evenhand.api import BadInput, Reproduction, papers
from evenhand.api.config import ReproduceConfig
from evenhand.api.evenhand import starting_in
from evenhand.cli.common import AsJson, Yes, open_workspace, print_json, print_table, say
from evenhand.cli.flags import with_flags
from evenhand.cli.images import before_a_long_job


@with_flags
def reproduce(
    paper: Annotated[str, typer.Argument(help=f"One of: {', '.join(papers.PAPERS)}.")],
    study: Annotated[
        str | None, typer.Option(help="By default the study that has these settings, or else a new one.")
    ] = None,
    show: Annotated[bool, typer.Option("--show", help="Only show what the study has so far.")] = False,
    html: Annotated[Path | None, typer.Option(help="Write one self-contained page, with the images.")] = None,
    yes: Yes = False,
    as_json: AsJson = False,
    **config: Unpack[ReproduceConfig],
) -> None:
    """Run a paper's experiment on any model, and print its published figures beside ours.

    Run again, it draws only what the study lacks, such as the row of a further --method.
    """
    evenhand = open_workspace()
    name = study or papers.study_for(evenhand, paper, config)
    if show:
        if not study and name not in (each.name for each in evenhand.studies()):
            raise BadInput(f"No study reproduces {paper} with these settings. Name one with --study.")
        if not (found := evenhand.study(name).reproduction()) or found.paper != paper:
            raise BadInput(f"The study '{name}' holds no reproduction of {paper}.")
    else:
        with starting_in(evenhand, name) as opened:
            forecast = opened.forecast_reproduction(paper, **config)
            if forecast.images:
                say([f"In the study '{opened.name}'. {papers.paper_named(paper).about}"])
            if tried := before_a_long_job(opened, forecast, "A photo of a person", yes, is_long=bool(forecast.images)):
                config["models"] = tried
            job = opened.reproduce(paper, **config)
        found = job.wait()
    if html:
        found.to_html(html)
    return print_json(found) if as_json else _print(found)


def _print(found: Reproduction) -> None:
    """The warnings go with the tables, so that they are not lost when those are saved to a file."""
    print(found.title, *found.warnings, sep="\n", end="\n\n")
    for table in found.tables.values():
        print_table(table)
        print()
    print(found.citation)
