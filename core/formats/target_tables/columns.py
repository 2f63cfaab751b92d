"""Choose the columns that give each group's share, or ask the user to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from evenhand.core.errors import BadInput
from evenhand.core.formats.age_bands import age_band
from evenhand.core.formats.target_tables.cells import has_decimal_commas, number
from evenhand.core.formats.target_tables.headings import TOTAL, Headings, Meaning
from evenhand.core.formats.target_tables.layout import Column, Layout
from evenhand.core.formats.target_tables.words import has, plain
from evenhand.core.formats.text import header_key
from evenhand.core.text import itemised


class UnclearTable(BadInput):
    """A table can be read only once the user has said what some headings stand for. `headings` are those in doubt."""

    def __init__(self, message: str, headings: Sequence[str] = ()) -> None:
        self.headings = list(headings)
        super().__init__(message)


class AmbiguousColumn(UnclearTable):
    """Several columns give the same group's share. `columns` are the names to choose from."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = list(dict.fromkeys(columns))
        super().__init__(f"Several columns could give the shares. Choose one column of: {itemised(self.columns)}.")


@dataclass(frozen=True)
class GroupColumn:
    """A column that counts for a group. Its figure is less those of the columns `within` it, which count elsewhere."""

    column: Column
    meaning: Meaning
    counts: bool
    decimal_comma: bool
    within: tuple["GroupColumn", ...] = ()

    def number(self, row: int) -> float | None:
        return number(self.column.cells[row], self.decimal_comma)


def choose_columns(layout: Layout, wanted: str | None, with_age: bool) -> list[GroupColumn]:
    """One column for each group or part of one. Raises AmbiguousColumn if `wanted` does not settle which.

    Bands of age are read only `with_age`, or if the table has nothing else.
    """
    candidates = _without_overlapping_bands(_candidates(layout))
    chosen = _chosen(candidates, wanted) if wanted else None
    if not with_age:
        candidates = [c for c in candidates if not _is_a_band(c)] or candidates
    rivals: dict[object, list[GroupColumn]] = defaultdict(list)
    for candidate in candidates:
        rivals[candidate.meaning.key].append(candidate)
    finalists = [_best(group, chosen, layout.turned) for group in rivals.values()]
    contested = [group for group in finalists if len(group) > 1]
    if contested and not any(chosen in group for group in rivals.values() if len(group) > 1):
        raise AmbiguousColumn([rival.column.name for rival in contested[0]])
    open_attributes = {group[0].meaning.attribute for group in contested}
    used = [group[0] for group in finalists if group[0].meaning.attribute not in open_attributes]
    if chosen:  # choosing one source's women must not leave the other source's men in use
        rejected = {rival.meaning.rest for rival in rivals[chosen.meaning.key]} - {chosen.meaning.rest, frozenset()}
        used = [c for c in used if c.meaning.attribute != chosen.meaning.attribute or c.meaning.rest not in rejected]
    return _without_lone_groups(used)


def size_column(layout: Layout, used: Sequence[GroupColumn], headings: Headings) -> Column | None:
    """The number of people in each row, of the same year as the shares if there are several."""
    totals = [
        column
        for column in layout.columns
        if not column.meaning
        and (headings.is_size(column.name) or (not layout.about and headings.is_size(column.heading)))
        and any(number(cell) for cell in column.cells if "%" not in cell)
    ]
    rest = {word for text in (used[0].meaning.rest if used else ()) for word in plain(text).split()}

    def merit(column: Column) -> tuple[bool, int, bool]:
        named = headings.answer(column.name) == TOTAL
        return named, len(rest & set(plain(column.heading).split())), headings.is_total(column.name)

    return max(totals, key=merit, default=None)


def _candidates(layout: Layout) -> list[GroupColumn]:
    named = [(column, column.meaning) for column in layout.columns if column.meaning]
    decimal_comma = has_decimal_commas({cell for column, _ in named for cell in column.cells})
    attributes = [meaning.attribute for _, meaning in named]
    candidates = []
    for place, (column, meaning) in enumerate(named):
        # A bare 'Other' belongs to the groups just before it.
        attribute = meaning.attribute or next(filter(None, attributes[place::-1] + attributes[place:]), "")
        if attribute:
            counts = _holds_counts(column, decimal_comma)
            candidates.append(GroupColumn(column, replace(meaning, attribute=attribute), counts, decimal_comma))
    return candidates


def _is_a_band(candidate: GroupColumn) -> bool:
    return candidate.meaning.attribute == "age" and bool(candidate.meaning.part) and not candidate.meaning.given


def _without_overlapping_bands(candidates: list[GroupColumn]) -> list[GroupColumn]:
    """'15 to 64' is left out beside '15 to 24'."""
    bands = {c.meaning.part: band for c in candidates if _is_a_band(c) and (band := age_band(c.meaning.part))}
    wide = {part for part, band in bands.items() if any(map(band.contains, bands.values()))}
    return [c for c in candidates if not (_is_a_band(c) and c.meaning.part in wide)]


def _holds_counts(column: Column, decimal_comma: bool) -> bool:
    cells = set(column.cells)
    values = [value for cell in cells if (value := number(cell, decimal_comma)) is not None]
    if has("share", column.heading) or any("%" in cell for cell in cells):
        return False
    if has("count", column.heading) and max(values, default=0) > 1:
        return True
    # One figure over 100 among many is a slip in a column of percents.
    return all(value.is_integer() for value in values) and 4 * sum(value > 100 for value in values) > len(values)


def _chosen(candidates: list[GroupColumn], wanted: str) -> GroupColumn:
    key = header_key(wanted)
    exact = [c for c in candidates if c.column.name == wanted] or [
        c for c in candidates if header_key(c.column.name) == key
    ]
    partial = [c for c in candidates if key in header_key(c.column.name)]
    if exact or len({c.meaning.rest for c in partial}) == 1:
        return (exact or partial)[0]
    if partial:
        raise AmbiguousColumn([c.column.name for c in partial])
    names = itemised(list(dict.fromkeys(c.column.name for c in candidates)))
    raise BadInput(f"No column of shares is named '{wanted}'. The columns of shares are: {names}.")


def _best(rivals: list[GroupColumn], chosen: GroupColumn | None, plain_only: bool) -> list[GroupColumn]:
    """`plain_only` is for lists of facts, where 'Female persons' stands among many other facts about women."""
    if chosen in rivals:
        return [rival for rival in rivals if rival is chosen]

    def merit(rival: GroupColumn) -> tuple[bool, ...]:
        like_chosen = chosen is not None and (rival.meaning.rest, rival.counts) == (chosen.meaning.rest, chosen.counts)
        return like_chosen, plain_only and rival.meaning.plain, not rival.counts, rival.meaning.not_hispanic

    top = max(map(merit, rivals))
    return [rival for rival in rivals if merit(rival) == top]


def _without_lone_groups(used: list[GroupColumn]) -> list[GroupColumn]:
    """Drop each attribute with only one group, which would be scaled to 100%. Women alone imply men, so they stay."""

    def enough(groups: Iterable[str]) -> bool:
        names = set(groups)
        return len(names) > 1 or names <= {"female", "male"}

    return [c for c in used if enough(o.meaning.group for o in used if o.meaning.attribute == c.meaning.attribute)]
