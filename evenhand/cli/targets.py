"""Commands about targets and attributes."""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.api import files
from evenhand.cli.common import AsJson, open_workspace, print_json, print_rows, print_table, say
from evenhand.render.wording import Table, percent, spaced


def targets(
    file: Annotated[Path | None, typer.Argument(help="By default, the US labour statistics of 2022.")] = None,
    row: Annotated[str | None, typer.Option(help="The occupation or place.")] = None,
    search: Annotated[str | None, typer.Option(help="List the rows that fit these words.")] = None,
    column: Annotated[str | None, typer.Option(help="Where the table has several that fit.")] = None,
    save: Annotated[Path | None, typer.Option(help="Write the target to a .json file that --target takes.")] = None,
    as_json: AsJson = False,
) -> None:
    """Read a target from a table of shares, or list its rows."""
    if file and file.suffix.lower() == ".json" and not row:
        target = open_workspace().target(str(file))
    elif row:
        target = files.read_table(file, column).target(row)
    else:
        table = files.read_table(file, column)
        return print_rows("rows", [{"row": name} for name in (table.search(search) if search else table.rows)], as_json)
    if save:
        save.write_text(target.model_dump_json(indent=1), encoding="utf-8")
    if as_json:
        used = {name: {group: round(share, 10) for group, share in own.items()} for name, own in target.shares.items()}
        return print_json({"row": target.source, "target": used, "given": target.given, "notes": target.notes})
    rows = [
        [spaced(name), group, percent(target.given[name].get(group)), percent(share)]
        for name, shares in target.shares.items()
        for group, share in shares.items()
    ]
    print_table(Table(target.source, ["Attribute", "Group", "As given", "Used"], rows))
    say(target.notes)


def attribute(
    name: str,
    group: Annotated[list[str] | None, typer.Option(help="NAME, or NAME=DESCRIPTOR. Repeats.")] = None,
    caption: Annotated[
        list[str] | None, typer.Option(help="GROUP=CAPTION, replacing its captions for the labeller. Repeats.")
    ] = None,
    scene: Annotated[bool, typer.Option("--scene", help="A new attribute that is not about people.")] = False,
    question: Annotated[
        str | None, typer.Option(help="What the labeller `question` asks. The groups are its answers.")
    ] = None,
    study: Annotated[str | None, typer.Option(help="In this study. By default, for new studies.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show an attribute, define one, or add groups to one."""
    evenhand = open_workspace()
    owner = evenhand.create_study(study).setup if study else evenhand
    found = owner.define_attribute(
        name, files.parse_groups(group or ()), files.parse_captions(caption or ()), not scene, question
    )
    if (group or caption or question) and not study and evenhand.studies():
        say(["New studies will start with this. To change a study that exists, give --study."])
    if as_json:
        return print_json(found)
    rows = [[each.name, each.descriptor, "\n".join(each.captions)] for each in found.groups]
    print_table(Table(found.name, ["Group", "Descriptor", "Captions"], rows))
