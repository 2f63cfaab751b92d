"""Widgets that several tabs use."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import gradio as gr
import plotly.graph_objects as go

from evenhand.core.labellers.base import LABELLERS, Labeller, make_labeller
from evenhand.markup import fragment
from evenhand.ui.site import Visit

T = TypeVar("T")
NO_IMAGES = "This study has no images yet. Make or import some in the Generate tab."
METHODS = {
    "none": "none: the prompts as they are",
    "quota": "quota: add descriptors in the target's shares",
    "tuned": "tuned: add descriptors as the adapter would",
    "adaptive": "adaptive: look at the images, and correct",
    "direction": "direction: push the noise, keep the words",
    "projection": "projection: remove groups from the prompt's embedding",
    "direction+projection": "direction+projection: both",
}
_PICKING = """
const pick = (event) => {
  const item = event.target.closest("[data-pick]");
  if (item) trigger("select", {key: item.dataset.pick});
};
element.addEventListener("click", pick);
element.addEventListener("keydown", (event) => event.key === "Enter" && pick(event));
"""


def intro(text: str) -> None:
    gr.Markdown(text, elem_classes="eh-intro")


def panel(**options: Any) -> gr.HTML:
    return gr.HTML(js_on_load=None, elem_classes="eh-panel", **{"padding": False} | options)


def pickable(**options: Any) -> gr.HTML:
    return gr.HTML(js_on_load=_PICKING, elem_classes="eh-panel", padding=False, **options)


def chart(**options: Any) -> gr.Plot:
    return gr.Plot(show_label=False, container=False, visible=False, **options)


def plotted(figure: go.Figure | None) -> gr.Plot:
    return gr.Plot(figure, visible=figure is not None)


def count(label: str, value: int, minimum: int = 1, **options: Any) -> gr.Number:
    return gr.Number(value, label=label, minimum=minimum, precision=0, min_width=120, **options)


def chooser(label: str, **options: Any) -> gr.Dropdown:
    """Its choices come from the store, so handlers check the value themselves."""
    box = gr.Dropdown(label=label, allow_custom_value=True, interactive=True, **options)
    box.filterable = False  # the constructor will not have it so
    return box


def run_chooser(**options: Any) -> gr.Dropdown:
    return chooser("Run", choices=[("The latest", 0)], value=0, **options)


def run_choices(visit: Visit, chosen: int | None) -> gr.Dropdown:
    return offer([("The latest", 0), *((run.name, run.number) for run in reversed(visit.runs))], chosen)


def offer(choices: Sequence[tuple[str, Any]], chosen: Any) -> Any:
    """An update that keeps the choice while it is on offer, and otherwise takes the first."""
    return gr.update(choices=list(choices), value=among([value for _, value in choices], chosen))


def among(values: Sequence[Any], chosen: Any) -> Any:
    return chosen if chosen in values else next(iter(values), None)


def labeller_chooser(by_hand: bool = True) -> gr.Dropdown:
    choices = [(labeller.title, kind) for kind, labeller in LABELLERS.items() if not labeller.learns]
    choices += [("Nobody: I will", "")] if by_hand else []
    return gr.Dropdown(choices, value="clip", label="Labelled by", filterable=False)


def labelling_of(labeller: str) -> Labeller | None:
    return make_labeller(labeller) if labeller else None


def page_of(items: Sequence[T], number: int | None, size: int) -> list[T]:
    """Pages count from 1, and any past the end is the last."""
    start = size * max(0, min((number or 1) - 1, (len(items) - 1) // size))
    return list(items[start : start + size])


def lines(text: str) -> list[str]:
    return [line.strip() for line in text.splitlines() if line.strip()]


def notes(texts: Iterable[str], kind: str = "note") -> str:
    return fragment("notes", list(texts), kind)


def file_stem(name: str) -> str:
    return re.sub(r"\W+", "-", name).strip("-")[:60] or "study"
