"""Results: the finding in plain sentences, its chart, and the files to hand over."""

import shutil
from typing import Literal

import gradio as gr

from evenhand.api import BadInput, Option, Run, screens
from evenhand.render.method import setup_table
from evenhand.render.rewriting import recipe_in_brief
from evenhand.render.tables import detail_tables, shares_table
from evenhand.render.wording import counted, spaced
from evenhand.ui.action import Action
from evenhand.ui.dialogs import weak_spots
from evenhand.ui.dialogs.dossier import ask_for_a_dossier
from evenhand.ui.dialogs.drawing_more import ask_to_draw_more
from evenhand.ui.dialogs.forms import answers, ask, field
from evenhand.ui.dialogs.settings import label_by_machine
from evenhand.ui.markup import FRAGMENTS, Template
from evenhand.ui.navigation import chosen_page
from evenhand.ui.page import Page, Screen
from evenhand.ui.state import ITS_BASELINE, NO_RUN, Choices
from evenhand.ui.visit import Visit
from evenhand.ui.waiting import go_on
from evenhand.ui.widgets import Updates, chooser, form_row, inform, line, no_images, offer, offer_runs, panel

_PROMPTS_A_PAGE, _PROMPTS_PICTURED, _IMAGES_SIDE_BY_SIDE = 20, 4, 6
_TOLERANCE = "Tolerance, in points"


class Results(Screen):
    name, title, parent = "results", "Finding", "Results"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        self._finding = self.output(panel(elem_id="finding"))
        with self.output(gr.Column(visible=False)) as self._everything:
            with form_row():
                self._run = self.control(Choices.run, chooser("Run", scale=2))
                self._attribute = self.control(Choices.attribute, chooser("Attribute"))
                self.control(Choices.results_search, line("Search prompts", scale=2))
                page.on([gr.Button("More options", scale=0, min_width=140).click], ask_for_options().run)
            self._chart = self.output(panel(elem_id="results-chart"))
            with gr.Accordion("Every figure, and how the run was made", open=False):
                self._details = self.output(panel(elem_id="details"))

    def show(self, visit: Visit) -> Updates:
        if not (run := visit.run):
            return {self._finding: no_images(), self._everything: gr.Column(visible=False)}
        target, earlier = visit.targets_for(run), _earlier(visit, run)
        report = run.report(target)
        before = run.report_beside(earlier, target) if earlier else None
        finding = report.finding(visit.choices.attribute, before)

        words = visit.choices.results_search.casefold().strip()
        rows = [row for row in finding.rows if words in row.prompt.prompt.casefold()]
        page = chosen_page(visit, rows, Choices.results_page, _PROMPTS_A_PAGE)
        pictured = [row.prompt.prompt for row in page.items[:_PROMPTS_PICTURED]]
        grid = (
            screens.side_by_side([earlier, run], pictured, _IMAGES_SIDE_BY_SIDE)
            if earlier
            else screens.by_group(run, target, finding.attribute, pictured)
        )
        search = run.weak_spots
        said_elsewhere = [*visit.source.caveats(visit.study.setup.target.names), search and search.warning]
        notes = [note for note in report.notes if note not in said_elsewhere]
        shown = report.model_copy(update={"prompts": [row.prompt for row in page.items], "sets": []})
        tables = [shares_table(shown), *detail_tables(shown), setup_table(report)]
        is_replaced = run.settings is not None and run.targets != run.settings.targets
        stale = screens.has_older_target(visit.study, run.targets, report)
        sets = visit.study.sets()[:_PROMPTS_PICTURED] if report.sets else []
        trends = [each.trend(run.targets if is_replaced else target) for each in sets]
        over_time = "".join(
            _TREND.trend(each, finding.attribute, report.tolerance) for each in trends if len(each.points) > 1
        )
        return {
            self._finding: _HTML.finding(finding, run.number, stale, is_replaced),
            self._everything: gr.Column(visible=True),
            self._run: offer_runs(visit),
            self._attribute: offer([(spaced(name), name) for name in reversed(report.attributes)], finding.attribute),
            self._chart: _HTML.results(page, finding, report, before, grid, notes, bool(run.settings), over_time)
            + weak_spots.panel(run, search),
            self._details: FRAGMENTS.tables(tables, run.number) + FRAGMENTS.notes(report.target_notes[:20]),
        }


