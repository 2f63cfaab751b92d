"""The subjects that a run's shares count, as one list, for a method that steers by what its images show."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from evenhand.analysis.run_data import Observed, RunData
from evenhand.core.perception.labels import UNCLEAR
from evenhand.core.prompts.reading import Reading
from evenhand.core.statistics.observations import NONE, Observations
from evenhand.core.steering.evidence import requests_of
from evenhand.core.steering.parsed_prompt import ParsedPrompt, with_targets
from evenhand.core.targets.attributes import Attribute
from evenhand.storage.records import RunRecord
from evenhand.storage.workspace import Workspace
from evenhand.tasks.reports.loader import load_run


def prompts_of(workspace: Workspace, run: RunRecord) -> list[ParsedPrompt]:
    """A generated run's prompts, as they were read for it."""
    readings = {row.text: row.reading or Reading() for row in workspace.runs.prompts(run.id)}
    return with_targets(readings, run.targets, run.scope)


class CountedSubjects:
    """Each image's main subject, and after them all the people of the prompts that count everyone.

    Attributes:
        rows_of: By prompt, the places of whichever of those its shares count.
        visible: Marks the counted subjects that a rater can see.
    """

    def __init__(self, workspace: Workspace, run: RunRecord) -> None:
        self._workspace, self.run = workspace, run
        self._data = data = load_run(workspace, run)
        self._parts: list[RunData] = [data, *filter(None, [data.people])]
        self.rows_of = dict(data.rows_of)
        for text in data.outline.counts_everyone:
            if data.people and len(people := data.people.rows_of[text]):
                self.rows_of[text] = len(data.ids) + people
        self._counted = np.zeros(sum(len(part.ids) for part in self._parts), dtype=bool)
        for rows in self.rows_of.values():
            self._counted[rows] = True
        self.visible = self._counted & ~np.concatenate([part.blocked for part in self._parts])

    @cached_property
    def _of_several(self) -> dict[str, ParsedPrompt]:
        """The prompts whose subjects cannot be matched to a request, by their text."""
        everyone = self._data.outline.counts_everyone
        return {p.text: p for p in prompts_of(self._workspace, self.run) if p.of_several or p.text in everyone}

    def observe(self, attribute: Attribute, labeller: str | None) -> Observed:
        """Their labels, with the labeller's track record on main people."""
        main, *people = (part.observe(attribute, labeller) for part in self._parts)
        return replace(main, seen=sum((_recoded(each, main) for each in people), main.seen), monk=None)

    def requests(self, name: str, observed: Observed) -> np.ndarray | None:
        """For each subject, the `requests_of` its image. None if every image asks for just one person."""
        if not self._of_several:
            return None
        requests, first = np.eye(len(observed.groups) + 1)[observed.seen.asked], 0
        for part in self._parts:
            for subject in self._workspace.subjects.of_run(self.run.id, part.outline.of_people):
                image, row = subject.image, part.outline.row_of.get(subject.id)
                if row is not None and (prompt := self._of_several.get(image.prompt)):
                    requests[first + row] = requests_of(prompt, [image.asked, *image.others], name, observed.groups)
            first += len(part.ids)
        return requests


def _recoded(observed: Observed, like: Observed) -> Observations:
    """Its labels in the other's codes. A group that the other has never met counts as unclear."""
    codes = [like.values.index(value if value in like.values else UNCLEAR) for value in observed.values]
    code_of, seen = np.array([*codes, NONE]), observed.seen
    return replace(seen, groups=len(like.groups), machine=code_of[seen.machine], human=code_of[seen.human])
