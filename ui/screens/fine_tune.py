"""Fine-tune: PreciseDebias's loop and direct tuning, with the bias and sample rewrites of each round."""

from typing import Any, Literal

import gradio as gr

from evenhand.api import BadInput, Option, TuningRun, screens
from evenhand.render.wording import target_summary, tuning_summary
from evenhand.ui.action import Action
from evenhand.ui.charts.tuning import bias_by_group, overall_bias
from evenhand.ui.dialogs.forms import answers, ask, checking, field
from evenhand.ui.markup import PARTS, Template
from evenhand.ui.page import Page, Screen
from evenhand.ui.state import Choices
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import (
    Updates,
    among,
    chart,
    chooser,
    form_row,
    inform,
    intro,
    main_button,
    offer,
    panel,
    plotted,
    tuning_title,
    whole_number,
)

_WAYS = [
    ("Train the short groups, as the paper does", "proportional"),
    ("Train straight onto the shares (faster)", "direct"),
]
_LEGEND = "Lines are the bias in the words. Diamonds are the bias in images. Grey marks the gap at which tuning stops."
_N = "Images per prompt"
_DEFAULTS = {"rate": None, "threshold": None, "rounds": 10, "seed": 0, "on images": False, "n": 50}


class FineTune(Screen):
    name, title, parent, live = "fine-tune", "Rewriter", "Fine-tune", True

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        with form_row():
            way = self.control(
                Choices.way_of_tuning,
                gr.Dropdown(_WAYS, label="How to train", filterable=False, scale=2, min_width=260),
            )
            self._chosen = self.control(Choices.tuning_run, chooser("Tuning run", scale=3, min_width=260))
            page.on([main_button("Start fine-tuning").click], _tune, [way])
        self._target = self.output(panel(elem_id="tuning-target"))
        self._nothing = self.output(panel())
        with self.output(gr.Column(visible=False)) as self._found:
            with gr.Row():
                with gr.Column(scale=3, min_width=320):
                    self._by_group = self.output(chart(elem_id="bias-chart"))
                    intro(_LEGEND)
                self._round = self.output(panel(elem_id="round"))
            self._summary = self.output(panel(elem_id="tuning"))
            with form_row():
                self._overlaid = self.control(Choices.overlaid, chooser("Overlay other tuning runs", multiselect=True))
            self._overall = self.output(chart(elem_id="gap-chart"))

    def show(self, visit: Visit) -> Updates:
        known, target = visit.evenhand.library.tuning_runs(), visit.study.setup.target
        titles = [(tuning_title(run), str(run.folder)) for run in known]
        run = _shown_run(visit, known)
        updates = {
            self._chosen: offer(titles, run and str(run.folder)),
            self._target: _HTML.tuning_target(target_summary(target)),
        }
        if not run:
            empty = (
                "Nothing is tuned yet. It takes a few minutes on a CPU, and first downloads a language model (0.3 GB)."
            )
            return updates | {self._nothing: PARTS.empty(empty), self._found: gr.Column(visible=False)}
        history, overlaid = run.history, visit.choices.overlaid or []
        number = among([each.number for each in reversed(history.rounds)], visit.choices.round)
        others = [other for other in known if str(other.folder) in overlaid and other.folder != run.folder]
        curves = [(each.title, each.history, each.perceived()) for each in (run, *others)]
        stale = (
            "" if history.tuning.target.wants_the_same_as(target) else "; ".join(target_summary(history.tuning.target))
        )
        return updates | {
            self._nothing: "",
            self._found: gr.Column(visible=True),
            self._by_group: plotted(bias_by_group(history, curves[0][2])),
            self._round: _HTML.tuning_round(run, number, run.samples(number)),
            self._summary: _HTML.tuning_summary(run, tuning_summary(history), stale),
            self._overlaid: gr.update(choices=titles, value=[str(other.folder) for other in others]),
            self._overall: plotted(overall_bias(curves)),
        }


