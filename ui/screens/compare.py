"""Compare: several methods on the same prompts and seeds, with a recommendation."""

from typing import Any

import gradio as gr

from evenhand.api import BadInput, choices, screens
from evenhand.render.comparison import comparison_table
from evenhand.render.wording import target_summary
from evenhand.ui.charts.comparison import COSTS, gap_against_cost
from evenhand.ui.markup import FRAGMENTS, PARTS, Template
from evenhand.ui.page import Page, Screen
from evenhand.ui.screens.results import download_recipe
from evenhand.ui.state import Choices
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import Updates, chart, count, form_row, main_button, panel, plotted, whole_number

_N, _METHODS = "Images per prompt", "Methods to run beside the baseline"
_SEEDS_SHOWN = 10


class Compare(Screen):
    name, title, parent = "compare", "Compare methods", "Results"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        steering = [(method.title, name) for name, method in choices.methods().items() if method.steers]
        with form_row():
            methods = self.control(Choices.methods, gr.CheckboxGroup(steering, label=_METHODS))
        with form_row():
            n = self.control(Choices.n_to_compare, count(_N, scale=0))
            self._forecast = self.output(panel(elem_id="compare-forecast"))
            page.on([main_button("Compare").click], _compare, [methods, n])
        self._outcome = self.output(panel(elem_id="comparison"))
        with self.output(gr.Column(visible=False)) as self._found:
            self._images = self.output(panel())
            with form_row():
                costs = [(text, name) for name, text in COSTS.items()]
                self.control(Choices.cost, gr.Dropdown(costs, label="Plot the gap against", filterable=False))
            self._plot = self.output(chart(elem_id="comparison-chart"))

    def show(self, visit: Visit) -> Updates:
        methods, n = visit.choices.methods, visit.choices.n_to_compare
        try:
            forecast = str(visit.study.forecast(**_request(visit, methods, n)))
        except BadInput as error:
            forecast = str(error)
        updates = {self._forecast: PARTS.forecast(forecast)}
        if not (found := visit.study.comparison()):
            empty = "Nothing is compared yet. Compare weighs each method's gap against its cost to the picture."
            return updates | {self._outcome: PARTS.empty(empty), self._found: gr.Column(visible=False)}

        if not found.outcomes:
            return updates | {self._outcome: PARTS.empty(found.reason), self._found: gr.Column(visible=False)}

        stale = ""
        if screens.has_older_target(visit.study, found.targets):
            stale = "; ".join(target_summary(found.targets.all[0]))
        notes = [note for note in found.notes if note not in visit.source.caveats(visit.study.setup.target.names)]
        *others, last = (visit.study.run(outcome.run) for outcome in found.outcomes)
        first_prompt = screens.select(last).prompts[:1]
        title = (
            "The same seeds, by each method" if last.report().seed is not None else "The first images by each method"
        )
        seeds = screens.side_by_side([*others, last], first_prompt, _SEEDS_SHOWN).turned(title)
        return updates | {
            self._outcome: _HTML.comparison(found, comparison_table(found), notes, stale),
            self._found: gr.Column(visible=True),
            self._images: FRAGMENTS.image_grid(seeds, True),
            self._plot: plotted(gap_against_cost(found, visit.choices.cost)),
        }


def _request(visit: Visit, methods: list[str], n: int | None) -> dict[str, Any]:
    """What the forecast and the comparison itself are both given."""
    if not methods:
        raise BadInput(f"Tick at least one of the “{_METHODS}”.")
    return {
        "methods": [visit.method(name) for name in methods],
        "prompts": visit.prompts,
        "target": visit.study.setup.targets,
        "n": whole_number(n, _N),
        "models": visit.source,
        "seed": visit.choices.seed,
    }


def _compare(visit: Visit, methods: list[str], n: int | None) -> None:
    visit.choices.methods = methods
    visit.choices.n_to_compare = n
    visit.require_seen_setup()
    request = _request(visit, methods, n)
    if not visit.tries_the_model_first(visit.study.forecast(**request), visit.prompts[0]):
        visit.study.compare(**request)


_HTML = Template("screens/compare.html", download_recipe=download_recipe)
