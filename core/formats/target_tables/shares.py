"""Turn one row's figures into a target."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isclose

from evenhand.core.errors import BadInput
from evenhand.core.formats.target_tables.cells import is_dash, is_trace, is_withheld, number, whole_number
from evenhand.core.formats.target_tables.columns import GroupColumn
from evenhand.core.formats.target_tables.layout import Column
from evenhand.core.formats.target_tables.words import has
from evenhand.core.targets.attributes import BUILT_IN, OTHER, SHIPPED, Catalogue
from evenhand.core.targets.target import Shares, Target, make_target

# A 1.2 among fractions is a slip to report, not a sign that the others are tiny percents.
_LARGEST_FRACTION = 1.5
_LARGEST_STRETCH = 1.25
_ROUNDING = 0.02
_ROWS_SAMPLED = 200


@dataclass(frozen=True)
class AttributeFigures:
    """The columns of one attribute, which share a unit.

    `among_percents` is whether the table has percents elsewhere, and `about` what a long table says that it counts.
    """

    name: str
    columns: Sequence[GroupColumn]
    total: Column | None
    among_percents: bool = False
    about: str = ""

    @cached_property
    def in_percent(self) -> bool:
        values = (number(cell, c.decimal_comma) for c in self.columns for cell in c.column.cells if "%" not in cell)
        largest = max(filter(None, values), default=0)
        return largest > _LARGEST_FRACTION or (self.says_percent and (self.among_percents or largest > 1))

    @property
    def says_percent(self) -> bool:
        return any(re.search("%|percent|pct|prozent", column.column.name, re.IGNORECASE) for column in self.columns)

    @cached_property
    def in_counts(self) -> bool:
        """Small counts, such as thousands of people, look like percents but for adding up to their total."""
        if any(column.counts for column in self.columns):
            return True
        rows = [row for row in range(len(self.columns[0].column.cells))[:_ROWS_SAMPLED] if not self.withheld(row)]
        totals = {row: total for row in rows if (total := self._total(row))}
        is_typed = any(column.meaning.given for column in self.columns) or has("share", self.about)
        if self.about and not (totals or is_typed) and self.name == "gender" and len(self.columns) > 1:
            totals = {row: self._sum(row) for row in rows}  # women and men are all that a long table counts
        adding_up = [
            total for row, total in totals.items() if self.about or isclose(self._sum(row), total, rel_tol=_ROUNDING)
        ]
        are_shares = all(isclose(total, 1 if total < 2 else 100, rel_tol=_ROUNDING) for total in adding_up)
        return 2 * len(adding_up) > len(totals) and not are_shares

    def _total(self, row: int) -> float | None:
        if not self.total:
            return None
        cell, decimal_comma = self.total.cells[row], self.columns[0].decimal_comma
        has_decimals = any(not (column.number(row) or 0.0).is_integer() for column in self.columns)
        return number(cell, decimal_comma) if has_decimals else whole_number(cell)

    def _sum(self, row: int) -> float:
        return sum(_figure(column, row) for column in self.columns if column.number(row) is not None)

    def withheld(self, row: int) -> list[GroupColumn]:
        return [c for c in self.columns if is_withheld(c.column.cells[row])]

    def is_published(self, row: int) -> bool:
        missing = self.withheld(row)
        present = {c.meaning.group for c in self.columns if c not in missing}
        if self.name == "gender" and (not self.in_counts or self._total(row)):
            return bool(present & {"female", "male"})
        optional = {OTHER} if self.name in BUILT_IN else {c.meaning.group for c in missing if not c.column.cells[row]}
        return bool(present - {OTHER}) and all(c.meaning.group in optional for c in missing)

    def shares(self, row: int) -> Shares:
        cells = [(c, c.column.cells[row]) for c in self.columns if not is_withheld(c.column.cells[row])]
        values = [_figure(column, row) for column, _ in cells]
        self._refuse_rates(row, values)
        unit = self._unit(row, values)
        shares: Shares = defaultdict(float)
        for (column, cell), value in zip(cells, values, strict=True):
            if self.says_percent and unit == value == 1 == len(cells) and "%" not in cell:
                raise BadInput(f"'{cell}' under '{column.column.name}' could be 1% or 100%. Write it with a % sign.")
            share = value / (100 if "%" in cell else unit)
            if not 0 <= share <= 1:
                raise BadInput(f"'{cell}' under '{column.column.name}' is not a share from 0 to 100%.")
            shares[column.meaning.group] += share
        return {group: round(share, 12) for group, share in shares.items()}

    def _refuse_rates(self, row: int, values: list[float]) -> None:
        """An employment rate or a wage for each sex looks like a share, but does not add up to the figure for all."""
        total, found = self._total(row), sum(values)
        if self.name.startswith("ethnicity") or not self.about or abs(found - 100) < 1 or abs(found - 1) < _ROUNDING:
            return
        too_many = total is not None and len(values) > 1 and found > total * _LARGEST_STRETCH
        if too_many or (has("rate", self.about) and (len(values) > 1 or total)):
            figures = ", ".join(f"{value:g}" for value in values)
            raise BadInput(
                f"the figures for {self.name} ({figures}) are rates or averages, and not parts of one whole. "
                "Choose a table of numbers of people."
            )

    def _unit(self, row: int, values: list[float]) -> float:
        if self.in_counts:
            total = self._total(row)
            if not total and len(values) == 1:
                raise BadInput(
                    f"'{self.columns[0].column.name}' holds counts, but there is no total to divide them by."
                )
            return total or sum(values) or 1
        whole_as_fractions = len(values) > 1 and max(values) <= 1 and sum(values) > 0.9
        return 100 if self.in_percent and not whole_as_fractions else 1


def figures_by_attribute(used: Sequence[GroupColumn], total: Column | None, about: str) -> list[AttributeFigures]:
    names = dict.fromkeys(column.meaning.attribute for column in used)
    figures = [AttributeFigures(name, [c for c in used if c.meaning.attribute == name], total) for name in names]
    figures = [replace(each, about=about) for each in figures]
    has_percents = any(each.in_percent and not each.in_counts for each in figures)
    return [replace(each, among_percents=has_percents) for each in figures]


def row_target(figures: Sequence[AttributeFigures], row: int, name: str, catalogue: Catalogue) -> Target:
    published = [attribute for attribute in figures if attribute.is_published(row)]
    if not published:
        raise _unpublished([c.column.cells[row] for attribute in figures for c in attribute.columns], name)
    given, complete = {}, {}
    notes = [_left_out(attribute, row) for attribute in figures if attribute not in published]
    for attribute in published:
        given[attribute.name] = attribute.shares(row)
        complete[attribute.name], completion = _completed(attribute, given[attribute.name])
        if not complete[attribute.name].keys() >= given[attribute.name].keys():
            del given[attribute.name][OTHER]
        notes += _reading_notes(attribute, row) + completion
    target = make_target(complete, {**SHIPPED, **catalogue}, source=name)
    stated = {key: {target.attribute(key).group(g).name: share for g, share in given[key].items()} for key in given}
    return target.model_copy(update={"given": stated, "notes": (*notes, *target.notes)})


def _figure(column: GroupColumn, row: int) -> float:
    cell = column.column.cells[row]
    value = 0.0 if is_trace(cell) else column.number(row)
    if value is None:
        raise BadInput(f"'{cell[:100]}' under '{column.column.name}' is not a number.")
    return max(value - sum(part.number(row) or 0 for part in column.within), 0) if column.within else value


def _unpublished(cells: list[str], name: str) -> BadInput:
    if any(map(is_dash, cells)):
        return BadInput(
            f"'{name}' has dashes for figures. In a BLS table, that means BLS publishes no shares for this row, "
            "because it has too few workers. Choose a broader row."
        )
    shown = ", ".join(dict.fromkeys(repr(cell) if cell else "an empty cell" for cell in cells if is_withheld(cell)))
    return BadInput(f"the table publishes no shares for '{name}', only {shown}. Choose another row.")


def _left_out(attribute: AttributeFigures, row: int) -> str:
    groups = ", ".join(column.meaning.group for column in attribute.withheld(row))
    return f"The target leaves out {attribute.name}, because this row has no figure for: {groups}."


def _reading_notes(attribute: AttributeFigures, row: int) -> list[str]:
    traces = [column.meaning.group for column in attribute.columns if is_trace(column.column.cells[row])]
    notes = [f"The share of {group} is too small for the table to show, so it is taken as 0." for group in traces]
    cells = [column.column.cells[row] for column in attribute.columns]
    if attribute.says_percent and not (attribute.in_percent or attribute.in_counts or "%" in "".join(cells)):
        notes.append(f"No figure for {attribute.name} is above 1, so they were read as fractions: 0.5 is 50%.")
    if attribute.in_counts:
        notes.append(f"The figures for {attribute.name} were read as counts of people.")
    return notes


def _completed(attribute: AttributeFigures, given: Shares) -> tuple[Shares, list[str]]:
    if attribute.name == "gender" and len(missing := {"female", "male"} - set(given)) == 1:
        group = missing.pop()
        return {**given, group: max(0.0, round(1 - sum(given.values()), 12))}, [
            f"The {group} share is the rest of 100%."
        ]
    # Older BLS tables list only minorities. Scaling those up to 100% would leave no one White.
    if {"Black", "Hispanic"} <= set(given) and "White" not in given and (rest := 1 - sum(given.values())) > _ROUNDING:
        return {**given, "White": rest}, ["The table has no figure for White, so White is the rest of 100%."]
    exact = [column.meaning.group for column in attribute.columns if column.meaning.not_hispanic]
    if exact and "Hispanic" in given:
        return _around_exact_figures(given, ["Hispanic", *(group for group in exact if group in given)])
    return given, []


def _around_exact_figures(given: Shares, exact: list[str]) -> tuple[Shares, list[str]]:
    """Fit the shares to 100% by scaling only the races whose figures include Hispanic people."""
    flexible, rest = [group for group in given if group not in exact], 1 - sum(given[group] for group in exact)
    note = f"The table's own non-Hispanic figure is used for {' and '.join(dict.fromkeys(exact[1:]))}"
    listed = sum(given[group] for group in flexible if group != OTHER)
    # Where the listed races fill the rest, the others are mostly Hispanic people, who have been counted.
    if OTHER in flexible and 0 <= rest <= listed * _LARGEST_STRETCH:
        note += f". Other races ({given[OTHER]:.1%} with their Hispanic people) get no share"
        flexible.remove(OTHER)
        given = {group: share for group, share in given.items() if group != OTHER}
    claimed = sum(given[group] for group in flexible)
    # Where unlisted races make up most of the rest, handing it over would multiply small groups many times.
    if not claimed or not 0 <= rest <= claimed * _LARGEST_STRETCH:
        return given, [note + "."]
    used = given | {group: given[group] * rest / claimed for group in flexible}
    return used, [
        f"{note}. The non-Hispanic and Hispanic figures are kept as given; "
        f"{' and '.join(flexible)} share the rest in proportion."
    ]
