"""Commands that invite raters, and show how they are doing."""

from pathlib import Path
from typing import Annotated

import typer

from evenhand.api import BadInput
from evenhand.cli.common import AsJson, StudyName, open_workspace, print_json, print_table, say
from evenhand.core.text import counted
from evenhand.render.blind_sample import progress_sentence
from evenhand.render.raters import raters_table


def invite(
    name: Annotated[str, typer.Argument(help="The rater's name, which reports will give.")],
    study: StudyName,
    packet: Annotated[
        Path | None, typer.Option(help="In place of a link, write this .html file, which needs no server.")
    ] = None,
    n: Annotated[int | None, typer.Option("-n", min=1, help="How many images from each run.")] = None,
    run: Annotated[
        list[int] | None, typer.Option(help="A run's number. Repeats. By default the latest, with its baseline.")
    ] = None,
    attribute: Annotated[
        list[str] | None, typer.Option(help="What to ask about. Repeats. By default, each of the target's.")
    ] = None,
    whole_images: Annotated[
        bool, typer.Option("--whole-images", help="Ask about the main person even where everyone counts.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Give a rater a link or a packet that opens only a blind sample."""
    opened = open_workspace().study(study)
    made = opened.invite(name, n, runs=run or (), attributes=attribute or (), whole_images=whole_images, packet=packet)
    print_json(made) if as_json else print(made.link or f"Wrote {made.packet}.")
    say(made.notes)


def raters(
    study: StudyName,
    revoke: Annotated[str | None, typer.Option(metavar="NAME", help="End this rater's links.")] = None,
    leave_out: Annotated[str | None, typer.Option(metavar="NAME", help="Have this rater's labels not count.")] = None,
    reason: Annotated[str, typer.Option(help="Why they are left out, which reports will state.")] = "",
    take_back: Annotated[str | None, typer.Option(metavar="NAME", help="Have their labels count again.")] = None,
    as_json: AsJson = False,
) -> None:
    """Show each rater's progress and agreement, revoke a link, or leave a rater out."""
    opened = open_workspace().study(study)
    if bool(leave_out) != bool(reason):
        raise BadInput("Give --leave-out NAME together with --reason TEXT, which reports will state.")
    if revoke:
        say([f"Revoked {counted(opened.rater(revoke).revoke(), 'link')}."])
    if leave_out:
        opened.rater(leave_out).leave_out(reason)
    if take_back:
        opened.rater(take_back).take_back()
    standings = opened.standings()
    if as_json:
        return print_json({"raters": standings})
    if not standings:
        return print("There are no raters. `evenhand invite` adds one.")
    print_table(raters_table(standings))
    for latest in opened.runs()[-1:]:
        say(f"Run {latest.name}: {progress_sentence(*each)}" for each in latest.report().blind_samples.items())
