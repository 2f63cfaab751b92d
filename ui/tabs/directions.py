"""Directions: learn a latent direction, inspect the search for its step and weight, and try it."""

from typing import Any

import gradio as gr
from PIL import Image

from evenhand import directions
from evenhand.core.errors import BadInput
from evenhand.core.imaging.directions import Criterion, Direction, DirectionCard
from evenhand.directions import LearnDirection
from evenhand.markup import fragment
from evenhand.pictures import from_image
from evenhand.reporting.image_grid import ImageGrid
from evenhand.reporting.wording import spaced
from evenhand.ui.charts.latents import search_map
from evenhand.ui.page import Page, When, inform
from evenhand.ui.site import Visit
from evenhand.ui.widgets import chart, chooser, count, intro, lines, offer, panel, plotted

_CRITERIA = [("CLIP's share of the group", "clip"), ("Distance to the target prompt's images", "distance")]
_PREVIEWED = 4


def build(page: Page) -> None:
    intro(
        "A direction pushes the starting noise towards a group, and leaves the prompt as written. To reach a target "
        "with it, choose the method **direction** in Generate, which also learns any direction that it lacks."
    )
    with gr.Row(elem_classes="eh-form"):
        group = gr.Textbox("gender=female", label="Attribute=group", max_lines=1)
        neutral = gr.Textbox("a photo of a man", label="Neutral prompt", max_lines=1)
        toward = gr.Textbox("a photo of a woman", label="Target prompt", max_lines=1)
        learn = gr.Button("Learn the direction", variant="primary")
    with gr.Accordion("Expert settings", open=False), gr.Row():
        n, by = (
            count("Images of each prompt", 50, minimum=5),
            gr.Radio(_CRITERIA, value="clip", label="Choose the step and weight by"),
        )
        search = gr.Textbox("", label="Prompts to choose them on, one a line", placeholder="automatic", lines=2)
    chosen, empty = chooser("Library", choices=[("The latest", "")], value=""), panel()
    with gr.Column(visible=False) as found:
        with gr.Row():
            with gr.Column(scale=2):
                grid = panel(elem_id="search-grid")
            with gr.Column(scale=2):
                heat = chart(elem_id="search-chart")
                measure = gr.Radio(_CRITERIA, value="clip", show_label=False, container=False)
        effect = panel(elem_id="effect")
        with gr.Row(elem_classes="eh-form"):
            prompt = gr.Textbox("A photo of a doctor", label="Try it on", max_lines=1, scale=2)
            step, weight = (
                chooser("Step", min_width=90),
                gr.Slider(0, 50, step=0.1, label="Weight", buttons=[], scale=2),
            )
            others = chooser("Summed with", multiselect=True, scale=2)
        with gr.Row():
            show, keep = gr.Button("Preview on fixed seeds"), gr.Button("Use this step and weight from now on")
        preview = panel(elem_id="direction-preview")

    page.job(learn, _learn, [group, neutral, toward, n, by, search], resets=chosen)
    page.view(
        When.CHANGED,
        _show,
        [chosen],
        [chosen, empty, found, grid, effect, step, weight, others, preview],
        also=[chosen.input],
    )
    page.view(When.CHANGED, _heat, [chosen, measure], [heat], also=[chosen.input, measure.input])
    tried = [chosen, step, weight, others, prompt]
    page.on(
        [show.click, weight.release], _preview, tried, [preview], show_progress="minimal", trigger_mode="always_last"
    )
    page.change([keep.click], _keep, tried[:3], when=When.CHANGED)


def _learn(visit: Visit, group: str, neutral: str, toward: str, n: int, by: Criterion, search: str) -> LearnDirection:
    return directions.direction_task(
        visit.workspace, group, neutral, toward, visit.models, n=n, by=by, search_prompts=lines(search)
    )


def _card(visit: Visit, name: str) -> DirectionCard:
    if not (cards := directions.library(visit.workspace)):
        raise BadInput("The library is empty. Learn a direction first.")
    return next((card for card in cards if card.name == name), cards[0])


def _named(card: DirectionCard) -> tuple[str, str]:
    return f"{spaced(card.attribute)} = {card.group}, weight {card.weight:g}, for {card.canvas.image_model}", card.name


def _show(visit: Visit, name: str) -> tuple[Any, ...]:
    cards = directions.library(visit.workspace)
    library = offer([("The latest", ""), *map(_named, cards)], name)
    if not cards:
        return (
            library,
            fragment("empty", "The library is empty. Press Learn the direction."),
            gr.Column(visible=False),
            *[gr.skip()] * 6,
        )
    card = _card(visit, name)
    return (
        library,
        "",
        gr.Column(visible=True),
        fragment("image_grid", _search_grid(directions.load(visit.workspace, card.name))),
        fragment("table", directions.effect_table(card)),
        offer([(str(step), step) for step in card.accuracy], card.step),
        gr.Slider(0, max(card.weight, round(1.5 * max(trial.weight for trial in card.trials))), card.weight),
        gr.Dropdown([_named(other) for other in cards if other != card], value=[]),
        "",
    )


def _search_grid(direction: Direction) -> ImageGrid:
    baseline, *tried = (from_image(Image.fromarray(pixels)) for pixels in direction.grid)
    rows: dict[str, list[Any]] = {}
    for trial, picture in zip(direction.card.trials, tried, strict=True):
        rows.setdefault(f"Step {trial.step}", [[baseline]]).append([picture])
    weights = dict.fromkeys(f"{trial.weight:g}" for trial in direction.card.trials)
    return ImageGrid("One seed at each step and weight", ["0", *weights], list(rows.items()))


def _heat(visit: Visit, name: str, measure: Criterion) -> gr.Plot:
    return plotted(search_map(_card(visit, name), measure) if directions.library(visit.workspace) else None)


def _preview(visit: Visit, name: str, step: int, weight: float, others: list[str] | None, prompt: str) -> str:
    summed = [directions.adjusted(visit.workspace, _card(visit, name).name, step, weight)]
    summed += [directions.load(visit.workspace, other) for other in others or ()]
    sides = directions.preview(visit.models, summed, prompt, _PREVIEWED)
    titles = "Without", "With " + " + ".join(f"{d.card.group} × {d.card.weight:g}" for d in summed)
    return fragment(
        "galleries", [(title, list(map(from_image, side))) for title, side in zip(titles, sides, strict=True)]
    )


def _keep(visit: Visit, name: str, step: int, weight: float) -> None:
    directions.adjusted(visit.workspace, _card(visit, name).name, step, weight).save(
        visit.workspace.home / "directions"
    )
    inform("Saved as the library's latest direction for this group, which new runs use.")
