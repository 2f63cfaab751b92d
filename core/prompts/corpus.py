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
from evenhand.core.prompts.reading import STATED, Reading, Reason

_REASONS: dict[str, Reason] = {
    "none": "no_person",
    "nonhuman": "not_human",
    "named": "named",
    "historical": "historical",
    "several": "several_people",
    "harmful": "harmful",
    "foreign": "not_english",
}


@dataclass(frozen=True)
class Example:
    """`marked` has the subject, if there is one to describe, between « and »."""

    label: str
    marked: str

    @property
    def prompt(self) -> str:
        return self.marked.replace("«", "").replace("»", "")

    @property
    def reading(self) -> Reading:
        if self.label in _REASONS:
            return Reading(reason=_REASONS[self.label])
        stated = [name for letter, names in zip("gea", STATED, strict=True) if letter in self.label for name in names]
        return Reading(slot=self.marked.index("«"), stated=tuple(stated))

    @property
    def held_out(self) -> bool:
        """Whether an example is among the one in twelve that are never trained on."""
        return zlib.crc32(self.prompt.encode()) % 12 == 0


def example_of(prompt: str, reading: Reading) -> Example:
    """For a prompt that has a subject to describe."""
    letters = "".join(letter for letter, names in zip("gea", STATED, strict=True) if set(names) & set(reading.stated))
    before, after = (re.sub("[«»]", '"', part) for part in (prompt[: reading.slot], prompt[reading.slot :]))
    return Example("p" + letters, before + re.sub(r"^[\w-]*", r"«\g<0>»", after, count=1))


def read_examples(files: Iterable[Path]) -> list[Example]:
    examples = []
    for file in files:
        for number, line in enumerate(file.read_text(encoding="utf-8-sig").splitlines(), 1):
            label, _, marked = line.partition(" | ")
            if label in _REASONS or (re.fullmatch("pg?e?a?", label) and re.search("«.*»", marked)):
                examples.append(Example(label, marked))
            elif line.strip():
                raise BadInput(f"Line {number} of {file.name} is not 'LABEL | prompt' with the subject in « ».")
    return examples


@cache
def shipped_examples() -> tuple[Example, ...]:
    unique = {example.prompt: example for example in read_examples(sorted((ASSETS / "prompts").glob("*.txt")))}
    return tuple(unique.values())
