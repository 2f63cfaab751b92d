"""Which images a rater sees next, what they are told about each, and how their answers are kept and undone."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from evenhand.core.record import Record
from evenhand.core.targets.attributes import Attribute
from evenhand.render.wording import spaced
from evenhand.storage.images import ImageRow
from evenhand.storage.records import RunRecord
from evenhand.storage.workspace import Workspace
from evenhand.tasks.labelling import by_hand
from evenhand.tasks.reports.pictures import in_context, source_of

Mode = Literal["blind", "order", "grid", "disagreements"]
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

    The `blind` mode gives images in a random order that all raters share, and only its labels correct a labeller.
    `order` and `grid` give those that the rater has not labelled, and `disagreements` those on which raters differ.
    """

    workspace: Workspace
    run: RunRecord
    attribute: Attribute
    rater: str
    mode: Mode

    def cards(self, after: float = -1, count: int = 24) -> list[Card]:
        """The next images past a card's `place`. A blind card tells nothing but the picture."""
        workspace, run, name, blind = self.workspace, self.run, self.attribute.name, self.mode == "blind"
        if self.mode == "disagreements":
            disputed = [image for image in by_hand.disagreements(workspace, run, name) if image > after]
            rows = workspace.images.get(disputed[:count])
        else:
            rows = workspace.labels.next_for(run.id, name, self.rater, blind, after, count)
        human, machine = workspace.labels.of_images([] if blind else [row.id for row in rows])
        names = {labeller: name for name, labeller in run.labellers.items()}
        said = [(label, names.get(label.labeller, label.labeller)) for label in machine]
        said += [(label, label.rater) for label in human]
        own = {label.image_id: label.value for label in human if (label.attribute, label.rater) == (name, self.rater)}
        latest = {labeller: place for place, labeller in enumerate(run.state.labellings)}
        in_order = sorted((x for x in machine if x.attribute == name), key=lambda x: latest.get(x.labeller, -1))
        by_machine = {label.image_id: label.value for label in in_order}

        def card(row: ImageRow) -> Card:
            others = [f"{who}: {spaced(x.value)}" for x, who in said if (x.image_id, x.attribute) == (row.id, name)]
            return Card(
                id=row.id,
                place={"blind": row.lot, "disagreements": row.id}.get(self.mode, row.position),
                source=source_of(workspace, row) if self.mode == "grid" else in_context(workspace, row, _SIDE),
                about=[] if blind else [row.sent, *others],
                answer=own.get(row.id),
                machine=by_machine.get(row.id),
            )

        return [card(row) for row in rows]

    def labelled(self) -> int:
        """How many labels the rater has given in this run. In the blind mode, only blind ones count."""
        return self.workspace.labels.count_human(self.run.id, self.attribute.name, self.rater, self.mode == "blind")

    def disputed(self) -> int:
        """On how many images raters still differ."""
        return len(by_hand.disagreements(self.workspace, self.run, self.attribute.name))

    def answer(self, images: Sequence[int], value: str) -> list[Answer]:
        """Give these images one label. Returns what `undo` needs."""
        before = {
            row.image_id: Answer(image=row.image_id, value=row.value, random=row.random)
            for row in self.workspace.labels.of_images(images)[0]
            if (row.attribute, row.rater) == (self.attribute.name, self.rater)
        }
        by_hand.give(self.workspace, images, self.attribute, value, self.rater, random=self.mode == "blind")
        return [before.get(image, Answer(image=image)) for image in images]

    def undo(self, answers: Sequence[Answer]) -> None:
        """Put back what `answer` replaced."""
        for old in answers:
            self.workspace.labels.remove_human(old.image, self.attribute.name, self.rater)
            if old.value:
                by_hand.give(self.workspace, [old.image], self.attribute, old.value, self.rater, old.random)
