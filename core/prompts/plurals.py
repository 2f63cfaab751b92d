"""Name a prompt's subject in the plural, so that a finding can say "Images of doctors showed 7% women"."""

import re

from evenhand.core.prompts.reading import Reading
from evenhand.core.prompts.subjects import known_roles
from evenhand.core.text import plural

_WORDS = re.compile(r"[A-Za-z]+(?:[ -][A-Za-z]+){0,2}")
_AFTER_A_SUBJECT = re.compile(r"$|[,.;:!]| (?:at|in|on|with|who|by|for|from|near|behind|during|[a-z]+ing)\b")


def plural_subject(prompt: str, reading: Reading) -> str | None:
    """The subject in the plural, or None unless the words at the slot are just a known occupation or role."""
    if not reading.has_a_slot or reading.others or not (words := _WORDS.match(prompt, reading.slot)):
        return None
    for last in reversed(list(re.finditer(r"[A-Za-z]+", words[0]))):
        phrase = words[0][: last.end()]
        is_plain = not re.search(r"\b(?:at|in|on|with|of|and|a|an|the)\b", phrase)
        if (
            is_plain
            and _has_a_plain_plural(last[0].lower())
            and _AFTER_A_SUBJECT.match(prompt, reading.slot + len(phrase))
        ):
            return plural(phrase[0].upper() + phrase[1:])
    return None


def _has_a_plain_plural(word: str) -> bool:
    return word in known_roles() and not word.endswith(("man", "person"))
