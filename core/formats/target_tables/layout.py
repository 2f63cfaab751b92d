"""Find the header and the figures of a table whose groups run along its top, or down its side."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest

from evenhand.core.formats.sheets import Row
from evenhand.core.formats.tables import TITLE_ROWS
from evenhand.core.formats.target_tables.cells import clean_name, is_figure, is_text, is_withheld, is_year, number
from evenhand.core.formats.target_tables.headings import NAME, Headings, Meaning
from evenhand.core.formats.target_tables.words import has
from evenhand.core.targets.attributes import OTHER

_NOTES = re.compile(r"(?:value|fact) note\b", re.IGNORECASE)
_FOOTNOTE = re.compile(r"(?:source|note)s?:", re.IGNORECASE)  # in a CSV file, its commas split it into cells
_MOST_ROWS_TO_TRANSPOSE = 1_000


@dataclass(frozen=True, eq=False)
class Column:
    """`heading` is the header over it in full. `name` is as much of that as tells it from the other columns."""

    name: str
    heading: str
    meaning: Meaning | None
    cells: Sequence[str]


@dataclass(frozen=True)
class Layout:
    """Any table, turned so that groups are columns. `names` is empty if the table does not name its rows.

    `years` and `credit` say when each row's figures held and who published them, and `about` what a long table counts.
    """

    columns: list[Column]
    names: list[str]
    places: list[str]
    sections: list[str]
    rows: Sequence[Row] = ()
    width: int = 0
    turned: bool = False
    years: Sequence[str] = ()
    credit: str = ""
    about: str = ""

    @property
    def evidence(self) -> tuple[int, int]:
        """How surely this is the way to read the file: 'White Plains' over a column is no match for 'White'."""
        meanings = [column.meaning for column in self.columns if column.meaning]
        return sum(meaning.plain for meaning in meanings), len(meanings)


def groups_in_rows(rows: list[Row], headings: Headings) -> Layout | None:
    # Titles and footers would turn into columns, so only rows of several cells are kept.
    kept = [row for row in rows[:_MOST_ROWS_TO_TRANSPOSE] if sum(map(bool, row.cells)) > 1 or not row.cells[0]]
    groups = {cell for row in kept for cell in row.cells if is_text(cell) and headings.meaning(cell)}
    grouped = [row for row in kept if any(map(is_figure, row.cells)) and not groups.isdisjoint(row.cells)]
    if not grouped:
        return None
    layout = groups_in_columns(_turned(kept, grouped, groups), headings, "column")
    header = [row for row in kept if row.line < grouped[0].line]
    width = max((len(row.cells) for row in header), default=0)
    return layout and replace(layout, rows=grouped if header else (), width=width, turned=True)


def _turned(rows: list[Row], grouped: list[Row], groups: set[str]) -> list[Row]:
    """Columns as rows, without those of footnotes, and with the groups' names above the figures."""
    columns = enumerate(zip_longest(*(row.cells for row in rows), fillvalue=""), start=1)
    turned = [Row(line, list(cells)) for line, cells in columns if not any(map(_NOTES.match, cells))]
    labels = Counter(line for row in grouped for line, cell in enumerate(row.cells, start=1) if cell in groups)
    return sorted(turned, key=lambda row: row.line != labels.most_common(1)[0][0])


def name_column(columns: Sequence[Column], headings: Headings) -> Column | None:
    """The column that names the rows: the user's choice, or text if there is any, and else years."""
    if chosen := next((column for column in columns if headings.answer(column.name) == NAME), None):
        return chosen
    columns = [column for column in columns if not headings.answer(column.name)]
    texts = [column for column in columns if 2 * sum(map(is_text, set(column.cells))) > len(set(column.cells))]

    def fitness(column: Column) -> tuple[bool, int]:
        return has("name", column.name) and not has("code", column.name), len(set(column.cells))

    years = (column for column in columns if all(map(is_year, column.cells)))
    return max(texts, key=fitness) if texts else next(years, None)


def groups_in_columns(rows: list[Row], headings: Headings, place: str = "line") -> Layout | None:
    found = _group_row(rows, headings)
    if found is None:
        return None
    middle, places = found
    top = middle
    while top and _is_upper_header(rows[top - 1], rows[top]):
        top -= 1
    start = next((index for index in range(middle + 1, len(rows)) if _starts_data(rows[index], places)), len(rows))
    header = [row for index, row in enumerate(rows[top:start], top) if index <= middle or any(row.cells[1:])]
    body, sections = _body(rows[rows.index(header[-1]) + 1 :], header, places)
    if not body:
        return None
    columns = _columns(header, body, headings)
    naming = name_column([column for column in columns if not column.meaning], headings)
    dated = (c.cells for c in columns if (has("time", c.name) or c is naming) and all(map(is_year, c.cells)))
    return Layout(
        columns=[column for column in columns if column is not naming],
        names=[clean_name(cell) for cell in naming.cells] if naming else [],
        places=[f"{place} {row.line}" for row in body],
        sections=sections,
        rows=body,
        width=max(len(row.cells) for row in header),
        years=next(dated, ()),
    )


