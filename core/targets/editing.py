"""Change targets and attributes: combine or restrict them, set shares, and rename or remove groups."""

import re
from collections.abc import Mapping, Sequence
from typing import TypeVar

from evenhand.core.errors import BadInput
from evenhand.core.targets.attributes import Attribute, Catalogue, Group, attribute_key, same_name
from evenhand.core.targets.names import group_meant, refuse_near_misses
from evenhand.core.targets.target import JointShare, Shares, Target, equal_target, make_target, marginals
from evenhand.core.targets.tree import at_coarser_level

T = TypeVar("T")


def combined(parts: Sequence[Target]) -> Target:
    if len(parts) == 1:
        return parts[0]
    owner = {name: part for part in parts for name in part.names}
    joint = [part.joint for part in parts if part.joint and all(owner[name] is part for name in part.joint[0].groups)]
    if len(joint) > 1:
        raise BadInput("Give joint shares once, over all the attributes that they tie together.")
    used = {name: part.shares[name] for name, part in owner.items()}
    target = make_target(used, {name: part.attribute(name) for name, part in owner.items()}, joint[0] if joint else ())
    notes = tuple(note for part in parts if part in owner.values() for note in part.notes)
    given = {name: part.given[name] for name, part in owner.items()}
    return target.model_copy(update={"given": given, "notes": notes, **_credits(owner)})


def _credits(owner: Mapping[str, Target]) -> dict[str, str]:
    """The credit, year and reason of a target whose attributes come from these. A credit says which it covers."""
    covered: dict[str, list[str]] = {}
    for name, part in owner.items():
        covered.setdefault(part.credit, []).append(name)
    credits = [
        credit if len(covered) == 1 or " (for " in credit else f"{credit} (for {' and '.join(names)})"
        for credit, names in covered.items()
        if credit
    ]
    years, reasons = ({getattr(part, field): None for part in owner.values()} for field in ("year", "reason"))
    return {
        "credit": "; ".join(credits),
        "year": ", ".join(filter(None, years)),
        "reason": " ".join(filter(None, reasons)),
    }


def restricted(target: Target, names: Sequence[str]) -> Target:
    """The target for only these of its attributes. Joint shares last while all that they tie together do."""
    dropped = [name for name in target.names if name not in names]
    if not dropped:
        return target
    return Target(
        attributes=tuple(attribute for attribute in target.attributes if attribute.name in names),
        shares={name: shares for name, shares in target.shares.items() if name in names},
        given={name: shares for name, shares in target.given.items() if name in names},
        joint=tuple(entry for entry in target.joint if entry.groups.keys().isdisjoint(dropped)),
        notes=tuple(note for note in target.notes if not any(_mentions(note, name) for name in dropped)),
        inherited=tuple(name for name in target.inherited if name in names),
        **target.provenance,
    )


def _mentions(note: str, attribute: str) -> bool:
    """As a whole word, since a note about wages is not about age."""
    return bool(re.search(rf"(?<!\w){re.escape(attribute)}(?!\w)", note.lower()))


def with_shares(target: Target, name: str, given: Shares, catalogue: Catalogue) -> Target:
    """The target with new shares for one attribute."""
    refuse_near_misses({name: given}, catalogue)
    others = [other for other in target.names if other != attribute_key(name)]
    changed = combined([*([restricted(target, others)] if others else []), make_target({name: given}, catalogue)])
    return changed.model_copy(update={"reason": target.reason})


def with_attributes(target: Target, names: Sequence[str], catalogue: Catalogue) -> Target:
    """The target for exactly these attributes, with equal shares for those that it lacked.

    Of an attribute and one that refines it, the one that the target lacked takes the other's place.
    """
    if not names:
        raise BadInput("The target needs at least one attribute.")
    names = [attribute_key(name) for name in names]
    if unknown := [name for name in names if name not in catalogue and name not in target.names]:
        raise BadInput(f"There is no attribute '{unknown[0]}'. Choose from: {', '.join(catalogue)}.")
    for new in [catalogue[name] for name in names if name not in target.names]:
        levels = {new.refines, *(each.name for each in target.attributes if each.refines == new.name)}
        names = [name for name in names if name not in levels]
        target = at_coarser_level(target, new.name, catalogue)
    kept = [restricted(target, names)] if set(names) & set(target.names) else []
    return combined([*kept, *(equal_target([catalogue[name]]) for name in names if name not in target.names)])


