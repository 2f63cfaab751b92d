"""Keep the targets that prompts took from a table's rows about the same attributes as the study's target."""

from collections.abc import Callable, Collection, Iterable
from functools import cache

from evenhand.core.targets.editing import combined, restricted
from evenhand.core.targets.rows import filled_in
from evenhand.core.targets.target import Target
from evenhand.core.targets.tree import at_coarser_level
from evenhand.storage.records import StudyPrompt

# Given a table's name and a row's, all that the row says, or None if that table is not at hand.
FindRow = Callable[[str, str], Target | None]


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
