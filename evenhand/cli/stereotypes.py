"""The command that finds what else differs between groups."""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.api import files
from evenhand.cli.common import AsJson, RunNumber, StudyName, open_workspace, print_json, print_table, say


def stereotypes(
    study: StudyName,
    attribute: Annotated[str | None, typer.Option(help="Whose groups to compare. By default, the target's.")] = None,
    run: RunNumber = None,
    vocabulary: Annotated[Path | None, typer.Option(help="A file of things to look for, one a line.")] = None,
    print_vocabulary: Annotated[
        bool, typer.Option("--print-vocabulary", help="Print the one in use, to edit it.")
    ] = False,
    check_by_hand: Annotated[str | None, typer.Option(help="Make this thing an attribute, to label it blind.")] = None,
    html: Annotated[Path | None, typer.Option(help="Write the findings with example images.")] = None,
    as_json: AsJson = False,
) -> None:
    """List what else differs between the groups' images.

    It compares groups within the same prompts, and says what steering changed.
    """
    opened = open_workspace().study(study)
    if print_vocabulary:
        return print(opened.setup.vocabulary, end="")
    if check_by_hand:
        name = opened.setup.attribute_for_concept(check_by_hand).name
        say([f"The study now has the attribute {name}. Run `evenhand serve`, and give blind labels in the Label tab."])
    found = opened.run(run).stereotypes(attribute, files.read_text(vocabulary) if vocabulary else None, html)
    if as_json:
        return print_json(found)
    for table in found.tables:
        print_table(table)
    print(found)
    say(found.notes)
