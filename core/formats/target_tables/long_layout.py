"""Tables with one figure a line: `attribute,group,share`, and the long layout of Eurostat, ILOSTAT and all SDMX."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from evenhand.core.errors import BadInput
from evenhand.core.formats.sheets import Row
from evenhand.core.formats.tables import TITLE_ROWS
from evenhand.core.formats.target_tables.cells import clean_name, is_figure, is_text, is_withheld, is_year, number
from evenhand.core.formats.target_tables.headings import ETHNICITY, NAME, SKIP, Headings, Meaning
from evenhand.core.formats.target_tables.layout import Column, Layout, name_column
from evenhand.core.formats.target_tables.words import attribute_named, has, only_names_attribute
from evenhand.core.formats.text import header_key
from evenhand.core.targets.attributes import OTHER, attribute_key
from evenhand.core.targets.names import group_meant

_ATTRIBUTE_HEADERS = ("attribute", "dimension", "characteristic", "variable", "category")
_GROUP_HEADERS = ("group", "subgroup", "value", "category", "label")
_SOURCE_HEADERS = ("source", "sourcelabel", "dataflow", "structureid")
_AREA_HEADERS = ("geo", "refarea", "refarealabel")
# A code has a meaning only beside the others: M is male beside F, but female (mujer) beside H (hombre).
_GENDER_CODES = [{female: "female", male: "male"} for female, male in zip("fwfm", "mmhh", strict=True)]
_MOST_GROUPS = 300
_FLAGS = re.compile(r"(?<=[\d:]) [a-z]{1,3}$")  # Eurostat's, as in '90.0 u'


class _Label(NamedTuple):
    """What a line says in one column of groups. With no `meaning`, it is everyone if `is_total`, or else left out."""

    text: str
    meaning: Meaning | None
    is_total: bool = False


class _Dimension(NamedTuple):
    """A label for each line, and the columns that they were read from."""

    labels: list[_Label]
    columns: list[Column]

    @property
    def attributes(self) -> set[str]:
        return {label.meaning.attribute for label in set(self.labels) if label.meaning}


def one_figure_a_line(rows: list[Row], headings: Headings) -> Layout | None:
    rows = _with_codes_apart(rows)
    for index, header in enumerate(rows[:TITLE_ROWS]):
        if not _may_be_a_header(header):
            continue
        body = [row for row in rows[index + 1 :] if sum(map(bool, row.cells)) > 1 and row.cells != header.cells]
        body = [row for row in body if not re.match(r"(?i)(?:source|note)s?:", row.cells[0])]
        if body and not any(
            number(_FLAGS.sub("", cell)) is not None or headings.meaning(cell) for cell in body[0].cells
        ):
            del body[0]  # a line of units
        columns = [
            Column(clean_name(cell), clean_name(cell), None, [row.cell(place) for row in body])
            for place, cell in enumerate(header.cells)
            if cell and headings.answer(cell) != SKIP
        ]
        if body and len(columns) > 1:
            layout = _pivot(columns, body, headings)
            if layout or len(header.cells) >= len(body[0].cells):  # else this was a title
                return layout and replace(layout, rows=body, width=len(header.cells))
    return None


def _may_be_a_header(row: Row) -> bool:
    """It names a column of figures or of groups, and has no figure but years."""
    if any(is_figure(cell) and not is_year(cell) for cell in row.cells):
        return False
    of_figures = any(has(kind, cell) for cell in row.cells for kind in ("share", "count", "value"))
    return of_figures or any(header_key(cell) in _GROUP_HEADERS or only_names_attribute(cell) for cell in row.cells)


def _with_codes_apart(rows: list[Row]) -> list[Row]:
    """Eurostat's TSV files join a line's codes by commas in its first cell, under 'unit,sex,geo\\TIME_PERIOD'."""
    if not rows or not re.fullmatch(r"[\w,]+,\w+\\(?:TIME_PERIOD|time)", rows[0].cells[0]):
        return rows
    return [Row(line, [*cells[0].partition("\\")[0].split(","), *cells[1:]]) for line, cells in rows]


def _pivot(columns: list[Column], body: list[Row], headings: Headings) -> Layout | None:
    """A column for each group, and a row for each combination of whatever else tells the lines apart."""
    dimensions = _dimensions(columns, headings)
    others = [column for column in columns if not any(column in each.columns for each in dimensions)]
    values = _value_columns(others, headings)
    if not dimensions or not values:
        return None
    spare = [_as_labels(column) for column in others if column not in values]
    names = _row_names(spare, list(zip(*(each.labels for each in dimensions), strict=True)), headings)
    constants = {header_key(c.name): c.cells[0] for c in spare if len(set(c.cells)) == 1}
    time = next((c.cells for c in spare if has("time", c.name) and all(is_year(cell[:4]) for cell in c.cells)), None)
    # With nothing to name the rows, each column of figures is one.
    by_value = not names and len(values) > 1
    figures: dict[tuple[_Label, str], dict[str, str]] = defaultdict(dict)
    for value in values:
        own_names = names or [value.name if by_value else ""] * len(body)
        for label, name, cell in _figures(dimensions, own_names, value, body):
            figures[label, "" if by_value or len(values) == 1 else value.name][name] = cell
    lines = {value.name: 0 for value in values} if by_value else {}
    for line, name in enumerate(names or ([] if by_value else [""])):
        lines.setdefault(name, line)
    about = " ".join([values[0].name, *(cell for key, cell in constants.items() if key not in _SOURCE_HEADERS)])
    return Layout(
        columns=[_group_column(*key, about, [cells.get(name, "") for name in lines]) for key, cells in figures.items()],
        names=list(lines) if names or by_value else [],
        places=[f"column '{name}'" if by_value else f"from line {body[line].line}" for name, line in lines.items()],
        sections=[""] * len(lines),
        years=[time[line][:4] for line in lines.values()] if time else (),
        credit=", ".join(constants[key] for key in (*_SOURCE_HEADERS, *_AREA_HEADERS) if key in constants),
        about=about,
    )


def _group_column(label: _Label, value: str, about: str, cells: list[str]) -> Column:
    """`value` names the column of figures, if the table has several."""
    if label.is_total:
        return Column(f"Total {value}".strip(), f"Total {value}", None, cells)
    meaning = label.meaning and replace(label.meaning, rest=frozenset([value] if value else []), plain=True)
    return Column(value if value and meaning else label.text, value or about, meaning, cells)


def _dimensions(columns: Sequence[Column], headings: Headings) -> list[_Dimension]:
    """The columns that hold groups. Of two about one attribute, such as codes and their labels, one is read."""
    texts = [column for column in columns if not all(is_figure(cell) or not cell for cell in set(column.cells))]
    if (group := _headed(texts, _GROUP_HEADERS)) and len(set(group.cells)) <= _MOST_GROUPS:
        attribute = _headed([column for column in texts if column is not group], _ATTRIBUTE_HEADERS)
        named = _filled_down(attribute.cells) if attribute else [""] * len(group.cells)
        pairs = list(zip(named, group.cells, strict=True))
        labels = {pair: _typed_label(*pair, headings) for pair in set(pairs)}
        typed = _Dimension([labels[pair] for pair in pairs], [group, *filter(None, [attribute])])
        if typed.attributes and (attribute is None or header_key(attribute.name) != "category" or _is_known(typed)):
            return [typed]
    found: dict[frozenset[str], _Dimension] = {}
    for column in columns:
        if dimension := _dimension(column, headings):
            first = found.setdefault(frozenset(dimension.attributes), dimension)
            first.columns.append(column)
    # Bands of age overlap, and mostly say whom the figures are about. So beside other groups they name rows.
    return [each for key, each in found.items() if key != {"age"}] or list(found.values())


def _is_known(dimension: _Dimension) -> bool:
    return any(label.meaning and attribute_named(label.meaning.attribute) for label in set(dimension.labels))


def _headed(columns: Sequence[Column], keys: Sequence[str]) -> Column | None:
    return next((column for key in keys for column in columns if header_key(column.name) == key), None)


def _typed_label(attribute: str, group: str, headings: Headings) -> _Label:
    """A line of `attribute,group,share`, where a group or an attribute that is not known is the user's own."""
    name = attribute_named(attribute) if only_names_attribute(attribute) else attribute_key(attribute)
    group = clean_name(group)
    if headings.answer(group) or headings.is_total(group) or not group:
        return _Label(group, headings.meaning(group), headings.is_total(group))
    if name in headings.catalogue and (meant := group_meant(headings.catalogue[name], group)):
        return _Label(group, Meaning(name, meant.key, given=True))
    known = headings.meaning(group)
    if known and (not name or (known.attribute in (name, "") and name != ETHNICITY)):
        return _Label(group, replace(known, attribute=name or known.attribute))
    return _Label(group, Meaning(name, group, given=True) if name else None)


