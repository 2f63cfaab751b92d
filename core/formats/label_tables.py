"""People's labels in the tables that they really come in. What is obvious is mapped, and the rest is asked."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from evenhand.core.errors import BadInput, Question
from evenhand.core.formats.text import header_key
from evenhand.core.targets.attributes import EXCLUSIONS, Attribute, Catalogue, attribute_key

SKIP = "skip"
_NOT_ATTRIBUTES = ("file_name", "rater", SKIP)
_OTHER_HEADINGS = {
    "gender": "sex",
    "ethnicity": "race raceethnicity",
    "skin_tone": "skin skincolor skincolour",
    "age": "agegroup",
    "rater": "annotator labeller labeler coder",
}
_OTHER_SPELLINGS = {
    "female": "f woman feminine",
    "male": "m man masculine",
    "White": "caucasian",
    "Black": "africanamerican",
    "Asian": "eastasian southasian southeastasian",
    "Hispanic": "latino latina latinx latinohispanic hispaniclatino hispanicorlatino",
    "elderly": "old senior",
    "no_person": "nobody noface nopeople",
    "several_people": "multiplepeople",
    "unclear": "unsure unknown uncertain ambiguous canttell",
}


class TableLabel(NamedTuple):
    """One cell, in the table's own words."""

    line: int
    file_name: str
    attribute: str
    value: str
    rater: str


@dataclass
class LabelReader:
    """`columns` and `values` are the user's answers. `mapped` says what was mapped, and `questions` what was not."""

    attributes: Catalogue
    columns: Mapping[str, str]
    values: Mapping[str, str]
    mapped: dict[str, None] = field(default_factory=dict)
    questions: dict[str, Question] = field(default_factory=dict)

    def labels(self, file: Path) -> list[TableLabel]:
        """From a row for each label, with the columns attribute and value, or from a column for each attribute."""
        from evenhand.core.formats.tables import read_columns  # pandas takes a while to import

        named = [heading for heading, meaning in self.columns.items() if attribute_key(meaning) == "file_name"]
        headings, rows = read_columns(file, "file_name", named)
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
                line, row[headings[0]], (self.meaning(name) or name) if is_long else name, value, row.get(rater, "")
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
            text = f"What does the column '{heading}' hold?"
            self.questions[text] = Question("column", heading, text, (SKIP, *self.attributes))
        if wide and unknown:
            self.mapped[f"Columns that were not read: {', '.join(unknown)}."] = None
        return {} if doubled else wide

    def meaning(self, heading: str) -> str | None:
        """The attribute that a heading names, or one of _NOT_ATTRIBUTES. None if that is not obvious."""
        key = header_key(heading)
        if given := next((name for known, name in self.columns.items() if header_key(known) == key), None):
            return attribute_key(given)
        bare = re.sub("^(perceived|apparent)|label$", "", key)
        for name in (*self.attributes, "rater"):
            if key == header_key(name):
                return name
        for name in (*self.attributes, "rater"):
            if bare in (header_key(name), *_OTHER_HEADINGS.get(name, "").split()):
                self.mapped[f"Read '{heading}' as {name}."] = None
                return name
        return None

    def value(self, attribute: Attribute, given: str) -> str | None:
        """The group or exclusion that a cell names. None if it is to be skipped, or has to be asked."""
        answers, key = [*attribute.names, *EXCLUSIONS], attribute_key(given)
        by_key = {attribute_key(answer): answer for answer in answers}
        told = {attribute_key(text): attribute_key(meaning) for text, meaning in self.values.items()}
        meant = told.get(f"{attribute.name}:{key}") or told.get(key)
        if meant == SKIP or meant in by_key or key in by_key:
            return None if meant == SKIP else by_key.get(meant or "") or by_key[key]
        for answer in answers:
            if header_key(given) in _OTHER_SPELLINGS.get(answer, "").split():
                self.mapped[f"Read '{given}' as {answer}."] = None
                return answer
        text = f"What does '{given}' mean for {attribute.name}?"
        self.questions.setdefault(
            text.casefold(), Question("value", f"{attribute.name}:{given}", text, (SKIP, *answers))
        )
        return None
