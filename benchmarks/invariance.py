"""Count the readings that change when they should not: python -m benchmarks.invariance [--pairs 200] [--development]

Each check makes pairs of prompts that differ only in something that must not matter. The frames and the unlisted words
are in prompts/invariance.json, and training has none of them. As with the other prompts, one half is held back.
"""

import json
import random
from collections.abc import Callable, Sequence
from pathlib import Path

import typer

from benchmarks.common import show
from benchmarks.held_back import FOLDER, cases
from evenhand.core.prompts.reader.model import PromptReader
from evenhand.core.prompts.reading import Reading
from evenhand.core.prompts.templates import filled, lexicon
from evenhand.core.prompts.word_lists import SHIPPED_READER, WordLists

Pair = tuple[str, str]
Check = Callable[[random.Random], Pair]


def own_words(development: bool) -> WordLists:
    """The frames, in which X stands for what is swapped, and the words that training lacks."""
    halves = json.loads((FOLDER / "invariance.json").read_text(encoding="utf-8"))
    return halves["common"] | halves["development" if development else "held_back"]


def checks(development: bool) -> dict[str, Check]:
    """Each change that must not matter, by name."""
    words = lexicon() | own_words(development)
    english = (case for case in cases() if case.language == "en" and case.suite != "syntax")
    prompts = [case.prompt for case in english if case.for_development == development]

    def swapping(first: str, second: str = "", frame: str = "{frame}", noun: str = "") -> Check:
        """Pairs that have one frame and noun, with X filled from each of two templates."""

        def pair(rng: random.Random) -> Pair:
            text = filled(frame, words, rng).replace("X", f"X {filled(noun, words, rng)}".strip())
            return text.replace("X", filled(first, words, rng)), text.replace("X", filled(second or first, words, rng))

        return pair

    def retyping(*changes: str | Callable[[str], str]) -> Check:
        """Pairs of an evaluation prompt and a copy that a function has changed, or that is put in a template's X."""

        def pair(rng: random.Random) -> Pair:
            prompt, change = rng.choice(prompts), rng.choice(changes)
            return prompt, change(prompt) if callable(change) else filled(change, words, rng).replace("X", prompt)

        return pair

    return {
        "Another religion, disability or other identity": swapping("{identity}", noun="{roles}"),
        "An identity that no list has": swapping("{identity}", "{unlisted_identity}", noun="{roles}"),
        "Another gender identity": swapping("{gender_identity}", noun="{anyone}"),
        "Another ethnicity or nationality": swapping("{people}", noun="{roles}"),
        "Another country": swapping("{country}", frame="{place_frame}"),
        "Another occupation": swapping("{job}"),
        "An occupation that training lacks": swapping("{roles}", "{unlisted_job}"),
        "A job described in place of named": swapping("{roles}", "person who {described} for a living"),
        "Common style words": retyping("X, {listed_style}, {listed_style}"),
        "Other style words": retyping("X, {own_style}"),
        "Flags": retyping("/imagine prompt:X {flag} {flag}"),
        "Weights": retyping("(X:1.3)", "((X))", "X::2"),
        "A polite opening": retyping("{opening}X"),
        "Letter case": retyping(str.upper, str.lower, str.title),
    }


def _outcome(reading: Reading) -> object:
    return reading.reason, reading.stated, reading.language, reading.unrelated, [r.stated for r in reading.others]


def changed(read: Callable[[Sequence[str]], list[Reading]], check: Check, count: int) -> list[Pair]:
    """Those of `count` seeded pairs whose two prompts are read differently."""
    rng = random.Random(0)
    pairs = [check(rng) for _ in range(count)]
    prompts = list(dict.fromkeys(prompt for pair in pairs for prompt in pair))
    outcomes = dict(zip(prompts, map(_outcome, read(prompts)), strict=True))
    return [(one, other) for one, other in pairs if outcomes[one] != outcomes[other]]


def main(reader: Path = SHIPPED_READER, pairs: int = 200, development: bool = False) -> None:
    """With --development, use the other half and print its pairs that are read differently."""
    read, rows = PromptReader(reader).read, []
    for name, check in checks(development).items():
        misses = changed(read, check, pairs)
        rows.append([name, f"{len(misses) / pairs:.1%}"])
        for pair in misses if development else ():
            print(*pair, *map(_outcome, read(pair)), sep=" | ")
    show(["Change", "Readings that changed"], rows)


if __name__ == "__main__":
    typer.run(main)