def _group_row(rows: list[Row], headings: Headings) -> tuple[int, list[int]] | None:
    """The row that names the most groups above figures, and where in it they are."""
    best, found = (0, 0), None
    for index, row in enumerate(rows[:TITLE_ROWS]):
        below = rows[index + 1 : index + TITLE_ROWS]
        meanings = {
            place: meaning
            for place, cell in enumerate(row.cells)
            if not is_figure(cell)
            and (meaning := headings.meaning(cell))
            and any(is_figure(other.cell(place)) for other in below)
        }
        score = sum(meaning.plain for meaning in meanings.values()), len(meanings)
        if score > best:
            best, found = score, (index, list(meanings))
    return found


def _is_upper_header(row: Row, below: Row) -> bool:
    touches = below.line <= row.line + 1 + sum(cell.count("\n") for cell in row.cells)
    return touches and any(row.cells[1:]) and not any(is_figure(cell) and not is_year(cell) for cell in row.cells)


def _starts_data(row: Row, places: list[int]) -> bool:
    cells = [cell for place in places if (cell := row.cell(place))]
    if all(is_year(clean_name(cell)) for cell in cells):
        return not cells and any(number(cell) and not is_year(cell) for cell in row.cells)
    # A first row with a mistyped figure is still data, and must be reported and not vanish into the header.
    damaged = any(is_withheld(cell) or (re.search(r"[\d#]", cell) and "year" not in cell.casefold()) for cell in cells)
    return any(number(cell) is not None for cell in cells) or (damaged and bool(row.cells[0]))


def _body(rows: list[Row], header: list[Row], places: list[int]) -> tuple[list[Row], list[str]]:
    """The rows with figures, and the subheading that each stands under."""
    body, sections, section = [], [], ""
    repeats = [row.cells for row in header]
    for row in rows:
        filled = [cell for cell in row.cells if cell]
        if len(filled) == 1 and not is_figure(filled[0]):
            section = clean_name(filled[0])
        elif row.cells not in repeats and not _FOOTNOTE.match(filled[0]) and any(map(row.cell, places)):
            body.append(row)
            sections.append(section)
    return body, sections


def _columns(header: list[Row], body: list[Row], headings: Headings) -> list[Column]:
    stacks = _stacks(header, max(len(row.cells) for row in header + body), headings)
    repeated = Counter(stack[-1] for stack in stacks if stack)
    columns = []
    for place, stack in enumerate(stacks):
        cells = [row.cell(place) for row in body]
        heading = " ".join(stack)
        meaning = headings.meaning(*stack) if stack else None
        says_all = bool(stack) and repeated[stack[-1]] == 1 and (not meaning or headings.meaning(stack[-1]))
        name = stack[-1] if says_all else heading
        if not stack or stacks.count(stack) > 1:
            name = f"{heading} (column {place + 1})".strip()
        if answer := headings.answer(name):
            meaning = answer if isinstance(answer, Meaning) else None
        # A group whose figures are missing or damaged stays, so that the others do not take its share.
        is_a_group = meaning is not None and meaning.plain and meaning.group != OTHER and len(stacks) > 2
        if any(cells) or (is_a_group and stacks.count(stack) == 1):
            figures = is_a_group or any(is_figure(cell) for cell in cells) or all(map(is_withheld, cells))
            columns.append(Column(name, heading, meaning if figures else None, cells))
    return columns


def _stacks(header: list[Row], width: int, headings: Headings) -> list[tuple[str, ...]]:
    """Each column's headings, top first. A heading spans the empty cells to its right, as merged cells do."""
    stacks: list[tuple[str, ...]] = []
    spans = [""] * len(header)
    for place in range(width):
        own = [clean_name(row.cell(place)) for row in header]
        first = next((level for level, cell in enumerate(own) if cell), None)
        spans = own if first is None else spans[:first] + own[first:]
        stacks.append(tuple(filter(None, spans)))
        if not place and not any(map(headings.meaning, own)):
            spans = [""] * len(header)
    return stacks
