"""A run's images and labels as arrays: the plain data that every analysis starts from."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from evenhand.core.errors import BadInput
from evenhand.core.labellers.base import Labeller
from evenhand.core.perception.labels import NOBODY, majority
from evenhand.core.prompts.reading import Reading
from evenhand.core.prompts.scope import WIDEST_SCOPE, Scope
from evenhand.core.statistics.blind_sample import Strata
from evenhand.core.statistics.observations import NONE, Observations, intersection
from evenhand.core.statistics.track_record import DOUBTS, Doubt, TrackRecord, joint_evidence
from evenhand.core.targets.attributes import EXCLUSIONS, Attribute

Value = TypeVar("Value")
# Labellers are ranked by a prior accuracy, which is worth this many blind labels. It is that of the track record, or
# else the default. One that learns from the user's labels wins a tie.
_PRIOR_WEIGHT, _DEFAULT_ACCURACY, _LEARNING_BONUS = 20, 0.7, 0.01


class Prompt(NamedTuple):
    """It has no `reading` if the reader could not be loaded. `scope` is its run's."""

    text: str
    reading: Reading | None
    scope: Scope = Scope()

    @property
    def describes_several(self) -> bool:
        """Whether steering gives several people groups of their own, so that no label answers one certain request."""
        return bool(self.reading and (self.reading.of_a_group or self.reading.others))

    def left_alone(self, attributes: Sequence[Attribute]) -> dict[str, str]:
        """The attributes that its run could not add to it, each with its reason.

        What it says itself comes first, so that "Eine Ärztin" states gender whether or not the run steered German.
        """
        reading = self.reading or Reading()
        in_this_run = self.scope.kept_attributes(self.text, reading, attributes)
        return in_this_run | WIDEST_SCOPE.kept_attributes(self.text, reading, attributes) if in_this_run else {}


class RaterAnswer(NamedTuple):
    """One rater's label. It is `blind` if it was given in the random sample."""

    rater: str
    value: str
    blind: bool


@dataclass(frozen=True, eq=False)
class Factor(Generic[Value]):
    """A column with few distinct values: those `levels`, and for each entry its place among them."""

    levels: list[Value]
    codes: np.ndarray

    @staticmethod
    def of(texts: Sequence[str]) -> "Factor[str]":
        places = {text: i for i, text in enumerate(dict.fromkeys(texts))}
        return Factor(list(places), np.fromiter(map(places.__getitem__, texts), int, len(texts)))

    @staticmethod
    def of_json(texts: Sequence[str]) -> "Factor[Any]":
        """Of the values that these texts stand for. Each distinct one is parsed once."""
        column = Factor.of(texts)
        return Factor(list(map(json.loads, column.levels)), column.codes)


class MachineLabels(NamedTuple):
    """One labeller's answers on one attribute: for each of `rows`, a value, a Monk step or 0, and a Doubt or ""."""

    rows: np.ndarray
    values: Factor[str]
    monk: np.ndarray
    doubts: np.ndarray | None = None


class LabellerInfo(NamedTuple):
    """A labeller of the run. `records` has each attribute that it was given, with its track record at the time."""

    options: Labeller
    records: Mapping[str, TrackRecord | None]
    revision: int = 1


class ImageDetails(NamedTuple):
    """What a list of every label says of an image, and no figure depends on."""

    file_name: str
    sent: str
    seed: int | None
    revised: str | None
    refusal: str | None


class Places(NamedTuple):
    """Where each person is: the number of their image, from 0, and their box in it, which is NaN if they have none."""

    image: np.ndarray
    boxes: np.ndarray


