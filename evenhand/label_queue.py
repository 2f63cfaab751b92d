"""Which images a rater sees next, what they are told about each, and how their answers are kept and undone."""

from collections.abc import Sequence
from typing import Literal

from evenhand import hand_labels
from evenhand.core.limits import checked_name
from evenhand.core.record import Record
from evenhand.core.targets.attributes import Attribute
from evenhand.pictures import source_of
from evenhand.records import Run
from evenhand.reporting.wording import spaced
from evenhand.storage.database import Row
from evenhand.storage.image_files import THUMBNAIL_SIDE
from evenhand.workspace import Workspace

Mode = Literal["blind", "order", "grid", "disagreements"]
_SIDE = 640


class Card(Record):
    """One image to label. The next cards come after its `place`."""

    id: int
    place: float
    source: str
    about: list[str]
    answer: str | None


class Answer(Record):
    """A rater's label of one image as it stood. No `value` is no label."""

    image: int
    value: str | None = None
    random: bool = False


class LabelQueue(Record):
    run: int
    attribute: Attribute
    rater: str
    mode: Mode

    @property
    def _rater(self) -> str:
        return checked_name(self.rater, "rater")

    def cards(self, workspace: Workspace, after: float, count: int) -> list[Card]:
        """A blind card tells nothing but the picture."""
        run, name, blind = Run.of(workspace.store.runs.get(self.run)), self.attribute.name, self.mode == "blind"
        if self.mode == "disagreements":
            disputed = sorted(image for image in hand_labels.disagreements(workspace, run, name) if image > after)
            rows = workspace.store.images.get(disputed[:count])
        else:
            rows = workspace.store.labels.next_for(run.id, name, self._rater, blind, after, count)
        human, machine = workspace.store.labels.of_images([] if blind else [row.id for row in rows])
        names = {labeller: name for name, labeller in run.labellers.items()}
        said = [(label, names.get(label.labeller, label.labeller)) for label in machine]
        said += [(label, label.rater) for label in human]
        own = {label.image_id: label.value for label in human if (label.attribute, label.rater) == (name, self._rater)}

        def card(row: Row) -> Card:
            others = [f"{who}: {spaced(x.value)}" for x, who in said if (x.image_id, x.attribute) == (row.id, name)]
            return Card(
                id=row.id,
                place={"blind": row.lot, "disagreements": row.id}.get(self.mode, row.position),
                source=source_of(workspace, row, THUMBNAIL_SIDE if self.mode == "grid" else _SIDE),
                about=[] if blind else [row.sent, *others],
                answer=own.get(row.id),
            )

        return [card(row) for row in rows]

    def labelled(self, workspace: Workspace) -> int:
        return workspace.store.labels.count_human(self.run, self.attribute.name, self._rater, self.mode == "blind")

    def answer(self, workspace: Workspace, images: Sequence[int], value: str) -> list[Answer]:
        """Returns what `undo` needs."""
        before = {
            row.image_id: Answer(image=row.image_id, value=row.value, random=row.random)
            for row in workspace.store.labels.of_images(images)[0]
            if (row.attribute, row.rater) == (self.attribute.name, self._rater)
        }
        hand_labels.give(workspace, images, self.attribute, value, self._rater, random=self.mode == "blind")
        return [before.get(image, Answer(image=image)) for image in images]

    def undo(self, workspace: Workspace, answers: Sequence[Answer]) -> int:
        for old in answers:
            workspace.store.labels.remove_human(old.image, self.attribute.name, self._rater)
            if old.value:
                hand_labels.give(workspace, [old.image], self.attribute, old.value, self._rater, old.random)
        return len(answers)
