"""Training prompts: add your own to what fine-tuning trains on, and have a model draft more like them."""

import gradio as gr

from evenhand.api import BadInput, files
from evenhand.core.text import counted
from evenhand.render.wording import Table
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import ask, field
from evenhand.ui.markup import FRAGMENTS, Template
from evenhand.ui.navigation import chosen_page
from evenhand.ui.page import Page, Screen
from evenhand.ui.state import Choices
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import Updates, count, form_row, inform, intro, line, main_button, panel, whole_number

_PER_PAGE = 25
_TYPED = "Prompts like those that you will use, one a line"


class TrainingPrompts(Screen):
    name, title, parent = "training-prompts", "Training prompts", "Fine-tune"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        intro("Given five to ten examples, a model can draft more. You review its drafts before any is kept.")
        with form_row():
            typed = self.control(
                Choices.training_examples, gr.Textbox("", label=_TYPED, lines=5, max_lines=10, scale=4)
            )
            page.on([main_button("Add to training").click], _add, [typed])
        with form_row():
            amount = self.control(Choices.drafts_wanted, count("How many drafts"))
            writer = self.control(Choices.writer, line("Written by", scale=3))
            page.on([gr.Button("Write more", scale=0, min_width=170).click], _draft, [typed, amount, writer])
        self._list = self.output(panel(elem_id="training-prompts"))

    def show(self, visit: Visit) -> Updates:
        page = chosen_page(visit, visit.evenhand.library.training_prompts(), Choices.training_page, _PER_PAGE)
        drafts = visit.evenhand.library.drafts()
        return {self._list: _HTML.training_prompts(page, 0 if drafts == visit.choices.drafts_reviewed else len(drafts))}


def _add(visit: Visit, text: str) -> None:
    if not text.strip():
        raise BadInput(f"Type some under “{_TYPED}” first.")
    known = len(visit.evenhand.library.training_prompts())
    visit.choices.training_page = known // _PER_PAGE + 1  # where the new ones will appear
    if left_out := visit.evenhand.library.add_training_prompts(files.parse_prompts(text)):
        inform(f"Left out {counted(len(left_out), 'prompt')} with no person to describe, such as '{left_out[0]}'.")


def _draft(visit: Visit, examples: str, amount: int | None, writer: str) -> None:
    visit.evenhand.library.draft(
        files.parse_prompts(examples), count=whole_number(amount, "How many drafts"), writer=writer.strip()
    )


@Action
def review_drafts(visit: Visit) -> None:
    drafts = field("drafts", "Edit or remove any, one a line", visit.evenhand.library.drafts())
    ask(visit, "Review the drafts", keep_drafts(), [drafts], "Add to training")


@Action
def keep_drafts(visit: Visit) -> None:
    if visit.form["drafts"].strip():
        _add(visit, visit.form["drafts"])
    visit.choices.drafts_reviewed = visit.evenhand.library.drafts()


def _pairs(visit: Visit, export: bool = False) -> list[dict[str, str]]:
    texts = [prompt.text for prompt in visit.evenhand.library.training_prompts()]
    file = visit.scratch_file("training-pairs.json") if export else None
    return visit.evenhand.training_pairs(texts, visit.study.setup.target, file)


@Action
def show_pairs(visit: Visit) -> None:
    table = Table("", ["Generic", "Specific"], [[pair["input"], pair["output"]] for pair in _pairs(visit)])
    visit.dialog = _HTML.plain("Training pairs", FRAGMENTS.table(table))


@Action
def export_pairs(visit: Visit) -> None:
    _pairs(visit, export=True)


_HTML = Template(
    "screens/training_prompts.html", review_drafts=review_drafts, show_pairs=show_pairs, export_pairs=export_pairs
)
