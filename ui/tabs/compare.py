"""Compare: several methods on the same prompts and seeds, with a recommendation."""

from pathlib import Path
from typing import Any

import gradio as gr

from evenhand import comparing
from evenhand.auditing import Audit
from evenhand.comparing import Compare, Comparison, TimeModels
from evenhand.core.errors import BadInput
from evenhand.markup import fragment
from evenhand.pictures import pictures
from evenhand.records import METHODS, Settings
from evenhand.reporting.image_grid import ImageGrid
from evenhand.ui import widgets
from evenhand.ui.charts.comparison import COSTS, gap_against_cost
from evenhand.ui.page import Page, When
from evenhand.ui.site import Visit
from evenhand.ui.tabs.results import recipe_file
from evenhand.ui.widgets import chart, count, intro, notes, panel, plotted

_SEEDS_SHOWN = 10


def build(page: Page) -> None:
    intro(
        "Run several methods on your prompts with the same seeds, and weigh each one's gap against its cost to the "
        "picture."
    )
    with gr.Row(elem_classes="eh-form"):
        methods = gr.CheckboxGroup(list(METHODS[1:]), value=["quota", "adaptive"], label="Beside the baseline", scale=4)
        n, labeller = count("Images per prompt", 16 if page.site.demo else 100), widgets.labeller_chooser(by_hand=False)
    with gr.Row(elem_classes="eh-form"):
        forecast = panel(scale=4, elem_id="forecast")
        timing, start = (
            gr.Button("Measure the speed", variant="primary", visible=False, scale=0, min_width=200),
            gr.Button("Compare", variant="primary", scale=0, min_width=200),
        )
    outcome = panel(elem_id="comparison")
    with gr.Column(visible=False) as found:
        cost = gr.Dropdown([(text, name) for name, text in COSTS.items()], label="Cost to plot", filterable=False)
        plot, images = chart(elem_id="comparison-chart"), panel()
        page.download(gr.Button("Export the recommended method as a recipe"), _recipe)

    chosen = [methods, n, labeller]
    page.job(start, _compare, chosen)
    page.job(timing, lambda visit: TimeModels(models=visit.models))
    page.view(When.CHANGED, _forecast, chosen, [forecast, timing, start], also=[methods.input, n.input])
    page.view(When.CHANGED, _show, [cost], [outcome, found, plot, images], also=[cost.input])


def _compare(visit: Visit, methods: list[str], n: int, labeller: str) -> Compare:
    settings = Settings(aim=visit.aim, models=visit.models, n=n, adapter=visit.setup.adapter)
    audit = Audit(
        study=visit.study.name, prompts=visit.prompts, settings=settings, labelling=widgets.labelling_of(labeller)
    )
    return Compare.model_validate({"audit": audit, "methods": methods})


def _forecast(visit: Visit, methods: list[str], n: int | None, labeller: str) -> tuple[Any, ...]:
    try:
        time = _compare(visit, methods, n or 1, labeller).forecast(visit.workspace)
    except BadInput as error:
        return notes([str(error)]), gr.Button(visible=False), gr.Button(visible=True)
    unknown = "To tell you how long this takes, Evenhand first draws one batch with these models."
    return notes([time or unknown]), gr.Button(visible=not time), gr.Button(visible=bool(time))


def _show(visit: Visit, cost: str) -> tuple[Any, ...]:
    if not (comparison := comparing.latest_comparison(visit.workspace, visit.study)):
        return (
            fragment("empty", "Nothing is compared yet. Choose the methods, then press Compare."),
            gr.Column(visible=False),
            gr.skip(),
            "",
        )
    said = fragment("headline", comparison.reason) + fragment("table", comparing.comparison_table(comparison))
    said += notes(note for note in comparison.notes if note not in visit.notes)
    return (
        said,
        gr.Column(visible=True),
        plotted(gap_against_cost(comparison, cost)),
        fragment("image_grid", _same_seeds(visit, comparison)),
    )


def _same_seeds(visit: Visit, comparison: Comparison) -> ImageGrid:
    store = visit.workspace.store
    rows = [
        (o.method, pictures(visit.workspace, store.images.page(visit.run(o.run).id, 0, _SEEDS_SHOWN)))
        for o in comparison.outcomes
    ]
    return ImageGrid(
        "Each column is one prompt and seed",
        [""] * len(rows[0][1]),
        [(name, [[p] for p in shown]) for name, shown in rows],
    )


def _recipe(visit: Visit, folder: Path) -> Path:
    comparison = comparing.latest_comparison(visit.workspace, visit.study)
    if not comparison or not comparison.recommended:
        raise BadInput("No method is recommended yet.")
    return recipe_file(visit, folder, visit.run(comparison.recommended))
