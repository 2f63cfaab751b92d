"""Take targets from a table of statistics: one row for all prompts, or a row for each."""

from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.api import BadInput, Prompt, Target, files
from evenhand.core.text import counted
from evenhand.render.wording import spaced, target_summary
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import ask, field, still_pending
from evenhand.ui.markup import Template
from evenhand.ui.navigation import PageOf, page_of
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import inform

if TYPE_CHECKING:
    from evenhand.api.files import TargetTable

_ROWS_OFFERED, _PROMPTS_A_PAGE = 12, 24
# An upload's path holds a hash of its content, so the path is a safe key.
_read_table = lru_cache(maxsize=8)(files.read_table)


def uploaded_name(visit: Visit) -> str | None:
    """The name of the user's own table, if one is in use."""
    return Path(path).name if (path := visit.choices.table) else None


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
        visit.pending.table = path
        return ask(
            visit,
            "Choose a column",
            choose_column(),
            [field("column", "Column", "", choices=columns)],
            "Use it",
            str(error),
        )
    visit.choices.table = path
    visit.choices.table_column = column


@Action
def choose_column(visit: Visit) -> None:
    use_upload(visit, still_pending(visit.pending.table), visit.form["column"])


def _table(visit: Visit) -> "TargetTable":
    if (path := visit.choices.table) and not Path(path).exists():
        raise BadInput(f"The upload of {Path(path).name} has expired. Upload it again under Targets.")
    return _read_table(path, visit.choices.table_column)


def uploaded_table(visit: Visit) -> "TargetTable | None":
    """The user's own table, or None if there is none or its upload has expired."""
    return _table(visit) if (path := visit.choices.table) and Path(path).exists() else None


def described(target: Target) -> str:
    """A target's figures, and the row and table that they came from."""
    origin = ", ".join(filter(None, [target.source, target.table]))
    if target.inherited:
        origin += f"; {' and '.join(map(spaced, target.inherited))} as for the whole study"
    return "; ".join(target_summary(target)) + (f" ({origin})" if origin else "")


def _figures(visit: Visit, table: "TargetTable", row: str) -> str | None:
    """None for a row that has none for the study's attributes."""
    try:
        return "; ".join(target_summary(visit.study.setup.target_from_row(table, row)))
    except BadInput:
        return None


@Action
def find_row(visit: Visit, prompt: str | None = None) -> None:
    table, words = _table(visit), visit.form.get("words", prompt or "")
    found = (table.search(words) or ([] if visit.form else table.rows)) if words else table.rows
    rows = [
        (row, figures, table.is_sum(row))
        for row in found[: 3 * _ROWS_OFFERED]
        if (figures := _figures(visit, table, row))
    ]
    now = visit.study.setup.prompt(prompt).target if prompt else None
    visit.dialog = _HTML.find_a_row(prompt, table.name, words, rows[:_ROWS_OFFERED], now and described(now))


@Action
def use_row(visit: Visit, prompt: str | None, row: str | None) -> None:
    visit.require_seen_setup()
    setup = visit.study.setup
    target = setup.target_from_row(_table(visit), row) if row else None
    if prompt:
        setup.prompt(prompt).set_target(target)
    elif target:
        setup.set_target(target)
        visit.choices.target_was_set = True
    visit.opened = True


def _page_of_prompts(visit: Visit, page: int) -> PageOf[Prompt]:
    return page_of(visit.study.setup.prompts, page, _PROMPTS_A_PAGE, suggest_rows)


@Action
def suggest_rows(visit: Visit, page: int = 1) -> None:
    visit.prompts  # noqa: B018  (refuses if there are none)
    table, shown, entries = _table(visit), _page_of_prompts(visit, page), []
    for prompt in shown.items:
        fitting = ((row, _figures(visit, table, row)) for row in table.suggest(prompt.text) if not table.is_sum(row))
        row, figures = next((pair for pair in fitting if pair[1]), (None, ""))
        entries.append(
            {"pair": [prompt.text, row], "figures": figures, "now": prompt.target and described(prompt.target)}
        )
    visit.dialog = _HTML.match_rows(table.name, entries, shown)


@Action
def confirm_rows(visit: Visit, rows: list[tuple[str, str | None]], page: int) -> None:
    visit.require_seen_setup()
    setup, table = visit.study.setup, _table(visit)
    ticked = {
        prompt: setup.target_from_row(table, row)
        for i, (prompt, row) in enumerate(rows)
        if row and str(i) in visit.form
    }
    setup.add_prompts([], ticked)
    if page < _page_of_prompts(visit, page).last:
        visit.changed = True
        return suggest_rows(page + 1).run(visit)
    inform(f"There is now a separate target for {counted(len(setup.targets.prompt_targets), 'prompt')}.")


@Action
def use_built_in_table(visit: Visit) -> None:
    visit.choices.table = visit.choices.table_column = None


_HTML = Template("dialogs/tables.html", use_row=use_row, find_row=find_row, confirm_rows=confirm_rows)
