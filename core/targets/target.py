"""A target: the share wanted of each group."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import product

from rapidfuzz import fuzz, process

from evenhand.core import limits
from evenhand.core.errors import BadInput
from evenhand.core.record import Record
from evenhand.core.targets.attributes import (
    OTHER,
    SHIPPED,
    Attribute,
    Catalogue,
    attribute_key,
    in_word_order,
    merged,
    new_attribute,
)

Shares = dict[str, float]
Cell = tuple[str, ...]  # one group for each of several attributes
_ROUNDING = 0.0005
_STRAYS_NAMED, _LONGEST_ACCOUNT = 5, 2000
_LIKE_A_PROMPT = 85  # of 100


class JointShare(Record):
    groups: dict[str, str]
    share: float


class Target(Record):
    """`shares` are the ones used and sum to 1 per attribute; `given` are as the user or the table gave them.

    A target from a table of statistics has that `table`'s name, and its row as `source`. For the `inherited`
    attributes the row has no figures, and their shares follow the study's target. `credit` is who published the
    figures, `year` is when they held, and `reason` is why the user chose them.
    """

    attributes: tuple[Attribute, ...]
    shares: dict[str, Shares]
    given: dict[str, Shares]
    joint: tuple[JointShare, ...] = ()
    notes: tuple[str, ...] = ()
    source: str = ""
    table: str = ""
    inherited: tuple[str, ...] = ()
    credit: str = ""
    year: str = ""
    reason: str = ""

    @property
    def provenance(self) -> dict[str, str]:
        """The fields that say where it came from and why, to carry over to a target that is made from it."""
        return self.model_dump(include={"source", "table", "credit", "year", "reason"})

    @property
    def names(self) -> list[str]:
        return [attribute.name for attribute in self.attributes]

    def described(self, credit: str | None = None, year: str | None = None, reason: str | None = None) -> "Target":
        """The same target with your own account of it. None leaves a field as it is."""
        given = {"credit": credit, "year": year, "reason": reason}
        texts = {field: " ".join(text.split()) for field, text in given.items() if text is not None}
        for field, text in texts.items():
            limits.at_most(len(text), _LONGEST_ACCOUNT, f"characters in a target's {field}")
        return self.model_copy(update=texts)

    def attribute(self, name: str) -> Attribute:
        return self.attributes[self.names.index(name)]

    def wants_the_same_as(self, other: "Target") -> bool:
        """Whether the two agree on every share, whatever their notes, words and groups of no share."""
        ours, theirs = ({cell: round(share, 6) for cell, share in t.cells().items() if share} for t in (self, other))
        return self.names == other.names and ours == theirs

    def cells(self, names: Sequence[str] | None = None) -> dict[Cell, float]:
        """The share of each combination of groups: the joint shares where given, a product for the rest."""
        names = self.names if names is None else names
        tied = [name for name in names if self.joint and name in self.joint[0].groups]
        joint: dict[Cell, float] = defaultdict(float)
        for entry in self.joint:
            joint[tuple(entry.groups[name] for name in tied)] += entry.share
        result = {}
        for cell in product(*(self.shares[name] for name in names)):
            groups = dict(zip(names, cell, strict=True))
            free = math.prod(self.shares[name][groups[name]] for name in names if name not in tied)
            result[cell] = free * (joint[tuple(groups[name] for name in tied)] if tied else 1)
        return result


class Targets(Record):
    """One target for all prompts, and any prompts' own. A prompt is matched in any letter case and spacing."""

    target: Target | None = None
    prompt_targets: dict[str, Target] = {}

    @cached_property
    def _by_key(self) -> dict[str, Target]:
        return {limits.prompt_key(text): target for text, target in self.prompt_targets.items()}

    def of(self, prompt: str) -> Target | None:
        return self.prompt_targets.get(prompt) or self._by_key.get(limits.prompt_key(prompt), self.target)

    @property
    def all(self) -> list[Target]:
        return [*([self.target] if self.target else []), *self.prompt_targets.values()]

    @cached_property
    def attributes(self) -> dict[str, Attribute]:
        """Every attribute of any target, with the groups that any of them lists."""
        return merged(dict.fromkeys(attribute for target in self.all for attribute in target.attributes))

    def wanted_groups(self) -> dict[str, set[str]]:
        """By attribute, the groups to which any target gives a share."""
        wanted: dict[str, set[str]] = defaultdict(set)
        for target in self.all:
            for name, shares in target.shares.items():
                wanted[name] |= {group for group, share in shares.items() if share}
        return wanted

    def only_for(self, prompts: Iterable[str]) -> "Targets":
        """Without the targets of any other prompts."""
        own = {text: self._by_key[key] for text in prompts if (key := limits.prompt_key(text)) in self._by_key}
        return Targets(target=self.target, prompt_targets=own)

    def changed(self, change: Callable[[Target], Target | None]) -> "Targets":
        """With one change made to every target. A target that it turns into None is dropped."""
        own = {text: new for text, target in self.prompt_targets.items() if (new := change(target))}
        return Targets(target=change(self.target) if self.target else None, prompt_targets=own)

    def unmatched(self, prompts: Iterable[str]) -> list[str]:
        """In words, the first few per-prompt targets that belong to none of these prompts."""
        known = {limits.prompt_key(text): text for text in prompts}
        strays = [text for text in self.prompt_targets if limits.prompt_key(text) not in known]
        notes = []
        for text in strays[:_STRAYS_NAMED]:
            near = process.extractOne(
                limits.prompt_key(text), list(known), scorer=fuzz.ratio, score_cutoff=_LIKE_A_PROMPT
            )
            hint = f" Did you mean '{known[near[0]]}'?" if near else ""
            notes.append(f"The target for '{text}' matches no prompt, so it was not used.{hint}")
        if len(strays) > _STRAYS_NAMED:
            notes.append(f"{len(strays) - _STRAYS_NAMED:,} more per-prompt targets match no prompt.")
        return notes