@dataclass(frozen=True, eq=False)
class Outline:
    """What labels are given to, in order: a run's images or, with `places`, the people in them.

    Each array has an entry for each. `prompt_of` indexes `prompts`, `arrival` numbers the imports from 0, and `asked`
    has the group that was asked for, by attribute. `others` has the same for each further person. The shares of the
    prompts in `counts_everyone` count all the people in an image. `strata` are those of each attribute's blind sample.
    """

    prompts: Sequence[Prompt]
    ids: np.ndarray
    prompt_of: np.ndarray
    blocked: np.ndarray
    refused: np.ndarray
    arrival: np.ndarray
    asked: Factor[dict[str, str]]
    counts_everyone: frozenset[str] = frozenset()
    places: Places | None = None
    others: Factor[list[dict[str, str]]] | None = None
    strata: Mapping[str, Strata] = field(default_factory=dict)

    def strata_of(self, attribute: str) -> Strata:
        return self.strata.get(attribute) or Strata.single(len(self.ids))

    @property
    def of_people(self) -> bool:
        return self.places is not None

    @cached_property
    def row_of(self) -> dict[int, int]:
        """The place of each id."""
        return {id: row for row, id in enumerate(self.ids.tolist())}

    @cached_property
    def rows_of(self) -> dict[str, np.ndarray]:
        """The places that belong to each prompt, by its text."""
        ends = np.bincount(self.prompt_of, minlength=len(self.prompts)).cumsum()
        members = np.split(np.argsort(self.prompt_of, kind="stable"), ends[:-1])
        return {prompt.text: rows for prompt, rows in zip(self.prompts, members, strict=False)}


@dataclass(frozen=True, eq=False)
class Observed:
    """One attribute, or several combined. `values` names the labels in `seen`: the groups, then EXCLUSIONS.

    `evidence` is what the labeller's track record gives the estimator, and `proven` whether that record is good
    and applies. `unfamiliar` is why it does not apply to the run. Where it does, it may still not apply to some
    prompts, whose images `unfamiliar_rows` marks.
    """

    groups: list[str]
    seen: Observations
    evidence: np.ndarray | None = None
    proven: bool = False
    monk: np.ndarray | None = None
    unfamiliar: Doubt | None = None
    unfamiliar_rows: np.ndarray | None = None

    @property
    def values(self) -> list[str]:
        return [*self.groups, *EXCLUSIONS]

    @property
    def shows_a_group(self) -> np.ndarray:
        """Marks those that have a label, and are not excluded."""
        best = self.seen.best
        return (best != NONE) & (best < len(self.groups))

    def __and__(self, other: "Observed") -> "Observed":
        marked = [each.unfamiliar_rows for each in (self, other) if each.unfamiliar_rows is not None]
        return Observed(
            [f"{one}&{two}" for one in self.groups for two in other.groups],
            intersection(self.seen, other.seen),
            joint_evidence(self.evidence, other.evidence),
            self.proven and other.proven,
            unfamiliar=self.unfamiliar or other.unfamiliar,
            unfamiliar_rows=np.any(marked, axis=0) if marked else None,
        )

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Observed) and all(map(np.array_equal, self._arrays(), other._arrays()))

    def _arrays(self) -> list[np.ndarray]:
        return [*vars(self.seen).values(), *(part for part in vars(self).values() if part is not self.seen)]


