"""Which group, if any, a table's heading stands for."""

import re
from dataclasses import dataclass
from functools import lru_cache

from evenhand.core.formats.target_tables.cells import clean_name
from evenhand.core.targets.attributes import OTHER
from evenhand.core.targets.names import GROUP_WORDS

_PATTERNS = {key: re.compile(rf"\b(?:{words})\b") for key, words in GROUP_WORDS.items()}
_NOT_HISPANIC = re.compile(r"\b(?:(?:not|non) ?(?:of )?(?:hispanic|latino)(?: (?:or )?latin[oax])?|nh)\b")
_ATTRIBUTES = {
    "gender": "gender sex",
    "ethnicity": "ethnicity race races ethnic",
    "skin_tone": "skin skintone",
    "age": "age",
}
SHARE_WORDS = {"percent", "percentage", "pct", "perc", "share", "fraction", "frac", "proportion", "prop", "target"}
COUNT_WORDS = {"count", "counts", "number", "num", "n", "headcount"}
_PADDING = "of or and in the any total all employed workers persons people population alone only origin skinned tone"
_FILLER = SHARE_WORDS | COUNT_WORDS | set(" ".join([_PADDING, "group", *_ATTRIBUTES.values()]).split())
_NO_SHARE = re.compile(
    r"\b(?:non|not|owned|firms|collar|earnings|wages?|pay|salary|income|median|mean|bias|gap|change|margin|error|moe"
    r"|notes?|rank|unemployment|per)\b"
)
_TOTAL = re.compile(r"\b(?:total|employed|employment|employees|workers|population|size|count|headcount|n)\b")
_UNLISTED_RACE = re.compile(r"indian|native|islander|more races|multi ?racial|mixed|other race|middle eastern")
_AGE_BAND = re.compile(r"(?:aged? )?(\d\d) (?:(?:to )?(\d\d)(?: years)?|(?:years )?(?:(?:and|or) (?:over|older)|plus))")
AGE_BANDS_NOTE = (
    "Age bands were added up by their middle: under 35 is young, 35 to 64 middle-aged, 65 and over elderly."
)


@dataclass(frozen=True)
class Meaning:
    """`plain` if the heading says nothing but the group. `rest` tells 'Women 2020' from 'Women 2022'."""

    attribute: str
    group: str
    plain: bool = True
    not_hispanic: bool = False
    rest: frozenset[str] = frozenset()


def words_of(heading: str) -> list[str]:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", clean_name(heading)).casefold()
    spaced = spaced.replace("%", " percent ").replace("per cent", "percent").replace("+", " plus ")
    return re.findall(r"[^\W\d_]+|\d+", spaced)


@lru_cache(maxsize=4096)
def meaning_of(heading: str) -> Meaning | None:
    text, not_hispanic = _NOT_HISPANIC.subn(" ", " ".join(words_of(heading)))
    found = [key for key, pattern in _PATTERNS.items() if pattern.search(text)]
    found = [key for key in found if key[1] not in (OTHER, "elderly")] or found
    if len(found) != 1:
        return None
    attribute, group = found[0]
    left = _PATTERNS[attribute, group].sub(" ", text)
    rest = frozenset(left.split()) - _FILLER
    plain = all(word.isdigit() for word in rest)
    # Light, medium, old and other are everyday words: 'Light truck drivers' is no skin tone.
    everyday = attribute not in ("gender", "ethnicity") and "skin" not in text
    if _NO_SHARE.search(left) or (everyday and not plain):
        return None
    return Meaning(attribute or attribute_named(left), group, plain, bool(not_hispanic), rest)


def stacked_meaning(parts: tuple[str, ...]) -> Meaning | None:
    """The meaning of a heading of several rows, top first, such as '2022', 'Women', 'Percent'."""
    named = [(place, meaning) for place, part in enumerate(parts) if (meaning := meaning_of(part))]
    if not named:
        return None
    place, lowest = named[-1]
    crossed = any(meaning.plain and meaning.attribute != lowest.attribute for _, meaning in named)
    if crossed or not meaning_of(" ".join(parts[place:])):
        return None
    others = " ".join(words_of(" ".join(parts[:place] + parts[place + 1 :])))
    not_hispanic = lowest.not_hispanic or (lowest.group != "Hispanic" and bool(_NOT_HISPANIC.search(others)))
    rest = lowest.rest | (frozenset(others.split()) - _FILLER)
    return Meaning(lowest.attribute, lowest.group, lowest.plain, not_hispanic, rest)


def age_band(heading: str) -> Meaning | None:
    match = _AGE_BAND.fullmatch(" ".join(word for word in words_of(heading) if word not in SHARE_WORDS))
    if not match or (not match[2] and int(match[1]) < 55):  # '16 years and over' is everyone
        return None
    middle = (int(match[1]) + int(match[2])) / 2 if match[2] else int(match[1]) + 10
    return Meaning("age", "young" if middle < 35 else "middle-aged" if middle < 65 else "elderly", plain=False)


def attribute_named(heading: str) -> str:
    words = set(words_of(heading))
    return next((attribute for attribute, names in _ATTRIBUTES.items() if words & set(names.split())), "")


def only_names_attribute(heading: str) -> bool:
    return bool(attribute_named(heading)) and set(words_of(heading)) <= _FILLER - SHARE_WORDS


def is_total(heading: str) -> bool:
    words = words_of(heading)
    return bool(_TOTAL.search(" ".join(words))) and not SHARE_WORDS & set(words)


def is_unlisted_race(heading: str) -> bool:
    return bool(_UNLISTED_RACE.search(" ".join(words_of(heading))))
