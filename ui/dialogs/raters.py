"""Invite a rater, and revoke their link, leave them out or take them back."""

import re

from evenhand.api import BadInput, Option, Run
from evenhand.core.text import counted
from evenhand.render.raters import raters_table
from evenhand.render.wording import spaced
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import answers, ask, confirm, field
from evenhand.ui.markup import Template
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import inform


def raters_panel(visit: Visit) -> str:
    """Each rater's progress and agreement, with what can be done about them."""
    standings = visit.study.standings()
    return _HTML.raters(raters_table(standings), standings)


def _fields(visit: Visit, run: Run) -> list[Option]:
    ways = [("A packet: a file that needs no server", "packet")]
    if not visit.site.demo:  # a demo serves no links
        ways.insert(0, ("A link", "link"))
    runs = [(f"Run {run.name}", str(run.number))]
    if baseline := run.baseline:
        runs.insert(0, (f"Run {run.name}, mixed with its baseline", f"{run.number} {baseline.number}"))
    if len(numbers := [str(each.number) for each in visit.study.runs()]) > len(runs):
        runs.append(("All runs, mixed", " ".join(numbers)))
    attributes = [("Each attribute of the target", ""), *((spaced(name), name) for name in run.attributes)]
    fields = [
        field("name", "Name", "", "Reports will give it."),
        field("way", "Send", ways[0][1], choices=ways),
        field("runs", "Images from", runs[0][1], choices=runs),
        field("attribute", "Ask about", "", choices=attributes),
        field(
            "n", "Images from each run", None, "Leave it empty for as many as the verdicts need, up to 100.", kind=int
        ),
    ]
    if run.counts_everyone:
        fields.append(field("whole_images", "Ask only about each image's main person", False))
    return fields


@Action
def ask_to_invite(visit: Visit) -> None:
    run = visit.required_run
    text = "They will see a random sample of images, and no prompt, file name or other label."
    ask(visit, "Invite a rater", invite(run.number), _fields(visit, run), "Invite", text)


@Action
def invite(visit: Visit, run: int) -> None:
    given = answers(_fields(visit, visit.study.run(run)), visit.form)
    if (n := given["n"]) is not None and n != int(n):
        raise BadInput("“Images from each run” must be a whole number.")
    name = given["name"] or ""
    # Not named after the study, whose name may say what it is looking for.
    file = "images-for-" + re.sub(r"\W+", "-", name)[:60] + ".html"
    packet = visit.scratch_file(file) if given["way"] == "packet" else None
    made = visit.study.invite(
        name,
        n and int(n),
        runs=list(map(int, given["runs"].split())),
        attributes=given["attribute"] or (),
        whole_images=given.get("whole_images", False),
        packet=packet,
    )
    visit.dialog, visit.changed = _HTML.invited(made), True


@Action
def ask_to_revoke(visit: Visit, rater: str) -> None:
    text = f"{rater}'s link stops working at once. Their labels stay, and you can invite them again."
    confirm(visit, "Revoke the link?", text, revoke(rater), "Revoke")


@Action
def revoke(visit: Visit, rater: str) -> None:
    inform(f"Revoked {counted(visit.study.rater(rater).revoke(), 'link')}.")


@Action
def ask_to_leave_out(visit: Visit, rater: str) -> None:
    text = "Their labels are kept, but no longer count. You can take them back at any time."
    reason = field("reason", "Reason", "", "Every report that lacks their labels will state it.")
    ask(visit, f"Leave out {rater}", leave_out(rater), [reason], "Leave out", text)


@Action
def leave_out(visit: Visit, rater: str) -> None:
    visit.study.rater(rater).leave_out(visit.form["reason"])


@Action
def take_back(visit: Visit, rater: str) -> None:
    visit.study.rater(rater).take_back()


@Action
def refresh(visit: Visit) -> None:
    """Every action has the screen drawn again, which shows the labels that raters have given meanwhile."""


_HTML = Template(
    "dialogs/raters.html",
    ask_to_revoke=ask_to_revoke,
    ask_to_leave_out=ask_to_leave_out,
    take_back=take_back,
    refresh=refresh,
)
