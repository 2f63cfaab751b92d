"""Groups form a tree: what is said of South Asian people is also said of Asian people."""

from collections import defaultdict

from evenhand.core.targets.attributes import EXCLUSIONS, OTHER, Attribute, Catalogue
from evenhand.core.targets.names import group_meant
from evenhand.core.targets.target import JointShare, Shares, Target, make_target


def coarser_names(fine: Attribute, coarse: Attribute) -> dict[str, str]:
    """For each answer about `fine`, the answer about `coarse` that it counts as. One with no place there is left out.

    That is the same group if `coarse` has it too, or else its parent, or else `other`.
    """
    names = {reason: reason for reason in EXCLUSIONS}
    for group in fine.groups:
        if whole := group_meant(coarse, group.key) or coarse.by_key(group.parent) or coarse.by_key(OTHER):
            names[group.name] = whole.name
    return names


def at_coarser_level(target: Target, name: str, catalogue: Catalogue) -> Target:
    """The target with shares of the attribute `name` in place of those of one that refines it, if it has such."""
    fine = next((attribute for attribute in target.attributes if attribute.refines == name), None)
    if not fine:
        return target
    names = coarser_names(fine, catalogue[name])

    def summed(shares: Shares) -> Shares:
        sums: Shares = defaultdict(float)
        for group, share in shares.items():
            if share or names.get(group, OTHER) != OTHER:
                sums[names.get(group, OTHER)] += share
        return dict(sums)

    def coarser(by_attribute: dict[str, Shares]) -> dict[str, Shares]:
        return dict((name, summed(own)) if key == fine.name else (key, own) for key, own in by_attribute.items())

    def coarser_cell(groups: dict[str, str]) -> dict[str, str]:
        return dict((name, names.get(own, OTHER)) if key == fine.name else (key, own) for key, own in groups.items())

    joint = [JointShare(groups=coarser_cell(entry.groups), share=entry.share) for entry in target.joint]
    known = {**catalogue, **{attribute.name: attribute for attribute in target.attributes}}
    made = make_target(coarser(target.shares), known, joint)
    folded = [f"{group} as {names[group]}" for group in target.given[fine.name] if names.get(group, group) != group]
    note = [f"In {name}, these count together: {', '.join(folded)}."] if folded else []
    changed = {"attributes": made.attributes, "shares": made.shares, "joint": made.joint}
    return target.model_copy(update=changed | {"given": coarser(target.given), "notes": (*target.notes, *note)})
