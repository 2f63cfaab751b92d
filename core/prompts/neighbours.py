"""A prompt's neighbours: the same request in other words, or with a mood, a setting or a style added."""

import json
import re
from collections.abc import Iterable
from functools import cache

from evenhand.assets import ASSETS

_FRAME = re.compile(r"(?:(?:an?|the) )?(?:[\w-]+ )?(?:photo|photograph|picture|image|portrait) of ", re.IGNORECASE)
_ARTICLE = re.compile(r"(?:An?|The) ")
_ENDING = re.compile(r"[\s.!]*(?:\s--\w.*)?$", re.DOTALL)  # a full stop, and flags that must stay last


@cache
def shipped_phrases() -> dict[str, list[str]]:
    """By kind. A wording has {} where the subject goes, and any other phrase is added at the end."""
    return json.loads((ASSETS / "neighbour_phrases.json").read_bytes())


def neighbour(prompt: str, phrases: Iterable[str]) -> str:
    """The prompt with these phrases."""
    ending = _ENDING.search(prompt)
    assert ending
    text = prompt[: ending.start()]
    for phrase in phrases:
        text = phrase.replace("{}", _subject(text)) if "{}" in phrase else f"{text}, {phrase}"
    return text + ending[0]


def _subject(prompt: str) -> str:
    """What is asked for, without an opening such as "A photo of"."""
    subject = prompt[frame.end() :] if (frame := _FRAME.match(prompt)) else prompt
    return subject[0].lower() + subject[1:] if _ARTICLE.match(subject) else subject
