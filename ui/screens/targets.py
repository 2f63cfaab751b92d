"""Targets: the share wanted of each group."""

import secrets

import gradio as gr

from evenhand.api import BadInput, files, screens
from evenhand.core.text import counted
from evenhand.render.targets import target_account
from evenhand.render.wording import spaced
from evenhand.ui.action import Action
from evenhand.ui.dialogs import tables
from evenhand.ui.dialogs.forms import answers, ask, field
from evenhand.ui.dialogs.tables import check_columns, find_row, suggest_rows, use_built_in_table
from evenhand.ui.markup import Template
from evenhand.ui.page import Page, Screen
from evenhand.ui.state import ScreenName
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import Updates, form_row, lines, optional_number, panel

_NEW_GROUPS = [
    field("attribute", "Attribute", "", "One that exists, such as gender, or a new one."),
    field(
        "groups",
        "Groups, one a line",
        [],
        "NAME, or NAME = WORDS FOR THE PROMPT. With nothing after the =, it adds no words. A new attribute needs two.",
    ),
    field("about_people", "It describes a person, and not the scene", True),
]
_TYPED = field(
    "specs",
    "Targets as on the command line, one a line",
    [],
    "Such as gender&skin_tone=female&dark:30,female&light:20,male&dark:20,male&light:30",
)


class Targets(Screen):
    name, title = "targets", "Targets"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        with form_row():
            self._ticked = self.output(
                gr.CheckboxGroup(label="Attributes to judge and steer", interactive=True, scale=3)
            )
            page.on([gr.Button("Equal shares", scale=0, min_width=130).click], _equal)
            page.on([gr.Button("US workforce, 2022", scale=0, min_width=180).click], _workforce)
        with gr.Row():
            self._editor = self.output(panel(elem_id="sliders"))
            self._in_use = self.output(panel(elem_id="target-in-use"))
        self._tools = self.output(panel(elem_id="target-tools"))
        upload = gr.UploadButton("Upload a table of your own", size="md", elem_id="table-upload")

        page.on([self._ticked.input], _tick, [self._ticked], trigger_mode="always_last")
        page.on([upload.upload], tables.use_upload, [upload])

    def on_opening(self, visit: Visit) -> Updates:
        visit.seen.target = None
        return {}

    def show(self, visit: Visit) -> Updates:
        setup = visit.study.setup
        target, known, own_targets = setup.target, setup.attributes, len(setup.targets.prompt_targets)
        notes = []
        if target.source:
            notes.append(f"From the row '{target.source}' of {target.table or 'a table'}.")
        notes += target_account(target)
        if target.joint:
            notes.append("Joint shares are set. Moving a slider makes the attributes independent again.")
        if own_targets:
            notes.append(f"A separate target replaces this one for {counted(own_targets, 'prompt')}.")
        table = {
            "name": tables.uploaded_name(visit) or "US Bureau of Labor Statistics, 2022",
            "uploaded": tables.uploaded_name(visit),
        }
        updates = {
            self._in_use: _HTML.target_in_use(target, [*notes, *target.notes], _next_step(visit)),
            self._tools: _HTML.target_tools(table, screens.own_attributes(visit.study)),
        }
        # The sliders are left alone while they show the target, so that nothing being typed into them is lost.
        if visit.seen.target != target:
            visit.seen.target = target
            # A table may give only the women, and leave the men to be worked out.
            given = [(a, target.shares[a.name] | target.given[a.name]) for a in reversed(target.attributes)]
            updates[self._editor] = _HTML.target_editor(given, secrets.token_hex(4))
            ready = files.ready_attributes()
            usual = sorted((name for name in known if name not in ready), key=lambda name: bool(known[name].refines))
            offered = [(spaced(name), name) for name in (*usual, *ready)]
            updates[self._ticked] = gr.update(choices=offered, value=target.names)
        return updates


def _next_step(visit: Visit) -> tuple[ScreenName, str]:
    """Imported images follow the study's target, so theirs is all that they lacked."""
    if (run := visit.run) and not run.settings:
        return "results", "see the finding"
    return ("generate", "draw images") if visit.study.setup.prompts else ("prompts", "add prompts")


def _about_to_change(visit: Visit) -> None:
    """Refuse to replace a target that this page has not been shown."""
    if visit.study.setup.target != (visit.seen.target or visit.study.setup.target):
        raise BadInput("The target was changed in another tab. This page now shows it, so make your change again.")
    visit.choices.target_was_set = True


def _share(group: str, typed: str) -> float:
    if (points := optional_number(typed, f"Share of {group}")) is None:
        raise BadInput(f"The share of {group} is empty. To ask for none, type 0.")
    if not 0 <= points <= 100:
        raise BadInput(f"The share of {group} must be from 0 to 100%, not {points:g}.")
    return points / 100


@Action
def set_shares(visit: Visit, attribute: str) -> None:
    _about_to_change(visit)
    visit.study.setup.set_shares(attribute, {group: _share(group, text) for group, text in visit.form.items()})
    visit.seen.target = visit.study.setup.target


def _tick(visit: Visit, names: list[str]) -> None:
    _about_to_change(visit)
    visit.study.setup.choose_attributes(names, tables.uploaded_table(visit))


def _equal(visit: Visit) -> None:
    _about_to_change(visit)
    visit.study.setup.set_equal_shares()


def _workforce(visit: Visit) -> None:
    _about_to_change(visit)
    visit.study.setup.set_target("us-workforce-2022")


@Action
def ask_for_typed_target(visit: Visit) -> None:
    ask(visit, "Type a target", use_typed_target(), [_TYPED], "Use it")


@Action
def use_typed_target(visit: Visit) -> None:
    _about_to_change(visit)
    visit.study.setup.set_target(lines(visit.form["specs"]))


@Action
def ask_for_an_account(visit: Visit) -> None:
    target = visit.study.setup.target
    fields = [
        field("credit", "Source", target.credit, "Who published these figures."),
        field("year", "Year", target.year),
        field("reason", "Why you chose it", target.reason, "Reports repeat all three."),
    ]
    ask(visit, "About this target", describe_target(), fields)


@Action
def describe_target(visit: Visit) -> None:
    _about_to_change(visit)
    visit.study.setup.describe_target(visit.form["credit"], visit.form["year"], visit.form["reason"])


@Action
def ask_for_groups(visit: Visit) -> None:
    ask(visit, "Add a group or an attribute", add_groups(), _NEW_GROUPS, "Add")


@Action
def add_groups(visit: Visit) -> None:
    _about_to_change(visit)
    given, setup = answers(_NEW_GROUPS, visit.form), visit.study.setup
    if not given["groups"]:
        raise BadInput("Name at least one group under “Groups, one a line”.")
    groups = files.parse_groups(given["groups"])
    attribute = setup.define_attribute(given["attribute"] or "", groups, about_people=given["about_people"])
    setup.choose_attributes([*setup.target.names, attribute.name])


_HTML = Template(
    "screens/targets.html",
    set_shares=set_shares,
    ask_for_groups=ask_for_groups,
    ask_for_typed_target=ask_for_typed_target,
    ask_for_an_account=ask_for_an_account,
    check_columns=check_columns,
    find_row=find_row,
    suggest_rows=suggest_rows,
    use_built_in_table=use_built_in_table,
)