def _dimension(column: Column, headings: Headings) -> _Dimension | None:
    """A column's labels, if its heading names an attribute or it holds nothing but groups."""
    if len(texts := set(column.cells)) > _MOST_GROUPS:
        return None
    name = attribute_named(column.name) if only_names_attribute(column.name) else ""
    codes = {text: re.sub(r"^(?:sex)?_|:.*", "", text.casefold()) for text in texts}
    letters = set(codes.values()) - {"t", "total", "u", "unk", "nrp", "o", "x", "z", ""}
    by_code = next((each for each in _GENDER_CODES if name == "gender" and letters and letters <= each.keys()), {})
    labels = {}
    for text in texts:
        bare = re.sub(r"^(?:[A-Z\d_-]+:(?=\S)|(?:Sex|Age)[^:]*: )", "", text)  # as in 'F:Females' and 'Sex: Female'
        meaning = headings.meaning(text) if headings.answer(text) else headings.meaning(bare)
        if not headings.answer(text) and codes[text] in by_code:
            meaning = Meaning(name, by_code[codes[text]])
        is_total = not meaning and (codes[text] == "t" or headings.is_total(text) or headings.is_total(bare))
        if name == ETHNICITY and not (meaning or is_total or has("unstated", text) or headings.answer(text)) and text:
            meaning = Meaning(name, OTHER, part=text)
        labels[text] = _Label(bare, meaning and replace(meaning, attribute=meaning.attribute or name), is_total)
    groups = [label.meaning for label in labels.values() if label.meaning]
    only_groups = len(labels) > 1 and all(
        label.is_total or has("unstated", label.text) or (label.meaning and (label.meaning.plain or label.meaning.part))
        for label in labels.values()
    )
    if not groups or not (name or only_groups) or any(not meaning.attribute for meaning in groups):
        return None
    return _Dimension([labels[text] for text in column.cells], [])


