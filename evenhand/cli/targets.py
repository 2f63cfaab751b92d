"""Commands about targets and attributes."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from evenhand.api import Attribute, BadInput, Target, files
from evenhand.cli.common import AsJson, open_workspace, print_json, print_rows, print_table, say
from evenhand.render.targets import target_account
from evenhand.render.wording import Table, percent, spaced

if TYPE_CHECKING:
    from evenhand.api.files import TargetTable

_WIDEST_LINE = 160


def targets(
    file: Annotated[Path | None, typer.Argument(help="By default, the US labour statistics of 2022.")] = None,
    row: Annotated[str | None, typer.Option(help="The occupation or place.")] = None,
    search: Annotated[str | None, typer.Option(help="List the rows that fit these words.")] = None,
    column: Annotated[str | None, typer.Option(help="Where the table has several that fit.")] = None,
    heading: Annotated[
        list[str] | None, typer.Option(help="HEADING=MEANING: a group, ATTRIBUTE:GROUP, total, name or skip. Repeats.")
    ] = None,
    attribute: Annotated[
        list[str] | None, typer.Option(help="Read it for this attribute, such as ethnicity_detailed. Repeats.")
    ] = None,
    study: Annotated[str | None, typer.Option(help="Make it this study's target. Alone, show the study's.")] = None,
    source: Annotated[str | None, typer.Option(help="Who published the figures.")] = None,
    year: Annotated[str | None, typer.Option(help="When they held.")] = None,
    why: Annotated[str | None, typer.Option(help="Why you chose this target. Reports repeat it.")] = None,
    save: Annotated[Path | None, typer.Option(help="Write the target to a .json file that --target takes.")] = None,
    as_json: AsJson = False,
) -> None:
    """Read a target from a table of shares, or list its rows."""
    setup = None
    if study:
        setup = (open_workspace().create_study(study) if file or row else open_workspace().study(study)).setup
    if file and file.suffix.lower() == ".json" and not row:
        target = setup.parse_target(str(file)) if setup else open_workspace().target(str(file))
    elif setup and not (file or row or search):
        target = setup.target
    else:
        own = setup.attributes if setup else open_workspace().library.attributes if file else {}
        table = _read_table(file, column, heading or (), own.values())
        if not row and (search or len(table.rows) > 1 or not (setup or save)):
            found = table.search(search) if search else table.rows
            return print_rows("rows", [{"row": name} for name in found], as_json)
        target = table.target(row or table.rows[0], attribute)
    target = target.described(source, year, why)
    if setup and target != setup.target:
        setup.set_target(target)
    if save:
        save.write_text(target.model_dump_json(indent=1), encoding="utf-8")
    _print_target(target, as_json)


def _read_table(
    file: Path | None, column: str | None, answers: Iterable[str], own: Iterable[Attribute]
) -> "TargetTable":
    """If it is unclear, show it and say how to settle that."""
    headings = {}
    for answer in answers:
        heading, _, meaning = answer.rpartition("=")
        if not heading.strip() or not meaning.strip():
            raise BadInput(f"'{answer}' is not HEADING=MEANING, such as Kobiety=female.")
        headings[heading] = meaning
    try:
        return files.read_table(file, column, headings, own)
    except BadInput as error:
        if not (file and hasattr(error, "headings")):
            raise
        say([*(" | ".join(row)[:_WIDEST_LINE] for row in files.preview_table(file).rows), ""])
        how = "--column NAME" if hasattr(error, "columns") else "--heading 'HEADING=GROUP', or =total, =name or =skip"
        raise BadInput(f"{error} Give {how}.") from error


def _print_target(target: Target, as_json: bool) -> None:
    notes = [*target.notes, *target_account(target)]
    if as_json:
        used = {name: {group: round(share, 10) for group, share in own.items()} for name, own in target.shares.items()}
        account = {"source": target.credit, "year": target.year, "why": target.reason}
        return print_json({"row": target.source, "target": used, "given": target.given, "notes": notes, **account})
    rows = [
        [spaced(name), group, percent(target.given[name].get(group)), percent(share)]
        for name, shares in target.shares.items()
        for group, share in shares.items()
    ]
    print_table(Table(target.source, ["Attribute", "Group", "As given", "Used"], rows))
    say(notes)


def attribute(
    name: str,
    group: Annotated[
        list[str] | None, typer.Option(help="NAME, NAME=DESCRIPTOR, or NAME= to add no words. Repeats.")
    ] = None,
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