def _shown_run(visit: Visit, known: list[TuningRun]) -> TuningRun | None:
    """The chosen one, or else the newest while tuning is under way, or else the newest that was completed."""
    chosen = [run for run in known if str(run.folder) == visit.choices.tuning_run]
    tuning_now = any(job.active and job.kind == "tune" for job in visit.evenhand.jobs())
    return next(iter([*chosen, *(run for run in known if run.complete or tuning_now), *known]), None)


def _options(visit: Visit) -> dict[str, Any]:
    return {**_DEFAULTS, **visit.choices.tuning_options}


def _fields(visit: Visit) -> list[Option]:
    now = _options(visit)
    return [
        field("rounds", "Round cap", now["rounds"], kind=int),
        field(
            "threshold",
            "Stop at this gap, in points",
            now["threshold"],
            "Empty is 2, or 0.5 when training straight.",
            kind=float,
        ),
        field("rate", "Learning rate", now["rate"], "Empty is automatic.", kind=float),
        field("seed", "Seed", now["seed"], kind=int),
        field("on images", "Measure each round on images of the study's prompts, and not on words", now["on images"]),
        field("n", f"{_N}, for that", now["n"], kind=int),
    ]


@Action
def ask_for_options(visit: Visit) -> None:
    ask(visit, "Tuning options", save_options(), _fields(visit))


@Action
def save_options(visit: Visit) -> None:
    given = answers(_fields(visit), visit.form)
    for name, label, least in (("rounds", "Round cap", 1), ("seed", "Seed", 0), ("n", _N, 1)):
        given[name] = whole_number(given[name], label, least)
    if given["threshold"] is not None and not 0 < given["threshold"] < 100:
        raise BadInput("“Stop at this gap, in points” must be above 0 and below 100.")
    with checking(_fields(visit)):
        screens.check_tuning(visit.study, **_config(given))
    visit.choices.tuning_options = given


def _config(options: dict[str, Any]) -> dict[str, Any]:
    """The form's values as `Library.tune` takes them."""
    threshold = options["threshold"] and options["threshold"] / 100
    return {"rate": options["rate"], "threshold": threshold, "rounds": options["rounds"], "seed": options["seed"]}


def _tune(visit: Visit, way: Literal["proportional", "direct"]) -> None:
    visit.require_seen_setup()
    options = _options(visit)
    feedback = visit.study.feedback(visit.prompts, options["n"], visit.source) if options["on images"] else None
    visit.evenhand.library.tune(visit.study.setup.target, feedback=feedback, method=way, **_config(options))
    visit.choices.tuning_run = None
    visit.choices.round = None


@Action
def show_round(visit: Visit, number: int) -> None:
    visit.choices.round = number


@Action
def use_adapter(visit: Visit, folder: str) -> None:
    visit.study.setup.set_adapter(visit.evenhand.library.tuning_run(folder).folder)
    visit.choices.method = "tuned"
    visit.open("generate")
    inform("This study now uses that rewriter. Press Generate to see whether the images follow.")


@Action
def ask_to_draw_round(visit: Visit, folder: str, number: int) -> None:
    text = "The study's prompts are drawn with this round's adapter, and the bias that they show joins the curve."
    ask(
        visit,
        f"Images from round {number}",
        draw_round(folder, number),
        [field("n", _N, 50)],
        "Make images",
        text,
    )


@Action
def draw_round(visit: Visit, folder: str, number: int) -> None:
    run = visit.evenhand.library.tuning_run(folder)
    visit.study.audit(
        visit.prompts,
        run.history.tuning.target,
        whole_number(visit.form["n"], _N),
        method="tuned",
        models=visit.source,
        adapter=run.adapter_of_round(number),
        seed=run.history.tuning.seed + number,
        name=f"Fine-tuned rewriter, round {number}",
        remember=False,
    )


_HTML = Template(
    "screens/fine_tune.html",
    ask_for_options=ask_for_options,
    show_round=show_round,
    ask_to_draw_round=ask_to_draw_round,
    use_adapter=use_adapter,
)
