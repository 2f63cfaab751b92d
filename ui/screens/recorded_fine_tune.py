"""What the demo shows in place of fine-tuning: the curves of a real run."""

import gradio as gr

from evenhand.api import files
from evenhand.render.wording import tuning_summary
from evenhand.ui.charts.tuning import bias_by_group
from evenhand.ui.markup import FRAGMENTS
from evenhand.ui.page import Page, Screen
from evenhand.ui.widgets import (
    intro,
    panel,
)


class RecordedFineTune(Screen):
    name, title, parent = "fine-tune", "Rewriter", "Fine-tune"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        history = files.recorded_tuning()
        intro(
            "Fine-tuning does not run in this demo. These are the recorded curves of a real run of PreciseDebias's "
            "loop on SmolLM2-135M-Instruct, from equal shares to the US workforce of 2022. To run it yourself, clone "
            "this repository and type: make run"
        )
        gr.Plot(bias_by_group(history, {}), show_label=False, container=False, elem_id="bias-chart")
        panel(FRAGMENTS.notes(tuning_summary(history)))
