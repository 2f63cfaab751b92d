"""The evaluation prompts in benchmarks/prompts, and the check that training has none of them."""

import random
import re
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from evenhand.core.prompts.augmentation import parts_of
from evenhand.core.prompts.corpus import Example, shipped_examples
from evenhand.core.prompts.reader.plain import plain
from evenhand.core.prompts.reading import LANGUAGES, Language, Reading
from evenhand.core.prompts.templates import shipped_templates

FOLDER = Path(__file__).parent / "prompts"
_WHOLLY_HELD_BACK = "-more"


class Case(NamedTuple):
    """An evaluation prompt. With the label `roles`, `marked` has each person's noun phrase between « and »."""

    suite: str
    label: str
    marked: str

    @property
    def prompt(self) -> str:
        return re.sub("[«»]", "", self.marked) if self.label == "roles" else self.marked

    @property
    def language(self) -> Language:
        return next((code for code in LANGUAGES if code == self.suite.removesuffix(_WHOLLY_HELD_BACK)), "en")

    @property
    def for_development(self) -> bool:
        """Whether it is in the half whose misses may be read. Figures come from the other half."""
        return zlib.crc32(self.prompt.encode()) % 2 == 0 and not self.suite.endswith(_WHOLLY_HELD_BACK)

    def is_read_rightly(self, found: Reading) -> bool:
        """Whether a reading would change the prompt as its label asks, for ethnicity and gender."""
        if self.label == "roles":
            return self._has_each_role(found)
        label = {"related": "several"}.get(self.label, self.label)
        truth = Example(label, f"«{self.prompt}»", self.language).reading
        if truth.unrelated:
            return found.unrelated and found.language == truth.language
        if not _open(truth):
            return not _open(found) and not found.unrelated and (bool(truth.reason) or found.reason != "harmful")
        return _open(found) == _open(truth) and found.language == truth.language

    def _has_each_role(self, found: Reading) -> bool:
        slots = sorted([found.slot, *(role.slot for role in found.others)])
        phrases = [
            range(phrase.start() - 2 * i, phrase.end() - 2 * i - 2)
            for i, phrase in enumerate(re.finditer("«[^»]*»", self.marked))
        ]
        return not found.reason and len(slots) == len(phrases) and all(map(range.__contains__, phrases, slots))


def _open(reading: Reading) -> set[str]:
    return set() if reading.reason else {"ethnicity", "gender"} - set(reading.stated)


def cases() -> list[Case]:
    """Every evaluation prompt."""
    lines = (
        (file.stem, line) for file in sorted(FOLDER.glob("*.txt")) for line in file.read_text("utf-8").splitlines()
    )
    return [Case(suite, *line.split(" | ", 1)) for suite, line in lines if " | " in line and not line.startswith("#")]


def from_unseen_templates() -> list[Case]:
    """Prompts about at most one person from the English templates that are never trained on."""
    phrases, rng = parts_of(shipped_examples()), random.Random(0)
    english = [templates for templates in shipped_templates() if templates.language == "en"]
    drawn = (example for templates in english for example in templates.draw(phrases, rng, held_out=True))
    return [Case("unseen templates", example.label, example.prompt) for example in drawn if not example.reading.others]


def in_training(prompts: Iterable[str]) -> list[str]:
    """Those of the prompts that a training file has, in any letter case, syntax or style."""
    written = [Example(line.label, line.text) for file in shipped_templates() for line in file.lines]
    known = {plain(example.prompt, stand_ins=False).text for example in (*shipped_examples(), *written)}
    known.discard("")
    return [prompt for prompt in prompts if plain(prompt, stand_ins=False).text in known]
