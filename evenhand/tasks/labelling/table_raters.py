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
from evenhand.tasks.labelling.by_hand import NOBODY_IN_PARTICULAR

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

    `stored` holds the labels that each rater has in the study.
    `new_places` says where this import's unnamed raters' tables lay.
    """

    def __init__(self, workspace: Workspace, study_id: int) -> None:
        self.stored: dict[str, dict[tuple[int, str], HumanLabel]] = defaultdict(dict)
        for label in workspace.labels.human_of_study(study_id, left_out=True):
            self.stored[label.rater][label.subject, label.attribute] = label
        known = [rater.name for rater in workspace.raters.of_study(study_id)]
        self._exact, self._spellings = set(known), {name_key(name): name for name in reversed(known)}
        self._made_up: set[str] = set()
        self._places = workspace.studies.get(study_id).setup.label_places
        self.new_places: dict[str, str] = {}

    def of_table(self, answers: Mapping[str, Answers], given: str | None, namesake: Namesake) -> dict[str, str]:
        """The rater for each text in a table's rater column, where "" stands for none.

        A name in the column is that rater. No name, a number or "me" means nobody outside the table, so those are named
        after the `given` rater, or else after the table's file.
        """
        unnamed = [text for text in answers if not text or text.isdecimal() or name_key(text) == NOBODY_IN_PARTICULAR]
        raters = {text: self._spelling(text) for text in answers if text not in unnamed}

        def place_of(text: str) -> str:
            return f"{namesake.place}/{name_key(namesake.stem)}/{text if len(unnamed) > 1 else ''}"

        earlier = {
            text: rater for text in unnamed if not given and (rater := self._earlier(place_of(text), answers[text]))
        }

        def named_after(base: str) -> dict[str, str]:
            new = (text for text in unnamed if text not in earlier)
            return {text: f"{base}, {text}" if text and len(unnamed) > 1 else base for text in new}

        def is_free(base: str) -> bool:
            return all(map(self._is_free, named_after(base).values()))

        names = earlier | named_after(given or next(filter(is_free, namesake.names())))
        self._made_up.update(map(name_key, names.values()))
        if not given:
            self.new_places |= {self._spelling(name): place_of(text) for text, name in names.items()}
        return raters | {text: self._spelling(name) for text, name in names.items()}

    def _spelling(self, name: str) -> str:
        name = checked_name(name, "rater")
        return name if name in self._exact else self._spellings.setdefault(name_key(name), name)

    def _earlier(self, place: str, answers: Answers) -> str | None:
        """The rater whose table this is again, if any, whatever they are called by now.

        A file's name does not say whose it is, and two people may agree on every image. So a table is an earlier
        rater's only if it lies where theirs did, and repeats all of their labels.
        """
        for rater, their_place in self._places.items():
            theirs = self.stored.get(rater) if their_place == place and name_key(rater) not in self._made_up else None
            if theirs and all(answers.get(key) == label.value for key, label in theirs.items()):
                return rater
        return None

    def _is_free(self, name: str) -> bool:
        key = name_key(name)
        return key != NOBODY_IN_PARTICULAR and key not in self._made_up and self._spellings.get(key) not in self._exact
