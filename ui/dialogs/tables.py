"""Take targets from a table of statistics: one row for all prompts, or a row for each."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from evenhand.api import Attribute, BadInput, Prompt, Target, files
from evenhand.api.uploaded_table import forget_table, keep_table
from evenhand.core.text import counted
from evenhand.render.wording import Table, spaced, target_summary
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import field, still_pending
from evenhand.ui.markup import Template
from evenhand.ui.navigation import PageOf, page_of
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import inform

if TYPE_CHECKING:
    from evenhand.api.files import TargetTable

_ROWS_OFFERED, _PROMPTS_A_PAGE = 12, 24


@lru_cache(maxsize=8)
def _read(
    path: str, column: str | None, headings: tuple[tuple[str, str], ...], own: tuple[Attribute, ...]
) -> "TargetTable":
    """An upload's path holds a hash of its content, so the path is a safe key."""
    return files.read_table(path, column, dict(headings), own)


def _read_table(visit: Visit, path: str, column: str | None, headings: Mapping[str, str] | None) -> "TargetTable":
    return _read(path, column, tuple((headings or {}).items()), tuple(visit.study.setup.attributes.values()))


def uploaded_name(visit: Visit) -> str | None:
    """The name of the user's own table, if one is in use."""
    return Path(path).name if (path := visit.choices.table) else None


def use_upload(visit: Visit, path: str, column: str | None = None, headings: Mapping[str, str] | None = None) -> None:
    """Take rows from this file from now on. Targets that were taken from another table stay as they are."""
    if path.lower().endswith(".json"):
        visit.opened = True
        return visit.study.setup.set_target(path)
    try:
        _read_table(visit, path, column, headings)
    except BadInput as error:
        if not hasattr(error, "headings"):
            raise
        return _show_table(visit, path, str(error), column, headings or {}, getattr(error, "columns", []), {})
    visit.choices.table, visit.choices.table_column = keep_table(visit.study, path), column
    visit.choices.table_headings = dict(headings or {})
    visit.form, visit.changed = {}, True
    find_row().run(visit)


def _show_table(
    visit: Visit,
    path: str,
    text: str,
    column: str | None,
    headings: Mapping[str, str],
    rivals: Sequence[str],
    as_read: Mapping[str, str],
) -> None:
    """Show a table's first rows, with a choice among `rivals` if there are any, or else of what each heading means."""
    visit.pending.table, preview = path, files.preview_table(path)
    groups = [
        (f"{spaced(name).capitalize()}: {group}", f"{name}:{group}")
        for name, attribute in visit.study.setup.attributes.items()
        for group in attribute.names
    ]
    roles = [("Everyone (the total)", "total"), ("The name of each row", "name"), ("Nothing: skip it", "skip")]
    asked = [] if rivals else list(dict.fromkeys([*headings, *preview.headings]))
    fields = [field("column", "Column", "", choices=rivals)] if rivals else []
    for i, heading in enumerate(asked):
        read = (
            f"Read as {spaced(as_read[heading]).replace(':', ': ')}" if heading in as_read else "Leave it to Evenhand"
        )
        fields.append(field(str(i), heading, headings.get(heading, ""), choices=[(read, ""), *roles, *groups]))
    shown = Table("", preview.rows[0], preview.rows[1:]) if preview.rows else None
    call = choose_columns(asked, column, {} if asked else dict(headings))
    visit.dialog = _HTML.table_columns(Path(path).name, text, shown, call, fields)


@Action
def check_columns(visit: Visit) -> None:
    table, choices = _table(visit), visit.choices
    text = "Correct any heading that was misread."
    _show_table(
        visit, choices.table or "", text, choices.table_column, choices.table_headings or {}, [], table.meanings
    )


@Action
def choose_columns(visit: Visit, asked: list[str], column: str | None, settled: dict[str, str]) -> None:
    given = {heading: answer for i, heading in enumerate(asked) if (answer := visit.form.get(str(i)))}
    use_upload(visit, still_pending(visit.pending.table), visit.form.get("column", column), settled | given)


def _table(visit: Visit) -> "TargetTable":
    if not (path := visit.choices.table):
        return files.read_table()
    if not Path(path).exists():
        raise BadInput(f"The study no longer has its copy of {Path(path).name}. Upload it again under Targets.")
    return _read_table(visit, path, visit.choices.table_column, visit.choices.table_headings)


def uploaded_table(visit: Visit) -> "TargetTable | None":
    """The user's own table, or None if there is none or its copy is lost."""
    return _table(visit) if (path := visit.choices.table) and Path(path).exists() else None


def described(target: Target) -> str:
    """A target's figures, and the row and table that they came from."""
    origin = ", ".join(filter(None, [target.source, target.table]))
    if target.inherited:
        origin += f"; {' and '.join(map(spaced, target.inherited))} as for the whole study"
    return "; ".join(target_summary(target)) + (f" ({origin})" if origin else "")


def _figures(visit: Visit, table: "TargetTable", row: str, widen: bool = False) -> str | BadInput:
    """A row's shares in words, or why it has none for the study."""
    try:
        return "; ".join(target_summary(visit.study.setup.target_from_row(table, row, widen)))
    except BadInput as refusal:
        return refusal


@Action
def find_row(visit: Visit, prompt: str | None = None) -> None:
    table, words = _table(visit), visit.form.get("words", prompt or "")
    found = (table.search(words) or ([] if visit.form else table.rows)) if words else table.rows
    figures = {row: _figures(visit, table, row, widen=not prompt) for row in found[: 3 * _ROWS_OFFERED]}
    rows = [(row, text, table.is_sum(row)) for row, text in figures.items() if isinstance(text, str)]
    why_none = str(next(iter(figures.values()), "No row fits those words."))
    now = visit.study.setup.prompt(prompt).target if prompt else None
    visit.dialog = _HTML.find_a_row(
        prompt,
        table.name,
        words,
        rows[:_ROWS_OFFERED],
        now and described(now),
        why_none,
        len(found),
        bool(uploaded_name(visit)),
    )


@Action
def use_row(visit: Visit, prompt: str | None, row: str | None) -> None:
    visit.require_seen_setup()
    setup = visit.study.setup
    target = setup.target_from_row(_table(visit), row, widen=not prompt) if row else None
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
        row, figures = next((pair for pair in fitting if isinstance(pair[1], str)), (None, ""))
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
    visit.choices.table = visit.choices.table_column = visit.choices.table_headings = None
    forget_table(visit.study)


_HTML = Template(
    "dialogs/tables.html", use_row=use_row, find_row=find_row, confirm_rows=confirm_rows, check_columns=check_columns
)
