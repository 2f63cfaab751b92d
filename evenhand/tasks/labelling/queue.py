"""Which images a rater sees next, what they are told about each, and how their answers are kept and undone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from evenhand.analysis.results import SampleProgress
from evenhand.core.record import Record
from evenhand.core.targets.attributes import Attribute
from evenhand.render.wording import spaced
from evenhand.storage.labels import HumanLabel, MachineLabel
from evenhand.storage.records import RunRecord
from evenhand.storage.setups import attribute_of
from evenhand.storage.subjects import Subject
from evenhand.storage.workspace import Workspace
from evenhand.tasks.labelling import by_hand
from evenhand.tasks.labelling.blind_order import BlindOrder
from evenhand.tasks.reports.pictures import in_context, thumbnail

LabelMode = Literal["blind", "order", "grid", "disagreements"]
_SIDE = 640


class Card(Record):
    """One image to label. `answer` is the rater's and `machine` the latest labeller's. The next come after `place`."""

    id: int
    place: float
    source: str
    about: list[str]
    answer: str | None
    machine: str | None


class Answer(Record):
    """A rater's label of one image as it stood. No `value` is no label."""

    image: int
    value: str | None = None
    random: bool = False


@dataclass(frozen=True)
class LabelQueue:
    """One rater's way through one run and attribute.

    The `blind` mode draws images at random, the doubtful ones and those of open prompts more often. Raters share the
    work, with some images in common. Only its labels correct a labeller.

    `order` and `grid` give those that the rater has not labelled, and `disagreements` those on which raters differ.
    With `people`, it deals each person in the images, and not their main subjects.
    """

    workspace: Workspace
    run: RunRecord
    attribute: Attribute
    rater: str
    mode: LabelMode
    people: bool = False

    def cards(self, after: float = -1, count: int = 24) -> list[Card]:
        """The next subjects past a card's `place`. A blind card tells nothing but the picture."""
        stored, name, places = self.workspace.labels, self.attribute.name, self._next(after, count)
        ids = [] if self.mode == "blind" else list(places)
        human = [label for label in stored.human_of(ids) if label.attribute == name]
        machine = [label for label in stored.machine_of(ids) if label.attribute == name]
        return [
            self._card(
                subject,
                places[subject.id],
                [label for label in human if label.subject == subject.id],
                [label for label in machine if label.subject == subject.id],
            )
            for subject in self.workspace.subjects.get(list(places))
        ]

    def next_subjects(self, count: int) -> list[Subject]:
        """Those of the next cards, with no pictures. They can be answered at any later time, from the first on."""
        return self.workspace.subjects.get(list(self._next(-1, count)))

    def _next(self, after: float, count: int) -> dict[int, float]:
        """The ids of the next subjects, in order, with their places."""
        name = self.attribute.name
        if self.mode == "blind":
            return BlindOrder(self.workspace, self.run, name, self.people).next_for(self.rater, after, count)
        if self.mode == "disagreements":
            ids = [each for each in self._disputed() if each > after][:count]
        else:
            ids = self.workspace.labels.next_for(self.run.id, self.people, name, self.rater, after, count)
        return {id: id for id in ids}

    def progress(self) -> SampleProgress:
        """How many blind labels all raters have `given`, and whether that is `enough`, or about how many `more` are."""
        return BlindOrder(self.workspace, self.run, self.attribute.name, self.people).progress()

    def _card(
        self, subject: Subject, place: float, human: Sequence[HumanLabel], machine: Sequence[MachineLabel]
    ) -> Card:
        names = {labeller: name for name, labeller in self.run.labellers.items()}
        said = [(names.get(label.labeller, label.labeller), label.value) for label in machine]
        said += [(label.rater, label.value) for label in human]
        by_labeller = {label.labeller: label.value for label in machine}
        latest_first = (by_labeller[each] for each in reversed(self.run.state.labellings) if each in by_labeller)
        blind, grid = self.mode == "blind", self.mode == "grid"
        return Card(
            id=subject.id,
            place=place,
            source=thumbnail(self.workspace, subject) if grid else in_context(self.workspace, subject, _SIDE),
            about=[] if blind else [subject.image.sent, *(f"{who}: {spaced(value)}" for who, value in said)],
            answer=next((label.value for label in human if label.rater == self.rater), None),
            machine=next(latest_first, None),
        )

    def labelled(self) -> int:
        """How many labels the rater has given in this run. In the blind mode, only blind ones count."""
        return self.workspace.labels.count_human(
            self.run.id, self.people, self.attribute.name, self.rater, self.mode == "blind"
        )

    def disputed(self) -> int:
        """On how many subjects raters still differ."""
        return len(self._disputed())

    def _disputed(self) -> list[int]:
        return by_hand.disagreements(self.workspace, self.run.id, self.people, self.attribute.name)

    def answer(self, images: Sequence[int], value: str) -> list[Answer]:
        """Give the subjects of these cards one label. Returns what `undo` needs."""
        replaced = self._give(images, value, self.mode == "blind")
        before = {id: Answer(image=id, value=old.value, random=old.blind) for id, old in replaced.items()}
        return [before.get(image, Answer(image=image)) for image in images]

    def undo(self, answers: Sequence[Answer]) -> None:
        """Put back what `answer` replaced."""
        for old in answers:
            self.workspace.labels.remove_human(self.run.study_id, old.image, self.attribute.name, self.rater)
            if old.value:
                self._give([old.image], old.value, old.random)

    def _give(self, subjects: Sequence[int], value: str, blind: bool) -> dict[int, HumanLabel]:
        # A group may have been renamed or deleted since the queue was made.
        study, run = self.workspace.studies.get(self.run.study_id), self.workspace.runs.get(self.run.id)
        attribute = attribute_of(study, run, self.attribute.name)
        return by_hand.give(self.workspace, study.id, subjects, attribute, value, self.rater, blind)
