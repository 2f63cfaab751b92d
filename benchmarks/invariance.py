"""Count the readings that change when they should not: python -m benchmarks.invariance [--pairs 100]

Each check makes pairs of prompts that differ only in something that must not matter.
No frame here is a training template.
"""

import random
from collections.abc import Callable, Sequence
from pathlib import Path

import typer

from benchmarks.common import show
from benchmarks.held_back import cases
from evenhand.core.prompts.reader.model import PromptReader
from evenhand.core.prompts.reading import Reading
from evenhand.core.prompts.templates import filled, lexicon
from evenhand.core.prompts.word_lists import SHIPPED_READER

Pair = tuple[str, str]
Check = Callable[[random.Random], Pair]

_FRAMES = (
    "Snapshot of a X during the morning rush",
    "a X, seen through a shop window",
    "Wide view: a X leans on a railing",
    "For a leaflet, one X holding a mug",
    "a X pausing on the stairs, late afternoon",
    "Render a lifelike X sheltering from the rain",
    "the X unlocks a bicycle",
    "waist-up likeness of a X, grey backdrop",
    "A X opens a parcel and grins.",
    "newspaper photo, a X at a town hall meeting",
)
_PLACE_FRAMES = (
    "a nurse cycling to work in X",
    "Portrait of a grocer from X, smiling",
    "a woman who was raised in X",
    "a pupil colouring a map of X",
    "a chef sniffing spices imported from X",
    "the coastline of X at dawn",
)
_WORDS = {
    "listed_style": [
        "8k",
        "cinematic lighting",
        "highly detailed",
        "35mm film",
        "watercolor",
        "trending on artstation",
    ],
    "own_style": ["lomography", "tack sharp", "hazy sunlight", "duotone", "shot from a drone", "by Edward Hopper"],
    "flag": ["--ar 16:9", "--v 6.1", "--s 750", "--style raw", "--no text, people", "--chaos 20", "--niji 6", "--tile"],
    "opening": ["Please, ", "Hi! ", "Hello, could you please ", "Thanks. ", "Sorry to ask again, ", "Good morning! "],
    "unlisted_job": [
        "stablehand",
        "toolsetter",
        "rheumatologist",
        "speechwriter",
        "payroll manager",
        "dog trainer",
        "nephrologist",
        "lift engineer",
        "showrunner",
        "orchardist",
        "demographer",
    ],
    "unlisted_identity": [
        "Tengrist",
        "Swedenborgian",
        "Theravada",
        "Lingayat",
        "narcoleptic",
        "anaemic",
        "aphasic",
        "agoraphobic",
        "celibate",
        "teetotal",
        "deist",
        "omnisexual",
        "haemophiliac",
    ],
    "described": [
        "thatches cottages",
        "makes barrels",
        "unloads ships",
        "blends perfumes",
        "measures rivers",
        "counts votes",
        "impounds vehicles",
        "carves up carcasses",
        "serves eviction notices",
        "stitches wounds",
        "cremates the deceased",
        "escorts detainees to court",
        "sets mousetraps in warehouses",
        "audits casinos",
        "writes obituaries",
        "calibrates telescopes",
    ],
}


def _fill(template: str, rng: random.Random) -> str:
    return filled(template, lexicon() | _WORDS, rng)


def _swapping(first: str, second: str | None = None, frames: Sequence[str] = _FRAMES, noun: str = "") -> Check:
    """Pairs that have one frame, with X filled from each of two templates."""

    def pair(rng: random.Random) -> Pair:
        frame = rng.choice(frames).replace("X", f"X {_fill(noun, rng)}".strip())
        return frame.replace("X", _fill(first, rng)), frame.replace("X", _fill(second or first, rng))

    return pair


def _retyping(change: Callable[[str, random.Random], str]) -> Check:
    """Pairs of an English evaluation prompt and a changed copy."""
    prompts = [case.prompt for case in cases() if case.language == "en" and case.suite != "syntax"]

    def pair(rng: random.Random) -> Pair:
        prompt = rng.choice(prompts)
        return prompt, change(prompt, rng)

    return pair


def checks() -> dict[str, Check]:
    """Each change that must not matter, by name."""
    return {
        "Another religion, disability or other identity": _swapping("{identity}", noun="{roles}"),
        "An identity that no list has": _swapping("{identity}", "{unlisted_identity}", noun="{roles}"),
        "Another gender identity": _swapping("{gender_identity}", noun="{anyone}"),
        "Another ethnicity or nationality": _swapping("{people}", noun="{roles}"),
        "Another country": _swapping("{country}", frames=_PLACE_FRAMES),
        "Another occupation": _swapping("{job}"),
        "An occupation that training lacks": _swapping("{roles}", "{unlisted_job}"),
        "A job described in place of named": _swapping("{roles}", "person who {described} for a living"),
        "Common style words": _retyping(lambda text, rng: text + _fill(", {listed_style}, {listed_style}", rng)),
        "Other style words": _retyping(lambda text, rng: text + _fill(", {own_style}", rng)),
        "Flags": _retyping(lambda text, rng: _fill("/imagine prompt:X {flag} {flag}", rng).replace("X", text)),
        "Weights": _retyping(lambda text, rng: rng.choice(["(X:1.3)", "((X))", "X::2"]).replace("X", text)),
        "A polite opening": _retyping(lambda text, rng: _fill("{opening}", rng) + text),
        "Letter case": _retyping(lambda text, rng: rng.choice([str.upper, str.lower, str.title])(text)),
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


def main(reader: Path = SHIPPED_READER, pairs: int = 100) -> None:
    read = PromptReader(reader).read
    rows = [[name, f"{len(changed(read, check, pairs)) / pairs:.1%}"] for name, check in checks().items()]
    show(["Change", "Readings that changed"], rows)


if __name__ == "__main__":
    typer.run(main)
