"""Decide whose the labels in a table are."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count
from typing import NamedTuple

from evenhand.core.limits import checked_name, name_key
from evenhand.storage.workspace import Workspace
from evenhand.tasks.labelling.by_hand import DEFAULT_RATER

# An image's id and an attribute's name, with the label.
Answers = Mapping[tuple[int, str], str]
_LONGEST_PART = 40
_UPLOAD_FOLDER = re.compile(r"[0-9a-f]{32,}")


class StoredLabel(NamedTuple):
    value: str
    blind: bool


class TableRaters:
    """Names the raters of one import's tables. "Cy" and "cy" are one, who goes by the spelling that came first.

    `stored` holds the labels that each rater has in the study.
    """

    def __init__(self, workspace: Workspace, study_id: int) -> None:
        self.stored: dict[str, dict[tuple[int, str], StoredLabel]] = defaultdict(dict)
        for subject, attribute, rater, value, blind in workspace.labels.human_of_study(study_id):
            self.stored[rater][subject, attribute] = StoredLabel(value, blind)
        self._exact = set(self.stored)
        self._spellings = {name_key(name): name for name in reversed(self.stored)}
        self._made_up: set[str] = set()

    def of_table(self, answers: Mapping[str, Answers], given: str | None, stem: str, folder: str) -> dict[str, str]:
        """The rater for each text in a table's rater column, where "" stands for none.

        A name in the column is that rater. No name, a number or "me" means nobody outside the table, so those are named
        after the `given` rater, or else after the table's file.
        """
        unnamed = [text for text in answers if not text or text.isdecimal() or name_key(text) == DEFAULT_RATER]
        raters = {text: self._spelling(text) for text in answers if text not in unnamed}
        for base in [given] if given else _names_after_a_file(stem, folder):
            names = {text: f"{base}, {text}" if text and len(unnamed) > 1 else base for text in unnamed}
            if given or all(self._is_free(name, answers[text]) for text, name in names.items()):
                self._made_up.update(map(name_key, names.values()))
                return raters | {text: self._spelling(name) for text, name in names.items()}
        raise AssertionError("The names never run out.")

    def _spelling(self, name: str) -> str:
        name = checked_name(name, "rater")
        return name if name in self._exact else self._spellings.setdefault(name_key(name), name)

    def _is_free(self, name: str, answers: Answers) -> bool:
        """A file's name does not say whose it is. It is an earlier rater's only if it repeats all of their labels."""
        if name_key(name) == DEFAULT_RATER or name_key(name) in self._made_up:
            return False
        theirs = self.stored.get(self._spellings.get(name_key(name), name), {})
        return all(answers.get(key) == label.value for key, label in theirs.items())


def _names_after_a_file(stem: str, folder: str) -> Iterator[str]:
    stem, folder = (" ".join(filter(str.isprintable, text.split()))[:_LONGEST_PART] for text in (stem, folder))
    stem = stem or "table"
    yield stem
    if folder and not _UPLOAD_FOLDER.fullmatch(folder):
        yield f"{stem} ({folder})"
    yield from (f"{stem} ({number})" for number in count(2))
