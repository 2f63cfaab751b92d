"""Plain tables: a header that names the columns, perhaps under a title, and then a record in each row."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from evenhand.core.errors import BadInput
from evenhand.core.readers.sheets import Sheet, read_sheets, too_wide
from evenhand.core.readers.text import header_key

TITLE_ROWS = 100


class Header(NamedTuple):
    """A row near the top of a sheet, and the wanted columns that it does not name."""

    sheet: Sheet
    row: int
    line: int
    cells: list[str]
    missing: list[str]


def read_records(
    path: str | Path, required: Sequence[str], optional: Sequence[str] = ()
) -> list[tuple[int, dict[str, str]]]:
    """Each row's line number and values. An optional column that the file lacks is empty in every row."""
    path = Path(path)
    header = _find_header(path, required)
    if header.sheet.fault:
        raise header.sheet.fault
    keys = [header_key(cell) for cell in header.cells]
    for name in (*required, *optional):
        if (count := keys.count(header_key(name))) > 1:
            raise BadInput(f"{path.name}, line {header.line}: {count} columns are named '{name}'. Keep one of them.")
    body = header.sheet.cells.iloc[header.row + 1 :]
    width = max(place for place, cell in enumerate(header.cells) if cell) + 1
    if header.sheet.separator and (surplus := body.iloc[:, width:].ne("").any(axis=1)).any():
        raise too_wide(path, int(surplus.idxmax()), width, header.sheet.separator)

    body = body[body.ne(header.cells).any(axis=1).to_numpy()]  # files that were joined repeat their header
    named = {keys.index(header_key(name)): name for name in (*required, *optional) if header_key(name) in keys}
    records = body[list(named)].rename(columns=named).reindex(columns=[*required, *optional], fill_value="")
    return list(zip(records.index.tolist(), records.to_dict("records"), strict=True))


def _find_header(path: Path, required: Sequence[str]) -> Header:
    sheets, rows = read_sheets(path), []
    for sheet in sheets:
        for row, (line, *cells) in enumerate(sheet.cells.head(TITLE_ROWS).itertuples()):
            keys = set(map(header_key, cells))
            rows.append(Header(sheet, row, line, cells, [name for name in required if header_key(name) not in keys]))
    # A header of one cell ties, and the first reading wins: whole lines, which keep their commas.
    best = min(rows, key=lambda row: (len(row.missing), row.line, -sum(map(bool, row.cells))), default=None)
    if best and not best.missing:
        if len(names := dict.fromkeys(row.sheet.name for row in rows if not row.missing)) > 1:
            raise BadInput(f"{path.name} has these columns on several sheets: {', '.join(names)}. Keep just one.")
        return best
    if sheets and all(sheet.fault for sheet in sheets):
        raise sheets[0].fault or BadInput()
    if not best:
        raise BadInput(f"{path.name} is empty.")
    raise BadInput(
        f"{path.name} has no column named {' or '.join(map(repr, best.missing))}. Line {best.line} has: "
        f"{', '.join(filter(None, best.cells))[:200]}. The header must name: {', '.join(required)}."
    )
