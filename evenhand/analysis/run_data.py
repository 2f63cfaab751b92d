"""A run's images and labels as arrays."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from evenhand.core.perception.labels import NOBODY, majority
from evenhand.core.statistics.observations import NONE, Observations, intersection
from evenhand.core.statistics.track_record import TrackRecord, joint_evidence
from evenhand.core.targets.attributes import EXCLUSIONS, Attribute
from evenhand.storage.records import RunRecord
from evenhand.storage.workspace import Workspace

# How a labeller is ranked before there are blind labels, and how many blind labels that is worth.
_ACCURACY_WITHOUT_A_RECORD, _LEARNING_BONUS, _PRESUMPTION = 0.7, 0.01, 20


@dataclass(frozen=True)
class Observed:
    """One attribute, or several combined. `values` names the labels in `seen`: the groups, then EXCLUSIONS.

    `evidence` is what the labeller's track record gives the estimator, and `proven` whether that record is good.
    """

    groups: list[str]
    seen: Observations
    evidence: np.ndarray | None = None
    proven: bool = False
    monk: np.ndarray | None = None

    @property
    def values(self) -> list[str]:
        return [*self.groups, *EXCLUSIONS]

    def __and__(self, other: "Observed") -> "Observed":
        return Observed(
            [f"{one}&{two}" for one in self.groups for two in other.groups],
            intersection(self.seen, other.seen),
            joint_evidence(self.evidence, other.evidence),
            self.proven and other.proven,
        )


class _Layout:
    """What a run's labels are laid out over. It is the slow part to read, and is the same until the run changes."""

    def __init__(self, workspace: Workspace, run: RunRecord) -> None:
        self.prompts = workspace.runs.prompts(run.id)
        ids, prompt_ids, asked, blocked, arrivals, refused = workspace.images.outline(run.id)
        self.ids, self.blocked = np.array(ids, dtype=int), np.array(blocked, dtype=bool)
        self.refused = np.array(refused, dtype=bool)
        self.prompt_of = np.searchsorted([prompt.id for prompt in self.prompts], prompt_ids)
        self.arrivals = np.unique(np.array(arrivals, dtype=int), return_inverse=True)[1]
        distinct, self.asked = _factorised(asked)
        self.ways_of_asking: list[dict[str, str]] = [json.loads(text) for text in distinct]
        self.row_of = {image: i for i, image in enumerate(ids)}
        ends = np.bincount(self.prompt_of, minlength=len(self.prompts)).cumsum()
        members = np.split(np.argsort(self.prompt_of, kind="stable"), ends[:-1])
        self.rows_of = {prompt.text: rows for prompt, rows in zip(self.prompts, members, strict=False)}


class _MachineLabels(NamedTuple):
    """One labeller's answers on one attribute: for each of `rows`, an index into `values` and any Monk step."""

    rows: np.ndarray
    values: list[str]
    value_of: np.ndarray
    monk: np.ndarray


