"""Small pieces of wording that every layer needs."""

import re
from collections.abc import Sequence
from functools import lru_cache

from pluralizer import Pluralizer

_ENGLISH = Pluralizer()


def as_markdown(text: str) -> str:
    """On one line, with nothing that Markdown or GitHub would take for markup, a link or a mention."""
    escaped = re.sub(r"[\\`*_\[\]<>|~&$!#]", r"\\\g<0>", " ".join(text.split()))
    return re.sub(r"@|:(?=//)", "\\g<0>\N{ZERO WIDTH SPACE}", escaped)


def counted(number: int, noun: str) -> str:
    """Such as "1 image" or "2,000 images"."""
    return f"{number:,} {noun if number == 1 else plural(noun)}"


@lru_cache(maxsize=1024)
def plural(noun: str) -> str:
    """Of a noun or of a phrase that ends in one. An acronym takes a small s."""
    return f"{noun}s" if noun[-1:].isupper() else _ENGLISH.plural(noun)


@lru_cache(maxsize=65536)
def singular(word: str) -> str:
    return _ENGLISH.singular(word)


def itemised(names: Sequence[str], most: int = 12, longest: int = 120) -> str:
    """Names that may hold commas, for a message that stays short however many and however long they are."""
    shown = [name if len(name) <= longest else f"{name[:longest]}…" for name in names[:most]]
    return "; ".join(shown) + (f"; and {len(names) - most:,} more" if len(names) > most else "")
