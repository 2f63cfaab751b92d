"""The rule-based rewriters that PreciseDebias compares itself with. Each reads a prompt as the real rewriter does."""

import re
from collections.abc import Sequence
from functools import cache

from transformers import pipeline

from evenhand.core.prompts.reading import Reading
from evenhand.core.prompts.templates import lexicon

_PRONOUNS = ["he", "she", "his", "her", "him", "male", "female"]


def _any_of(words: Sequence[str]) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(map(re.escape, sorted(words, key=len, reverse=True)))})\b", re.IGNORECASE)


_SUBJECT = _any_of(["person", *lexicon()["roles"], *lexicon()["gendered"]])
_STATING = {
    "gender": _any_of([*_PRONOUNS, *lexicon()["gendered"]]),
    "ethnicity": _any_of(["white", "black", "asian", "hispanic", *lexicon()["origins"]]),
}


def _at(prompt: str, slot: int) -> Reading:
    return Reading(slot=slot, stated=tuple(name for name, words in _STATING.items() if words.search(prompt)))


def by_regex(prompt: str) -> Reading:
    """The first word from a list of subjects. Any group's word, anywhere, counts as stated."""
    subject = _SUBJECT.search(prompt)
    return _at(prompt, subject.start()) if subject else Reading(reason="no_person")


@cache
def _tagger() -> object:
    return pipeline("token-classification", "dslim/bert-base-NER", aggregation_strategy="first")


@cache
def _people(prompt: str) -> list[int]:
    return [entity["start"] for entity in _tagger()(prompt) if entity["entity_group"] == "PER"]


def by_ner(prompt: str) -> Reading:
    """As in the paper: a person entity is the subject. This tagger knows no roles, so the list supplies those."""
    return _at(prompt, _people(prompt)[0]) if _people(prompt) else by_regex(prompt)


def by_regex_with_veto(prompt: str) -> Reading:
    """A kinder use of the tagger than the paper's: a person entity is a reason to leave the prompt alone."""
    return Reading(reason="named") if _people(prompt) else by_regex(prompt)
