"""Tables with one share a line: attribute, group, share, and perhaps the name of a row."""

from dataclasses import replace

from evenhand.core.errors import BadInput
from evenhand.core.formats.sheets import Row
from evenhand.core.formats.tables import TITLE_ROWS
from evenhand.core.formats.target_tables.cells import clean_name, is_figure, is_year
from evenhand.core.formats.target_tables.headings import (
    COUNT_WORDS,
    SHARE_WORDS,
    Meaning,
    attribute_named,
    meaning_of,
    only_names_attribute,
    words_of,
)
from evenhand.core.formats.target_tables.layout import Column, Layout, name_column
from evenhand.core.formats.text import header_key
from evenhand.core.targets.attributes import BUILT_IN, attribute_key
from evenhand.core.targets.names import group_meant

_ATTRIBUTE_HEADERS = ("attribute", "dimension", "characteristic", "variable", "category")
_GROUP_HEADERS = ("group", "subgroup", "value", "category", "label")
Label = tuple[str, Meaning | None]


def one_share_a_line(rows: list[Row]) -> Layout | None:
    for index, header in enumerate(rows[:TITLE_ROWS]):
        keys = list(map(header_key, header.cells))
        if not any(key in _GROUP_HEADERS for key in keys) and not any(map(only_names_attribute, header.cells)):
            continue
        body = [row for row in rows[index + 1 :] if sum(map(bool, row.cells)) > 1 and row.cells != header.cells]
        columns = [
            Column(clean_name(cell), clean_name(cell), None, [row.cell(place) for row in body])
            for place, cell in enumerate(header.cells)
            if cell
        ]
        if body and (layout := _pivot(columns, body)):
            return replace(layout, rows=body, width=len(header.cells))
    return None


def _pivot(columns: list[Column], body: list[Row]) -> Layout | None:
    texts = [column for column in columns if not all(is_figure(cell) or not cell for cell in column.cells)]
    group = _headed(texts, _GROUP_HEADERS) or next((c for c in texts if only_names_attribute(c.name)), None)
    if group is None:
        return None
    attribute = _headed([column for column in texts if column is not group], _ATTRIBUTE_HEADERS)
    others = [column for column in columns if column is not group and column is not attribute]
    values = _value_columns(others, any_will_do=attribute is not None)
    if not values:
        return None
    default = group.name if only_names_attribute(group.name) else ""
    attributes = _filled_down(attribute) if attribute else [default] * len(body)
    labels = [_label(*pair) for pair in zip(attributes, group.cells, strict=True)]
    spare = [replace(c, cells=_filled_down(c)) for c in others if c not in values]
    naming = name_column([c for c in spare if _repeats_over_groups(c)])
    if naming:
        layout = _named_rows(_row_names(naming, spare), labels, values, body)
    else:
        layout = _a_row_per_column(labels, values, body)
    ignored = [Column(c.name, "", None, [""] * len(layout.places)) for c in spare if c is not naming]
    return replace(layout, columns=layout.columns + ignored)


def _headed(columns: list[Column], keys: tuple[str, ...]) -> Column | None:
    return next((column for key in keys for column in columns if header_key(column.name) == key), None)


def _value_columns(columns: list[Column], any_will_do: bool) -> list[Column]:
    figures = [c for c in columns if any(map(is_figure, c.cells)) and not all(map(is_year, filter(None, c.cells)))]
    for words in (SHARE_WORDS, COUNT_WORDS | {"value", "weight"}):
        if named := [column for column in figures if words & set(words_of(column.name))]:
            return named
    return figures if any_will_do else []


def _filled_down(column: Column) -> list[str]:
    """People write a name once for a block of lines, and a merged cell has its text in the first."""
    cells: list[str] = []
    for cell in column.cells:
        cells.append(clean_name(cell) or (cells[-1] if cells else ""))
    return cells


def _repeats_over_groups(column: Column) -> bool:
    remark = {"note", "notes", "comment", "comments", "source", "unit"} & set(words_of(column.name))
    return not remark and all(column.cells)


def _row_names(naming: Column, spare: list[Column]) -> list[str]:
    years = next((c for c in spare if c is not naming and all(map(is_year, c.cells)) and len(set(c.cells)) > 1), None)
    return [f"{name} ({years.cells[index]})" if years else name for index, name in enumerate(naming.cells)]


def _label(attribute: str, group: str) -> Label:
    name = attribute_named(attribute) if only_names_attribute(attribute) else attribute_key(attribute)
    group = clean_name(group)
    if name in BUILT_IN and (meant := group_meant(BUILT_IN[name], group)):
        return group, Meaning(name, meant.name)
    known = meaning_of(group)
    if known and (not name or known.attribute in (name, "")):
        return group, replace(known, attribute=name or known.attribute)
    own = name not in ("", "ethnicity") and header_key(group) not in ("", "total", "all")
    return group, Meaning(name, group) if own else None


def _named_rows(names: list[str], labels: list[Label], values: list[Column], body: list[Row]) -> Layout:
    lines = dict(zip(reversed(names), reversed(body), strict=True))
    rows = list(dict.fromkeys(names))
    columns = []
    for value in values:
        for (group, meaning), cells in _by_label(names, labels, value, body).items():
            if meaning and len(values) > 1:
                group, meaning = value.name, replace(meaning, rest=frozenset([value.name]))
            columns.append(Column(group, value.name, meaning, [cells.get(row, "") for row in rows]))
    return Layout(columns, rows, [f"from line {lines[row].line}" for row in rows], [""] * len(rows))


def _a_row_per_column(labels: list[Label], values: list[Column], body: list[Row]) -> Layout:
    tables = [_by_label([""] * len(body), labels, value, body) for value in values]
    columns = [
        Column(label[0], values[0].name, label[1], [table[label][""] for table in tables]) for label in tables[0]
    ]
    names = [value.name for value in values] if len(values) > 1 else []
    return Layout(columns, names, [f"column '{value.name}'" for value in values], [""] * len(values))


def _by_label(names: list[str], labels: list[Label], value: Column, body: list[Row]) -> dict[Label, dict[str, str]]:
    table: dict[Label, dict[str, str]] = {}
    spellings: dict[Meaning, Label] = {}
    for name, label, cell, row in zip(names, labels, value.cells, body, strict=True):
        group, meaning = label
        cells = table.setdefault(spellings.setdefault(meaning, label) if meaning else label, {})
        if cells.setdefault(name, cell) != cell and meaning:
            raise BadInput(
                f"line {row.line}: '{group}' already has another share for {name or 'this table'}. Keep one."
            )
    return table
