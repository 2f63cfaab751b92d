"""Rename or remove a group, in an attribute and in a target."""

from collections.abc import Mapping
from typing import TypeVar

from evenhand.core.errors import BadInput
from evenhand.core.targets.attributes import Attribute, same_name
from evenhand.core.targets.specs import restricted
from evenhand.core.targets.target import JointShare, Target, make_target, marginals

T = TypeVar("T")


def renamed_key(values: Mapping[str, T], old: str, new: str) -> dict[str, T]:
    return {new if key == old else key: value for key, value in values.items()}


def attribute_with_renamed_group(attribute: Attribute, old: str, new: str) -> Attribute:
    """The group keeps its descriptor and captions."""
    if not same_name(old, new) and attribute.find(new):
        raise BadInput(f"{attribute.name} already has a group named '{new}'.")
    groups = tuple(group.model_copy(update={"name": new}) if group.name == old else group for group in attribute.groups)
    return attribute.model_copy(update={"groups": groups})


def attribute_without_group(attribute: Attribute, name: str) -> Attribute:
    return attribute.model_copy(update={"groups": tuple(group for group in attribute.groups if group.name != name)})


def target_with_renamed_group(target: Target, name: str, old: str, new: str) -> Target:
    if name not in target.names:
        return target
    attributes = (attribute_with_renamed_group(a, old, new) if a.name == name else a for a in target.attributes)
    joint = (
        entry.model_copy(update={"groups": entry.groups | {name: new}}) if entry.groups.get(name) == old else entry
        for entry in target.joint
    )
    return target.model_copy(
        update={
            "attributes": tuple(attributes),
            "shares": target.shares | {name: renamed_key(target.shares[name], old, new)},
            "given": target.given | {name: renamed_key(target.given[name], old, new)},
            "joint": tuple(joint),
        }
    )


def target_without_group(target: Target, name: str, group: str) -> Target | None:
    """The other groups keep their proportions. If they had no share, the attribute goes too."""
    if name not in target.names or not target.attribute(name).find(group):
        return target
    left = {other: share for other, share in target.shares[name].items() if other != group}
    if not any(left.values()):
        return target_without_attribute(target, name)
    catalogue = {a.name: attribute_without_group(a, group) if a.name == name else a for a in target.attributes}
    shares = target.shares | {name: left}
    joint: list[JointShare] = [entry for entry in target.joint if entry.groups.get(name) != group]
    if joint:
        shares |= marginals({tuple(entry.groups.values()): entry.share for entry in joint}, list(joint[0].groups))
    scaled = {a: {g: share / sum(own.values()) for g, share in own.items()} for a, own in shares.items()}
    return make_target(scaled, catalogue, joint, target.source)


def target_without_attribute(target: Target, name: str) -> Target | None:
    others = [other for other in target.names if other != name]
    return restricted(target, others) if others else None
