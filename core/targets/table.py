"""Targets from a table of statistics, such as the labour force by occupation."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path

from evenhand.assets import ASSETS
from evenhand.core.errors import BadInput
from evenhand.core.tables import Grid, check_width, read_grids
from evenhand.core.targets.row_matching import distinct_names, find_row
from evenhand.core.targets.row_suggestions import Suggester
from evenhand.core.targets.table_cells import is_figure, whole_number
from evenhand.core.targets.table_columns import AmbiguousColumn, GroupColumn, choose_columns, size_column
from evenhand.core.targets.table_headings import AGE_BANDS_NOTE, is_unlisted_race
from evenhand.core.targets.table_layout import Layout, age_bands_in_columns, groups_in_columns, groups_in_rows
from evenhand.core.targets.table_long import one_share_a_line
from evenhand.core.targets.table_shares import figures_by_attribute, row_target
from evenhand.core.targets.target import Target

__all__ = ["AmbiguousColumn", "TargetTable", "bls_2022", "read_table"]

_BLS_CREDIT = "Source: US Bureau of Labor Statistics, Current Population Survey, table 11, 2022."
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

    def target(self, row: str) -> Target:
        unnamed = not self._layout.names and len(self.rows) == 1
        name, exact = (self.rows[0], True) if unnamed else find_row(self.rows, row)
        index = self._indices[name]
        try:
            target = row_target(self._figures, index, name)
        except BadInput as error:
            raise BadInput(f"{self._path.name}, {self._layout.places[index]}: {error}") from error
        matched = [] if exact else [f"'{row}' was taken to mean the row '{name}'."]
        return target.model_copy(update={"notes": (*matched, *target.notes, *self._notes)})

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
    return _read(ASSETS / "targets" / "bls_2022.csv", None, notes=[_BLS_CREDIT])


def _read(path: Path, column: str | None, notes: list[str]) -> TargetTable:
    grids = list(read_grids(path))
    readings = [(grid, *reading) for grid in grids for reading in _readings(path, grid)]
    if not readings:
        raise _no_shares(path, grids)
    # Split at commas, 'Women;46,8' also looks like a share, so a rarer separator that works is the right one.
    grid, layout, turned = max(readings, key=lambda reading: (reading[0].separator != ",", reading[1].evidence))
    if grid.fault:
        raise grid.fault
    for row in layout.rows:
        if any(map(is_figure, row.cells)):
            check_width(path, grid, row, layout.width)
    used = choose_columns(layout, column, plain_only=turned)
    if not used:
        raise BadInput(f"{path.name} has the share of only one group. Add columns for the other groups.")
    if len({grid.sheet for grid, _, _ in readings}) > 1:
        notes = [*notes, f"Several sheets have shares. These are from the sheet '{grid.sheet}'."]
    return TargetTable(path, layout, used, [AGE_BANDS_NOTE] * layout.banded + notes)


def _readings(path: Path, grid: Grid) -> Iterator[tuple[Layout, bool]]:
    """Each layout that the grid could have, and whether its groups are in rows."""
    wide = groups_in_columns(grid.rows)
    try:
        long = None if wide and wide.evidence[0] else one_share_a_line(grid.rows)
    except BadInput as error:
        raise BadInput(f"{path.name}, {error}") from error
    if long and any(long.evidence):
        yield long, False
        return
    turned = groups_in_rows(grid.rows)
    found = [(layout, layout is turned) for layout in (wide, turned) if layout and any(layout.evidence)]
    yield from found
    if not any(layout.evidence[0] for layout, _ in found) and (bands := age_bands_in_columns(grid.rows)):
        yield bands, False


def _no_shares(path: Path, grids: list[Grid]) -> BadInput:
    furthest = max(grids, key=lambda grid: sum(len(row.cells) for row in grid.rows), default=Grid())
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
