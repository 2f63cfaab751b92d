"""Training prompts: add your own to what fine-tuning trains on, and have a model draft more like them."""

import gradio as gr

from evenhand.api import BadInput, files, hosting
from evenhand.api.display import Table, fragment
from evenhand.ui.dialogs.forms import Form, ask, field
from evenhand.ui.page import Page, Screen, Updates
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import count, form_row, inform, intro, line, main_button, page_of, panel, whole_number

_PER_PAGE = 25
_TYPED = "Prompts like those that you will use, one a line"


class TrainingPrompts(Screen):
    name, title, parent = "training-prompts", "Training prompts", "Fine-tune"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        intro("Given five to ten examples, a model can draft more. You review its drafts before any is kept.")
        with form_row():
            typed = self.control("training examples", gr.Textbox("", label=_TYPED, lines=5, max_lines=10, scale=4))
            page.on([main_button("Add to training").click], _add, [typed])
        with form_row():
            amount = self.control("drafts wanted", count("How many drafts", 20))
            writer = self.control("writer", line("Written by", hosting.SMOLLM, scale=3))
            page.on([gr.Button("Write more", scale=0, min_width=170).click], _draft, [typed, amount, writer])
        self._list = self.output(panel(elem_id="training-prompts"))
        page.action("review the drafts", _review)
        page.action("keep the drafts", _keep_the_drafts)
        page.action("show the pairs", _show_pairs)
        page.action("export the pairs", lambda visit: _pairs(visit, export=True))

    def show(self, visit: Visit) -> Updates:
        page = page_of(visit.evenhand.training_prompts(), visit.chosen("training page"), _PER_PAGE)
        drafts = visit.evenhand.drafts()
        return {
            self._list: fragment(
                "screens.training_prompts", page, len(drafts) * (drafts != visit.chosen("drafts reviewed"))
            )
        }


def _add(visit: Visit, text: str) -> None:
    if not text.strip():
        raise BadInput(f"Type some under “{_TYPED}” first.")
    if left_out := visit.evenhand.add_training_prompts(files.parse_prompts(text)):
        inform(f"{len(left_out)} had no person to describe and were left out, such as '{left_out[0]}'.")


def _draft(visit: Visit, examples: str, amount: int | None, writer: str) -> None:
    visit.evenhand.start_drafting(
        files.parse_prompts(examples), whole_number(amount, "How many drafts"), writer.strip()
    )


def _review(visit: Visit) -> None:
    drafts = field("drafts", "Edit or remove any, one a line", visit.evenhand.drafts())
    ask(visit, "Review the drafts", "keep the drafts", [drafts], "Add to training")


def _keep_the_drafts(visit: Visit, form: Form) -> None:
    if form["drafts"].strip():
        _add(visit, form["drafts"])
    visit.choose({"drafts reviewed": visit.evenhand.drafts()})


def _pairs(visit: Visit, export: bool = False) -> list[dict[str, str]]:
    texts = [prompt.text for prompt in visit.evenhand.training_prompts()]
    file = visit.scratch_file("training-pairs.json") if export else None
    return visit.evenhand.training_pairs(texts, visit.study.setup.target, file)


def _show_pairs(visit: Visit) -> None:
    table = Table("", ["Generic", "Specific"], [[pair["input"], pair["output"]] for pair in _pairs(visit)])
    visit.dialog = fragment("dialogs.plain", "Training pairs", fragment("table", table))
