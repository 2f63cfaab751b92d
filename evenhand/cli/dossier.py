"""Commands that write a study's dossier, and that verify one."""

from pathlib import Path
from typing import Annotated, Unpack

import typer

from evenhand import api
from evenhand.api.config import DossierConfig
from evenhand.cli.common import AsJson, StudyName, TargetSpecs, open_workspace, print_json, say
from evenhand.cli.flags import with_flags
from evenhand.core.text import counted

_MOST_PROBLEMS = 20


@with_flags
def dossier(
    folder: Annotated[Path, typer.Argument(help="A new or empty folder.")],
    study: StudyName,
    target: TargetSpecs = None,
    runs: Annotated[list[int] | None, typer.Option("--run", help="Only this run, and its baseline. Repeats.")] = None,
    as_json: AsJson = False,
    **config: Unpack[DossierConfig],
) -> None:
    """Write a study's report, model card and evidence to a folder that others can verify.

    By default each run is judged against its own target.
    """
    written = open_workspace().dossier(folder, study, target, runs=runs or (), **config)
    say(written.notes)
    if as_json:
        return print_json(written)
    print(f"Wrote {folder}. Start with {folder / 'report.html'}.", f"Digest: {written.digest}", sep="\n")


def verify(
    folder: Annotated[Path, typer.Argument(help="A folder that `evenhand dossier` wrote.")],
    digest: Annotated[str | None, typer.Option(help="The digest that was signed or published.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check a dossier's files, and compute its figures again from its labels.

    It needs no workspace and no model. It exits with 3 if anything differs.
    """
    found = api.verify(folder, digest)
    if as_json:
        print_json(found)
    elif found.passed:
        print(f"All {found.files:,} files match the manifest, and every figure and verdict follows from the labels.")
        print("That shows that the dossier is whole and consistent, and not that its labels are true.")
        print(f"Digest: {found.digest}", f"Evidence, as the report prints it: {found.evidence_digest}", sep="\n")
        if digest:
            print("It is the dossier that has the digest you gave.")
    if not found.passed:
        unlisted = len(found.problems) - _MOST_PROBLEMS
        more = [f"And {counted(unlisted, 'more difference')}, which --json lists."] if unlisted > 0 else []
        which = f"The dossier whose manifest has the digest {found.digest}" if found.digest else "The dossier"
        lines = [f"{which} does not verify.", *found.problems[:_MOST_PROBLEMS], *more, found.note]
        # The dossier's own texts are quoted, and must not be able to redraw the terminal.
        say("".join(each if each.isprintable() else " " for each in line) for line in lines if line)
        raise typer.Exit(3)
