"""People's labels in the tables that they really come in. What is obvious is mapped, and the rest is asked."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from evenhand.core.errors import BadInput, Question
from evenhand.core.formats.age_bands import AGES_NOTE, age_band, group_of_age
from evenhand.core.formats.label_tools import read_label_table
from evenhand.core.formats.text import header_key
from evenhand.core.targets.attributes import (
    BUILT_IN,
    EXCLUSIONS,
    Attribute,
    Catalogue,
    attribute_key,
    new_attribute,
    same_name,
)
from evenhand.core.targets.names import attribute_meant, group_meant, mistyped
from evenhand.core.targets.tree import coarser_names

SKIP = "skip"
_NOT_ATTRIBUTES = ("file_name", "rater", SKIP)
_RATER_HEADINGS = ("annotator", "labeller", "labeler", "coder")
# What raters write that is a reason to exclude the image, in other words.
_EXCLUDED_AS = {
    "no_person": "nobody noface nopeople",
    "several_people": "multiplepeople",
    "unclear": "unsure unknown uncertain ambiguous canttell",
}


class TableLabel(NamedTuple):
    """One cell, in the table's own words. The `rater` of one that is `by_machine` is a program."""

    line: int
    file_name: str
    attribute: str
    value: str
    rater: str
    by_machine: bool = False