def _value_columns(columns: Sequence[Column], headings: Headings) -> list[Column]:
    figures = []
    for column in columns:
        cells = {_FLAGS.sub("", cell) for cell in set(column.cells)} - {""}
        if any(map(is_figure, cells)) and not all(map(is_year, cells)) and not has("remark", column.name):
            figures.append(column)
    for kinds in (["share"], ["value", "count"], ["total"]):
        if named := [column for column in figures if any(has(kind, column.name) for kind in kinds)]:
            return named
    return [column for column in figures if not has("code", column.name) and headings.answer(column.name) != NAME]


def _filled_down(cells: Sequence[str]) -> list[str]:
    """People write a name once for a block of lines, and a merged cell has its text in the first."""
    cleaned, filled = {cell: clean_name(cell) for cell in set(cells)}, list[str]()
    for cell in cells:
        filled.append(cleaned[cell] or (filled[-1] if filled else ""))
    return filled


def _as_labels(column: Column) -> Column:
    """Filled down, and without what comes before each label, as in 'Occupation: Managers' or 'OC1:Managers'."""
    cells = _filled_down(column.cells)
    if (
        all(re.search(r"\D.*?: ?[^\W\d]", cell) for cell in set(cells))
        and header_key(column.name) not in _SOURCE_HEADERS
    ):
        cells = [cell.partition(":")[2].strip() for cell in cells]
    return replace(column, cells=cells)


