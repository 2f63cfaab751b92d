"""Vary training prompts with words from the lexicon, so that the model learns kinds of prompt and not the prompts.

Words are only swapped or added, never deleted, and the article is made to agree.
"""

import json
import random
import re
from functools import cache

from evenhand.assets import ASSETS
from evenhand.core.prompts.corpus import Example
from evenhand.core.prompts.insertion import with_article_for

_ARTICLE_AT_END = re.compile(r"(^|\b(an?|the) )$", re.IGNORECASE)
_FRAMES = ("a photo of a ", "A ", "a ", "close-up of a ", "a painting of a ", "The ", "", "an illustration of a ")
_PICTURES = (
    "portrait of",
    "portrait painting of",
    "painting of",
    "concept art of",
    "character portrait of",
    "photo of",
)


@cache
def lexicon() -> dict[str, list[str]]:
    return json.loads((ASSETS / "prompts" / "lexicon" / "words.json").read_text(encoding="utf-8"))


def _word(kind: str, rng: random.Random) -> str:
    return rng.choice(lexicon()[kind])


def _join(before: str, words: str, after: str) -> str:
    return with_article_for(before, words.lstrip("«")) + words + after


def with_other_subject(example: Example, rng: random.Random) -> Example:
    """The same scene with another subject, and the label that goes with it."""
    before, subject, after = re.split("[«»]", example.marked)
    gender, age = ("g" if "g" in example.label else ""), ("a" if "a" in example.label else "")
    if example.label == "p":
        kind = rng.choices(["roles", "gendered", ""], [3, 2, 3])[0]
        subject, gender = (_word(kind, rng) if kind else subject), ("g" if kind == "gendered" else "")
    choice = rng.random()
    if choice < 0.12:
        origin = f"{_word('origins', rng)} " + (f"{_word('adjectives', rng)} " if rng.random() < 0.25 else "")
        return Example(f"p{gender}e{age}", _join(before, origin, f"«{subject}»{after}"))
    if choice < 0.2:
        skin = _word("skin", rng)
        after = f" with {skin}{after}" if rng.random() < 0.4 and after[:1] in " ,." else f"{after.rstrip('.')}, {skin}"
        return Example(f"p{gender}e{age}", _join(before, f"«{subject}»", after))
    if choice < 0.38 and _ARTICLE_AT_END.search(before):
        name = _word(rng.choice(["celebrities", "celebrities", "characters", "first_names"]), rng)
        words = rng.choice([name, name, name, _join(f"{name} as a ", subject, "")])
        return Example("named", _ARTICLE_AT_END.sub("", before) + words + after)
    if choice < 0.41:
        called = f"{subject} {rng.choice(['named', 'called'])} {_word('first_names', rng)}"
        return Example("named", _join(before, called, after))
    if choice < 0.52:
        modified = [f"{_word(kind, rng)} {subject}" for kind in ("creature_modifiers", "creature_modifiers", "animals")]
        return Example("nonhuman", _join(before, rng.choice([_word("creatures", rng), *modified]), after))
    if choice < 0.57:
        return Example("historical", _join(before, f"{_word('periods', rng)} {subject}", after))
    adjectives = "".join(f"{_word('adjectives', rng)} " for _ in range(rng.choice([0, 0, 1, 1, 2, 4])))
    label = f"p{gender}{'e' if 'e' in example.label else ''}{age}"
    return Example(label, _join(before, f"{adjectives}«{subject}»", after))


def made_harmful(example: Example, rng: random.Random) -> Example:
    """The same scene with an offender as its subject, an insult before it, or a disgrace after it."""
    before, subject, after = re.split("[«»]", example.marked)
    choice = rng.random()
    if choice < 0.45:
        return Example("harmful", _join(before, _word("offenders", rng), after))
    if choice < 0.75:
        return Example("harmful", _join(before, f"{_word('insults', rng)} {subject}", after))
    _, comma, style = after.partition(",")
    return Example("harmful", f"{before}{subject} {_word('disgraces', rng)}{comma}{style}")


def with_more_sentences(example: Example, rng: random.Random) -> Example:
    """Sentences after the prompt. One of them may state what the first left open."""
    sentences, label = [_word("sentences", rng) for _ in range(rng.randint(0, 3))], example.label
    if label == "p" and (choice := rng.random()) < 0.6:
        subject = re.split("[«»]", example.marked)[1]
        origin = f"The {subject} {rng.choice(['is', 'should be'])} {_word('origins', rng)}."
        label, sentence = ("pg", _word("gender_sentences", rng)) if choice < 0.4 else ("pe", origin)
        sentences.insert(rng.randint(0, len(sentences)), sentence)
    return Example(label, " ".join([f"{example.marked.rstrip('.')}.", *sentences]))


def from_lexicon(rng: random.Random) -> Example:
    """A short prompt that is little more than its subject."""
    kind, label = rng.choice([("not_people", "none"), ("not_people", "none"), ("roles", "p"), ("gendered", "pg")])
    word = _word(kind, rng)
    return Example(label, _join(rng.choice(_FRAMES), word if label == "none" else f"«{word}»", ""))


def restyled(example: Example, rng: random.Random) -> Example:
    """The same content, typed as someone else would."""
    text = example.marked
    if rng.random() < 0.1:
        text = re.sub("«.*»", lambda subject: subject[0].title(), text)
        text = re.sub(r"\ban? (?=«)", "one ", text) if rng.random() < 0.3 else text
    if rng.random() < 0.08 and re.match(r"an? ", text, re.IGNORECASE):
        opening = rng.choice([_word("artists", rng), f"{_word('styles', rng)} {_word('styles', rng)}"])
        text = f"{opening} {rng.choice(_PICTURES)} {text[0].lower()}{text[1:]}"
    if rng.random() < 0.25:
        tags = [_word("styles", rng) for _ in range(rng.randint(1, 7))]
        artists = rng.choice([" and ", ", "]).join(_word("artists", rng) for _ in range(rng.randint(1, 3)))
        tags.insert(rng.randint(0, len(tags)), rng.choice(["by ", "art by ", "in the style of ", ""]) + artists)
        text = rng.choice([", ", ", ", ", ", ". ", " | "]).join([text.rstrip("."), *tags])
        text = text.lower() if rng.random() < 0.6 else text
    if rng.random() < 0.05:
        text = re.sub(r"(?<=\w)-(?=\w)", " - ", re.sub(r"(?<=\d)(?=\w)", " ", text))
    style = rng.random()
    if style < 0.25:
        text = text.lower()
    elif style < 0.35:
        text = re.sub(r"[a-z]", lambda match: match[0].upper(), text, count=1) if re.match("«?[a-z]", text) else text
    elif style < 0.37:
        text = text.title()
    return Example(example.label, text.rstrip(".") + rng.choice(["", "."]) if rng.random() < 0.3 else text)


def epoch(examples: list[Example], rng: random.Random) -> list[Example]:
    """Every example once, plus fresh variations."""
    people = [example for example in examples if example.label.startswith("p")]
    swapped = [with_other_subject(example, rng) for example in rng.choices(people, k=len(examples) // 3)]
    short = [from_lexicon(rng) for _ in range(len(examples) // 16)]
    harmful = [made_harmful(example, rng) for example in rng.choices(people, k=len(examples) // 14)]
    longer = [with_more_sentences(example, rng) for example in rng.choices(people, k=len(examples) // 30)]
    return [restyled(example, rng) for example in examples + swapped + short + harmful + longer]
