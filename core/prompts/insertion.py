"""Put descriptors into a prompt. Nothing else changes but "a"/"an" and a capital."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import pairwise

from evenhand.core.targets.attributes import Attribute

_ARTICLE = re.compile(r"(?<![\w'’-])(an?)(\s[\s(\[{\"“]*)$", re.IGNORECASE)
_PRONOUN = re.compile(r"(some|any)(one|body)(?![\w'’])", re.IGNORECASE)  # adjectives follow these
_VOWEL_SOUND = re.compile(
    r"(?!eu|uk|ug|uni(?![nmd])|u[rst][aeiou]|one\b)[aeiou]|hono|hour|heir|8|1[18]\b", re.IGNORECASE
)


@dataclass(frozen=True)
class Rewrite:
    """`spans` are the inserted characters of `rewritten`; `added` maps attributes to groups."""

    prompt: str
    rewritten: str
    added: dict[str, str]
    kept: dict[str, str]
    spans: tuple[tuple[int, int], ...] = ()

    @property
    def pieces(self) -> list[tuple[str, bool]]:
        """The rewritten prompt in pieces, each with whether it was inserted."""
        cuts = [0, *(edge for span in self.spans for edge in span), len(self.rewritten)]
        return [(self.rewritten[start:end], i % 2 == 1) for i, (start, end) in enumerate(pairwise(cuts))]


def rewrite(
    prompt: str, slot: int, attributes: Iterable[Attribute], groups: Mapping[str, str], kept: Mapping[str, str]
) -> Rewrite:
    """Insert the groups' descriptors: those about a person at the slot, and those about the scene at the end."""
    words = {a: a.group(groups[a.name]).descriptor for a in attributes if a.name in groups}
    words = {attribute: descriptor for attribute, descriptor in words.items() if descriptor}
    text, spans = prompt, []
    person = [descriptor for attribute, descriptor in words.items() if attribute.about_people]
    if person and (pronoun := _PRONOUN.match(prompt, slot)):
        after = " " + " and ".join(filter(None, [", ".join(person[:-1]), person[-1]]))
        text = prompt[: pronoun.end()] + after + prompt[pronoun.end() :]
        spans.append((pronoun.end(), pronoun.end() + len(after)))
    elif person:
        text, span = insert(prompt, slot, " ".join(person))
        spans.append(span)
    if scene := "".join(f", {descriptor}" for attribute, descriptor in words.items() if not attribute.about_people):
        end = max([len(text.rstrip(" .!")), *(stop for _, stop in spans)])
        text = text[:end] + scene + text[end:]
        spans.append((end, end + len(scene)))
    return Rewrite(prompt, text, {a.name: groups[a.name] for a in words}, dict(kept), tuple(spans))


def insert(prompt: str, slot: int, words: str) -> tuple[str, tuple[int, int]]:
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
    ending = ("N" if shouting else "n") if _VOWEL_SOUND.match(words) else ""
    return before[: match.start()] + match[1][0] + ending + match[2]
