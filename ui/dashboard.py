"""The whole page: the sidebar, and the screens in their tabs."""

from itertools import groupby

import gradio as gr

from evenhand.ui import markup, navigation, waiting
from evenhand.ui.dialogs import (
    dossier,
    drawing_more,
    editing,
    images,
    importing,
    model,
    people,
    raters,
    restoring,
    settings,
    tables,
    weak_spots,
)
from evenhand.ui.page import Page, Screen
from evenhand.ui.screens.compare import Compare
from evenhand.ui.screens.directions import Directions
from evenhand.ui.screens.fine_tune import FineTune
from evenhand.ui.screens.generate import Generate
from evenhand.ui.screens.label import Label
from evenhand.ui.screens.live import Live
from evenhand.ui.screens.lora import Lora
from evenhand.ui.screens.papers import Papers
from evenhand.ui.screens.prompts import Prompts
from evenhand.ui.screens.recorded_fine_tune import RecordedFineTune
from evenhand.ui.screens.results import Results
from evenhand.ui.screens.runs import Runs
from evenhand.ui.screens.start import Start
from evenhand.ui.screens.stereotypes import Stereotypes, check_by_hand
from evenhand.ui.screens.targets import Targets
from evenhand.ui.screens.training_prompts import TrainingPrompts
from evenhand.ui.screens.understand import Understand
from evenhand.ui.site import Site

_HOUR = 3600
markup.share(
    open_screen=navigation.open_screen,
    ask_to_rename=editing.ask_to_rename,
    ask_to_delete=editing.ask_to_delete,
    show_images=images.show_images,
    show_image=images.show_image,
    show_people=people.show_people,
    check_by_hand=check_by_hand,
)


def build(site: Site) -> Page:
    tuning: list[type[Screen]] = [RecordedFineTune] if site.demo else [FineTune, Lora, TrainingPrompts]
    steps: list[type[Screen]] = [Start, Targets, Prompts, Generate, Label]
    findings: list[type[Screen]] = [Results, Stereotypes, Runs, Compare, Understand]
    screens: list[type[Screen]] = [*steps, *findings, *tuning, Directions, *([] if site.demo else [Papers, Live])]
    others = [
        navigation,
        waiting,
        dossier,
        drawing_more,
        editing,
        images,
        importing,
        people,
        raters,
        settings,
        tables,
        weak_spots,
    ]
    if not site.demo:
        others += [model, restoring]
    blocks = gr.Blocks(title="Evenhand", analytics_enabled=False, fill_width=True, delete_cache=(_HOUR, 24 * _HOUR))
    with blocks.queue(api_open=False, default_concurrency_limit=None):  # first, since it describes every component anew
        page = Page(blocks, site, screens, others)
        with gr.Row(elem_id="frame"):
            with gr.Column(elem_id="sidebar", scale=0, min_width=236):
                page.sidebar.render(page.on)
            with gr.Column(elem_id="screens"), page.tabs[None].render():
                for parent, group in groupby(screens, lambda screen: screen.parent):
                    _add_tabs(page, parent, list(group))
        page.finish()
    return page


def _add_tabs(page: Page, parent: str | None, screens: list[type[Screen]]) -> None:
    """A tab for each screen: at the top, or beneath the tab `parent`."""
    if parent is None:
        for screen in screens:
            with gr.Tab(screen.title, id=screen.name, elem_id=screen.name) as tab:
                page.add(screen, [tab])
        return
    with gr.Tab(parent, id=f"{parent} tab", elem_id=parent.lower()) as outer, page.tabs[parent].render():
        for screen in screens:
            with gr.Tab(screen.title, id=screen.name) as tab:
                page.add(screen, [tab, outer] if screen is screens[0] else [tab])
