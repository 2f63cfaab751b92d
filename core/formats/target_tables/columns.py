"""Choose the column that gives each group's share, or ask the user to."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from evenhand.core.errors import BadInput
from evenhand.core.formats.target_tables.cells import has_decimal_commas, number
from evenhand.core.formats.target_tables.headings import COUNT_WORDS, SHARE_WORDS, Meaning, is_total, words_of
from evenhand.core.formats.target_tables.layout import Column, Layout
from evenhand.core.formats.text import header_key


class AmbiguousColumn(BadInput):
    """Several columns give the same group's share. `columns` are the names to choose from."""

    def __init__(self, columns: Sequence[str]) -> None:
        self.columns = list(columns)
        super().__init__(f"Several columns could give the shares. Choose one column of: {'; '.join(self.columns)}.")


@dataclass(frozen=True)
class GroupColumn:
    column: Column
    meaning: Meaning
    counts: bool
    decimal_comma: bool


def choose_columns(layout: Layout, wanted: str | None, plain_only: bool) -> list[GroupColumn]:
    """One column for each group. Raises AmbiguousColumn if `wanted` does not settle which.

    `plain_only` is for lists of facts, where 'Female persons' stands among many other facts about women.
    """
    candidates = _candidates(layout)
    chosen = _chosen(candidates, wanted) if wanted else None
    if layout.banded:
        return candidates
    rivals: dict[tuple[str, str], list[GroupColumn]] = defaultdict(list)
    for candidate in candidates:
        rivals[candidate.meaning.attribute, candidate.meaning.group].append(candidate)
    finalists = [_best(group, chosen, plain_only) for group in rivals.values()]
    contested = [group for group in finalists if len(group) > 1]
    if contested and not any(chosen in group for group in rivals.values() if len(group) > 1):
        raise AmbiguousColumn(list(dict.fromkeys(rival.column.name for rival in contested[0])))
    open_attributes = {group[0].meaning.attribute for group in contested}
    used = [group[0] for group in finalists if group[0].meaning.attribute not in open_attributes]
    if chosen:  # choosing one source's women must not leave the other source's men in use
        rejected = {rival.meaning.rest for rival in rivals[chosen.meaning.attribute, chosen.meaning.group]}
        rejected -= {chosen.meaning.rest, frozenset()}
        used = [c for c in used if c.meaning.attribute != chosen.meaning.attribute or c.meaning.rest not in rejected]
    return _without_lone_groups(used)


def size_column(layout: Layout, used: Sequence[GroupColumn]) -> Column | None:
    """The number of people in each row, of the same year as the shares if there are several."""
    totals = [
        column
        for column in layout.columns
        if not column.meaning
        and (is_total(column.name) or is_total(column.heading))
        and any(number(cell) for cell in column.cells if "%" not in cell)
    ]
    rest = used[0].meaning.rest if used else frozenset()
    return max(totals, key=lambda column: len(rest & set(words_of(column.heading))), default=None)


def _candidates(layout: Layout) -> list[GroupColumn]:
    named = [(column, column.meaning) for column in layout.columns if column.meaning]
    decimal_comma = has_decimal_commas(cell for column, _ in named for cell in column.cells)
    attributes = [meaning.attribute for _, meaning in named]
    candidates = []
    for place, (column, meaning) in enumerate(named):
        # A bare 'Other' belongs to the groups just before it.
        attribute = meaning.attribute or next(filter(None, attributes[place::-1] + attributes[place:]), "")
        if attribute:
            counts = _holds_counts(column, decimal_comma)
            candidates.append(GroupColumn(column, replace(meaning, attribute=attribute), counts, decimal_comma))
    return candidates


def _holds_counts(column: Column, decimal_comma: bool) -> bool:
    words = set(words_of(column.heading))
    values = [value for cell in column.cells if (value := number(cell, decimal_comma)) is not None]
    if words & SHARE_WORDS or any("%" in cell for cell in column.cells) or not all(v.is_integer() for v in values):
        return False
    # One figure over 100 among many is a slip in a column of percents.
    return bool(words & COUNT_WORDS) or 4 * sum(value > 100 for value in values) > len(values)


def _chosen(candidates: list[GroupColumn], wanted: str) -> GroupColumn:
    key = header_key(wanted)
    exact = [c for c in candidates if c.column.name == wanted] or [
        c for c in candidates if header_key(c.column.name) == key
    ]
    partial = [c for c in candidates if key in header_key(c.column.name)]
    if exact or len({c.meaning.rest for c in partial}) == 1:
        return (exact or partial)[0]
    if partial:
        raise AmbiguousColumn(list(dict.fromkeys(c.column.name for c in partial)))
    names = "; ".join(dict.fromkeys(c.column.name for c in candidates))
    raise BadInput(f"No column of shares is named '{wanted}'. The columns of shares are: {names}.")


def _best(rivals: list[GroupColumn], chosen: GroupColumn | None, plain_only: bool) -> list[GroupColumn]:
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
