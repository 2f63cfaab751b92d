"""The settings that a model's or a LoRA's name suggests. A name is a hint and never a certainty."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from evenhand.core.plan import Scheduler


class Settings(NamedTuple):
    """How to sample a model, and in words where that comes from. `sure` is False for a guess."""

    steps: int
    guidance: float
    origin: str
    scheduler: Scheduler = "own"
    sure: bool = False


class _Kind(NamedTuple):
    """What the makers of one kind of distilled model recommend. `words` is a pattern for its name."""

    words: str
    steps: int
    guidance: float
    scheduler: Scheduler = "own"


_FAMILY = r"(?:sd|xl|sdxl|flux|qwen image)(?: \d+)*(?: dev)?"
_STEPS = r"([1-9]\d?) steps?"  # a larger number counts the steps of its training
_HYPER = rf"hyper (?:{_FAMILY}|{_STEPS})"
# The first that matches is taken.
_KINDS = (
    _Kind("z ?image turbo", 8, 0.0),
    _Kind(r"flux(?: \d+)?(?: dev)? turbo|hyper flux", 8, 3.5),
    _Kind("schnell", 4, 0.0),
    _Kind("sana sprint", 2, 4.5),
    _Kind("flux 2 klein(?!.* base)", 4, 1.0),
    _Kind("dmd 2", 4, 0.0, "dmd2"),
    _Kind("lcm", 4, 1.0, "lcm"),
    _Kind("tcd", 4, 1.0, "tcd"),
    _Kind(rf"{_HYPER}.* cfg", 8, 5.0, "ddim-trailing"),
    _Kind(rf"hyper {_FAMILY} 1 step", 1, 0.0, "tcd"),
    _Kind(_HYPER, 4, 0.0, "ddim-trailing"),
    _Kind(rf"{_FAMILY} (?:lightning|turbo)|(?:lightning|turbo) (?:.* )?{_STEPS}", 4, 0.0, "euler-trailing"),
)
# These words alone suggest a distilled checkpoint, but a LoRA is as likely to draw lightning or turbo engines.
_KINDS_OF_CHECKPOINT = (
    _Kind("lightning|turbo", 4, 0.0, "euler-trailing"),
    _Kind("hyper(?: vae|$)", 4, 0.0, "ddim-trailing"),
)


def _words(name: str) -> str:
    """In lower case and with single spaces, so that Hyper-SD15-8steps is "hyper sd 15 8 steps"."""
    stem = Path(name).name.removesuffix(".safetensors")
    parted = " ".join(re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", stem)).lower()
    return re.sub(r"(?<=sd|xl)(?=turbo|lightning|lcm)|(?<=image)(?=turbo)|(?<=turbo)(?=xl)", " ", parted)


def _suggested(name: str, kinds: Sequence[_Kind]) -> Settings | None:
    words = _words(name)
    if not (kind := next((kind for kind in kinds if re.search(rf"\b(?:{kind.words})\b", words)), None)):
        return None
    stated = re.search(rf"\b{_STEPS}\b", words)
    origin = f"those that the name {Path(name).name} suggests"
    return Settings(int(stated[1]) if stated else kind.steps, kind.guidance, origin, kind.scheduler)


def suggested_by_model(name: str) -> Settings | None:
    """For a checkpoint whose name says that it is distilled."""
    return _suggested(name, (*_KINDS, *_KINDS_OF_CHECKPOINT))


def suggested_by_loras(names: Sequence[str]) -> Settings | None:
    """For the first LoRA whose name says that it distils the model."""
    return next(filter(None, (_suggested(name, _KINDS) for name in names)), None)
