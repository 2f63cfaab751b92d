"""Make training prompts from templates. assets/prompts/README.md gives their format."""

import json
import random
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

from evenhand.assets import ASSETS
from evenhand.core.prompts.corpus import DESCRIBED, Example
from evenhand.core.prompts.reading import LANGUAGES, Language
from evenhand.core.prompts.word_lists import WordLists, word_lists, words_read_alike

_DRAWS = 5
_LINE = re.compile(r"^(\w+)(?:\*(\d+))? \| (.+)$", re.MULTILINE)
_TAG = re.compile(r"\{\+([gea]+)\}")


class Template(NamedTuple):
    """A line of a file, and how many prompts an epoch draws from it."""

    label: str
    text: str
    draws: int
    held_out: bool


@dataclass(frozen=True)
class Templates:
    """One file's templates, and the lists of words that fill them."""

    lines: list[Template]
    words: WordLists
    language: Language

    @classmethod
    def read(cls, file: Path) -> "Templates":
        text = file.read_text(encoding="utf-8")
        lines = [
            Template(label, line, int(draws or (_DRAWS if "{" in line else 1)), not draws and _is_held_out(line))
            for label, draws, line in _LINE.findall(text)
        ]
        language: Language = next((code for code in LANGUAGES if code == file.stem), "en")
        return cls(lines, lexicon() | word_lists(text), language)

    def draw(self, phrases: WordLists, rng: random.Random, held_out: bool = False) -> Iterator[Example]:
        """An epoch's prompts, or those of the templates that are never trained on."""
        words = phrases | self.words
        for line in self.lines:
            if line.held_out == held_out:
                for _ in range(line.draws):
                    text = filled(line.text, words, rng)
                    label = _with_tags(line.label, set(_TAG.findall(text)))
                    yield Example(label, " ".join(_TAG.sub("", text).split()), self.language)


def filled(template: str, words: WordLists, rng: random.Random) -> str:
    """Replace each `{name}` by a random entry of that list, which may itself have names to replace."""
    return re.sub(r"\{(\w+)\}", lambda name: filled(rng.choice(words[name[1]]), words, rng), template)


def _with_tags(label: str, tags: set[str]) -> str:
    """A template's label, with the letters that are tagged on the entries that filled it."""
    if not (described := DESCRIBED.fullmatch(label)):
        return label
    return described[1] + "".join(letter for letter in "gea" if letter in described[2] + "".join(tags))


def _is_held_out(line: str) -> bool:
    return zlib.crc32(line.encode()) % 12 == 0


@cache
def lexicon() -> WordLists:
    """The lists of English words that any template may use."""
    folder = ASSETS / "prompts" / "lexicon"
    lists = words_read_alike() | json.loads((folder / "words.json").read_text(encoding="utf-8"))
    return lists | word_lists("\n".join(file.read_text(encoding="utf-8") for file in sorted(folder.glob("*.txt"))))


@cache
def shipped_templates() -> tuple[Templates, ...]:
    folders = (ASSETS / "prompts" / name for name in ("templates", "languages"))
    return tuple(Templates.read(file) for folder in folders for file in sorted(folder.glob("*.txt")))
