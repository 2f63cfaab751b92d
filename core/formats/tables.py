"""Plain tables: a header that names the columns, perhaps under a title, and then a record in each row."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from evenhand.core.errors import BadInput
from evenhand.core.formats.sheets import Row, Sheet, read_sheets, too_wide
from evenhand.core.formats.text import header_key

TITLE_ROWS = 100
# What else a column may be called. Where a table has several of these, the earliest here is meant.
_OTHER_NAMES = {
    "prompt": ("prompts", "text", "caption", "captions"),
    "file_name": ("image_file", "image", "file", "image_path", "file_path", "path", "image_name", "img"),
}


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
    header = _find_header(Path(path), required)
    places = {name: _place(Path(path), header, name) for name in (*required, *optional)}
    return [
        (row.line, {name: "" if place is None else row.cell(place) for name, place in places.items()})
        for row in _body(Path(path), header)
    ]


def read_columns(
    path: Path, first: str, other_names: Sequence[str]
) -> tuple[list[str], list[tuple[int, dict[str, str]]]]:
    """Every heading, with that of the column `first` in front, and each row's line number and values by heading."""
    for name in other_names:
        with suppress(BadInput):
            header, first = _find_header(path, [name]), name
            break
    else:
        header = _find_header(path, [first])
    headings = list(dict.fromkeys(filter(None, [header.cells[_place(path, header, first) or 0], *header.cells])))
    places = {heading: _place(path, header, heading) or 0 for heading in headings}
    return headings, [(row.line, {name: row.cell(i) for name, i in places.items()}) for row in _body(path, header)]


def names_a_column(cells: Iterable[str], name: str) -> bool:
    return not set(map(header_key, cells)).isdisjoint(_spellings(name))


def _spellings(name: str) -> list[str]:
    return [header_key(spelling) for spelling in (name, *_OTHER_NAMES.get(name, ()))]


def _place(path: Path, header: Header, name: str) -> int | None:
    keys = [header_key(cell) if cell else None for cell in header.cells]
    if (key := next((key for key in _spellings(name) if key in keys), None)) is None:
        return None
    if (count := keys.count(key)) > 1:
        raise BadInput(f"{path.name}, line {header.line}: {count} columns are named '{name}'. Keep one of them.")
    return keys.index(key)


def _body(path: Path, header: Header) -> list[Row]:
    """The rows below the header, without its repeats, which files that were joined have."""
    if header.sheet.fault:
        raise header.sheet.fault
    body, width = header.sheet.rows[header.row + 1 :], len(header.cells)
    if header.sheet.separator and (wide := next((row for row in body if len(row.cells) > width), None)):
        raise too_wide(path, wide.line, width, header.sheet.separator)
    return [row for row in body if row.cells != header.cells]


def _find_header(path: Path, required: Sequence[str]) -> Header:
    sheets, rows = read_sheets(path), []
    for sheet in sheets:
        for row, (line, cells) in enumerate(sheet.rows[:TITLE_ROWS]):
            rows.append(Header(sheet, row, line, cells, [name for name in required if not names_a_column(cells, name)]))
    # A header of one cell ties, and the first reading wins: whole lines, which keep their commas.
    best = min(rows, key=lambda row: (len(row.missing), *_merit(row, required)), default=None)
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


def _merit(row: Header, required: Sequence[str]) -> tuple[int, ...]:
    """A sort key that puts the likeliest header first, and a title such as "Prompts" after any real header."""
    by_another_name = set(map(header_key, required)) - set(map(header_key, row.cells))
    is_a_title = by_another_name and sum(map(bool, row.cells)) == 1
    return bool(is_a_title), row.line, -sum(map(bool, row.cells))