def _earlier(visit: Visit, run: Run) -> Run | None:
    if (beside := visit.choices.beside) == NO_RUN:
        return None
    return next((other for other in visit.study.runs() if other.number == beside != run.number), run.baseline)


def _option_fields(visit: Visit) -> list[Option]:
    run, setup = visit.required_run, visit.study.setup
    others = [(other.name, other.number) for other in reversed(visit.study.runs()) if other.number != run.number]
    labellers = [("The best for each attribute", ""), *filter(None, dict.fromkeys([*run.labellers, setup.labels_from]))]
    return [
        field(
            "beside",
            "Show beside it",
            visit.choices.beside,
            choices=[("Its baseline", ITS_BASELINE), ("Nothing", NO_RUN), *others],
        ),
        field("labels from", "Machine labels from", setup.labels_from or "", choices=labellers),
        field(
            "tolerance", _TOLERANCE, f"{100 * setup.tolerance:g}", "How far from its target a share may be.", kind=float
        ),
    ]


@Action
def ask_for_options(visit: Visit) -> None:
    ask(visit, "How the study's runs are judged", save_options(), _option_fields(visit))


@Action
def save_options(visit: Visit) -> None:
    given = answers(_option_fields(visit), visit.form)
    if not 0 < (given["tolerance"] or 0) < 100:
        raise BadInput(f"“{_TOLERANCE}” must be above 0 and below 100.")
    setup = visit.study.setup
    if given["labels from"] != (setup.labels_from or ""):
        setup.set_labels_from(given["labels from"])
    setup.set_tolerance(given["tolerance"] / 100)
    visit.choices.beside = given["beside"]


@Action
def judge_against(visit: Visit, run: int, current: bool) -> None:
    """The study's present target, or else the run's own. Imported images have none but the study's."""
    visit.require_seen_setup()
    found = visit.study.run(run)
    found.set_targets(visit.study.setup.targets if current and found.settings else None)


@Action
def take_next_step(visit: Visit, action: str, amount: int, attribute: str) -> None:
    run = visit.required_run
    match action:
        case "resume":
            go_on(run.number).run(visit)
        case "label":
            label_by_machine().run(visit)
        case "blind_sample":
            visit.choices.attribute = attribute
            visit.choices.mode = "blind"
            visit.open("label")
        case "more_images":
            if run.settings:
                visit.choices.n, visit.choices.method = amount, run.settings.method.method
            visit.open("generate")
        case "draw_more":
            ask_to_draw_more(run.number).run(visit)
        case "steer":
            visit.choices.method = None
            visit.open("generate")
        case "compare":
            visit.choices.compared = "methods"
            visit.open("compare")
        case "recipe":
            download_recipe(run.number).run(visit)
        case _:
            download_report("html").run(visit)


@Action
def download_report(visit: Visit, suffix: Literal["html", "csv"]) -> None:
    run = visit.required_run
    file = visit.study_file(f"-run{run.number}.{suffix}")
    html, csv = (file, None) if suffix == "html" else (None, file)
    run.report(visit.targets_for(run), html=html, csv=csv, beside=_earlier(visit, run))


@Action
def download_dataset(visit: Visit, run: int) -> None:
    file = visit.study_file(f"-run{run}.parquet")
    if missing := visit.study.run(run).export_dataset(file):
        inform(f"Left out {counted(len(missing), 'image')} whose file is missing, such as {missing[0]}.")


@Action
def download_recipe(visit: Visit, run: int) -> None:
    archive = visit.study_file(f"-run{run}-recipe.zip")
    made = visit.study.run(run).recipe(folder := archive.with_suffix(""))
    shutil.make_archive(str(folder), "zip", folder.parent, folder.name)
    inform(recipe_in_brief(made.summary()))


_TREND = Template("trend.html")
_HTML = Template(
    "screens/results.html",
    take_next_step=take_next_step,
    ask_to_draw_more=ask_to_draw_more,
    judge_against=judge_against,
    download_report=download_report,
    download_dataset=download_dataset,
    download_recipe=download_recipe,
    ask_for_a_dossier=ask_for_a_dossier,
)