def make_target(
    given: Mapping[str, Mapping[str, float]],
    catalogue: Catalogue = SHIPPED,
    joint: Sequence[JointShare] = (),
    source: str = "",
) -> Target:
    """Resolve shares as given (1 is 100%) into a target. Unknown attributes and groups are added to it."""
    if not given:
        raise BadInput("The target has no attribute. Choose at least one, such as gender.")
    attributes, stated, used, notes = {}, {}, {}, []
    for raw_name, shares in given.items():
        attribute = catalogue.get(attribute_key(raw_name)) or new_attribute(raw_name)
        for group in shares:
            attribute = attribute if attribute.find(group) else attribute.with_group(group)
        name = attribute.name
        attributes[name] = attribute
        stated[name] = {attribute.group(group).name: share for group, share in shares.items()}
        if len(stated[name]) < len(shares):
            raise BadInput(f"A group of {name} is given twice.")
        _check(name, stated[name])
        by_key = {attribute.group(group).key: share for group, share in shares.items()}
        resolved, note = _resolve(name, by_key, overlapping=not any(name in entry.groups for entry in joint))
        used[name] = {g.name: resolved.get(g.key, 0.0) for g in attribute.groups if g.key != OTHER or g.key in resolved}
        notes += note
    if fine := next((attribute for attribute in attributes.values() if attribute.refines in attributes), None):
        raise BadInput(f"{fine.name} divides {fine.refines} further, so a target has one of them and not both.")
    limits.at_most(math.prod(map(len, used.values())), limits.JOINT_GROUPS, "combinations of groups")
    total = sum(entry.share for entry in joint)
    scaled = tuple(
        JointShare(groups={n: attributes[n].group(g).name for n, g in entry.groups.items()}, share=entry.share / total)
        for entry in joint
    )
    ordered = in_word_order(attributes.values())
    return Target(attributes=ordered, shares=used, given=stated, joint=scaled, notes=tuple(notes), source=source)


def equal_target(attributes: Iterable[Attribute]) -> Target:
    catalogue = {attribute.name: attribute for attribute in attributes}
    groups = {name: [g.name for g in attribute.groups if g.key != OTHER] for name, attribute in catalogue.items()}
    return make_target({name: dict.fromkeys(names, 1 / len(names)) for name, names in groups.items()}, catalogue)


def marginals(cells: Mapping[Cell, float], names: Sequence[str]) -> dict[str, Shares]:
    result: dict[str, Shares] = {name: {} for name in names}
    for cell, share in cells.items():
        for name, group in zip(names, cell, strict=True):
            result[name][group] = result[name].get(group, 0.0) + share
    return result


def _check(name: str, shares: Shares) -> None:
    for group, share in shares.items():
        if not math.isfinite(share) or share < 0:
            raise BadInput(f"The share of {group} must be a number from 0 up, not {share * 100:g}.")
    if not sum(shares.values()):
        raise BadInput(f"Every share of {name} is zero. Give at least one group a share.")


def _resolve(name: str, given: Shares, overlapping: bool) -> tuple[Shares, list[str]]:
    total = sum(given.values())
    scaled = {group: share / total for group, share in given.items()}
    if abs(total - 1) < _ROUNDING:
        return scaled, []
    races = total - given.get("Hispanic", 0)
    # Races that alone pass 100% (beyond a table's rounding) are weights, not an official table.
    if (
        name.startswith("ethnicity")
        and overlapping
        and total > 1
        and 0 < given.get("Hispanic", 0) <= 1
        and races < 1.02
    ):
        return _without_overlap(given, total)
    return scaled, [f"The shares of {name} sum to {total:.1%}, so they were scaled to 100%."]


def _without_overlap(given: Shares, total: float) -> tuple[Shares, list[str]]:
    """Official tables count Hispanic people in a race as well, but an image gets one group."""
    used = dict(given)
    note = f"Ethnicity sums to {total:.1%} because Hispanic people are counted in a race too. Hispanic is kept as given"
    white = given.get("White", 0.0)
    if white:
        used["White"] = max(0.0, white - (total - 1))
        note += ", and the overlap is taken out of White"
    if white < total - 1:
        rest = [group for group in used if group not in ("White", "Hispanic")]
        factor = (1 - used["Hispanic"]) / (sum(used[group] for group in rest) or 1)
        used |= {group: used[group] * factor for group in rest}
        note += "; the other groups are scaled to fit"
    return used, [note + "."]
