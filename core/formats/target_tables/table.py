"""Targets from a table of statistics, such as the labour force by occupation."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, cached_property
from pathlib import Path

from cachetools import LRUCache

from evenhand.assets import ASSETS
from evenhand.core.errors import BadInput
from evenhand.core.formats.age_bands import AGES_NOTE
from evenhand.core.formats.sheets import Row, Sheet, read_sheets, too_wide
from evenhand.core.formats.target_tables import ethnic_groups
from evenhand.core.formats.target_tables.cells import is_figure, whole_number
from evenhand.core.formats.target_tables.columns import (
    AmbiguousColumn,
    GroupColumn,
    UnclearTable,
    choose_columns,
    size_column,
)
from evenhand.core.formats.target_tables.headings import DETAILED, ETHNICITY, Headings
from evenhand.core.formats.target_tables.layout import Layout, groups_in_columns, groups_in_rows
from evenhand.core.formats.target_tables.long_layout import one_figure_a_line
from evenhand.core.formats.target_tables.row_matching import NoSuchRow, distinct_names, find_row
from evenhand.core.formats.target_tables.row_suggestions import Suggester
from evenhand.core.formats.target_tables.shares import figures_by_attribute, row_target
from evenhand.core.targets.attributes import Attribute, attribute_key
from evenhand.core.targets.editing import restricted
from evenhand.core.targets.target import Target
from evenhand.core.text import itemised

__all__ = ["AmbiguousColumn", "TargetTable", "UnclearTable", "bls_2022", "read_table"]

_BLS_CREDIT = "US Bureau of Labor Statistics, Current Population Survey, table 11"
_BLS_NAME = "US Bureau of Labor Statistics, 2022"
_NAMED_IN_NOTE, _LONGEST_CREDIT, _VARIANTS_KEPT = 6, 200, 8
_SOURCE_LINE = re.compile(r"(?:sources?|quelle|fuente|fonte|स्रोत|出典|资料来源) ?[:：]\s*", re.IGNORECASE)


class TargetTable:
    """Rows that each give a target. `rows` also has those for which the table publishes no shares.

    Args:
        path: The file.
        sheets: Each way to read it.
        column: Which to take, where several columns give one group's share.
        answers: What some headings stand for. See `Headings`.
        attributes: The user's own attributes and groups, which headings may name.
        wanted: The attributes that a target is to have, which decides how finely ethnic groups are read.
    """

    def __init__(
        self,
        path: Path,
        sheets: Sequence[Sheet],
        column: str | None,
        answers: Mapping[str, str],
        attributes: Sequence[Attribute] = (),
        wanted: Sequence[str] = (),
    ) -> None:
        self._path, self._given, self._headings = path, (sheets, column, answers), Headings(attributes, answers)
        self._variants = LRUCache[object, TargetTable](_VARIANTS_KEPT)
        sheet, layout, notes = _best_reading(path, sheets, self._headings)
        chosen = choose_columns(layout, column, with_age="age" in wanted)
        self._layout, self._size = layout, size_column(layout, chosen, self._headings)
        level = next((name for name in (DETAILED, ETHNICITY) if name in wanted), None)
        self._used, self._counted_as = ethnic_groups.fitted(chosen, layout, self._size, self._headings, level)
        if not self._used:
            raise UnclearTable(f"{path.name} has the share of only one group. Say which columns hold the others.")
        self._figures = figures_by_attribute(self._used, self._size, layout.about)
        if any(each.meaning.attribute == "age" and each.meaning.part for each in self._used):
            notes.append(f"Age bands were added up by their middle: {AGES_NOTE}.")
        self._notes = (*_ignored(layout, chosen, self._size), *notes)
        self._indices: dict[str, int] = {}
        for index, name in enumerate(distinct_names(layout, path.stem)):
            self._indices.setdefault(name, index)
        self.rows, self.name, self.credit = list(self._indices), path.name, _credit(sheet, layout) or path.name
        self.year = _year_of_table(sheet, layout, self._used)

    @property
    def meanings(self) -> dict[str, str]:
        """How each heading was read: as ATTRIBUTE:GROUP, or as the total."""
        read = {each.column.name: f"{each.meaning.attribute}:{each.meaning.group}" for each in self._used}
        return read | ({self._size.name: "total"} if self._size else {})

    def in_groups_of(self, attributes: Iterable[Attribute], wanted: Sequence[str] | None = None) -> "TargetTable":
        """The same table, read in these attributes' groups for a target about the `wanted` ones, or all of them."""
        own = tuple(attributes)
        if (key := (own, tuple(wanted or (each.name for each in own)))) not in self._variants:
            self._variants[key] = variant = TargetTable(self._path, *self._given, *key)
            variant.name, variant.credit, variant.year = self.name, self.credit, self.year
        return self._variants[key]

    def target(self, row: str, attributes: Sequence[str] | None = None) -> Target:
        """A row's shares: of these attributes, or of all that it has."""
        if attributes:
            names = [attribute_key(name) for name in attributes]
            whole = self.in_groups_of(self._headings.catalogue.values(), names).target(row)
            if missing := [name for name in names if name not in whole.names]:
                raise BadInput(f"The row has no shares of {missing[0]}, only of {', '.join(whole.names)}.")
            return restricted(whole, names)
        unnamed = not self._layout.names and len(self.rows) == 1
        name, exact = (self.rows[0], True) if unnamed else self._find(row)
        index = self._indices[name]
        try:
            target = row_target(self._figures, index, name, self._headings.catalogue)
        except BadInput as error:
            raise BadInput(f"{self._path.name}, {self._layout.places[index]}: {error}") from error
        matched = [] if exact else [f"'{row}' was taken to mean the row '{name}'."]
        year = self._layout.years[index] if self._layout.years else self.year
        origin = {"table": self.name, "credit": self.credit, "year": year}
        groups = {
            group.key for each in target.attributes for group in each.groups if group.name in target.given[each.name]
        }
        counted_as = [note for group, note in self._counted_as.items() if group in groups]
        return target.model_copy(update={"notes": (*matched, *target.notes, *counted_as, *self._notes), **origin})

    def _find(self, row: str) -> tuple[str, bool]:
        """A job's everyday name, such as CEO, finds the one row that it can mean."""
        try:
            return find_row(self.rows, row)
        except NoSuchRow:
            if not (fitting := [name for name in self.suggest(row) if not self.is_sum(name)]):
                raise
        if len(fitting) > 1 or len(row.split()) > 1:
            raise BadInput(f"No row is named '{row}'. Choose one of: {itemised(fitting)}.")
        return fitting[0], False

    def is_sum(self, row: str) -> bool:
        """Whether a row adds up others, as "Total" and "Legal occupations" do in the labour statistics."""
        return bool(re.search(r"^total\b|\boccupations$", row, re.IGNORECASE))

    def search(self, words: str) -> list[str]:
        """The rows that fit some words or contain them, the best first and sums last."""
        parts = words.casefold().split()
        containing = [row for row in self.rows if all(part in row.casefold() for part in parts)]
        first = containing if len(parts) > 1 else []
        return sorted(dict.fromkeys([*first, *self.suggest(words), *containing]), key=self.is_sum)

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


