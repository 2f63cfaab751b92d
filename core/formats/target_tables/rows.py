"""A sheet as rows of cells, which is how layouts are searched for."""

from typing import NamedTuple

from evenhand.core.formats.sheets import Sheet


class Row(NamedTuple):
    line: int
    cells: list[str]


def rows_of(sheet: Sheet) -> list[Row]:
    """Each row without the empty cells at its end."""
    rows = []
    for line, *cells in sheet.cells.itertuples():
        last = max(place for place, cell in enumerate(cells) if cell)
        rows.append(Row(line, cells[: last + 1]))
    return rows


def cell_at(row: Row, place: int) -> str:
    return row.cells[place] if place < len(row.cells) else ""
