"""Targets: the share wanted of each group."""

import secrets

import gradio as gr

from evenhand.api import BadInput, files
from evenhand.api.display import counted, fragment, spaced
from evenhand.ui.dialogs import tables
from evenhand.ui.dialogs.forms import Form, answers, ask, field
from evenhand.ui.page import Page, Screen, Updates
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import form_row, lines, optional_number, panel

_NEW_GROUPS = [
    field("attribute", "Attribute", "", "One that exists, such as gender, or a new one."),
    field("groups", "Groups, one a line", [], "NAME, or NAME = WORDS FOR THE PROMPT. A new attribute needs two."),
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
            self._editor = self.output(panel(elem_id="sliders", scale=3, min_width=320))
            self._in_use = self.output(panel(elem_id="target-in-use", scale=2, min_width=260))
        self._tools = self.output(panel(elem_id="target-tools"))
        upload = gr.UploadButton("Upload a table of your own", size="md", elem_id="table-upload")

        page.on([self._ticked.input], _tick, [self._ticked], trigger_mode="always_last")
        page.on([upload.upload], tables.use_upload, [upload])
        page.action("set shares", _set_shares)
        page.action(
            "ask for groups", lambda visit: ask(visit, "Add a group or an attribute", "add groups", _NEW_GROUPS, "Add")
        )
        page.action("add groups", _add_groups)
        page.action(
            "ask for a typed target", lambda visit: ask(visit, "Type a target", "type a target", [_TYPED], "Use it")
        )
        page.action("type a target", _type_a_target)

    def on_opening(self, visit: Visit) -> Updates:
        visit.tab.seen.pop("target", None)
        return {}

    def show(self, visit: Visit) -> Updates:
        setup = visit.study.setup
        target, known, own_targets = setup.target, setup.attributes, len(setup.targets.prompt_targets)
        notes = [f"From the row '{target.source}' of {target.table or 'a table'}."] * bool(target.source)
        notes += ["Joint shares are set. Moving a slider makes the attributes independent again."] * bool(target.joint)
        notes += [f"A separate target replaces this one for {counted(own_targets, 'prompt')}."] * bool(own_targets)
        table = {
            "name": tables.uploaded_name(visit) or "US Bureau of Labor Statistics, 2022",
            "uploaded": tables.uploaded_name(visit),
        }
        updates = {
            self._in_use: fragment("screens.target_in_use", target, [*notes, *target.notes]),
            self._tools: fragment("screens.target_tools", table, setup.own_attributes),
        }
        # The sliders are left alone while they show the target, so that nothing being typed into them is lost.
        if visit.tab.seen.get("target") != target:
            visit.tab.seen["target"] = target
            # A table may give only the women, and leave the men to be worked out.
            given = [(a, target.shares[a.name] | target.given[a.name]) for a in reversed(target.attributes)]
            updates[self._editor] = fragment("screens.target_editor", given, secrets.token_hex(4))
            updates[self._ticked] = gr.update(choices=[(spaced(name), name) for name in known], value=target.names)
        return updates


def _about_to_change(visit: Visit) -> None:
    """Refuse to replace a target that this page has not been shown."""
    if visit.study.setup.target != visit.tab.seen.get("target", visit.study.setup.target):
        raise BadInput("The target was changed in another tab. This page now shows it, so make your change again.")
    visit.choose({"target was set": True})


def _set_shares(visit: Visit, attribute: str, form: Form) -> None:
    _about_to_change(visit)
    points = {group: optional_number(text, f"Share of {group}") or 0 for group, text in form.items()}
    for group, share in points.items():
        if not 0 <= share <= 100:
            raise BadInput(f"The share of {group} must be from 0 to 100%, not {share:g}.")
    visit.study.setup.set_shares(attribute, {group: share / 100 for group, share in points.items()})
    visit.tab.seen["target"] = visit.study.setup.target


def _tick(visit: Visit, names: list[str]) -> None:
    _about_to_change(visit)
    visit.study.setup.choose_attributes(names)


def _equal(visit: Visit) -> None:
    _about_to_change(visit)
    visit.study.setup.set_equal_shares()


def _workforce(visit: Visit) -> None:
    _about_to_change(visit)
    visit.study.setup.set_target("us-workforce-2022")


def _type_a_target(visit: Visit, form: Form) -> None:
    _about_to_change(visit)
    visit.study.setup.set_target(lines(form["specs"]))


def _add_groups(visit: Visit, form: Form) -> None:
    _about_to_change(visit)
    given, setup = answers(_NEW_GROUPS, form), visit.study.setup
    if not given["groups"]:
        raise BadInput("Name at least one group under “Groups, one a line”.")
    groups = files.parse_groups(given["groups"])
    attribute = setup.define_attribute(given["attribute"] or "", groups, about_people=given["about_people"])
    setup.choose_attributes([*setup.target.names, attribute.name])
