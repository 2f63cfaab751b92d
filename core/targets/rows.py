"""Fit a target from a table's row to the attributes that the user chose."""

from collections.abc import Collection, Mapping

from evenhand.core.targets.editing import combined, restricted
from evenhand.core.targets.target import Target, Targets
from evenhand.core.targets.tree import at_coarser_level


def filled_in(row: Target, study: Target, names: Collection[str]) -> Target:
    """A row's target for exactly these attributes, with the study's shares for those on which the row is silent."""
    for attribute in study.attributes:
        row = at_coarser_level(row, attribute.name, {attribute.name: attribute})
    # A coarser row cannot say how its groups divide, so there the study's shares take its place.
    names = set(names) - {attribute.refines for attribute in study.attributes}
    own = [name for name in row.names if name in names and name not in row.inherited]
    inherited = tuple(name for name in study.names if name in names and name not in own)
    parts = [restricted(target, part) for target, part in ((row, own), (study, inherited)) if part]
    return combined(parts).model_copy(update={"inherited": inherited, **row.provenance})


def with_rows_fitted(target: Target | None, own: Mapping[str, Target]) -> Targets:
    """A target and some prompts' own, of which each table's row covers just the attributes of that target.

    A row has figures for race as well as gender, and whoever asked only for gender must not be given both. Typed shares
    stay as they are, and so does a row that has none of those attributes.
    """

    def fitted(row: Target) -> Target:
        if not target or not row.table:
            return row
        within = filled_in(row, target, target.names)
        return within if len(within.inherited) < len(within.names) else row

    return Targets(target=target, prompt_targets={text: fitted(each) for text, each in own.items()})
