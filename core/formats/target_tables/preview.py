"""A table as its user is shown it, to say what its headings stand for."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from evenhand.core.formats.sheets import Row, read_sheets
from evenhand.core.formats.target_tables.cells import clean_name, is_figure, is_text, is_year
from evenhand.core.formats.target_tables.words import only_names_attribute

_ROWS, _COLUMNS, _LONGEST_CELL = 8, 30, 60
_ROWS_SCANNED, _MOST_HEADINGS, _FEW = 5000, 60, 8


@dataclass(frozen=True)
class TablePreview:
    """The first `rows` of a table, and the `headings` that could name a group, its total or its rows."""

    rows: list[list[str]]
    headings: list[str]


def preview(path: Path) -> TablePreview:
    sheet = max(read_sheets(path), key=lambda sheet: sum(len(row.cells) - 1 for row in sheet.rows[:_ROWS_SCANNED]))
    rows = [row for row in sheet.rows[:_ROWS_SCANNED] if sum(map(bool, row.cells)) > 1]
    first = next((i for i, row in enumerate(rows) if any(is_figure(c) and not is_year(c) for c in row.cells)), 1)
    header, body = rows[: max(first, 1)], rows[first:]
    names = [cell for row in header for cell in row.cells if is_text(cell)]
    for place in range(max((len(row.cells) for row in rows), default=0)):
        names += _groups_down(place, header[-1], body)
    shown = [[_shortened(cell) for cell in row.cells[:_COLUMNS]] for row in rows[max(first - 3, 0) :][:_ROWS]]
    return TablePreview(shown, list(dict.fromkeys(map(clean_name, names)))[:_MOST_HEADINGS])


def _groups_down(place: int, header: Row, body: Sequence[Row]) -> list[str]:
    """A column's values, if they are so few that they may be groups."""
    values = list(dict.fromkeys(row.cell(place) for row in body if row.cell(place)))
    could_be = all(map(is_text, values)) or only_names_attribute(header.cell(place))
    return values if could_be and 1 < len(values) <= _FEW else []


def _shortened(cell: str) -> str:
    return cell if len(cell) <= _LONGEST_CELL else f"{cell[:_LONGEST_CELL]}…"