def _factorised(values: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """The distinct values, and the place of each value among them."""
    places = {value: i for i, value in enumerate(dict.fromkeys(values))}
    return list(places), np.fromiter(map(places.__getitem__, values), int, len(values))


class RunData:
    """A run's images and labels. Each array has an entry per stored image, in the run's order.

    `prompt_of` indexes `prompts`, and `rows_of` gives the places of each prompt's images.
    """

    def __init__(self, workspace: Workspace, run: RunRecord) -> None:
        self.workspace, self.run = workspace, workspace.runs.get(run.id)
        self._layout = layout = workspace.remembered(
            ("layout", run.id), self.run.version, lambda: _Layout(workspace, run)
        )
        self.prompts, self.prompt_of, self.rows_of = layout.prompts, layout.prompt_of, layout.rows_of
        self.ids, self.blocked, self.row_of = layout.ids, layout.blocked, layout.row_of
        self.human_labels = workspace.labels.human(run.id)
        self._observed: dict[tuple[Attribute, str | None], Observed] = {}

    @cached_property
    def answers(self) -> dict[str, dict[int, list[tuple[str, str, bool]]]]:
        """By attribute and row: each rater's name, answer, and whether it was given in the random sample."""
        answers: dict[str, dict[int, list[tuple[str, str, bool]]]] = defaultdict(lambda: defaultdict(list))
        for image, attribute, rater, value, random, _ in self.human_labels:
            if image in self.row_of:
                answers[attribute][self.row_of[image]].append((rater, value, random))
        return answers

    @cached_property
    def _truths(self) -> dict[str, dict[int, str]]:
        return {
            name: {row: majority(value for _, value, _ in given) for row, given in by_row.items()}
            for name, by_row in self.answers.items()
        }

    @cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        """For a run of people: each one's image, numbered from 0, and their box, which is NaN if they were missed."""
        stored = {row.id: row.steering for row in self.workspace.images.columns(self.run.id, "id", "steering")}
        found = [stored[person] for person in self.ids.tolist()]
        boxes = np.array([each["box"] or [np.nan] * 4 for each in found]).reshape(-1, 4)
        return np.unique([each["image"] for each in found], return_inverse=True)[1], boxes

    def tallies(self, attribute: str) -> list[Counter[str]]:
        return [Counter(value for _, value, _ in given) for given in self.answers.get(attribute, {}).values()]

    def track_record(self, attribute: Attribute, labeller: str | None) -> TrackRecord | None:
        labelling = self.run.state.labellings.get(labeller or "")
        return labelling.records.get(attribute.name) if labelling else None

    def best_labeller(self, attribute: Attribute) -> str | None:
        """The id of the labeller that has labelled the most images, and of those the likeliest to be right.

        Its track record says how likely, and the blind sample as it grows. The latest wins a tie.
        """
        labellings = self.run.state.labellings
        candidates = [name for name in reversed(labellings) if attribute.name in labellings[name].definitions]

        def merit(labeller: str) -> tuple[int, float]:
            observed, record = self.observe(attribute, labeller), self.track_record(attribute, labeller)
            presumed = record.accuracy if record and observed.evidence is not None else _ACCURACY_WITHOUT_A_RECORD
            presumed += _LEARNING_BONUS * labellings[labeller].labeller.learns
            seen, groups = observed.seen, len(observed.groups)
            agreed = (np.minimum(seen.machine, groups) == np.minimum(seen.human, groups))[seen.random]
            accuracy = (agreed.sum() + _PRESUMPTION * presumed) / (len(agreed) + _PRESUMPTION)
            return int((seen.machine != NONE).sum()), accuracy

        return max(candidates, key=merit) if len(candidates) > 1 else next(iter(candidates), None)

    def observe(self, attribute: Attribute, labeller: str | None) -> Observed:
        """People's labels, and those of the labeller with this id."""
        if (attribute, labeller) not in self._observed:
            self._observed[attribute, labeller] = self._read(attribute, labeller)
        return self._observed[attribute, labeller]

    def _machine(self, labeller: str | None, attribute: str) -> _MachineLabels:
        def read() -> _MachineLabels:
            stored = self.workspace.labels.machine(self.run.id, labeller, attribute) if labeller else []
            stored = [row for row in stored if row[0] in self.row_of]
            rows = np.array([self.row_of[row[0]] for row in stored], dtype=int)
            monk = np.array([row[2] or 0 for row in stored], dtype=int)
            return _MachineLabels(rows, *_factorised([row[1] for row in stored]), monk)

        return self.workspace.remembered(("labels", self.run.id, labeller, attribute), self.run.version, read)

    def _read(self, attribute: Attribute, labeller: str | None) -> Observed:
        by_machine = self._machine(labeller, attribute.name)
        truths = self._truths.get(attribute.name, {})
        if attribute.about_people:
            # A person who saw nobody in an image has said so for every attribute.
            truths = {row: v for by_row in self._truths.values() for row, v in by_row.items() if v in NOBODY} | truths
        asked = [way.get(attribute.name) for way in self._layout.ways_of_asking]
        met = {*by_machine.values, *truths.values(), *filter(None, asked)}
        groups = attribute.names + sorted(met - {*attribute.names, *EXCLUSIONS})
        code = {value: i for i, value in enumerate([*groups, *EXCLUSIONS])}

        machine, human = np.full((2, len(self.ids)), NONE)
        machine[by_machine.rows] = np.array([code[value] for value in by_machine.values], dtype=int)[
            by_machine.value_of
        ]
        human[list(truths)] = [code[value] for value in truths.values()]
        machine[self.blocked] = human[self.blocked] = code["blocked"]
        machine[self._layout.refused] = human[self._layout.refused] = code["refused"]
        random, monk = np.zeros(len(self.ids), dtype=bool), np.zeros(len(self.ids), dtype=int)
        answers = self.answers.get(attribute.name, {})
        random[[row for row, given in answers.items() if any(blind for _, _, blind in given)]] = True
        monk[by_machine.rows] = by_machine.monk
        asked_for = np.array([code[group] if group else NONE for group in asked], dtype=int)[self._layout.asked]

        seen = Observations(len(groups), asked_for, machine, human, random & ~self.blocked, self._layout.arrivals)
        record = self.track_record(attribute, labeller)
        like_these = self.run.number > 0 or bool(record and record.same_model)  # records are of main people
        evidence = record.as_evidence(groups, like_these) if record else None
        proven = bool(record and evidence is not None and record.good and like_these)
        return Observed(groups, seen, evidence, proven, monk if monk.any() else None)
