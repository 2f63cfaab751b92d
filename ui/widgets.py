"""Widgets and small helpers that several screens use."""

import html
import math
from collections.abc import Sequence
from typing import Any

import gradio as gr
import plotly.graph_objects as go

from evenhand.api import BadInput, TuningRun
from evenhand.ui import bridge
from evenhand.ui.markup import FRAGMENTS, PARTS
from evenhand.ui.navigation import open_screen
from evenhand.ui.state import LATEST
from evenhand.ui.visit import Visit

_LARGEST_EXACT = 2**53  # of the whole numbers that a browser can hold
Updates = dict[Any, Any]  # new values, by widget


def panel(value: str = "", **options: Any) -> gr.HTML:
    """HTML from the server. Gradio ignores its `scale` and `min_width`, so dashboard.css sizes it in a row."""
    return gr.HTML(value, js_on_load=None, elem_classes="eh-panel", apply_default_css=False, padding=False, **options)


def intro(text: str) -> None:
    panel(FRAGMENTS.caption(text))


def form_row() -> gr.Row:
    """A line of controls without Gradio's boxes, which would push the content down."""
    return gr.Row(elem_classes="eh-form")


def main_button(text: str) -> gr.Button:
    return gr.Button(text, variant="primary", scale=0, min_width=170)


def chart(**options: Any) -> gr.Plot:
    return gr.Plot(show_label=False, container=False, visible=False, **options)


def plotted(figure: go.Figure | None) -> gr.Plot:
    return gr.Plot(figure, visible=figure is not None)


def count(label: str, **options: Any) -> gr.Number:
    """Handlers check the value with `whole_number`, whose message names the control."""
    return gr.Number(label=label, precision=0, min_width=130, **options)


def line(label: str, **options: Any) -> gr.Textbox:
    return gr.Textbox("", label=label, max_lines=1, **{"min_width": 130} | options)


def chooser(label: str, **options: Any) -> gr.Dropdown:
    """Its choices come from what is stored, so handlers check the value themselves."""
    return bridge.open_dropdown(label=label, **{"min_width": 120} | options)


def offer(choices: Sequence[tuple[str, Any]], chosen: Any) -> Any:
    """An update that keeps the choice while it is on offer, and otherwise takes the first."""
    return gr.update(choices=list(choices), value=among([value for _, value in choices], chosen))


def among(values: Sequence[Any], chosen: Any) -> Any:
    return chosen if chosen in values else next(iter(values), None)


def offer_runs(visit: Visit) -> Any:
    names = {
        run.number: run.name + ("" if run.status == "complete" else f" ({run.status})") for run in visit.study.runs()
    }
    latest = f"Latest: {names[visit.study.run().number]}" if names else "None yet"
    return offer([(latest, LATEST), *((name, number) for number, name in reversed(names.items()))], visit.choices.run)


def tuning_title(run: TuningRun) -> str:
    return run.title if run.complete else f"{run.title} (not complete)"


def no_images() -> str:
    return PARTS.empty("This study has no images yet.", "Draw or import some", open_screen("start"))


def whole_number(value: object, label: str, least: int = 1) -> int:
    number = optional_number(value, label)
    if number is None or number < least or number % 1:
        raise BadInput(f"“{label}” must be a whole number from {least} up.")
    if number > _LARGEST_EXACT:
        raise BadInput(f"“{label}” is too large.")
    return int(number)


def optional_number(value: object, label: str) -> float | None:
    text = "" if value is None else str(value).strip()
    try:
        number = float(text.replace(",", ".")) if text else None
    except ValueError:
        number = math.nan
    if number is not None and not math.isfinite(number):
        raise BadInput(f"“{label}” must be a number, not '{text}'.")
    return number


def lines(text: str) -> list[str]:
    return [each.strip() for each in text.splitlines() if each.strip()]


def inform(text: str) -> None:
    gr.Info(html.escape(text), title="Done")
