"""Fine-tune the image model: a LoRA that needs no Evenhand, with the bias in the images of each round."""

import shutil
from typing import Any

from evenhand.api import BadInput, Run
from evenhand.api.display import Picture, damage_lines, fragment, target_summary
from evenhand.ui.charts.tuning import lora_rounds
from evenhand.ui.page import Page, Screen, Updates
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import (
    chart,
    chooser,
    count,
    file_stem,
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
            self._chosen = self.control("lora run", chooser("LoRA", scale=3))
            n = self.control("n to judge a lora", count(_N, 100))
            page.on([main_button("Start fine-tuning").click], _start, [n])
        self._about = self.output(panel(elem_id="lora-target"))
        self._curve = self.output(chart(elem_id="lora-chart"))
        self._rounds = self.output(panel(elem_id="lora"))
        page.action("download a round", _download_a_round)

    def show(self, visit: Visit) -> Updates:
        try:
            forecast = str(
                visit.study.forecast([visit.method(_METHOD)], **_request(visit, visit.chosen("n to judge a lora", 100)))
            )
        except BadInput as error:
            forecast = str(error)
        known = [run for run in reversed(visit.study.runs()) if run.training]
        updates = {
            self._chosen: offer([(run.name, run.number) for run in known], visit.chosen("lora run")),
            self._about: fragment("screens.lora_target", target_summary(visit.study.setup.target), forecast, _METHOD),
        }
        run: Run | None = next(
            (run for run in known if run.number == visit.chosen("lora run")), next(iter(known), None)
        )
        if not run or not (training := run.training):
            empty = (
                "No LoRA is trained yet. The result works in diffusers, ComfyUI and AUTOMATIC1111, "
                "with prompts as they are."
            )
            return updates | {self._curve: plotted(None), self._rounds: fragment("screens.empty", empty)}
        samples = [Picture.of(run.round_samples(done.number), side=1536) for done in training.rounds]
        return updates | {
            self._curve: plotted(lora_rounds(training)),
            self._rounds: fragment("screens.lora", run, training, samples, damage_lines(training)),
        }


def _request(visit: Visit, n: int | None) -> dict[str, Any]:
    chosen = {"prompts": visit.prompts, "target": visit.study.setup.targets, "n": whole_number(n, _N), "baseline": True}
    return chosen | {"models": visit.source, "labeller": visit.judge, "seed": visit.chosen("seed", 0)}


def _start(visit: Visit, n: int | None) -> None:
    visit.require_seen_setup()
    request = _request(visit, n)
    if not visit.tries_the_model_first(len(visit.prompts) * request["n"], visit.prompts[0]):
        visit.study.audit(method=visit.method(_METHOD), **request)
        visit.choose({"lora run": None, "run": 0})


def _download_a_round(visit: Visit, run: int, number: int) -> None:
    file = visit.study.run(int(run)).round_weights(int(number))
    shutil.copyfile(
        file, visit.scratch_file(f"{file_stem(visit.study.name)}-run{int(run)}-round{int(number)}.safetensors")
    )