@dataclass
class LabelReader:
    """`columns` and `values` are the user's answers. `mapped` says what was mapped, and `questions` what was not."""

    attributes: Catalogue
    columns: Mapping[str, str]
    values: Mapping[str, str]
    mapped: dict[str, None] = field(default_factory=dict)
    questions: dict[str, Question] = field(default_factory=dict)
    _coded: set[str] = field(default_factory=set, init=False)

    def labels(self, file: Path) -> list[TableLabel]:
        """From a row for each label, with the columns attribute and value, or from a column for each attribute."""
        named = [heading for heading, meaning in self.columns.items() if attribute_key(meaning) == "file_name"]
        headings, rows, machine = read_label_table(file, named)
        meanings = {heading: self.meaning(heading) for heading in headings[1:]}
        by_key = {header_key(heading): heading for heading in meanings}
        rater = next((heading for heading, meaning in meanings.items() if meaning == "rater"), "")
        if is_long := {"attribute", "value"} <= by_key.keys():
            cells = [(line, row, row[by_key["attribute"]], row[by_key["value"]]) for line, row in rows]
        else:
            wide = self._attribute_columns(file, meanings)
            cells = [(line, row, name, row[heading]) for line, row in rows for heading, name in wide.items()]
        return [
            TableLabel(
                line,
                row[headings[0]],
                (self.meaning(name) or name) if is_long else name,
                value,
                machine or row.get(rater, ""),
                bool(machine),
            )
            for line, row, name, value in cells
            if value
        ]

    def _attribute_columns(self, file: Path, meanings: Mapping[str, str | None]) -> dict[str, str]:
        wide = {heading: name for heading, name in meanings.items() if name and name not in _NOT_ATTRIBUTES}
        unknown = [heading for heading, name in meanings.items() if name is None]
        doubled = [heading for heading, name in wide.items() if list(wide.values()).count(name) > 1]
        if not wide and not unknown:
            raise BadInput(f"{file.name} has no column of labels. Add one for each attribute, such as gender.")
        for heading in doubled or ([] if wide else unknown):
            self._ask_column(heading, (SKIP, *self.attributes))
        for heading in unknown if wide else ():
            if (near := mistyped(heading, self.attributes)) and near not in wide.values():
                self._ask_column(heading, (SKIP, near))
        if wide and unknown:
            self.mapped[f"Columns that were not read: {', '.join(unknown)}."] = None
        return {} if doubled else wide

    def _ask_column(self, heading: str, choices: tuple[str, ...]) -> None:
        text = f"What does the column '{heading}' hold?"
        self.questions[text] = Question("column", heading, text, choices)

    def meaning(self, heading: str) -> str | None:
        """The attribute that a heading names, or one of _NOT_ATTRIBUTES. None if that is not obvious."""
        key = header_key(heading)
        if given := next((name for known, name in self.columns.items() if header_key(known) == key), None):
            return attribute_key(given)
        bare = re.sub("^(perceived|apparent)|label$", "", key)
        for name in (*self.attributes, "rater"):
            if key == header_key(name):
                return name
        if meant := attribute_meant([*self.attributes, "rater"], "rater" if bare in _RATER_HEADINGS else bare):
            self.mapped[f"Read '{heading}' as {meant}."] = None
        return meant

    def value(self, attribute: Attribute, given: str) -> str | None:
        """The group or exclusion that a cell names. None if it is to be skipped, or has to be asked."""
        if (told := self._told(attribute, given)) == SKIP:
            return None
        if answer := _answer_named(attribute, told) or _answer_named(attribute, given):
            return answer
        if answer := _answer_meant(attribute, given) or self._part_of(attribute, given):
            self.mapped[f"Read '{given}' as {answer}."] = None
            return answer
        if len(ages := _age_groups(attribute, given)) == 1 and attribute.name not in self._coded:
            self.mapped[f"Ages were read as groups: {AGES_NOTE}."] = None
            return ages[0]
        self._ask(
            attribute, given, (SKIP, *ages, "unclear") if len(ages) > 1 else (SKIP, *attribute.names, *EXCLUSIONS)
        )
        return None

    def _part_of(self, attribute: Attribute, given: str) -> str | None:
        """The group that the words name a part of, as East Asian is of Asian."""
        for finer in self.attributes.values():
            if finer.refines == attribute.name and (group := group_meant(finer, given)):
                return coarser_names(finer, attribute).get(group.name)
        return None

    def note_codes(self, cells: Sequence[TableLabel]) -> None:
        """Ages that are all below ten are the codes of some scale, and not years, so they are asked about."""
        ages = {cell.value for cell in cells if cell.attribute == "age" and cell.value.isdecimal()}
        if ages and all(len(age) == 1 for age in ages):
            self._coded.add("age")

    def with_finer_labels(self, cells: Sequence[TableLabel]) -> list[TableLabel]:
        """These cells, and those of a column that keeps to the finer groups again under the finer attribute."""
        found = list(cells)
        for finer in self.attributes.values():
            coarse = self.attributes.get(finer.refines or "")
            own = [cell for cell in cells if coarse and cell.attribute == coarse.name]
            words = {cell.value for cell in own}
            is_finer = coarse and any(not _answer_meant(coarse, word) and self._part_of(coarse, word) for word in words)
            is_given = any(cell.attribute == finer.name for cell in cells)
            if is_finer and not is_given and all(_answer_named(finer, w) or _answer_meant(finer, w) for w in words):
                found += [cell._replace(attribute=finer.name) for cell in own]
        return found

    def new_attribute(self, name: str, values: Iterable[str]) -> Attribute:
        """An attribute with a group for each value, but for those that may be a slip for a commoner one."""
        attribute = new_attribute(name)
        for value, _ in Counter(values).most_common():
            meant = self._told(attribute, value) or value
            if same_name(meant, SKIP) or _answer_named(attribute, meant) or _answer_meant(attribute, meant):
                continue
            if not self._told(attribute, value) and (near := mistyped(value, attribute.names)):
                self._ask(attribute, value, (SKIP, near, value))
            else:
                attribute = attribute.with_group(meant)
        return attribute

    def _told(self, attribute: Attribute, given: str) -> str:
        """What the user has said that a value means, or nothing."""
        told, key = {attribute_key(text): meaning for text, meaning in self.values.items()}, attribute_key(given)
        meaning = told.get(f"{attribute.name}:{key}") or told.get(key, "")
        return SKIP if same_name(meaning, SKIP) else meaning

    def _ask(self, attribute: Attribute, given: str, choices: tuple[str, ...]) -> None:
        text = f"What does '{given}' mean for {attribute.name}?"
        self.questions.setdefault(attribute_key(text), Question("value", f"{attribute.name}:{given}", text, choices))


def _answer_named(attribute: Attribute, name: str) -> str | None:
    """The group or exclusion that has this name, or had it."""
    if group := attribute.find(name):
        return group.name
    return attribute_key(name) if attribute_key(name) in EXCLUSIONS else None


def _answer_meant(attribute: Attribute, given: str) -> str | None:
    """The group or exclusion that other words plainly stand for."""
    if group := group_meant(attribute, given):
        return group.name
    counted_as = (name for name, words in _EXCLUDED_AS.items() if header_key(given) in words.split())
    return next(counted_as, None)


def _age_groups(attribute: Attribute, given: str) -> list[str]:
    """The built-in groups that an age in years, or a band of ages, falls in."""
    if attribute.name != "age" or attribute.keys != BUILT_IN["age"].keys:
        return []
    if re.fullmatch(r"\d{1,3}(?:[.,]\d+)?", given):
        keys = [group_of_age(float(given.replace(",", ".")))]
    else:
        keys = band.groups if (band := age_band(given)) else []
    return [group.name for group in attribute.groups if group.key in keys]
