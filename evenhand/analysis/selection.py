"""Pick out the images behind a figure."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evenhand.analysis.view import RunView
from evenhand.core.errors import BadInput
from evenhand.core.limits import prompt_key
from evenhand.core.record import Record
from evenhand.core.statistics.observations import NONE
from evenhand.core.statistics.track_record import NO_GROUP


class ImageFilter(Record):
    """Conditions that an image must all meet. Those left out do not narrow the choice.

    Attributes:
        prompt: Its prompt as written.
        search: Words that its prompt contains.
        attribute: What the conditions below are about. By default, the report's last attribute.
        perceived: The group or exclusion that it counts as, or "excluded" for any exclusion.
        asked: The group that it asked for.
        obeyed: Whether it shows the group that it asked for. Excluded images do neither.
        by_hand: Whether a person has labelled it.
        human: The raters' majority.
        machine: The label from `labeller`, or by default from the report's labeller.
        monk: Its step on the Monk scale.
        disputed: Whether raters differ on it.
    """

    prompt: str | None = None
    search: str | None = None
    attribute: str | None = None
    perceived: str | None = None
    asked: str | None = None
    obeyed: bool | None = None
    by_hand: bool | None = None
    human: str | None = None
    machine: str | None = None
    labeller: str | None = None
    monk: int | None = None
    disputed: bool | None = None


@dataclass(frozen=True)
class PromptImages:
    """One prompt's images that meet a filter. `labels` counts all its images by group or exclusion, filter or not."""

    prompt: str
    ids: list[int]
    labels: dict[str, int]


class Selection:
    """The images of a report's run that meet a filter. For a label of a prompt that counts everyone, its people."""

    def __init__(self, view: RunView, wanted: ImageFilter) -> None:
        if wanted.perceived or wanted.monk or wanted.human or wanted.machine:
            view = view.counting(wanted.prompt)
        self._view, self.of_people = view, view.data.outline.of_people
        self._data, self.attribute = view.data, wanted.attribute or list(view.attributes)[-1]
        self._observed = view.observed(self.attribute)
        by_machine = self._observed
        if wanted.labeller:
            labeller = self._data.labeller_id(wanted.labeller)
            by_machine = self._data.observe(view.attribute(self.attribute), labeller)
        seen, groups = self._observed.seen, len(self._observed.groups)
        conditions = [self._of_prompts(wanted, view)]
        if wanted.perceived:
            conditions.append(
                seen.best >= groups if wanted.perceived == NO_GROUP else self._is(seen.best, wanted.perceived)
            )
        for labels, value in ((seen.asked, wanted.asked), (seen.human, wanted.human)):
            if value:
                conditions.append(self._is(labels, value))
        if wanted.machine:
            conditions.append(np.array([*by_machine.values, ""])[by_machine.seen.machine] == wanted.machine)
        if wanted.obeyed is not None:
            can_tell = (seen.asked != NONE) & self._observed.shows_a_group
            conditions.append(can_tell & ((seen.best == seen.asked) == wanted.obeyed))
        if wanted.by_hand is not None:
            conditions.append(self._rated(at_least=1) == wanted.by_hand)
        if wanted.disputed is not None:
            conditions.append(self._rated(at_least=2) == wanted.disputed)
        if wanted.monk:
            conditions.append(np.broadcast_to(self._observed.monk == wanted.monk, len(seen)))
        self._chosen = np.logical_and.reduce(conditions)

    @property
    def ids(self) -> list[int]:
        return self._data.ids[self._chosen].tolist()

    @property
    def prompts(self) -> list[str]:
        """Those that have such images, in the run's order."""
        return [self._data.prompts[i].text for i in np.unique(self._data.prompt_of[self._chosen])]

    def of_prompt(self, prompt: str) -> PromptImages:
        rows = self._data.rows_of.get(prompt, np.zeros(0, dtype=int))
        counted = self._view.counting(prompt)
        observed = counted.observed(self.attribute)
        best, values = observed.seen.best[counted.rows_of.get(prompt, rows)], observed.values
        counts = np.bincount(best[best != NONE], minlength=len(values)).tolist()
        labels = {value: count for value, count in zip(values, counts, strict=True) if count}
        return PromptImages(prompt, self._data.ids[rows[self._chosen[rows]]].tolist(), labels)

    def labels(self, ids: Sequence[int]) -> list[str]:
        """The group or exclusion that each of these images counts as, or "" where it has no label."""
        values = [*self._observed.values, ""]
        return [
            values[label] for label in self._observed.seen.best[[self._data.outline.row_of[image] for image in ids]]
        ]

    @property
    def values(self) -> list[str]:
        """Every label that an image could count as: the groups, and then the exclusions."""
        return self._observed.values

    @property
    def groups(self) -> list[str]:
        return self._observed.groups

    def _of_prompts(self, wanted: ImageFilter, view: RunView) -> np.ndarray:
        if wanted.prompt in view.rows_of:
            return np.isin(np.arange(len(self._data.ids)), view.rows_of[wanted.prompt])
        whole, part = (prompt_key(text or "") for text in (wanted.prompt, wanted.search))
        keys = (prompt_key(row.text) for row in self._data.prompts)
        return np.array([part in key and whole in ("", key) for key in keys], dtype=bool)[self._data.prompt_of]

    def _is(self, labels: np.ndarray, value: str) -> np.ndarray:
        if value not in self._observed.values:
            raise BadInput(
                f"'{value}' is not a label for {self.attribute}. Use one of: {', '.join(self._observed.values)}."
            )
        return labels == self._observed.values.index(value)

    def _rated(self, at_least: int) -> np.ndarray:
        """The images to which people have given at least so many different answers."""
        marked = np.zeros(len(self._data.ids), dtype=bool)
        answers = self._data.answers.get(self.attribute, {})
        marked[[row for row, given in answers.items() if len({answer.value for answer in given}) >= at_least]] = True
        return marked
