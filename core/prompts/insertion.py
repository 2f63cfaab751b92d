"""Put descriptors into a prompt. Nothing else changes but "a"/"an" and a capital."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from evenhand.core.prompts.clauses import Wording, starts_with_a_vowel_sound
from evenhand.core.prompts.subjects import subject_end
from evenhand.core.targets.attributes import Group

Span = tuple[int, int]
_ARTICLE = re.compile(r"(?<![\w'’-])(an?)(\s[\s(\[{\"“]*)$", re.IGNORECASE)
_PRONOUN = re.compile(r"(some|any)(one|body)(?![\w'’])", re.IGNORECASE)  # adjectives follow these
# What must stay last: Midjourney's flags, whose two hyphens phones turn into a dash, and a negative prompt.
_SETTINGS = re.compile(
    r"(?<=\s)--[a-z]|negative prompt:"
    r"|(?:--|[—–])(?:(?:ar|aspect|v|version|s|stylize|q|quality|c|chaos|seed|iw|weird) ?\d|(?:niji|style|sref|no)\b)",
    re.IGNORECASE,
)
_ENDS_IN_PUNCTUATION = re.compile(r"[.!?…,;:。！？、，；।॥][\"”’»」』)]*$")


@dataclass(frozen=True)
class Rewrite:
    """A prompt with words added.

    Attributes:
        added: The groups of its main person, or of the first that it names in a group, by attribute.
        kept: The attributes that were left alone for that person, each with its reason.
        spans: The inserted characters of `rewritten`.
        others: The groups of each further person.
    """

    prompt: str
    rewritten: str
    added: dict[str, str]
    kept: dict[str, str]
    spans: tuple[Span, ...] = ()
    others: tuple[dict[str, str], ...] = ()

    @property
    def pieces(self) -> list[tuple[str, bool]]:
        """The rewritten prompt in pieces, each with whether it was inserted."""
        cuts = [0, *(edge for span in self.spans for edge in span), len(self.rewritten)]
        return [(self.rewritten[start:end], i % 2 == 1) for i, (start, end) in enumerate(pairwise(cuts))]


class Draft:
    """A prompt that gains words from its end backwards, so that the offsets still to be used stay true.

    So add any sentence first, then the scene, and then the people.
    """

    def __init__(self, prompt: str) -> None:
        self.text = prompt
        settings = _SETTINGS.search(prompt)
        self._end = len(prompt[: settings.start() if settings else None].rstrip()) or len(prompt)
        self._from_the_end: list[Span] = []

    @property
    def spans(self) -> tuple[Span, ...]:
        return tuple((len(self.text) - start, len(self.text) - end) for start, end in reversed(self._from_the_end))

    def add_sentence(self, sentence: str, wording: Wording) -> None:
        """After the user's words, and before any flags."""
        stop = "" if _ENDS_IN_PUNCTUATION.search(self.text[: self._end]) else wording.stop
        self._add(self._end, stop + wording.space + sentence)

    def add_scene(self, descriptors: Sequence[str], people_from: int = 0) -> None:
        """At the end of the last sentence, which is no earlier than the word at `people_from`."""
        if not descriptors:
            return
        end = max(len(self.text[: self._end].rstrip(" .!。।")), subject_end(self.text, people_from) or people_from)
        self._add(min(end, self._untouched), "".join(f", {descriptor}" for descriptor in descriptors))

    def describe(self, people: Mapping[int, Sequence[Group]]) -> None:
        """Give the English subject at each slot its groups' descriptors."""
        for slot in sorted(people, reverse=True):
            before, after = ([g.descriptor for g in people[slot] if g.after is side] for side in (False, True))
            if pronoun := _PRONOUN.match(self.text, slot, self._untouched):
                adjectives = " and ".join(filter(None, [", ".join(before[:-1]), *before[-1:]]))
                self._add(pronoun.end(), "".join(f" {words}" for words in (adjectives, *after) if words))
                continue
            if after and (end := subject_end(self.text[: self._untouched], slot)):
                self._add(end, "".join(f" {phrase}" for phrase in after))
            elif after:
                self._add_after_the_owned(slot, after)
            if before:
                self.text, span = insert(self.text, min(slot, self._untouched), " ".join(before))
                self._mark(*span)

    def _add_after_the_owned(self, slot: int, phrases: Sequence[str]) -> None:
        """No phrase can follow the noun in "a doctor's office", so it waits for the next punctuation."""
        rest = self.text[slot : max(slot, min(self._end, self._untouched))]
        end = min(slot + len(re.split(r"[,.;:!?()\n]", rest)[0].rstrip()), self._untouched)
        self._add(end, ", " + " ".join(phrases))

    @property
    def _untouched(self) -> int:
        """Where the earliest insertion starts."""
        return len(self.text) - (self._from_the_end[-1][0] if self._from_the_end else 0)

    def _add(self, offset: int, words: str) -> None:
        if words:
            self.text = self.text[:offset] + words + self.text[offset:]
            self._mark(offset, offset + len(words))

    def _mark(self, start: int, end: int) -> None:
        self._from_the_end.append((len(self.text) - start, len(self.text) - end))


def described(prompt: str, slot: int, group: Group) -> str:
    """An English prompt with one group's descriptor on its subject."""
    draft = Draft(prompt)
    draft.describe({slot: [group] if group.descriptor else []})
    return draft.text


def with_noun(group: Group, noun: str) -> str:
    """Such as "female person", or "person using a wheelchair"."""
    return f"{noun} {group.descriptor}" if group.after else f"{group.descriptor} {noun}"


def insert(prompt: str, slot: int, words: str) -> tuple[str, Span]:
    """The prompt with words before its subject, and where they are in it."""
    before, after = with_article_for(prompt[:slot], words), prompt[slot:]
    if not before and after[:1].isupper():
        words = words[0].upper() + words[1:]
        # "Batter swings" has a capital only because it starts the sentence. "CEO" and "Uber Driver" keep theirs.
        if re.match(r"[A-Z][a-z]+\b(?! [A-Z])", after):
            after = after[0].lower() + after[1:]
    return f"{before}{words} {after}", (len(before), len(before) + len(words) + 1)


def with_article_for(before: str, words: str) -> str:
    """Make an "a" or "an" that ends `before` agree with the words that will follow it."""
    match = _ARTICLE.search(before)
    if not match:
        return before
    shouting = match[1] == "AN" or (len(before) > match.end() - match.start() and before.isupper())
    ending = ("N" if shouting else "n") if starts_with_a_vowel_sound(words) else ""
    return before[: match.start()] + match[1][0] + ending + match[2]
