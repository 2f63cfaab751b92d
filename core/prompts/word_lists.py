"""Named lists of words, as the reader's text files give them: `@name = one; two; three`."""

import re
from functools import cache

from evenhand.assets import ASSETS

WordLists = dict[str, list[str]]
SHIPPED_READER = ASSETS / "reader"


def word_lists(text: str) -> WordLists:
    """The lists that a text defines. Several lines with one name make one list."""
    lists: WordLists = {}
    for name, entries in re.findall(r"^@(\w+) *=(.*)$", text, re.MULTILINE):
        lists.setdefault(name, []).extend(entry.strip() for entry in entries.split(";"))
    return lists


@cache
def words_read_alike() -> WordLists:
    """The countries, places, nationalities and style words that the reader does not tell apart."""
    return word_lists((SHIPPED_READER / "words.txt").read_text(encoding="utf-8"))
