"""Fit a table's ethnic groups to a target's, so that nobody is counted twice and nobody drops out unannounced."""

from collections.abc import Sequence
from dataclasses import replace

from evenhand.core.formats.target_tables.cells import is_figure, is_year, whole_number
from evenhand.core.formats.target_tables.columns import GroupColumn, UnclearTable
from evenhand.core.formats.target_tables.headings import DETAILED, ETHNICITY, Headings
from evenhand.core.formats.target_tables.layout import Column, Layout
from evenhand.core.formats.target_tables.words import has
from evenhand.core.targets.attributes import BUILT_IN, OTHER
from evenhand.core.targets.names import group_meant
from evenhand.core.text import itemised

_PARENTS = {group.key: group.parent for group in BUILT_IN[DETAILED].groups}
_ROUNDING = 0.02


def fitted(
    used: Sequence[GroupColumn], layout: Layout, size: Column | None, headings: Headings, level: str | None
) -> tuple[list[GroupColumn], dict[str, str]]:
    """The columns with ethnic groups at this `level`, or with None at the finest that the table allows.

    Also returns a note for each group that has other headings counted in it.
    """
    ethnic = [column for column in used if column.meaning.attribute == ETHNICITY]
    if not ethnic:
        return list(used), {}
    _refuse_unknown_counts(ethnic, layout, size, headings)
    wholes = {id(column): _whole_of(column, ethnic, size) for column in ethnic}
    attribute = headings.catalogue[_level(ethnic, wholes, headings, level)]

    def placed(column: GroupColumn) -> GroupColumn:
        key, is_given = column.meaning.group, column.meaning.given and attribute.name == ETHNICITY
        group = group_meant(attribute, key) or (None if is_given else attribute.by_key(_PARENTS.get(key)))
        key = group.key if group else key if is_given else OTHER
        return replace(column, meaning=replace(column.meaning, attribute=attribute.name, group=key))

    def counts_apart(column: GroupColumn) -> bool:
        whole = wholes[id(column)]
        return not whole or placed(column).meaning.group != placed(whole).meaning.group

    kept = list(filter(counts_apart, ethnic))
    result = [replace(placed(c), within=tuple(part for part in kept if wholes[id(part)] is c)) for c in kept]
    moved: dict[str, list[str]] = {}
    for before, after in zip(kept, result, strict=True):
        if before.meaning.part or before.meaning.group != after.meaning.group:
            moved.setdefault(after.meaning.group, []).append(
                ("the rest of " if after.within else "") + after.column.name
            )
    notes = {group: f"Counted as {group}: {itemised(names)}." for group, names in moved.items()}
    return [*(column for column in used if column not in ethnic), *result], notes


def _level(
    ethnic: Sequence[GroupColumn], wholes: dict[int, GroupColumn | None], headings: Headings, wanted: str | None
) -> str:
    """The detailed level needs a table that divides its Asian people."""
    divided = {id(whole) for whole in wholes.values()}
    asian = [c for c in ethnic if c.meaning.group == "Asian" and not wholes[id(c)]]
    finer = [c for c in ethnic if _PARENTS.get(c.meaning.group) == "Asian"]
    if wanted == DETAILED:
        return DETAILED if all(id(c) in divided or (finer and c.meaning.part) for c in asian) else ETHNICITY
    has_own_groups = headings.catalogue[ETHNICITY].keys != BUILT_IN[ETHNICITY].keys
    is_typed = any(column.meaning.given and not column.meaning.part for column in ethnic)
    is_new = any(column.meaning.given and column.meaning.group not in _PARENTS for column in ethnic)
    names_subregions = any(not column.meaning.part for column in finer)
    return DETAILED if names_subregions and not (wanted or asian or has_own_groups or is_typed or is_new) else ETHNICITY


def _whole_of(column: GroupColumn, ethnic: Sequence[GroupColumn], size: Column | None) -> GroupColumn | None:
    """The column that counts this one's people too, if there is one."""
    meaning = column.meaning
    if meaning.under:
        nested = (
            c for c in ethnic if c.meaning.under == meaning.under and meaning.part.startswith(f"{c.meaning.part} ")
        )
        return next(nested, None) or next((c for c in ethnic if c.meaning.key == meaning.under.key), None)
    if meaning.given or _PARENTS.get(meaning.group, meaning.group) == OTHER:
        return None

    def is_part(part: GroupColumn, whole: GroupColumn) -> bool:
        same = part.meaning.group == whole.meaning.group and bool(part.meaning.part)
        finer = part.meaning.group != whole.meaning.group == _PARENTS.get(part.meaning.group)
        return (same or finer) and not whole.meaning.part and not part.meaning.under and not part.meaning.given

    whole = next((other for other in ethnic if is_part(column, other)), None)
    return whole if whole and _includes(whole, [c for c in ethnic if is_part(c, whole)], ethnic, size) else None


def _includes(
    whole: GroupColumn, parts: Sequence[GroupColumn], ethnic: Sequence[GroupColumn], size: Column | None
) -> bool:
    """Whether 'Asian' includes the 'Indian' and 'Chinese' beside it, by the first row that has all its figures."""
    rows = range(len(whole.column.cells))
    row = next((row for row in rows if all(c.number(row) is not None for c in ethnic) and whole.number(row)), 0)
    of_whole, of_parts, of_all = (sum(c.number(row) or 0 for c in own) for own in ([whole], parts, ethnic))
    if of_parts > of_whole * (1 + _ROUNDING):
        return False
    if of_parts >= of_whole * (1 - _ROUNDING) and len(parts) > 1:
        return True
    if any(column.counts for column in ethnic):
        total = whole_number(size.cells[row]) if size else None
    else:
        total = 100 if of_all > 2 else 1
    if total:
        return abs(of_all - of_parts - total) < abs(of_all - total)
    names = [part.column.name for part in parts]
    if [part.meaning.part for part in parts] == ["chinese"]:  # British statistics long listed Chinese beside Asian
        return False
    raise UnclearTable(
        f"The table has no total to show whether '{whole.column.name}' includes {itemised(names)}. "
        f"If it does, skip those columns. If not, count them as {whole.meaning.group}.",
        names,
    )


def _refuse_unknown_counts(
    ethnic: Sequence[GroupColumn], layout: Layout, size: Column | None, headings: Headings
) -> None:
    """Counts with no total are divided by their sum, so a group that was passed over would swell all the others."""
    if size or layout.about or layout.turned or not any(column.counts for column in ethnic):
        return
    places = [layout.columns.index(each.column) for each in ethnic]
    unknown = [
        column.name
        for column in layout.columns[min(places) : max(places) + 2]
        if not (column.meaning or headings.answer(column.name) or has("unstated", column.name))
        and any(is_figure(cell) and not is_year(cell) for cell in column.cells)
    ]
    if unknown:
        raise UnclearTable(
            f"The table has no total, and it is not clear whether this is an ethnic group: {itemised(unknown)}.",
            unknown,
        )
