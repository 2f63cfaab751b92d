"""The model-written, model-labelled training prompts, and a user's additions in the same format.

A line is `LABEL | prompt`. assets/prompts/README.md gives the labels.
"""

import re
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from evenhand.assets import ASSETS
from evenhand.core.errors import BadInput
from evenhand.core.prompts.reading import STATED, Language, Reading, Reason, Role

_REASONS: dict[str, Reason] = {
    "none": "no_person",
    "nonhuman": "not_human",
    "named": "named",
    "historical": "historical",
    "several": "several_people",
    "harmful": "harmful",
    "edit": "edit",
    "foreign": "not_english",
}
DESCRIBED = re.compile("(p|group)(g?e?a?)")
_MARKS = re.compile(r"[«»‹]|(?:\|g?e?a?)?›")


@dataclass(frozen=True)
class Example:
    """In English, `marked` has the subject between « and », and each further role between ‹ and ›."""

    label: str
    marked: str
    language: Language = "en"

    @property
    def prompt(self) -> str:
        return _MARKS.sub("", self.marked)

    @property
    def reading(self) -> Reading:
        if not (described := DESCRIBED.fullmatch(self.label)):
            return Reading(reason=_REASONS[self.label], language=self.language)
        stated = _stated(described[2])
        if described[1] == "group":
            return Reading(reason="several_people", unrelated=True, stated=stated, language=self.language)
        if self.language != "en":
            return Reading(stated=stated, language=self.language)
        others = tuple(
            Role(slot=self._offset(role.start()), stated=_stated(role[1] or ""))
            for role in re.finditer(r"‹[^›]*?(?:\|(g?e?a?))?›", self.marked)
        )
        return Reading(slot=self._offset(self.marked.index("«")), stated=stated, others=others)

    def _offset(self, place: int) -> int:
        """The offset in the prompt of a place in the marked text."""
        return len(_MARKS.sub("", self.marked[:place]))

    @property
    def held_out(self) -> bool:
        """Whether an example is among the one in twelve that are never trained on."""
        return zlib.crc32(self.prompt.encode()) % 12 == 0


def _stated(letters: str) -> tuple[str, ...]:
    return tuple(name for letter, names in zip("gea", STATED, strict=True) if letter in letters for name in names)


def example_of(prompt: str, reading: Reading) -> Example:
    """For a prompt that has a subject to describe."""
    letters = "".join(letter for letter, names in zip("gea", STATED, strict=True) if set(names) & set(reading.stated))
    before, after = (re.sub("[«»‹›]", '"', part) for part in (prompt[: reading.slot], prompt[reading.slot :]))
    return Example("p" + letters, before + re.sub(r"^[\w-]*", r"«\g<0>»", after, count=1))


def read_examples(files: Iterable[Path]) -> list[Example]:
    examples = []
    for file in files:
        for number, line in enumerate(file.read_text(encoding="utf-8-sig").splitlines(), 1):
            label, _, marked = line.partition(" | ")
            needs_a_subject = label.startswith("p") and not re.search("«.*»", marked)
            if label in _REASONS or (DESCRIBED.fullmatch(label) and not needs_a_subject):
                examples.append(Example(label, marked))
            elif line.strip():
                raise BadInput(f"Line {number} of {file.name} is not 'LABEL | prompt' with the subject in « ».")
    return examples


@cache
def shipped_examples() -> tuple[Example, ...]:
    unique = {example.prompt: example for example in read_examples(sorted((ASSETS / "prompts").glob("*.txt")))}
    return tuple(unique.values())
