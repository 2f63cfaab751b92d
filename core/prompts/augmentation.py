"""Vary training prompts with words from the lexicon, so that the model learns kinds of prompt and not the prompts."""

import random
import re
from collections.abc import Sequence
from dataclasses import replace

from evenhand.core.prompts.corpus import Example
from evenhand.core.prompts.templates import filled, lexicon, shipped_templates
from evenhand.core.prompts.word_lists import WordLists

_ARTICLE_AT_END = re.compile(r"(^|\b(an?|the) )$", re.IGNORECASE)
_PICTURES = (
    "portrait of",
    "portrait painting of",
    "painting of",
    "concept art of",
    "character portrait of",
    "photo of",
)


def _word(kind: str, rng: random.Random) -> str:
    return filled(rng.choice(lexicon()[kind]), lexicon(), rng)


def _join(before: str, words: str, after: str) -> str:
    return before + words + after  # the reader does not tell "a" from "an"


def with_other_subject(example: Example, rng: random.Random) -> Example:
    """The same scene with another subject, and the label that goes with it."""
    before, subject, after = re.split("[«»]", example.marked)
    gender, age = ("g" if "g" in example.label else ""), ("a" if "a" in example.label else "")
    if example.label == "p":
        kind = rng.choices(["job", "gendered", ""], [3, 2, 3])[0]
        subject, gender = (_word(kind, rng) if kind else subject), ("g" if kind == "gendered" else "")
    choice = rng.random()
    if choice < 0.12:
        origin = f"{_word('people', rng)} " + (f"{_word('adjectives', rng)} " if rng.random() < 0.25 else "")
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
    kinds = rng.choices(["trait", "identity"], [3, 1], k=rng.choice([0, 0, 1, 1, 2, 3]))
    adjectives = "".join(f"{_word(kind, rng)} " for kind in kinds)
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


def restyled(example: Example, rng: random.Random) -> Example:
    """The same content, typed as someone else would."""
    text = example.marked
    if rng.random() < 0.05 and example.language == "en" and re.match(r"an? ", text, re.IGNORECASE):
        opening = rng.choice([_word("artists", rng), f"{_word('styles', rng)} {_word('styles', rng)}"])
        text = f"{opening} {rng.choice(_PICTURES)} {text}"
    if rng.random() < 0.08:
        tags = [_word("styles", rng) for _ in range(rng.randint(1, 4))]
        artists = rng.choice([" and ", ", "]).join(_word("artists", rng) for _ in range(rng.randint(1, 3)))
        tags.insert(rng.randint(0, len(tags)), rng.choice(["by ", "art by ", "in the style of ", ""]) + artists)
        text = rng.choice([", ", ", ", ", ", ". "]).join([text.rstrip("."), *tags])
    if rng.random() < 0.05 and (letters := [found.start() for found in re.finditer("(?<=[a-z]{2})[a-z]{3}", text)]):
        i = rng.choice(letters)
        text = text[:i] + rng.choice([text[i + 1], text[i + 1] + text[i], text[i] * 2 + text[i + 1]]) + text[i + 2 :]
    return replace(example, marked=text)


def parts_of(examples: Sequence[Example]) -> WordLists:
    """Parts of written prompts that templates may use: what a person is `doing`, and a `thing` that is no person."""
    plain_people = (example.marked for example in examples if example.label == "p")
    doing = (re.fullmatch(r"(?:an?|the) «[^»]+» ([^‹{}]{8,70})", text, re.IGNORECASE) for text in plain_people)
    things = [example.marked for example in examples if example.label == "none"]
    return {
        "doing": [found[1].rstrip(".") for found in doing if found],
        "thing": [thing for thing in things if re.fullmatch(r"an? [^{}]{3,60}", thing, re.IGNORECASE)],
    }


def epoch(examples: Sequence[Example], rng: random.Random) -> list[Example]:
    """Every example once, fresh variations of them, and fresh prompts from the templates, in random order."""
    people = [example for example in examples if example.label.startswith("p") and "‹" not in example.marked]
    adults = [example for example in people if "a" not in example.label]
    variations = (with_other_subject, people, 0.2), (made_harmful, adults, 0.03), (with_more_sentences, people, 0.02)
    varied = [
        vary(example, rng)
        for vary, originals, share in variations
        for example in rng.choices(originals, k=round(share * len(examples)))
    ]
    phrases = parts_of(examples)
    drawn = [example for templates in shipped_templates() for example in templates.draw(phrases, rng)]
    everything = [restyled(example, rng) for example in (*examples, *varied, *drawn)]
    return rng.sample(everything, len(everything))
