"""Directions: learn a latent direction, inspect the search for its step and weight, and try it."""

import gradio as gr

from evenhand.api import BadInput, Criterion, Direction
from evenhand.render.directions import effect_table, search_grid
from evenhand.render.pictures import Picture
from evenhand.ui.charts.latents import search_map
from evenhand.ui.markup import FRAGMENTS, PARTS, Template
from evenhand.ui.page import Page, Screen
from evenhand.ui.state import Choices
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import (
    Updates,
    chart,
    chooser,
    count,
    form_row,
    inform,
    intro,
    line,
    lines,
    main_button,
    offer,
    panel,
    plotted,
    whole_number,
)

_CRITERIA = [("The labeller's share of the group", "clip"), ("Distance to the target prompt's images", "distance")]
_N = "Images of each prompt"


class Directions(Screen):
    name, title, parent = "directions", "Directions", "Fine-tune"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        intro(
            "A direction pushes the starting noise towards a group, and leaves the prompt as written. The method “Push "
            "the starting noise” uses those in this library, and learns any that it lacks. Learning one draws several "
            "hundred trial images."
        )
        with form_row():
            group = self.control(Choices.group_to_push, line("Attribute=group"))
            neutral = self.control(Choices.neutral, line("Neutral prompt"))
            toward = self.control(Choices.toward, line("Target prompt"))
            learn = main_button("Learn the direction")
        with gr.Accordion("More options", open=False), form_row():
            n = self.control(Choices.n_to_learn_from, count(_N))
            by = self.control(
                Choices.criterion, gr.Dropdown(_CRITERIA, label="Choose the step and weight by", filterable=False)
            )
            search = self.control(
                Choices.search_prompts, gr.Textbox("", label="Prompts to choose them on", placeholder="automatic")
            )
        self._nothing = self.output(panel())
        with self.output(gr.Column(visible=False)) as self._found:
            with form_row():
                self._chosen = self.control(Choices.direction, chooser("Library", scale=4))
                self._links = self.output(panel(elem_id="direction-links"))
            with gr.Row():
                self._grid = self.output(panel(elem_id="search-grid"))
                self._heat = self.output(chart(elem_id="search-chart", min_width=320))
            self._effect = self.output(panel(elem_id="effect"))
            with form_row():
                prompt = self.control(Choices.tried_on, line("Try it on", scale=2))
                self._step = self.output(chooser("Step", min_width=90))
                self._weight = self.output(
                    gr.Slider(0, 50, step=0.1, label="Weight", buttons=[], scale=2, min_width=220)
                )
                self._others = self.output(chooser("Summed with", multiselect=True, scale=2))
            with form_row():
                preview, keep = gr.Button("Preview on fixed seeds"), gr.Button("Use this step and weight from now on")
            self._preview = self.output(panel(elem_id="direction-preview"))

        page.on([learn.click], _learn, [group, neutral, toward, n, by, search])
        tried = [self._step, self._weight, self._others, prompt]
        page.view([preview.click], self._try, tried, [self._preview], show_progress="minimal")
        page.on([keep.click], _keep, tried[:2])

    def on_opening(self, visit: Visit) -> Updates:
        visit.seen.direction = None
        return super().on_opening(visit)

    def show(self, visit: Visit) -> Updates:
        if not (library := visit.evenhand.library.directions()):
            empty = PARTS.empty("The library is empty. Press Learn the direction.")
            return {self._nothing: empty, self._found: gr.Column(visible=False)}
        direction = _shown(visit)
        titles = [(each.title, each.name) for each in library]
        if visit.seen.direction == (shown := (direction.name, titles, visit.source, visit.choices.criterion)):
            return {}
        visit.seen.direction, card = shown, direction.card
        learned_on = card.latent_space.image_model
        return {
            self._nothing: "",
            self._found: gr.Column(visible=True),
            self._chosen: offer(titles, direction.name),
            self._links: _HTML.direction_links(direction, learned_on != visit.source.image_model and learned_on),
            self._grid: FRAGMENTS.image_grid(search_grid(card, direction.search_images())),
            self._heat: plotted(search_map(card, visit.choices.criterion)),
            self._effect: FRAGMENTS.table(effect_table(card)),
            self._step: offer([(str(step), step) for step in card.accuracy], card.step),
            self._weight: gr.update(maximum=max(card.weight, round(1.5 * card.trials[-1].weight)), value=card.weight),
            self._others: gr.update(choices=[entry for entry in titles if entry[1] != direction.name], value=[]),
            self._preview: "",
        }

    def _try(self, visit: Visit, step: int, weight: float, others: list[str] | None, prompt: str) -> Updates:
        direction, summed = _shown(visit), [visit.evenhand.library.direction(name) for name in others or ()]
        sides = direction.preview(prompt, visit.source, step=step, weight=weight, summed_with=summed)
        pushes = [
            f"{direction.card.group} × {weight:g} at step {step}",
            *(f"{d.card.group} × {d.card.weight:g}" for d in summed),
        ]
        titles = f"“{prompt}”, without", f"With {' + '.join(pushes)}"
        galleries = [(title, list(map(Picture.of, side))) for title, side in zip(titles, sides, strict=True)]
        return {self._preview: _HTML.two_galleries(galleries)}


def _shown(visit: Visit) -> Direction:
    """The chosen direction, or else the newest."""
    if not (library := visit.evenhand.library.directions()):
        raise BadInput("The library is empty. Press Learn the direction first.")
    return next((each for each in library if each.name == visit.choices.direction), library[0])


def _learn(visit: Visit, group: str, neutral: str, toward: str, n: int | None, by: Criterion, search: str) -> None:
    visit.require_seen_setup()
    visit.evenhand.library.learn_direction(
        group,
        neutral,
        toward,
        visit.source,
        n=whole_number(n, _N, 5),
        by=by,
        search_prompts=lines(search),
        study=visit.study.name,
    )
    visit.choices.direction = None


def _keep(visit: Visit, step: int, weight: float) -> None:
    visit.choices.direction = _shown(visit).adjusted(step, weight).name
    inform("Saved as the library's newest direction to this group, which new runs use.")


_HTML = Template(
    "screens/directions.html",
)
