"""The words of statistical tables, in each language that is read. They are regular expressions in table_words.json."""

import json
import re
import unicodedata
from functools import lru_cache

from evenhand.assets import ASSETS
from evenhand.core.formats.target_tables.cells import clean_name

_LETTER = "a-z\u0900-\u097f"  # of the scripts that put spaces between words
_STORED = json.loads((ASSETS / "table_words.json").read_bytes())


def _as_words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![{_LETTER}])(?:{pattern})(?![{_LETTER}])")


GROUPS = {(name, group): _as_words(words) for name, own in _STORED["groups"].items() for group, words in own.items()}
ATTRIBUTES = {name: _as_words(words) for name, words in _STORED["attributes"].items()}
KINDS = {kind: _as_words(words) for kind, words in _STORED["kinds"].items()}
_FILLER = [*(KINDS[kind] for kind in ("total", "share", "count", "value", "padding")), *ATTRIBUTES.values()]


@lru_cache(maxsize=16_384)
def plain(text: str) -> str:
    """Words and numbers in lower case, without accents or punctuation, and one space apart."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", clean_name(text)).casefold()
    spaced = unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", spaced)))
    spaced = spaced.replace("%", " percent ").replace("per cent", "percent").replace("+", " plus ")
    return " ".join(re.findall(r"(?:[^\W\d_]|[\u0900-\u0963])+|\d+", spaced))


def has(kind: str, text: str) -> bool:
    """Whether a text has a word of this kind, such as "total"."""
    return bool(KINDS[kind].search(plain(text)))


def without_filler(words: str) -> list[str]:
    """Of plain words, those that tell one heading from another."""
    for pattern in _FILLER:
        words = pattern.sub(" ", words)
    return words.split()


def attribute_named(text: str) -> str:
    """The built-in attribute that a text mentions, or nothing."""
    return next((name for name, pattern in ATTRIBUTES.items() if pattern.search(plain(text))), "")


def only_names_attribute(text: str) -> bool:
    """Whether it is a heading such as 'Sex', 'sex.label' or 'Ethnic group (20 categories)'."""
    others = [word for word in without_filler(plain(text)) if not word.isdigit()]
    return bool(attribute_named(text)) and not others and not has("share", text)
