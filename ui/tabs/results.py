"""Results: target, prompted and perceived shares with their verdicts, and the files to hand over."""

import shutil
from pathlib import Path
from typing import Any

import gradio as gr

from evenhand.markup import fragment
from evenhand.recipe_export import export_recipe
from evenhand.records import Run
from evenhand.reporting import wording
from evenhand.reporting.charts import MOST_PROMPTS, heat_map, shares_chart
from evenhand.reporting.files import headline, write_csv, write_html
from evenhand.reporting.image_grid import image_grid
from evenhand.reporting.report import Reporter
from evenhand.reporting.results import Report
from evenhand.ui import widgets
from evenhand.ui.page import Page, Updates, When
from evenhand.ui.site import Visit
from evenhand.ui.widgets import NO_IMAGES, among, chart, chooser, count, file_stem, intro, notes, offer, panel, plotted

_BASELINE, _NOTHING = 0, -1


def build(page: Page, labelling: list[Any]) -> None:
    intro(
        "Only **perceived** shares, seen in the images, say whether a bias is fixed. Each prompt is judged by itself."
    )
    with gr.Row():
        run, before = widgets.run_chooser(), chooser("Beside", value=_BASELINE, choices=[("Its baseline", _BASELINE)])
        attribute, labeller = chooser("Attribute"), chooser("Machine labels from")
    with gr.Accordion("Expert settings", open=False), gr.Row():
        current = gr.Checkbox(label="Judge against the Targets tab, not the run's own target")
        tolerance = gr.Number(5, label="Tolerance, in points", minimum=0.1, maximum=99)
        number = count(f"Page, of {MOST_PROMPTS} prompts", 1)
    summary = panel(elem_id="summary")
    check = gr.Button("Check the labeller with a blind sample", size="sm", visible=False)
    shares, table, groups, grid = chart(elem_id="shares-chart"), panel(elem_id="shares"), chart(), panel()
    with gr.Accordion("Intersections, distances, obedience and agreement", open=False):
        details = panel()
    judged = [run, labeller, current, tolerance]
    with gr.Row():
        page.download(gr.Button("Report (HTML)"), _html, [before, *judged])
        page.download(gr.Button("Every label (CSV)"), _csv, judged)
        page.download(
            gr.Button("This run as a recipe"), lambda visit, folder, n: recipe_file(visit, folder, visit.run(n)), [run]
        )

    controls = [before, attribute, number, *judged]
    outputs = [run, before, attribute, labeller, summary, check, shares, table, groups, grid, details]
    page.view(When.CHANGED, _show, controls, outputs, also=[control.input for control in controls])

    def to_blind_sample(visit: Visit, *chosen: Any) -> Updates:
        return dict(zip(labelling, (*chosen, "blind"), strict=True))

    page.change([check.click], to_blind_sample, [run, attribute], labelling, opens="label")


def _reporter(visit: Visit, number: int, labeller: str | None, current: bool, tolerance: float | None) -> Reporter:
    run = visit.run(number)
    aim = visit.setup.aim if current or not run.settings.aim.targets else None
    chosen = labeller if labeller in run.facts.labellings else None
    return Reporter(visit.workspace, visit.study, run, aim, chosen, (tolerance or 5) / 100)


def _before(visit: Visit, reporter: Reporter, number: int) -> Report | None:
    other = next((run for run in visit.runs if run.number == number and run.id != reporter.run.id), None)
    return reporter.alike(other) if other else reporter.baseline() if number == _BASELINE else None


def _show(visit: Visit, beside: int, attribute: str | None, number: int | None, *judged: Any) -> tuple[Any, ...]:
    if not visit.runs:
        nothing = offer([], None)
        hidden = gr.Button(visible=False), plotted(None), "", plotted(None), "", ""
        return widgets.run_choices(visit, 0), gr.skip(), nothing, nothing, fragment("empty", NO_IMAGES), *hidden
    reporter = _reporter(visit, *judged)
    report, earlier = reporter.report(), _before(visit, reporter, beside)
    name = among(report.attributes[::-1], attribute)
    shown = report.model_copy(update={"prompts": widgets.page_of(report.prompts, number, MOST_PROMPTS)})
    part = (
        f" Showing {len(shown.prompts)}; turn the page under Expert settings."
        if shown.prompts != report.prompts
        else ""
    )
    others = [(run.name, run.number) for run in reversed(visit.runs) if run.id != reporter.run.id]
    return (
        widgets.run_choices(visit, judged[0]),
        offer([("Its baseline", _BASELINE), ("Nothing", _NOTHING), *others], beside),
        offer([(wording.spaced(known), known) for known in report.attributes], name),
        offer([("The best for each attribute", ""), *((n, n) for n in reporter.run.facts.labellings)], judged[1]),
        fragment("headline", f"Run {reporter.run.name}: {headline(report)}{part}")
        + notes(n for n in report.notes if n not in visit.notes),
        _blind_sample_button(report, name),
        plotted(shares_chart([earlier, shown] if earlier else [shown], name)),
        fragment("table", wording.shares_table(shown)),
        plotted(heat_map(report, name) if len(report.prompts) > 1 else None),
        fragment("image_grid", image_grid(reporter, name)),
        fragment("tables", wording.detail_tables(shown)),
    )


def _blind_sample_button(report: Report, attribute: str) -> gr.Button:
    """It stands out when blind labels are what the verdicts are waiting for."""
    results = [prompt.attributes[attribute] for prompt in report.prompts if attribute in prompt.attributes]
    needed = report.labellers[attribute].labels_needed if attribute in report.labellers else 0
    if needed:
        return gr.Button(
            f"Start about {needed:,} blind labels of {wording.spaced(attribute)}", variant="primary", visible=True
        )
    unchecked = any(result.basis == "uncorrected" or result.provisional for result in results)
    return gr.Button("Check the labeller with a blind sample", variant="secondary", visible=unchecked)


def _html(visit: Visit, folder: Path, beside: int, *judged: Any) -> Path:
    reporter = _reporter(visit, *judged)
    write_html(reporter, file := folder / f"{_stem(visit, reporter.run)}.html", _before(visit, reporter, beside))
    return file


def _csv(visit: Visit, folder: Path, *judged: Any) -> Path:
    reporter = _reporter(visit, *judged)
    write_csv(reporter, file := folder / f"{_stem(visit, reporter.run)}.csv")
    return file


def recipe_file(visit: Visit, folder: Path, run: Run) -> Path:
    name = f"{_stem(visit, run)}-recipe"
    export_recipe(visit.workspace, run, folder / name)
    return Path(shutil.make_archive(str(folder / name), "zip", folder, name))


def _stem(visit: Visit, run: Run) -> str:
    return f"{file_stem(visit.study.name)}-run{run.number}"
