"""Take targets from a table of statistics: one row for all prompts, or a row for each."""

from functools import lru_cache
from pathlib import Path
from typing import Any

from evenhand.api import BadInput, Target, files
from evenhand.api.display import counted, fragment, target_summary
from evenhand.ui.dialogs.forms import Form, ask, field
from evenhand.ui.page import Page, changes
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import inform, page_of

_ROWS_OFFERED, _PROMPTS_A_PAGE = 12, 24
# An upload's path holds a hash of its content, so the path is a safe key.
_read_table = lru_cache(maxsize=8)(files.read_table)


def register(page: Page) -> None:
    page.action("use the built-in table", lambda visit: visit.choose({"table": None, "table column": None}))
    page.action("choose a column", _choose_column)
    page.action("find a row", _find_a_row)
    page.action("use a row", _use_a_row)
    page.action("match rows", _match_rows)
    page.action("confirm rows", _confirm_rows)


def uploaded_name(visit: Visit) -> str | None:
    """The name of the user's own table, if one is in use."""
    return Path(path).name if (path := visit.chosen("table")) else None


def use_upload(visit: Visit, path: str, column: str | None = None) -> None:
    """Take rows from this file from now on. Targets that were taken from another table stay as they are."""
    if path.lower().endswith(".json"):
        visit.opened = True
        return visit.study.setup.set_target(path)
    try:
        _read_table(path, column)
    except BadInput as error:
        if not (columns := getattr(error, "columns", None)):
            raise
        visit.choose({"table to choose a column of": path})
        return ask(
            visit,
            "Choose a column",
            "choose a column",
            [field("column", "Column", "", choices=columns)],
            "Use it",
            str(error),
        )
    visit.choose({"table": path, "table column": column})


def _choose_column(visit: Visit, form: Form) -> None:
    use_upload(visit, visit.chosen("table to choose a column of"), form["column"])


def _table(visit: Visit) -> Any:
    if (path := visit.chosen("table")) and not Path(path).exists():
        raise BadInput(f"The upload of {Path(path).name} has expired. Upload it again under Targets.")
    return _read_table(path, visit.chosen("table column"))


def described(target: Target) -> str:
    """A target's figures, and the row and table that they came from."""
    origin = ", ".join(filter(None, [target.source, target.table]))
    return "; ".join(target_summary(target)) + (f" ({origin})" if origin else "")


def _figures(visit: Visit, table: Any, row: str) -> str | None:
    """None for a row that has none for the study's attributes."""
    try:
        return "; ".join(target_summary(visit.study.setup.target_from_row(table, row)))
    except BadInput:
        return None


def _find_a_row(visit: Visit, prompt: str | None = None, form: Form | None = None) -> None:
    table, words = _table(visit), form["words"] if form else prompt or ""
    found = (table.search(words) or ([] if form else table.rows)) if words else table.rows
    rows = [
        (row, figures, table.is_sum(row))
        for row in found[: 3 * _ROWS_OFFERED]
        if (figures := _figures(visit, table, row))
    ]
    now = visit.study.setup.prompt(prompt).target if prompt else None
    visit.dialog = fragment(
        "dialogs.find_a_row", prompt, table.name, words, rows[:_ROWS_OFFERED], now and described(now)
    )


def _use_a_row(visit: Visit, prompt: str | None, row: str | None) -> None:
    visit.require_seen_setup()
    setup = visit.study.setup
    target = setup.target_from_row(_table(visit), row) if row else None
    if prompt:
        setup.prompt(prompt).set_target(target)
    elif target:
        setup.set_target(target)
        visit.choose({"target was set": True})
    visit.opened = True


def _match_rows(visit: Visit, page: int = 1) -> None:
    visit.prompts  # noqa: B018  (refuses if there are none)
    table, shown, entries = _table(visit), page_of(visit.study.setup.prompts, page, _PROMPTS_A_PAGE), []
    for prompt in shown.items:
        fitting = ((row, _figures(visit, table, row)) for row in table.suggest(prompt.text) if not table.is_sum(row))
        row, figures = next((pair for pair in fitting if pair[1]), (None, ""))
        entries.append(
            {"pair": [prompt.text, row], "figures": figures, "now": prompt.target and described(prompt.target)}
        )
    visit.dialog = fragment("dialogs.match_rows", table.name, entries, shown)


@changes
def _confirm_rows(visit: Visit, rows: list[list[str]], page: int, form: Form | None = None) -> None:
    visit.require_seen_setup()
    setup, table = visit.study.setup, _table(visit)
    ticked = {
        prompt: setup.target_from_row(table, row) for i, (prompt, row) in enumerate(rows) if str(i) in (form or {})
    }
    setup.add_prompts([], ticked)
    if page < page_of(setup.prompts, page, _PROMPTS_A_PAGE).last:
        return _match_rows(visit, page + 1)
    inform(f"There is now a separate target for {counted(len(setup.targets.prompt_targets), 'prompt')}.")