def read_table(
    path: str | Path,
    column: str | None = None,
    answers: Mapping[str, str] | None = None,
    attributes: Sequence[Attribute] = (),
) -> TargetTable:
    """Raises UnclearTable if the user has to say what some headings stand for, or which of several columns to take."""
    return TargetTable(Path(path), read_sheets(Path(path)), column, answers or {}, attributes)


@cache
def bls_2022() -> TargetTable:
    table = read_table(ASSETS / "targets" / "bls_2022.csv")
    table.name, table.credit, table.year = _BLS_NAME, _BLS_CREDIT, "2022"
    return table


def _best_reading(path: Path, sheets: Sequence[Sheet], headings: Headings) -> tuple[Sheet, Layout, list[str]]:
    """The sheet and the layout in which the most groups are found, and a note if other sheets have some too."""
    readings = [(sheet, layout) for sheet in sheets for layout in _layouts(path, sheet.rows, headings)]
    if not readings:
        raise _no_shares(path, sheets)
    # Split at commas, 'Women;46,8' also looks like a share, so a rarer separator that works is the right one.
    sheet, layout = max(readings, key=lambda reading: (reading[0].separator != ",", reading[1].evidence))
    if sheet.fault:
        raise sheet.fault
    for row in layout.rows:
        if sheet.separator and any(row.cells[layout.width :]) and any(map(is_figure, row.cells)):
            raise too_wide(path, row.line, layout.width, sheet.separator)
    several = len({each.name for each, _ in readings}) > 1
    return sheet, layout, [f"Several sheets have shares. These are from the sheet '{sheet.name}'."] if several else []


def _layouts(path: Path, rows: list[Row], headings: Headings) -> Iterator[Layout]:
    """Each layout that a sheet could have."""
    if not any(len(row.cells) > 1 for row in rows):
        return
    wide = groups_in_columns(rows, headings)
    try:
        long = None if wide and wide.evidence[0] > 1 else one_figure_a_line(rows, headings)
    except BadInput as error:
        raise BadInput(f"{path.name}, {error}") from error
    found = [long] if long and any(long.evidence) else [wide, groups_in_rows(rows, headings)]
    yield from (layout for layout in found if layout and any(layout.evidence))


def _no_shares(path: Path, sheets: Sequence[Sheet]) -> BadInput:
    furthest = max(sheets, key=lambda sheet: sum(len(row.cells) for row in sheet.rows), default=Sheet())
    if furthest.fault:
        return furthest.fault
    if not furthest.rows:
        return BadInput(f"{path.name} is empty.")
    return UnclearTable(
        f"Found no shares in {path.name}, since none of its headings is a known group, such as Women or White. "
        "Say which heading stands for which group."
    )


def _ignored(layout: Layout, used: Sequence[GroupColumn], size: object) -> list[str]:
    taken = {chosen.column.name for chosen in used}
    # Columns that lost to a rival come first, since the list is cut short.
    spare = sorted((c for c in layout.columns if c.name not in taken and c is not size), key=lambda c: not c.meaning)
    names = list(dict.fromkeys(column.name for column in spare))
    return [f"Ignored: {itemised(names, _NAMED_IN_NOTE)}."] if names else []


def _credit(sheet: Sheet, layout: Layout) -> str:
    """Who published the table, if a column or a line of it says."""
    lines = (row for row in sheet.rows if _SOURCE_LINE.match(row.cells[0]))
    said = next((", ".join(filter(None, row.cells)) for row in lines), "")
    return (_SOURCE_LINE.sub("", said) or layout.credit)[:_LONGEST_CREDIT]


def _year_of_table(sheet: Sheet, layout: Layout, used: Sequence[GroupColumn]) -> str:
    """The one year that the columns' headings name, or else all that stands above the figures."""
    above = [row for row in sheet.rows if layout.rows and row.line < layout.rows[0].line]
    for texts in ([each.column.heading for each in used], [cell for row in above for cell in row.cells]):
        if len(years := set(re.findall(r"(?<!\d)(?:19|20)\d\d(?!\d)", " ".join(texts)))) == 1:
            return years.pop()
    return ""
