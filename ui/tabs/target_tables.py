"""The part of the Targets tab that takes shares from a table, for all prompts or for each."""

from functools import lru_cache
from typing import Any

import gradio as gr

from evenhand.core.errors import BadInput
from evenhand.core.targets.table import AmbiguousColumn, TargetTable, bls_2022, read_table
from evenhand.target_specs import with_catalogue
from evenhand.ui.page import Page, When, inform
from evenhand.ui.site import Visit
from evenhand.ui.widgets import chooser, count, intro, offer, page_of

_PER_PAGE = 12
_SHARED = ""


def build(page: Page) -> None:
    with gr.Accordion("Shares from a table, such as labour statistics", open=False) as section:
        intro("Without a file, these are the 2022 figures per occupation from the US Bureau of Labor Statistics.")
        with gr.Row(elem_classes="eh-form"):
            file = gr.File(label="Your table: CSV, TSV or XLSX", height=110, elem_id="target-table")
            column = chooser("Column", visible=False)
            row = gr.Dropdown(label="Row", allow_custom_value=True, interactive=True, scale=2)
            page.change([gr.Button("Use for all prompts").click], _use_row, [file, column, row])
        opened = page.on([section.expand, file.change, column.input], _open, [file, column], [column, row])
        intro("**A row for each prompt.** Suggestions go by words alone, so check them before you confirm.")
        number = count("Page", 1, scale=0, render=False)

        @page.render(When.OPENED, [file, column, number], also=[page.after(opened), number.input])
        def _(visit: Visit, path: str | None, chosen: str | None, at: int) -> None:
            try:
                _rows_for_prompts(page, visit, _table(path, chosen), page_of(visit.prompts, at, _PER_PAGE))
            except BadInput as error:
                gr.Textbox(str(error), show_label=False, container=False, interactive=False)

        number.render()


@lru_cache(maxsize=8)
def _table(path: str | None, column: str | None) -> TargetTable:
    """An upload's path holds a hash of its content, so the path is a safe key."""
    return read_table(path, column or None) if path else bls_2022()


def _open(visit: Visit, path: str | None, column: str | None) -> tuple[Any, ...]:
    try:
        return gr.Dropdown(value=None, visible=False), gr.Dropdown(_table(path, None).rows, value=None)
    except AmbiguousColumn as error:
        if column in error.columns:
            return gr.skip(), gr.Dropdown(_table(path, column).rows, value=None)
        inform(str(error), "Choose a column")
        return gr.Dropdown(error.columns, value=None, visible=True), offer([], None)


def _use_row(visit: Visit, path: str | None, column: str | None, row: str | None) -> None:
    table = _table(path, column)
    if not row:
        raise BadInput("Choose a row of the table.")
    visit.save_target(with_catalogue(table.target(row), visit.workspace.catalogue()))


def _rows_for_prompts(page: Page, visit: Visit, table: TargetTable, prompts: list[str]) -> None:
    own, boxes = visit.aim.prompt_targets, []
    with gr.Row():
        for prompt in prompts:
            fitting = [own[prompt].source] if prompt in own else table.suggest(prompt)
            choices = [("The target for all prompts", _SHARED), *dict.fromkeys([*fitting, *table.rows])]
            state = "Confirmed" if prompt in own else "Suggested" if fitting else "No row fits"
            boxes.append(
                gr.Dropdown(
                    choices,
                    value=[*fitting, _SHARED][0],
                    label=prompt[:90],
                    info=state,
                    min_width=380,
                    interactive=True,
                )
            )

    def confirm(visit: Visit, *rows: str | None) -> None:
        targets = dict(visit.setup.aim.prompt_targets)
        for prompt, row in zip(prompts, rows, strict=True):
            if not row:
                targets.pop(prompt, None)
            elif row in table.rows:
                targets[prompt] = with_catalogue(table.target(row), visit.workspace.catalogue())
        visit.save(aim=visit.setup.aim.model_copy(update={"prompt_targets": targets}))
        inform(f"{len(visit.aim.prompt_targets)} prompt(s) now have a target of their own.")

    page.change([gr.Button("Confirm these rows", variant="primary").click], confirm, boxes, key=("rows", *prompts))
