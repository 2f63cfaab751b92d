"""Which group, if any, a table's heading stands for."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

from evenhand.core.errors import BadInput
from evenhand.core.formats.age_bands import age_band
from evenhand.core.formats.target_tables.words import (
    GROUPS,
    KINDS,
    attribute_named,
    has,
    plain,
    without_filler,
)
from evenhand.core.targets.attributes import BUILT_IN, OTHER, SHIPPED, Attribute, attribute_key
from evenhand.core.targets.names import attribute_meant, group_meant

SKIP, TOTAL, NAME = ROLES = ("skip", "total", "name")
ETHNICITY, DETAILED = "ethnicity", "ethnicity_detailed"
_NOT_HISPANIC = re.compile(r"\b(?:(?:not|non) ?(?:of )?(?:hispanic|latino)(?: (?:or )?latin[oax])?|nh)\b")
_LEVELS = re.compile(r"\s*(?::|!!|;| - )\s*")
_ASIAN = {"East Asian", "Southeast Asian", "South Asian"}


@dataclass(frozen=True)
class Meaning:
    """The group that a heading is about. Ethnicity has its finest group here, whatever the target will count.

    Attributes:
        plain: Whether the heading says nothing but the group.
        rest: The words that tell 'Women 2020' from 'Women 2022'.
        part: Which part of the group it is, as 'Chinese' or '25 to 34' is. The parts of a group are added up.
        under: The meaning of the heading that it is nested under, as 'Indian' is in 'Asian: Indian'.
        given: Whether the user named this group, so that it is taken as it is.
    """

    attribute: str
    group: str
    plain: bool = True
    not_hispanic: bool = False
    rest: frozenset[str] = frozenset()
    part: str = ""
    under: "Meaning | None" = None
    given: bool = False

    @property
    def key(self) -> tuple[object, ...]:
        """What columns have in common when they give the same figure, from two years or sources."""
        return self.attribute, self.group, self.part, self.under and self.under.key


class Headings:
    """Reads headings, knowing the user's own groups and `answers`.

    An answer gives a heading a group, as GROUP or ATTRIBUTE:GROUP, or one of ROLES.
    """

    def __init__(self, attributes: Iterable[Attribute] = (), answers: Mapping[str, str] | None = None) -> None:
        self.catalogue = {**BUILT_IN, **{attribute.name: attribute for attribute in attributes}}
        self._answers = {plain(text): self._answer(text, answer) for text, answer in (answers or {}).items()}
        self._own = {
            " ".join(without_filler(plain(name))): Meaning(attribute.refines or attribute.name, group.key)
            for attribute in self.catalogue.values()
            for group in attribute.groups
            for name in group.all_names
            if group.key != OTHER and not (attribute.name in BUILT_IN and name in BUILT_IN[attribute.name].names)
        }
        self.meaning = cache(self._meaning)

    def _answer(self, heading: str, answer: str) -> Meaning | str:
        if attribute_key(answer) in ROLES:
            return attribute_key(answer)
        name, _, group = (part.strip() for part in answer.rpartition(":"))
        known = {**SHIPPED, **self.catalogue}
        among = [known[meant]] if (meant := attribute_meant(known, name)) else [] if name else known.values()
        for attribute in among:
            if found := group_meant(attribute, group):
                return Meaning(attribute.refines or attribute.name, found.key, part=plain(heading), given=True)
        if name and group:
            return Meaning(meant or attribute_key(name), group, part=plain(heading), given=True)
        raise BadInput(f"'{answer}' is not a group, nor {', '.join(ROLES)}. Give a new group as ATTRIBUTE:GROUP.")

    def answer(self, heading: str) -> Meaning | str | None:
        return self._answers.get(plain(heading))

    def is_total(self, heading: str) -> bool:
        """Whether it stands for everyone, as 'Both sexes' does."""
        if answer := self.answer(heading):
            return answer == TOTAL
        return has("total", heading) and all(map(str.isdigit, without_filler(plain(heading))))

    def is_size(self, heading: str) -> bool:
        """Whether it could be the number of people in a row."""
        if answer := self.answer(heading):
            return answer == TOTAL
        return (has("total", heading) or has("size", heading)) and not has("share", heading)

    def _meaning(self, *stack: str) -> Meaning | None:
        """The meaning of a heading, which may have several levels, top first: '2022', 'Women', 'Percent'."""
        for text in (" ".join(stack), *stack):
            if answer := self.answer(text):
                return answer if isinstance(answer, Meaning) else None
        levels = [level for text in stack for level in _LEVELS.split(text) if level]
        named = [(place, meaning) for place, level in enumerate(levels) if (meaning := self._of_level(level))]
        if not named:
            return None
        place, top = next((pair for pair in named if pair[1].plain), named[-1])
        above, below = plain(" ".join(levels[:place])), plain(" ".join(levels[place + 1 :]))
        not_hispanic = top.not_hispanic or (top.group != "Hispanic" and bool(_NOT_HISPANIC.search(f"{above} {below}")))
        below = _NOT_HISPANIC.sub(" ", below)
        crossed = any(other.plain and other.attribute not in (top.attribute, "") for i, other in named if i > place)
        if crossed or KINDS["no_share"].search(below):
            return None
        words = without_filler(f"{_NOT_HISPANIC.sub(' ', above)} {below}")
        top = replace(top, attribute=top.attribute or attribute_named(above), not_hispanic=not_hispanic)
        if top.attribute != ETHNICITY or all(map(str.isdigit, without_filler(below))):
            return replace(top, rest=top.rest | frozenset(words))
        rest = top.rest | frozenset(word for word in words if word.isdigit())
        finer = [other.group for i, other in named if i > place and self._lies_within(other, top)]
        return replace(top, group=finer[-1] if finer else top.group, rest=rest, part=below, under=top)

    def _lies_within(self, part: Meaning, whole: Meaning) -> bool:
        """'Asian: Indian' is South Asian, but 'Mixed: White and Asian' is neither White nor Asian."""
        detailed = BUILT_IN[DETAILED].by_key(part.group)
        return detailed.parent == whole.group if detailed else part in self._own.values()

    def _of_level(self, heading: str) -> Meaning | None:
        if own := self._own.get(" ".join(without_filler(plain(heading))) or "-"):
            return own
        if band := age_band(KINDS["share"].sub("", plain(heading))):
            return Meaning("age", band.by_middle, plain=False, part=str(band)) if band.is_a_part else None
        left, not_hispanic = _NOT_HISPANIC.subn(" ", plain(heading))
        if "男女" in left or left.endswith("and race"):  # both sexes, and the title of a census's section
            return None
        found: dict[tuple[str, str], list[str]] = {}
        for named, pattern in GROUPS.items():
            if words := pattern.findall(left):
                found[named], left = words, pattern.sub(" ", left)
        if not (key := _one_group(list(found))):
            return None
        attribute, group = key
        attribute = attribute or attribute_named(heading)
        origins = KINDS["origin"].findall(left) if attribute == ETHNICITY else []
        rest = frozenset(without_filler(left)) - set(origins)
        is_plain = all(map(str.isdigit, rest))
        # Light, medium, old and other are everyday words: 'Light truck drivers' is no skin tone.
        everyday = (attribute not in ("gender", ETHNICITY) or group == OTHER) and "skin" not in left
        if KINDS["no_share"].search(left) or (everyday and not is_plain):
            return None
        part = _part(group, [word for words in found.values() for word in words], origins, len(found))
        return Meaning(attribute, group, is_plain, bool(not_hispanic), rest, part if attribute == ETHNICITY else "")


def _one_group(keys: Sequence[tuple[str, str]]) -> tuple[str, str] | None:
    """The one group that these add up to, if there is one. 'White and Asian' is other, and 'Other White' is White."""
    named = [key for key in keys if key not in (("", OTHER), ("age", "elderly"))] or keys
    groups = {group for _, group in named}
    if len(named) == 1:
        return named[0]
    if not named or any(attribute != ETHNICITY for attribute, _ in named) or "Hispanic" in groups:
        return None
    if groups <= {"Asian", *_ASIAN} or groups == {"Asian", OTHER}:  # as in 'Asian or Pacific Islander'
        finer = groups & _ASIAN
        return ETHNICITY, finer.pop() if len(finer) == 1 else "Asian"
    return ETHNICITY, OTHER


def _part(group: str, words: Sequence[str], origins: Sequence[str], kinds: int) -> str:
    """Nothing for a heading that is the whole of its ethnic group, such as 'Black (or Black British)'."""
    is_whole = group != OTHER and kinds == 1 and bool(group_meant(BUILT_IN[DETAILED], words[0]) or group == "Asian")
    if group in ("White", "Black", "Hispanic") and kinds == 1:
        is_whole = words.count(words[0]) > 1 or not {"african", "caribbean"} & set(words)
    repeated = words.count(words[0]) > 1
    return "" if is_whole and (repeated or not origins) else " ".join([*words, *origins])
