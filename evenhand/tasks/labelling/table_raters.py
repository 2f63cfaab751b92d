"""Decide whose the labels in a table are."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import NamedTuple

from evenhand.core.formats.file_names import readable
from evenhand.core.limits import checked_name, name_key
from evenhand.storage.labels import HumanLabel
from evenhand.storage.workspace import Workspace
from evenhand.tasks.labelling.by_hand import DEFAULT_RATER

# A subject's id and an attribute's name, with the label.
Answers = Mapping[tuple[int, str], str]
_LONGEST_PART = 40
_UPLOAD_FOLDER = re.compile(r"[0-9a-f]{32,}")


class Namesake(NamedTuple):
    """What an unnamed rater is named after: a `stem`, with a `qualifier` if that is taken.

    `place` is a digest of the folder that a table lay in, if it lay in one of the user's.
    """

    stem: str
    qualifier: str = ""
    place: str = ""

    @classmethod
    def of_file(cls, file: Path) -> "Namesake":
        folder = file.resolve().parent
        if _UPLOAD_FOLDER.fullmatch(folder.name):
            return cls(readable(file.stem))
        return cls(readable(file.stem), readable(folder.name), hashlib.sha256(bytes(folder)).hexdigest()[:16])

    def names(self) -> Iterator[str]:
        stem, qualifier = (
            " ".join(filter(str.isprintable, text.split()))[:_LONGEST_PART] for text in (self.stem, self.qualifier)
        )
        yield (stem := stem or "table")
        if qualifier:
            yield f"{stem} ({qualifier})"
        yield from (f"{stem} ({number})" for number in count(2))


class TableRaters:
    """Names the raters of one import's tables. "Cy" and "cy" are one, who goes by the spelling that came first.

    `stored` holds the labels that each rater has in the study, and `places` the place of their `Namesake`.
    """

    def __init__(self, workspace: Workspace, study_id: int) -> None:
        self.stored: dict[str, dict[tuple[int, str], HumanLabel]] = defaultdict(dict)
        for label in workspace.labels.human_of_study(study_id):
            self.stored[label.rater][label.subject, label.attribute] = label
        self._exact = set(self.stored)
        self._spellings = {name_key(name): name for name in reversed(self.stored)}
        self._made_up: set[str] = set()
        self.places = dict(workspace.studies.get(study_id).setup.label_places)

    def of_table(self, answers: Mapping[str, Answers], given: str | None, namesake: Namesake) -> dict[str, str]:
        """The rater for each text in a table's rater column, where "" stands for none.

        A name in the column is that rater. No name, a number or "me" means nobody outside the table, so those are named
        after the `given` rater, or else after the table's file.
        """
        unnamed = [text for text in answers if not text or text.isdecimal() or name_key(text) == DEFAULT_RATER]
        raters = {text: self._spelling(text) for text in answers if text not in unnamed}

        def named_after(base: str) -> dict[str, str]:
            return {text: f"{base}, {text}" if text and len(unnamed) > 1 else base for text in unnamed}

        def is_free(base: str) -> bool:
            return all(self._is_free(name, answers[text], namesake) for text, name in named_after(base).items())

        names = named_after(given or next(filter(is_free, namesake.names())))
        self._made_up.update(map(name_key, names.values()))
        if not given:
            self.places.update(dict.fromkeys(map(self._spelling, names.values()), namesake.place))
        return raters | {text: self._spelling(name) for text, name in names.items()}

    def _spelling(self, name: str) -> str:
        name = checked_name(name, "rater")
        return name if name in self._exact else self._spellings.setdefault(name_key(name), name)

    def _is_free(self, name: str, answers: Answers, namesake: Namesake) -> bool:
        """A file's name does not say whose it is, and two people may agree on every image.

        So a table is an earlier rater's only if it lies where theirs did, and repeats all of their labels.
        """
        if name_key(name) == DEFAULT_RATER or name_key(name) in self._made_up:
            return False
        rater = self._spellings.get(name_key(name), name)
        if not (theirs := self.stored.get(rater)):
            return True
        is_in_their_place = self.places.get(rater) == namesake.place
        return is_in_their_place and all(answers.get(key) == label.value for key, label in theirs.items())
