"""Keep the targets that prompts took from a table's rows about the same attributes as the study's target."""

from collections.abc import Callable, Collection, Iterable
from functools import cache

from evenhand.core.targets.editing import combined, restricted
from evenhand.core.targets.target import Target
from evenhand.core.targets.tree import at_coarser_level
from evenhand.storage.records import StudyPrompt

# Given a table's name and a row's, all that the row says, or None if that table is not at hand.
FindRow = Callable[[str, str], Target | None]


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


def following(
    prompts: Iterable[StudyPrompt], old: Target, new: Target, find_row: FindRow, unticked: Collection[str] = ()
) -> list[StudyPrompt]:
    """The prompts once the study's target has gone from `old` to `new`. A target that was typed stays as it is."""
    ticked, find_row = set(new.names) - set(old.names), cache(find_row)

    def followed(own: Target) -> Target:
        if not ticked and not unticked and not own.inherited:
            return own
        for attribute in new.attributes:
            own = at_coarser_level(own, attribute.name, {attribute.name: attribute})
        lacking = set(new.names) - set(own.names)
        row = find_row(own.table, own.source) if lacking else None
        figures = own
        if row and lacking & set(row.names):
            origin = {"inherited": own.inherited, **own.provenance}
            added = restricted(row, list(lacking))
            still = [name for name in own.names if name not in {each.refines for each in added.attributes}]
            figures = combined([*([restricted(own, still)] if still else []), added]).model_copy(update=origin)
        return filled_in(figures, new, {*own.names, *new.names} - set(unticked))

    return [
        prompt.model_copy(update={"target": followed(prompt.target)})
        if prompt.target and prompt.target.source
        else prompt
        for prompt in prompts
    ]
