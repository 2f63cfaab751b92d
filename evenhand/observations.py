"""A run's images and labels as arrays."""

import json
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from evenhand.core.estimation.observations import NONE, Observations, intersection
from evenhand.core.estimation.track_record import TrackRecord, joint_evidence
from evenhand.core.perception.labels import NOBODY, majority
from evenhand.core.targets.attributes import EXCLUSIONS, Attribute
from evenhand.records import Run
from evenhand.workspace import Workspace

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


class RunData:
    """Each array has an entry per stored image, in the run's order. `prompt_of` indexes `prompts`."""

    def __init__(self, workspace: Workspace, run: Run) -> None:
        self.workspace, self.run = workspace, run
        self.prompts = workspace.store.runs.prompts(run.id)
        ids, prompt_ids, self._asked, blocked, arrivals = workspace.store.images.outline(run.id)
        self.ids, self.blocked = np.array(ids, dtype=int), np.array(blocked, dtype=bool)
        self.prompt_of = np.searchsorted([prompt.id for prompt in self.prompts], prompt_ids)
        self._arrivals = np.unique(np.array(arrivals, dtype=int), return_inverse=True)[1]
        self._row = {image: i for i, image in enumerate(ids)}
        self._observed: dict[tuple[Attribute, str | None], Observed] = {}

    @cached_property
    def rows_of(self) -> dict[str, np.ndarray]:
        """By prompt, the places of its images."""
        ends = np.bincount(self.prompt_of, minlength=len(self.prompts)).cumsum()
        members = np.split(np.argsort(self.prompt_of, kind="stable"), ends[:-1])
        return {prompt.text: rows for prompt, rows in zip(self.prompts, members, strict=False)}

    @cached_property
    def answers(self) -> dict[str, dict[int, list[tuple[str, str, bool]]]]:
        """By attribute and row: each rater's name, answer, and whether it was given in the random sample."""
        answers: dict[str, dict[int, list[tuple[str, str, bool]]]] = defaultdict(lambda: defaultdict(list))
        for image, attribute, rater, value, random, _ in self.workspace.store.labels.human(self.run.id):
            if image in self._row:
                answers[attribute][self._row[image]].append((rater, value, random))
        return answers

    @cached_property
    def _truths(self) -> dict[str, dict[int, str]]:
        return {
            name: {row: majority(value for _, value, _ in given) for row, given in by_row.items()}
            for name, by_row in self.answers.items()
        }

    def tallies(self, attribute: str) -> list[Counter[str]]:
        return [Counter(value for _, value, _ in given) for given in self.answers.get(attribute, {}).values()]

    def track_record(self, attribute: Attribute, labeller: str | None) -> TrackRecord | None:
        labelling = self.run.facts.labellings.get(labeller or "")
        return labelling.records.get(attribute.name) if labelling else None

    def best_labeller(self, attribute: Attribute) -> str | None:
        """The id of the labeller that has labelled the most images, and of those the likeliest to be right.

        Its track record says how likely, and the blind sample as it grows. The latest wins a tie.
        """
        labellings = self.run.facts.labellings
        candidates = [name for name in reversed(labellings) if attribute.name in labellings[name].definitions]

        def merit(labeller: str) -> tuple[int, float]:
            observed, record = self.observe(attribute, labeller), self.track_record(attribute, labeller)
            presumed = record.accuracy if record and observed.evidence is not None else _ACCURACY_WITHOUT_A_RECORD
            presumed += _LEARNING_BONUS * labellings[labeller].labeller.learns
            seen, groups = observed.seen, len(observed.groups)
            agreed = (np.minimum(seen.machine, groups) == np.minimum(seen.human, groups))[seen.random]
            return int((seen.machine != NONE).sum()), (agreed.sum() + _PRESUMPTION * presumed) / (
                len(agreed) + _PRESUMPTION
            )

        return max(candidates, key=merit) if len(candidates) > 1 else next(iter(candidates), None)

    def observe(self, attribute: Attribute, labeller: str | None) -> Observed:
        """People's labels, and those of the labeller with this id."""
        if (attribute, labeller) not in self._observed:
            self._observed[attribute, labeller] = self._read(attribute, labeller)
        return self._observed[attribute, labeller]

    def _read(self, attribute: Attribute, labeller: str | None) -> Observed:
        rows = self.workspace.store.labels.machine(self.run.id, labeller, attribute.name) if labeller else []
        rows = [row for row in rows if row[0] in self._row]
        truths = self._truths.get(attribute.name, {})
        if attribute.about_people:
            # A person who saw nobody in an image has said so for every attribute.
            truths = {row: v for by_row in self._truths.values() for row, v in by_row.items() if v in NOBODY} | truths
        asked = {text: json.loads(text).get(attribute.name) for text in set(self._asked)}
        met = {row[1] for row in rows} | set(truths.values()) | set(filter(None, asked.values()))
        groups = attribute.names + sorted(met - {*attribute.names, *EXCLUSIONS})
        code = {value: i for i, value in enumerate([*groups, *EXCLUSIONS])}

        machine, human = np.full((2, len(self.ids)), NONE)
        labelled = [self._row[row[0]] for row in rows]
        machine[labelled] = [code[row[1]] for row in rows]
        human[list(truths)] = [code[value] for value in truths.values()]
        machine[self.blocked] = human[self.blocked] = code["blocked"]
        random, monk = np.zeros(len(self.ids), dtype=bool), np.zeros(len(self.ids), dtype=int)
        answers = self.answers.get(attribute.name, {})
        random[[row for row, given in answers.items() if any(blind for _, _, blind in given)]] = True
        monk[labelled] = [row[2] or 0 for row in rows]
        asked_codes = {text: code[group] if group else NONE for text, group in asked.items()}
        asked_for = np.array([asked_codes[text] for text in self._asked], dtype=int)

        seen = Observations(len(groups), asked_for, machine, human, random & ~self.blocked, self._arrivals)
        record = self.track_record(attribute, labeller)
        evidence = record.as_evidence(groups) if record else None
        proven = bool(record and evidence is not None and record.good)
        return Observed(groups, seen, evidence, proven, monk if monk.any() else None)