def _row_names(spare: Sequence[Column], groups: Sequence[tuple[_Label, ...]], headings: Headings) -> list[str]:
    """Each line's row, as 'Managers (Austria, 2024)': its name, and as much more as is needed to tell lines apart."""
    usable = [c for c in spare if all(c.cells) and not has("remark", c.name) and header_key(c.name) != "source"]
    # Of a column of codes and one of their labels, which tell the same lines apart, the wordier comes first.
    usable.sort(key=lambda column: (not any(map(is_text, column.cells[:1])), -len(max(column.cells, key=len))))
    naming = name_column([c for c in usable if header_key(c.name) not in ("unit", *_SOURCE_HEADERS)], headings)
    if not naming:
        return []

    def distinct(columns: Sequence[Column]) -> int:
        return len(set(zip(groups, *(column.cells for column in columns), strict=True)))

    def says_the_same(column: Column) -> bool:
        return (
            1
            < len(set(column.cells))
            == len(set(naming.cells))
            == len(set(zip(column.cells, naming.cells, strict=True)))
        )

    is_code = not headings.answer(naming.name) and all(re.fullmatch(r"[A-Z\d_.-]+", cell) for cell in set(naming.cells))
    chosen = [next(filter(says_the_same, usable), naming) if is_code else naming]
    for column in sorted(usable, key=lambda column: header_key(column.name) in _SOURCE_HEADERS):
        if len(set(column.cells)) > 1 and distinct([*chosen, column]) > distinct(chosen):
            chosen.append(column)
    lines = zip(*(column.cells for column in chosen), strict=True)
    return [f"{name} ({', '.join(more)})" if more else name for name, *more in lines]


def _figures(
    dimensions: Sequence[_Dimension], names: Sequence[str], value: Column, body: Sequence[Row]
) -> Iterator[tuple[_Label, str, str]]:
    """Each label's figure in each row. Where groups are crossed, it is that for everyone, or else the sum."""
    lines: dict[tuple[str, tuple[object, ...]], tuple[tuple[_Label, ...], str]] = {}
    for name, cell, row, *labels in zip(names, value.cells, body, *(each.labels for each in dimensions), strict=True):
        cell, key = _FLAGS.sub("", cell), tuple(label.meaning.key if label.meaning else label.text for label in labels)
        if lines.setdefault((name, key), (tuple(labels), cell))[1] != cell and any(each.meaning for each in labels):
            raise BadInput(
                f"line {row.line}: '{labels[0].text}' already has another share for {name or 'this table'}. Keep one."
            )
    for place in range(len(dimensions)):
        crossed: dict[tuple[_Label, str], list[tuple[bool, str]]] = defaultdict(list)
        spellings: dict[object, _Label] = {}
        for (name, key), (own, cell) in lines.items():
            for_everyone = all(label.is_total for label in own[:place] + own[place + 1 :])
            crossed[spellings.setdefault(key[place], own[place]), name].append((for_everyone, cell))
        for (label, name), cells in crossed.items():
            yield label, name, next((cell for everyone, cell in cells if everyone), None) or _sum([c for _, c in cells])


def _sum(cells: Sequence[str]) -> str:
    """It is withheld if any of its parts is."""
    if unread := [cell for cell in cells if is_withheld(cell) or number(cell) is None]:
        return unread[0]
    return f"{sum(number(cell) or 0 for cell in cells):.12g}" + ("%" if "%" in cells[0] else "")
