"""Fine-tune the image model: a LoRA that needs no Evenhand, with the bias in the images of each round."""

import shutil
from typing import Any

import gradio as gr

from evenhand.api import BadInput, Run, screens
from evenhand.core.methods.lora.card import damage_lines
from evenhand.render.pictures import Picture
from evenhand.render.wording import target_summary
from evenhand.ui.action import Action
from evenhand.ui.charts.tuning import lora_rounds
from evenhand.ui.dialogs.settings import ask_for_run_options
from evenhand.ui.markup import PARTS, Template
from evenhand.ui.page import Page, Screen
from evenhand.ui.screens.results import download_recipe
from evenhand.ui.screens.runs import open_run
from evenhand.ui.state import LATEST, Choices
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import (
    Updates,
    chart,
    chooser,
    count,
    form_row,
    main_button,
    offer,
    panel,
    plotted,
    whole_number,
)

_N, _METHOD = "Images per prompt to judge it", "lora"


class Lora(Screen):
    name, title, parent, live = "lora", "Image model (LoRA)", "Fine-tune", True

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        with form_row():
            self._chosen = self.control(Choices.lora_run, chooser("LoRA", scale=3))
            n = self.control(Choices.n_to_judge_a_lora, count(_N))
            self._start = self.output(main_button("Start fine-tuning"))
            page.on([self._start.click], _start, [n])
        self._about = self.output(panel(elem_id="lora-target"))
        self._curve = self.output(chart(elem_id="lora-chart"))
        self._rounds = self.output(panel(elem_id="lora"))

    def show(self, visit: Visit) -> Updates:
        try:
            request = _request(visit, visit.choices.n_to_judge_a_lora)
            forecast = str(visit.study.forecast(method=visit.method(_METHOD), **request))
        except BadInput as error:
            forecast = str(error)
        known = [run for run in reversed(visit.study.runs()) if run.training]
        updates = {
            self._start: gr.Button(interactive=not visit.method(_METHOD).cannot_run_on(visit.source)),
            self._chosen: offer([(run.name, run.number) for run in known], visit.choices.lora_run),
            self._about: _HTML.lora_target(target_summary(visit.study.setup.target), forecast, _METHOD),
        }
        run: Run | None = next((run for run in known if run.number == visit.choices.lora_run), next(iter(known), None))
        if not run or not (training := run.training):
            empty = "No LoRA is trained yet. The result is an ordinary LoRA, which works with prompts as they are."
            return updates | {self._curve: plotted(None), self._rounds: PARTS.empty(empty)}
        samples = [Picture.of(screens.round_samples(run, done.number), side=1536) for done in training.rounds]
        return updates | {
            self._curve: plotted(lora_rounds(training)),
            self._rounds: _HTML.lora(run, training, samples, damage_lines(training)),
        }


def _request(visit: Visit, n: int | None) -> dict[str, Any]:
    chosen = {"prompts": visit.prompts, "target": visit.study.setup.targets, "n": whole_number(n, _N), "baseline": True}
    return chosen | {"models": visit.source, "seed": visit.choices.seed}


def _start(visit: Visit, n: int | None) -> None:
    visit.require_seen_setup()
    request: dict[str, Any] = _request(visit, n) | {"method": visit.method(_METHOD)}
    if not visit.tries_the_model_first(visit.study.forecast(**request), visit.prompts[0]):
        visit.study.audit(**request)
        visit.choices.lora_run = None
        visit.choices.run = LATEST


@Action
def download_round(visit: Visit, run: int, number: int) -> None:
    file = visit.study.run(run).round_weights(number)
    shutil.copyfile(file, visit.study_file(f"-run{run}-round{number}.safetensors"))


_HTML = Template(
    "screens/lora.html",
    ask_for_run_options=ask_for_run_options,
    download_recipe=download_recipe,
    open_run=open_run,
    download_round=download_round,
)
