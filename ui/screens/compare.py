"""Compare: runs side by side, whether they are chosen or drawn now by several methods on the same seeds."""

from typing import Any, Literal

import gradio as gr

from evenhand.api import BadInput, Comparison, Run, choices, screens
from evenhand.render.fidelity import MEASURE_NAMES
from evenhand.render.wording import target_summary
from evenhand.ui.action import Action
from evenhand.ui.markup import PARTS, Template
from evenhand.ui.navigation import chosen_page
from evenhand.ui.page import Page, Screen
from evenhand.ui.screens.results import download_recipe
from evenhand.ui.state import Choices, Compared
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import (
    Updates,
    among,
    chart,
    chooser,
    count,
    form_row,
    line,
    main_button,
    offer,
    optional_number,
    panel,
    plotted,
    whole_number,
)

_N, _METHODS, _MARGIN = "Images per prompt", "Methods to run beside the baseline", "Margin, in points"
_KINDS: list[tuple[str, Compared]] = [("Runs that I have", "runs"), ("Methods, on the same seeds", "methods")]
_OTHER_TARGETS = {
    "Equal gender": "gender",
    "Equal ethnicity and gender": "equal",
    "US workforce, 2022": "us-workforce-2022",
}
Download = Literal["html", "csv", "prompts.csv", "tex", "md", "pdf", "svg"]
_DOWNLOADS: dict[Download, str] = {
    "html": "Report (HTML)",
    "csv": "Runs (CSV)",
    "prompts.csv": "Prompts (CSV)",
    "tex": "Table (LaTeX)",
    "md": "Summary (Markdown)",
    "pdf": "Figure (PDF)",
    "svg": "Figure (SVG)",
}
_CELLS_A_PAGE, _PROMPTS_PICTURED, _IMAGES_IN_A_ROW = 12, 3, 12
Runs = dict[str, tuple[str, Run]]  # by key, each with its title