@dataclass(frozen=True, eq=False)
class RunData:
    """A run's images, or the people in them, with all their labels. It never changes.

    Attributes:
        key: The id of its run.
        human_labels: Rows of id, attribute, rater, value, and whether it was given in the random sample.
        machine_labels: Gives the answers of a labeller, by its id, on an attribute. A report needs few of them.
        labellers: By id, the latest last.
        labeller_ids: By short name, which is the kind for the latest labeller of each kind.
        people: Those in its images, if any prompt counts everyone and they have been looked for.
    """

    key: int
    outline: Outline
    human_labels: Sequence[tuple[int, str, str, str, bool]]
    machine_labels: Callable[[str, str], MachineLabels]
    labellers: Mapping[str, LabellerInfo]
    labeller_ids: Mapping[str, str]
    people: "RunData | None" = None
    _observed: dict[tuple[Attribute, str | None], Observed] = field(default_factory=dict, init=False, repr=False)

    @property
    def prompts(self) -> Sequence[Prompt]:
        return self.outline.prompts

    @property
    def ids(self) -> np.ndarray:
        return self.outline.ids

    @property
    def prompt_of(self) -> np.ndarray:
        return self.outline.prompt_of

    @property
    def rows_of(self) -> dict[str, np.ndarray]:
        return self.outline.rows_of

    @property
    def blocked(self) -> np.ndarray:
        return self.outline.blocked

    @cached_property
    def answers(self) -> dict[str, dict[int, list[RaterAnswer]]]:
        """People's labels, by attribute and row."""
        answers: dict[str, dict[int, list[RaterAnswer]]] = defaultdict(dict)
        for id, attribute, rater, value, blind in self.human_labels:
            if (row := self.outline.row_of.get(id)) is not None:
                answers[attribute].setdefault(row, []).append(RaterAnswer(rater, value, blind))
        return dict(answers)

    @cached_property
    def labelled_attributes(self) -> set[str]:
        """The names of those that any labeller or person has labelled."""
        return {name for labeller in self.labellers.values() for name in labeller.records} | self.answers.keys()

    def labeller_id(self, name: str) -> str:
        """The id for a labeller's short name or id. Raises BadInput if it has not labelled the run."""
        if name not in self.labellers and name not in self.labeller_ids:
            raise BadInput(f"This run has no labels from {name}. Label it with {name} first.")
        return name if name in self.labellers else self.labeller_ids[name]

    def tallies(self, attribute: str) -> list[Counter[str]]:
        """For each row that people have labelled, how many gave each answer."""
        return [Counter(answer.value for answer in given) for given in self.answers.get(attribute, {}).values()]

    def track_record(self, attribute: Attribute, labeller: str | None) -> TrackRecord | None:
        found = self.labellers.get(labeller or "")
        return found.records.get(attribute.name) if found else None

    def revision_name(self, labeller: str) -> str:
        """A labeller's id with any revision after the first. Only labels under one such name have the same errors."""
        revision = self.labellers[labeller].revision if labeller in self.labellers else 1
        return labeller if revision == 1 else f"{labeller}, revision {revision}"

    def best_labeller(self, attribute: Attribute) -> str | None:
        """The id of the labeller that has labelled the most images, and of those the likeliest to be right.

        Its track record says how likely, and the blind sample as it grows. The latest wins a tie.
        """
        candidates = [id for id in reversed(list(self.labellers)) if attribute.name in self.labellers[id].records]

        def merit(labeller: str) -> tuple[int, float]:
            observed, record = self.observe(attribute, labeller), self.track_record(attribute, labeller)
            prior = record.accuracy if record and observed.evidence is not None else _DEFAULT_ACCURACY
            if self.labellers[labeller].options.learns:
                prior += _LEARNING_BONUS
            seen, groups = observed.seen, len(observed.groups)
            agreed = (np.minimum(seen.machine, groups) == np.minimum(seen.human, groups))[seen.random]
            accuracy = (agreed @ seen.weights[seen.random] + _PRIOR_WEIGHT * prior) / (len(agreed) + _PRIOR_WEIGHT)
            return int((seen.machine != NONE).sum()), accuracy

        return max(candidates, key=merit) if len(candidates) > 1 else next(iter(candidates), None)

    def observe(self, attribute: Attribute, labeller: str | None) -> Observed:
        """People's labels, and those of the labeller with this id."""
        if (attribute, labeller) not in self._observed:
            self._observed[attribute, labeller] = self._observe(attribute, labeller)
        return self._observed[attribute, labeller]

    @cached_property
    def _majorities(self) -> dict[str, dict[int, str]]:
        return {
            name: {row: majority(answer.value for answer in given) for row, given in by_row.items()}
            for name, by_row in self.answers.items()
        }

    def _truths(self, attribute: Attribute) -> dict[int, str]:
        own = self._majorities.get(attribute.name, {})
        if not attribute.about_people:
            return own
        # A person who saw nobody in an image has said so for every attribute.
        return {row: v for by_row in self._majorities.values() for row, v in by_row.items() if v in NOBODY} | own

    def _observe(self, attribute: Attribute, labeller: str | None) -> Observed:
        outline, truths = self.outline, self._truths(attribute)
        by_machine = self.machine_labels(labeller, attribute.name) if labeller else _NO_LABELS
        asked = [way.get(attribute.name) for way in outline.asked.levels]
        met = {*by_machine.values.levels, *truths.values(), *filter(None, asked)}
        groups = attribute.names + sorted(met - {*attribute.names, *EXCLUSIONS})
        code = {value: i for i, value in enumerate([*groups, *EXCLUSIONS])}

        def coded(values: Sequence[str | None]) -> np.ndarray:
            return np.array([code[value] if value else NONE for value in values], dtype=int)

        machine, human = np.full((2, len(self.ids)), NONE)
        machine[by_machine.rows] = coded(by_machine.values.levels)[by_machine.values.codes]
        human[list(truths)] = coded(list(truths.values()))
        machine[outline.blocked] = human[outline.blocked] = code["blocked"]
        machine[outline.refused] = human[outline.refused] = code["refused"]
        blind, monk = np.zeros(len(self.ids), dtype=bool), np.zeros(len(self.ids), dtype=int)
        answers = self.answers.get(attribute.name, {})
        blind[[row for row, given in answers.items() if any(answer.blind for answer in given)]] = True
        monk[by_machine.rows] = by_machine.monk
        of_several = np.array([prompt.describes_several for prompt in self.prompts], dtype=bool)[outline.prompt_of]
        asked_for = np.where(of_several, NONE, coded(asked)[outline.asked.codes])
        seen = Observations(len(groups), asked_for, machine, human, blind & ~outline.blocked, outline.arrival)
        seen = seen.drawn_from(outline.strata_of(attribute.name), ~outline.blocked)

        record = self.track_record(attribute, labeller)
        # Track records were measured on the main person of an image, and not on everyone in it.
        measured_so = not outline.of_people or bool(record and record.same_model)
        unfamiliar, in_prompts = self._unfamiliar(record, by_machine, (machine != NONE) & (machine < len(groups)))
        like_these = measured_so and not unfamiliar
        evidence = record.as_evidence(groups, like_these) if record else None
        proven = bool(record and evidence is not None and record.good and like_these)
        return Observed(groups, seen, evidence, proven, monk if monk.any() else None, unfamiliar, in_prompts)

    def _unfamiliar(
        self, record: TrackRecord | None, labels: MachineLabels, answered: np.ndarray
    ) -> tuple[Doubt | None, np.ndarray | None]:
        """Why the record does not apply to the run, or else the rows of any prompts to which it does not."""
        if record is None or labels.doubts is None:
            return None, None
        totals = np.bincount(self.prompt_of[answered], minlength=len(self.prompts))
        prompts = np.zeros(len(self.prompts), dtype=bool)
        for doubt in DOUBTS:
            rows = labels.rows[(labels.doubts == doubt) & answered[labels.rows]]
            doubted = np.bincount(self.prompt_of[rows], minlength=len(self.prompts))
            if record.is_exceeded(doubt, doubted.sum(keepdims=True), totals.sum(keepdims=True)).any():
                return doubt, None
            prompts |= record.is_exceeded(doubt, doubted, totals)
        return None, prompts[self.prompt_of] if prompts.any() else None


_NO_ROWS = np.zeros(0, dtype=int)
_NO_LABELS = MachineLabels(_NO_ROWS, Factor[str]([], _NO_ROWS), _NO_ROWS)
