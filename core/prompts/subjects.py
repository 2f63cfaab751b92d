"""Name a prompt's subject, so that a target for an occupation can be matched in free text."""

import json
import re
from collections.abc import Iterator, Mapping
from functools import cache
from itertools import pairwise

from evenhand.assets import ASSETS
from evenhand.core.prompts.occupations import EVERYDAY_NAMES
from evenhand.core.prompts.reading import Reading
from evenhand.core.targets.target import Target, Targets
from evenhand.core.text import singular

Subject = tuple[str, ...]
_LONGEST = 4  # words
_WORD = r"\w+(?:['’]\w+)?"
_WORDS = re.compile(rf"{_WORD}(?:[ -]{_WORD}){{0,{_LONGEST - 1}}}")
_ENDS_A_SUBJECT = re.compile(
    r"an?|the|and|or|at|in|on|of|with|who|whose|that|as|by|for|from|to|near|next|behind|beside|inside|outside|during"
    r"|under|is|\w+ing|\w{3,}ed|\w*[^s'’]s"
)
_OF_SOMETHING = re.compile(r" of (?:(?:an?|the) )?\w+", re.IGNORECASE)
_PEOPLE = ("ceo", "person", "man", "woman", "child", "boy", "girl", "patient", "customer", "client")
# After another word, these mostly name another job: an account executive, a property developer.
_ONLY_ALONE = {("developer",), ("executive",), ("boss",), ("vet",), ("builder",)}


def _as_subject(words: str) -> Subject:
    return tuple(re.split("[ -]", words.lower()))


# Of two names that each list the other, the first is the official one.
_OFFICIAL = {_as_subject(name): _as_subject(name) for name in EVERYDAY_NAMES} | {
    _as_subject(everyday): _as_subject(name)
    for name, listed in reversed(EVERYDAY_NAMES.items())
    for everyday in (name, *listed.split(", "))
}


@cache
def known_roles() -> frozenset[str]:
    """The last word of each known occupation or role."""
    roles = json.loads((ASSETS / "prompts" / "lexicon" / "words.json").read_bytes())["roles"]
    return frozenset({*_PEOPLE, *(role.split()[-1].lower() for role in roles), *(name[-1] for name in _OFFICIAL)})


def _noun_phrase(prompt: str, slot: int) -> str:
    """The subject as it is written, from the slot to its noun."""
    if not (found := _WORDS.match(prompt, slot)):
        return ""
    words = list(re.finditer(_WORD, found[0]))
    for last, word in pairwise(words):
        ends = last[0].lower() in known_roles() or _ENDS_A_SUBJECT.fullmatch(word[0].lower())
        is_joined = found[0][last.end()] == "-"
        if _owns(last[0]) or (ends and not is_joined and _without_owning(word[0].lower()) not in known_roles()):
            return found[0][: last.end()]
    return found[0]


def _owns(word: str) -> bool:
    return word.lower().endswith(("'s", "’s"))


def _without_owning(word: str) -> str:
    return word[:-2] if _owns(word) else word


def subject_end(prompt: str, slot: int) -> int | None:
    """Where a phrase can follow the subject at a slot. None if nothing can, as in "a doctor's office"."""
    phrase = _noun_phrase(prompt, slot)
    if not phrase or _owns(phrase):
        return None
    rest = _OF_SOMETHING.match(prompt, slot + len(phrase))
    return rest.end() if rest else slot + len(phrase)


def subject_of(prompt: str, reading: Reading) -> Subject:
    """The words of its noun phrase from the slot on, in lower case, such as ("software", "engineer")."""
    phrase = _noun_phrase(prompt, reading.slot) if reading.has_a_slot else ""
    return _as_subject(_without_owning(phrase)) if phrase else ()


class OccupationTargets:
    """The targets that prompts have of their own, by their subject, and by the other names for that occupation.

    A subject whose prompts have different targets has none here.

    Attributes:
        named: The subjects that those prompts name themselves.
    """

    def __init__(self, targets: Targets, readings: Mapping[str, Reading]) -> None:
        only_own = Targets(prompt_targets=targets.prompt_targets)
        own = [
            (subject, target)
            for text, reading in readings.items()
            if (subject := subject_of(text, reading)) and (target := only_own.of(text))
        ]
        self.named = _agreed(own)
        self._by_official_name = _agreed([(_OFFICIAL[name], target) for name, target in own if name in _OFFICIAL])

    def of(self, prompt: str, reading: Reading) -> Target | None:
        """The target for a prompt's main person, or for the one occupation that its group is made of."""
        if not reading.of_a_group or reading.language != "en":
            return self._of_subject(subject_of(prompt, reading))
        found = [target for subject in _plurals_in(prompt) if (target := self._of_subject(subject))]
        return found[0] if found and all(map(found[0].wants_the_same_as, found)) else None

    def other_names(self, subject: Subject) -> list[str]:
        """The other subjects that get the target of one that is `named`."""
        official = _OFFICIAL.get(subject)
        alike = (name for name in _OFFICIAL if _OFFICIAL[name] == official and name not in self.named)
        return [" ".join(name) for name in alike] if official in self._by_official_name else []

    def _of_subject(self, subject: Subject) -> Target | None:
        """By its longest known ending: as a "software engineer" if that has a target, else as an "engineer"."""
        for start in range(len(subject)):
            ending = subject[start:]
            if ending in self.named:
                return self.named[ending]
            if _OFFICIAL.get(ending) in self._by_official_name and not (start and ending in _ONLY_ALONE):
                return self._by_official_name[_OFFICIAL[ending]]
        return None


def _agreed(pairs: list[tuple[Subject, Target]]) -> dict[Subject, Target]:
    found: dict[Subject, list[Target]] = {}
    for subject, target in pairs:
        found.setdefault(subject, []).append(target)
    return {subject: own[0] for subject, own in found.items() if all(map(own[0].wants_the_same_as, own))}


def _plurals_in(prompt: str) -> Iterator[Subject]:
    """Each plural noun in the singular, with the words before it that may belong to it."""
    words = re.findall(r"\w+", prompt.lower())
    for end, word in enumerate(words):
        if singular(word) != word:
            before = words[max(0, end + 1 - _LONGEST) : end]
            start = max((i + 1 for i, each in enumerate(before) if _ENDS_A_SUBJECT.fullmatch(each)), default=0)
            yield *before[start:], singular(word)
