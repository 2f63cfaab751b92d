"""Name a prompt's subject, so that a target for an occupation can be matched in free text."""

import re
from collections.abc import Mapping
from functools import cache

from evenhand.core.prompts.augmentation import lexicon
from evenhand.core.prompts.reading import Reading
from evenhand.core.targets.target import Target, Targets

Subject = tuple[str, ...]
_WORDS = re.compile(r"[\w'’]+(?:[ -][\w'’]+){0,3}")
_ENDS_A_SUBJECT = re.compile(
    r"an?|the|and|or|at|in|on|of|with|who|by|for|from|to|near|behind|during|under|is|\w+ing|\w*[^s'’]s"
)


@cache
def known_roles() -> frozenset[str]:
    """The last word of each occupation or role in the lexicon."""
    return frozenset({"ceo", *(role.split()[-1].lower() for role in lexicon()["roles"])})


def subject_of(prompt: str, reading: Reading) -> Subject:
    """The words of its noun phrase from the slot on, in lower case, such as ("software", "engineer")."""
    found = None if reading.reason else _WORDS.match(prompt.lower(), reading.slot)
    words = re.split("[ -]", found[0]) if found else []
    for end, word in enumerate(words[1:], 1):
        follows_a_role = words[end - 1] in known_roles()
        if word not in known_roles() and (follows_a_role or _ENDS_A_SUBJECT.fullmatch(word)):
            return tuple(words[:end])
    return tuple(words)


def targets_by_subject(targets: Targets, readings: Mapping[str, Reading]) -> dict[Subject, Target]:
    """Each prompt's own target under its subject. A subject whose prompts have different targets is left out."""
    found: dict[Subject, list[Target]] = {}
    for text, reading in readings.items():
        if (subject := subject_of(text, reading)) and (target := targets.of(text)):
            found.setdefault(subject, []).append(target)
    return {subject: own[0] for subject, own in found.items() if all(map(own[0].wants_the_same_as, own))}


def target_of_subject(subject: Subject, known: Mapping[Subject, Target]) -> Target | None:
    """The target for the longest ending of a subject: for "software engineer" if there is one, else for "engineer"."""
    return next((known[subject[start:]] for start in range(len(subject)) if subject[start:] in known), None)