class Compare(Screen):
    name, title, parent = "compare", "Compare", "Results"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        with form_row():
            self._kind = self.control(Choices.compared, gr.Radio(_KINDS, label="What to compare"))
        with self.output(gr.Column(visible=False)) as self._runs_form, form_row():
            self._runs = self.control(Choices.runs_to_compare, chooser("Only these runs", multiselect=True, scale=4))
            self._baseline = self.control(Choices.baseline_to_compare, chooser("Baseline", scale=3))
            self._target = self.control(Choices.target_to_compare_by, chooser("Against", scale=3))
            self.control(Choices.margin, line(_MARGIN, placeholder="Automatic", scale=0))
        with self.output(gr.Column(visible=False)) as self._methods_form:
            steering = [(method.title, name) for name, method in choices.methods().items() if method.steers]
            with form_row():
                self._methods = methods = self.control(Choices.methods, gr.CheckboxGroup(steering, label=_METHODS))
            with form_row():
                n = self.control(Choices.n_to_compare, count(_N, scale=0))
                self._forecast = self.output(panel(elem_id="compare-forecast"))
                page.on([main_button("Compare").click], _compare_methods, [methods, n])
        self._outcome = self.output(panel(elem_id="comparison"))
        with self.output(gr.Column(visible=False)) as self._trade_off:
            with form_row():
                self._measure = self.control(Choices.measure, chooser("Plot the gap against", scale=0, min_width=220))
            self._plot = self.output(chart(elem_id="comparison-chart"))
        self._evidence = self.output(panel(elem_id="comparison-prompts"))

    def show(self, visit: Visit) -> Updates:
        kind = _kind(visit)
        updates: Updates = {
            self._kind: kind,
            self._runs_form: gr.Column(visible=kind == "runs"),
            self._methods_form: gr.Column(visible=kind == "methods"),
        }
        updates |= self._choice_of_runs(visit) if kind == "runs" else self._choice_of_methods(visit)
        try:
            return updates | self._result(visit, _comparison(visit))
        except BadInput as error:
            nothing = {self._trade_off: gr.Column(visible=False), self._evidence: ""}
            return updates | nothing | {self._outcome: PARTS.empty(str(error))}

    def _choice_of_methods(self, visit: Visit) -> Updates:
        offered = {name: method.title for name, method in visit.methods.items() if method.steers}
        ticked = [name for name in visit.choices.methods or () if name in offered]
        listed = gr.update(choices=[(title, name) for name, title in offered.items()])
        if ticked != visit.choices.methods:  # otherwise it could undo a tick that is on its way
            listed["value"] = ticked
        return {self._methods: listed, self._forecast: _forecast(visit, ticked)}

    def _choice_of_runs(self, visit: Visit) -> Updates:
        runs = _all_runs(visit)
        ticked = [key for key in visit.choices.runs_to_compare or () if key in runs]
        baselines = [("Automatic", ""), *((runs[key][0], key) for key in _chosen(visit, runs))]
        targets = [("The study's target", ""), *_OTHER_TARGETS.items()]
        return {
            self._runs: gr.update(choices=[(title, key) for key, (title, _) in runs.items()], value=ticked),
            self._baseline: offer(baselines, visit.choices.baseline_to_compare),
            self._target: offer(targets, visit.choices.target_to_compare_by),
        }

    def _result(self, visit: Visit, found: Comparison) -> Updates:
        study, stale = visit.study.name, ""
        if _kind(visit) == "methods" and screens.has_older_target(visit.study, found.targets):
            stale = "; ".join(target_summary(found.targets.all[0]))
        page = chosen_page(visit, found.telling_first, Choices.comparison_page, _CELLS_A_PAGE)
        pictured = list(dict.fromkeys(found.runs[0].cells[place].prompt for place in page.items))[:_PROMPTS_PICTURED]
        grid = found.sample_images(pictured, max(1, _IMAGES_IN_A_ROW // len(found.runs)))
        notes = [note for note in found.notes if note not in visit.source.caveats(visit.study.setup.target.names)]
        measures = [(title, name) for name, title in MEASURE_NAMES.items() if name in found.charts]
        measure = among([name for _, name in measures], visit.choices.measure)
        return {
            self._outcome: _HTML.outcome(found, study, stale, screens.forecast_fidelity(visit.evenhand, found)),
            self._trade_off: gr.Column(visible=bool(measure)),
            self._measure: offer(measures, measure),
            self._plot: plotted(found.plot(measure) if measure else None),
            self._evidence: _HTML.evidence(found, study, page, grid, notes, _DOWNLOADS),
        }


def _kind(visit: Visit) -> Compared:
    """Until the user chooses: methods, if the study has too few runs or has just compared some."""
    if visit.choices.compared:
        return visit.choices.compared
    return "methods" if len(visit.study.runs()) < 2 or screens.has_just_compared(visit.study) else "runs"


def _all_runs(visit: Visit) -> Runs:
    """This study's runs, and then those of the other studies."""
    studies = sorted(visit.evenhand.studies(), key=lambda study: study.id != visit.study.id)
    return {
        f"{study.id}:{run.number}": (run.name if study.id == visit.study.id else f"{study.name}: {run.name}", run)
        for study in studies
        for run in study.runs()
    }


def _chosen(visit: Visit, runs: Runs) -> list[str]:
    """The keys of the runs that are ticked, or else of all this study's. Another study's run is never a default."""
    ticked = [key for key in visit.choices.runs_to_compare or () if key in runs]
    return ticked or [
        key for key, (_, run) in runs.items() if key.startswith(f"{visit.study.id}:") and not run.confirms
    ]


def _comparison(visit: Visit) -> Comparison:
    """What the screen shows. Raises BadInput, with what to do, if there is nothing."""
    if _kind(visit) == "methods":
        found = visit.study.comparison(fidelity=False)
        if not found or not found.runs:
            raise BadInput(
                found.reason
                if found
                else "Nothing is compared yet. Compare weighs each method's gap against its cost to the pictures."
            )
        return found
    runs = _all_runs(visit)
    if len(chosen := _chosen(visit, runs)) < 2:
        raise BadInput("A comparison needs two runs or more. Choose another, from any study, or draw or import one.")
    baseline, target = visit.choices.baseline_to_compare, visit.choices.target_to_compare_by
    if (margin := optional_number(visit.choices.margin, _MARGIN)) is not None and not 0 <= margin < 100:
        raise BadInput(f"“{_MARGIN}” must be from 0 to below 100, or empty.")
    return visit.study.rank(
        target if target in _OTHER_TARGETS.values() else visit.study.setup.targets,
        runs=[runs[key][1] for key in chosen],
        baseline=runs[baseline][1] if baseline in chosen else None,
        margin=margin and margin / 100,
        fidelity=False,
    )


def _forecast(visit: Visit, methods: list[str]) -> str:
    try:
        request = _request(visit, methods, visit.choices.n_to_compare)
        return PARTS.forecast(str(visit.study.forecast(**request)))
    except BadInput as error:
        return PARTS.forecast(str(error))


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


def _compare_methods(visit: Visit, methods: list[str], n: int | None) -> None:
    visit.choices.methods, visit.choices.n_to_compare, visit.choices.compared = methods, n, "methods"
    visit.require_seen_setup()
    request = _request(visit, methods, n)
    if not visit.tries_the_model_first(visit.study.forecast(**request), visit.prompts[0]):
        visit.study.compare(**request)


@Action
def measure_fidelity(visit: Visit) -> None:
    screens.measure_fidelity(visit.evenhand, visit.study, _comparison(visit))


@Action
def download_comparison(visit: Visit, kind: Download) -> None:
    found = _comparison(visit)
    if kind == "prompts.csv":
        found.to_csv(visit.study_file("-comparison-prompts.csv"), by="prompt")
    else:
        found.save(visit.study_file(f"-comparison.{kind}"))


_HTML = Template(
    "screens/compare.html",
    download_recipe=download_recipe,
    download_comparison=download_comparison,
    measure_fidelity=measure_fidelity,
)
