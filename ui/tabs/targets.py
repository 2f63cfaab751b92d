"""Targets: a slider per group, presets, and the user's own attributes."""

from functools import partial
from typing import Any

import gradio as gr

from evenhand.core.errors import BadInput
from evenhand.core.targets.attributes import OTHER, Attribute
from evenhand.core.targets.target import equal_target
from evenhand.reporting.wording import spaced
from evenhand.setups import define_attribute
from evenhand.target_specs import US_WORKFORCE, parse_target, with_attributes, with_shares
from evenhand.ui.charts.shares import paired_shares
from evenhand.ui.page import Page, When
from evenhand.ui.site import Visit
from evenhand.ui.tabs import target_tables
from evenhand.ui.widgets import chart, intro, lines, notes, panel, plotted


def build(page: Page) -> None:
    intro("Set the share that you want of each group. It is saved as you go. Next, type your prompts in **Prompts**.")
    with gr.Row(elem_classes="eh-form"):
        chosen = gr.CheckboxGroup(label="Attributes to steer", interactive=True, scale=3)
        page.change([gr.Button("Equal shares").click], _equal)
        page.change([gr.Button("US workforce, 2022").click], partial(_typed, text=US_WORKFORCE))
    with gr.Row():
        sliders = gr.Column(elem_id="sliders")
        with gr.Column():
            shown = [chart(elem_id="target-chart"), panel(elem_id="target-notes")]
    with sliders:

        @page.render(When.OPENED)
        def _(visit: Visit) -> None:
            for attribute in visit.target.attributes:
                # A table may give only the women, and leave the men to be worked out.
                given = visit.target.shares[attribute.name] | visit.target.given[attribute.name]
                _sliders(page, attribute, given, shown)

    page.view(When.OPENED, lambda visit: (_choices(visit), *_shown(visit)), [], [chosen, *shown])
    page.change([chosen.input], _choose, [chosen])
    target_tables.build(page)
    with gr.Accordion("Add an attribute or a group", open=False), gr.Row(elem_classes="eh-form"):
        name = gr.Textbox(
            "", label="Attribute", info="One that exists, or a new one", placeholder="gender", max_lines=1
        )
        groups = gr.Textbox(
            "",
            label="Groups, one a line",
            info="NAME, or NAME = WORDS FOR THE PROMPT",
            lines=2,
            placeholder="non-binary",
        )
        people = gr.Checkbox(True, label="It describes a person", info="A bird's habitat does not")
        page.change([gr.Button("Add to the target").click], _add, [name, groups, people])
    with gr.Accordion("Type a target, or joint shares", open=False), gr.Row(elem_classes="eh-form"):
        example = "gender&skin_tone=female&dark:30,female&light:20,male&dark:20,male&light:30"
        typed = gr.Textbox(
            "", label="Targets as on the command line, one a line", placeholder=example, lines=2, scale=4
        )
        page.change([gr.Button("Use this target").click], _typed, [typed])


def _sliders(page: Page, attribute: Attribute, given: dict[str, float], shown: list[Any]) -> None:
    groups = [group for group in attribute.names if group != OTHER or group in given]
    with gr.Group():
        sliders = [
            gr.Slider(
                0,
                100,
                min(100, round(100 * given.get(group, 0), 1)),
                step=0.1,
                label=f"{spaced(attribute.name)}: {group}",
                buttons=[],
                interactive=True,
            )
            for group in groups
        ]

    def moved(visit: Visit, *values: float) -> tuple[Any, ...]:
        shares = {group: (value or 0) / 100 for group, value in zip(groups, values, strict=True)}
        try:
            known = visit.workspace.catalogue() | {attribute.name: attribute}
            visit.save_target(with_shares(visit.target, attribute.name, shares, known))
        except BadInput as error:
            return gr.skip(), notes([f"{error} Until then, the target in the chart stays in use."], "warning")
        return _shown(visit)

    key = ("shares", attribute.name, *groups)
    page.on([slider.input for slider in sliders], moved, sliders, shown, trigger_mode="always_last", key=key)


def _choices(visit: Visit) -> gr.CheckboxGroup:
    known = visit.workspace.attributes_with(visit.target.attributes)
    return gr.CheckboxGroup([(spaced(a.name), a.name) for a in reversed(known)], value=visit.target.names)


def _shown(visit: Visit) -> tuple[Any, ...]:
    target, own = visit.target, len(visit.aim.prompt_targets)
    said = [f"From the row '{target.source}'."] if target.source else []
    said += ["Joint shares are set. Moving one of their sliders goes back to a product."] if target.joint else []
    said += [f"{own} prompt(s) have a table row of their own, and do not use this target."] if own else []
    used = {name: target.shares[name] for name in target.names}
    return plotted(paired_shares(("As given", "Used"), target.given, used)), notes([*said, *target.notes])


def _choose(visit: Visit, names: list[str]) -> None:
    visit.save_target(with_attributes(visit.target, names, visit.workspace.catalogue()))


def _equal(visit: Visit) -> None:
    visit.save_target(equal_target(visit.target.attributes))


def _typed(visit: Visit, text: str) -> None:
    visit.save_target(parse_target(lines(text), visit.workspace.catalogue()))


def _add(visit: Visit, name: str, groups: str, about_people: bool) -> None:
    if not lines(groups):
        raise BadInput("Name at least one group to add.")
    attribute = define_attribute(visit.workspace, name, lines(groups), about_people=about_people)
    _choose(visit, [*visit.target.names, attribute.name])
