"""Targets from a table of statistics, such as the labour force by occupation."""

import re
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

from evenhand.assets import ASSETS
from evenhand.core.errors import BadInput
from evenhand.core.formats.sheets import Row, Sheet, read_sheets, too_wide
from evenhand.core.formats.target_tables.cells import is_figure, whole_number
from evenhand.core.formats.target_tables.columns import AmbiguousColumn, GroupColumn, choose_columns, size_column
from evenhand.core.formats.target_tables.headings import AGE_BANDS_NOTE, is_unlisted_race
from evenhand.core.formats.target_tables.layout import Layout, age_bands_in_columns, groups_in_columns, groups_in_rows
from evenhand.core.formats.target_tables.long_layout import one_share_a_line
from evenhand.core.formats.target_tables.row_matching import NoSuchRow, distinct_names, find_row
from evenhand.core.formats.target_tables.row_suggestions import Suggester
from evenhand.core.formats.target_tables.shares import figures_by_attribute, row_target
from evenhand.core.targets.target import Target

__all__ = ["AmbiguousColumn", "TargetTable", "bls_2022", "read_table"]

_BLS_CREDIT = "Source: US Bureau of Labor Statistics, Current Population Survey, table 11, 2022."
_BLS_NAME = "US Bureau of Labor Statistics, 2022"
_NAMED_IN_NOTE = 6


class TargetTable:
    """Rows that each give a target. `rows` also has those for which the table publishes no shares."""

    def __init__(self, path: Path, layout: Layout, used: Sequence[GroupColumn], notes: Sequence[str]) -> None:
        self._path, self._layout = path, layout
        self._size = size_column(layout, used)
        self._figures = figures_by_attribute(used, self._size)
        self._notes = (*_ignored(layout, used, self._size.name if self._size else ""), *notes)
        self._indices: dict[str, int] = {}
        for index, name in enumerate(distinct_names(layout, path.stem)):
            self._indices.setdefault(name, index)
        self.rows = list(self._indices)
        self.name = path.name

    def target(self, row: str) -> Target:
        unnamed = not self._layout.names and len(self.rows) == 1
        name, exact = (self.rows[0], True) if unnamed else self._find(row)
        index = self._indices[name]
        try:
            target = row_target(self._figures, index, name)
        except BadInput as error:
            raise BadInput(f"{self._path.name}, {self._layout.places[index]}: {error}") from error
        matched = [] if exact else [f"'{row}' was taken to mean the row '{name}'."]
        return target.model_copy(update={"notes": (*matched, *target.notes, *self._notes), "table": self.name})

    def _find(self, row: str) -> tuple[str, bool]:
        """A job's everyday name, such as CEO, finds the one row that it can mean."""
        try:
            return find_row(self.rows, row)
        except NoSuchRow:
            if not (fitting := [name for name in self.suggest(row) if not self.is_sum(name)]):
                raise
        if len(fitting) > 1 or len(row.split()) > 1:
            raise BadInput(f"No row is named '{row}'. Choose one of: {'; '.join(fitting)}.")
        return fitting[0], False

    def is_sum(self, row: str) -> bool:
        """Whether a row adds up others, as "Total" and "Legal occupations" do in the labour statistics."""
        return bool(re.search(r"^total\b|\boccupations$", row, re.IGNORECASE))

    def search(self, words: str) -> list[str]:
        """The rows that fit some words or contain them, the best first and sums last."""
        containing = [row for row in self.rows if words.strip().casefold() in row.casefold()]
        return sorted(dict.fromkeys([*self.suggest(words), *containing]), key=self.is_sum)

    def suggest(self, prompt: str, count: int = 5) -> list[str]:
        """Rows with published shares that fit the prompt, best first."""
        return self._suggester.suggest(prompt, count)

    @cached_property
    def _suggester(self) -> Suggester:
        return Suggester(
            {
                name: (whole_number(self._size.cells[index]) if self._size else 0) or 0
                for name, index in self._indices.items()
                if any(attribute.is_published(index) for attribute in self._figures)
            }
        )


def read_table(path: str | Path, column: str | None = None) -> TargetTable:
    """Raises AmbiguousColumn if several columns give one group's share and `column` does not pick one."""
    return _read(Path(path), column, notes=[])


@cache
def bls_2022() -> TargetTable:
    table = _read(ASSETS / "targets" / "bls_2022.csv", None, notes=[_BLS_CREDIT])
    table.name = _BLS_NAME
    return table


def _read(path: Path, column: str | None, notes: list[str]) -> TargetTable:
    sheets = read_sheets(path)
    readings = [(sheet, *reading) for sheet in sheets for reading in _readings(path, sheet.rows)]
    if not readings:
        raise _no_shares(path, sheets)
    # Split at commas, 'Women;46,8' also looks like a share, so a rarer separator that works is the right one.
    sheet, layout, turned = max(readings, key=lambda reading: (reading[0].separator != ",", reading[1].evidence))
    if sheet.fault:
        raise sheet.fault
    for row in layout.rows:
        if sheet.separator and any(map(is_figure, row.cells)) and any(row.cells[layout.width :]):
            raise too_wide(path, row.line, layout.width, sheet.separator)
    used = choose_columns(layout, column, plain_only=turned)
    if not used:
        raise BadInput(f"{path.name} has the share of only one group. Add columns for the other groups.")
    if len({sheet.name for sheet, _, _ in readings}) > 1:
        notes = [*notes, f"Several sheets have shares. These are from the sheet '{sheet.name}'."]
    return TargetTable(path, layout, used, [AGE_BANDS_NOTE, *notes] if layout.banded else notes)


def _readings(path: Path, rows: list[Row]) -> Iterator[tuple[Layout, bool]]:
    """Each layout that the sheet could have, and whether its groups are in rows."""
    wide = groups_in_columns(rows)
    try:
        long = None if wide and wide.evidence[0] else one_share_a_line(rows)
    except BadInput as error:
        raise BadInput(f"{path.name}, {error}") from error
    if long and any(long.evidence):
        yield long, False
        return
    turned = groups_in_rows(rows)
    found = [(layout, layout is turned) for layout in (wide, turned) if layout and any(layout.evidence)]
    yield from found
    if not any(layout.evidence[0] for layout, _ in found) and (bands := age_bands_in_columns(rows)):
        yield bands, False


def _no_shares(path: Path, sheets: list[Sheet]) -> BadInput:
    furthest = max(sheets, key=lambda sheet: sum(len(row.cells) for row in sheet.rows), default=Sheet())
    if furthest.fault:
        return furthest.fault
    if not furthest.rows:
        return BadInput(f"{path.name} is empty.")
    return BadInput(
        f"Found no shares in {path.name}. It needs figures under or beside the names of groups (such as Women, White, "
        "Black, Asian, Hispanic, or light, medium, dark), or the columns attribute, group and share."
    )


def _ignored(layout: Layout, used: Sequence[GroupColumn], size: str) -> Iterator[str]:
    taken = {size, *(chosen.column.name for chosen in used)}
    # Columns that lost to a rival come first, since the list is cut short.
    spare = sorted((c for c in layout.columns if c.name not in taken), key=lambda column: column.meaning is None)
    names = list(dict.fromkeys(column.name for column in spare))
    if races := [name for name in names if is_unlisted_race(name)]:
        yield f"Ignored, because ethnicity has no such group: {'; '.join(races)}."
    if others := [name for name in names if name not in races]:
        more = f"; and {len(others) - _NAMED_IN_NOTE} more" if len(others) > _NAMED_IN_NOTE else ""
        yield f"Ignored: {'; '.join(others[:_NAMED_IN_NOTE])}{more}."