def with_catalogue(target: Target, catalogue: Catalogue) -> Target:
    """The same shares, with the user's own descriptors, captions and groups."""
    target = in_names_of(target, catalogue)
    fresh = make_target(target.shares, catalogue, target.joint)
    return target.model_copy(update={"attributes": fresh.attributes, "shares": fresh.shares})


def renamed_keys(values: Mapping[str, T], new_names: Mapping[str, str]) -> dict[str, T]:
    return {new_names.get(key, key): value for key, value in values.items()}


def renamed_table(rows: Mapping[str, Mapping[str, T]], new_names: Mapping[str, str]) -> dict[str, dict[str, T]]:
    """For a table that has groups on both axes."""
    return {key: renamed_keys(row, new_names) for key, row in renamed_keys(rows, new_names).items()}


def attribute_with_renamed_group(attribute: Attribute, old: str, new: str) -> Attribute:
    """The group keeps its descriptor and captions, and still answers to its old name."""
    group = attribute.group(old)
    for other in attribute.groups:
        if other is not group and same_name(other.name, new):
            raise BadInput(f"{attribute.name} already has a group named '{new}'.")
        if other is not group and same_name(other.key, new):
            raise BadInput(f"'{new}' was the first name of the group {other.name}, and still stands for it.")
    groups = tuple(group.renamed(new) if each is group else each for each in attribute.groups)
    return attribute.model_copy(update={"groups": groups})


def in_names_of(target: Target, catalogue: Catalogue) -> Target:
    """The target with each group named as the catalogue names it. Its shares, descriptors and captions stay."""
    for attribute in target.attributes:
        if (own := catalogue.get(attribute.name)) and own != attribute:
            target = _with_groups_named(target, attribute, _counterparts(attribute, own))
    return target


def _counterparts(attribute: Attribute, other: Attribute) -> dict[str, Group]:
    """By the name of each group, the same group in another copy of its attribute, if that has it."""
    by_key = {group.key: group for group in other.groups}
    found = {group.name: by_key[group.key] for group in attribute.groups if group.key in by_key}
    for group in attribute.groups:
        if group.name not in found and (meant := group_meant(other, group.name)) and meant not in found.values():
            found[group.name] = meant
    return found


def _with_groups_named(target: Target, attribute: Attribute, counterparts: Mapping[str, Group]) -> Target:
    name, new_names = attribute.name, {old: group.name for old, group in counterparts.items()}
    namings = {old: {"name": group.name, "former_names": group.former_names} for old, group in counterparts.items()}
    groups = tuple(group.model_copy(update=namings.get(group.name)) for group in attribute.groups)
    if len({group.name for group in groups}) < len(groups):
        raise BadInput(f"Two of the target's groups of {name} are one group here. Type the target again.")
    renamed = attribute.model_copy(update={"groups": groups})

    def renamed_entry(entry: JointShare) -> JointShare:
        cell = {key: new_names.get(group, group) if key == name else group for key, group in entry.groups.items()}
        return JointShare(groups=cell, share=entry.share)

    return target.model_copy(
        update={
            "attributes": tuple(renamed if each.name == name else each for each in target.attributes),
            "shares": target.shares | {name: renamed_keys(target.shares[name], new_names)},
            "given": target.given | {name: renamed_keys(target.given[name], new_names)},
            "joint": tuple(map(renamed_entry, target.joint)),
        }
    )


def target_without_group(target: Target, name: str, group: str) -> Target | None:
    """The other groups keep their proportions. If they had no share, the attribute goes too."""
    if name not in target.names or not target.attribute(name).find(group):
        return target
    left = {other: share for other, share in target.shares[name].items() if other != group}
    if not any(left.values()):
        return target_without_attribute(target, name)
    catalogue = {a.name: a.without_group(group) if a.name == name else a for a in target.attributes}
    shares = target.shares | {name: left}
    joint: list[JointShare] = [entry for entry in target.joint if entry.groups.get(name) != group]
    if joint:
        shares |= marginals({tuple(entry.groups.values()): entry.share for entry in joint}, list(joint[0].groups))
    scaled = {a: {g: share / sum(own.values()) for g, share in own.items()} for a, own in shares.items()}
    return make_target(scaled, catalogue, joint).model_copy(update={"inherited": target.inherited, **target.provenance})


def target_without_attribute(target: Target, name: str) -> Target | None:
    others = [other for other in target.names if other != name]
    return restricted(target, others) if others else None
