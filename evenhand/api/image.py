"""Handles on what can be labelled: a stored image, and a person in one."""

from collections.abc import Sequence
from dataclasses import dataclass

import PIL.Image

from evenhand.api.backend import Backend, user_errors
from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name
from evenhand.core.text import counted
from evenhand.storage import subjects
from evenhand.storage.records import RunRecord
from evenhand.storage.setups import attribute_of
from evenhand.tasks import deleting, drawing
from evenhand.tasks.labelling import by_hand, people


@dataclass(frozen=True)
class GivenLabel:
    """One answer about a subject, `by` a rater or a labeller. A `blind` one was given in the blind sample."""

    attribute: str
    value: str
    by: str
    human: bool
    blind: bool = False
    monk: int | None = None


@user_errors
class Subject:
    """What a label is about: an image's main person or scene, or one of the people in it.

    Attributes:
        id: Its number in the workspace.
        name: Its file's name, and for a person #NUMBER after that. Tables of labels know it by this.
        prompt: Its image's prompt as written.
    """

    def __init__(self, backend: Backend, stored: subjects.Subject) -> None:
        self._backend, self._workspace, self._stored = backend, backend.workspace, stored
        self.id, self.name, self.prompt = stored.id, stored.name, stored.image.prompt

    @property
    def _run(self) -> RunRecord:
        return self._workspace.runs.get(self._stored.image.run_id)

    def open(self) -> PIL.Image.Image:
        """Return its pixels, upright and in RGB."""
        return self._workspace.files.open(self._stored.image.file, box=self._stored.box)

    def labels(self) -> list[GivenLabel]:
        """Return every label that a person or a labeller has given it."""
        stored, names = self._workspace.labels, {labeller: name for name, labeller in self._run.labellers.items()}
        given = [GivenLabel(x.attribute, x.value, x.rater, True, x.blind) for x in stored.human_of([self.id])]
        for label in stored.machine_of([self.id]):
            labeller = names.get(label.labeller, label.labeller)
            given.append(GivenLabel(label.attribute, label.value, labeller, False, monk=label.monk))
        return given

    def label(self, attribute: str, value: str | None, rater: str | None = None, blind: bool = False) -> None:
        """Give or correct one rater's label.

        Args:
            attribute: Such as "gender".
            value: A group, "no_person", "several_people" or "unclear". None takes the rater's label back.
            rater: In any letter case. By default EVENHAND_RATER, or else the name of your account on this computer.
            blind: Only for a subject that was drawn at random, which then corrects the labeller. A blind label stays
                blind when it is corrected.
        """
        workspace, run = self._workspace, self._run
        known = attribute_of(workspace.studies.get(run.study_id), run, attribute)
        rater = workspace.raters.spelling(run.study_id, by_hand.usual_rater() if rater is None else rater)
        if value is None:
            workspace.labels.remove_human(run.study_id, self.id, known.name, rater)
        else:
            by_hand.give(workspace, run.study_id, [self.id], known, value, rater, blind)


@user_errors
class Image(Subject):
    """One image of a run, with how it was made. Its labels are about its main person, or about the scene.

    Attributes:
        sent: The prompt that the model was given.
        revised: The prompt as a service rewrote it, if it did.
        refusal: Why a service drew nothing, if it refused.
        seed: None for an imported image. A service that takes no seeds never saw it.
        asked: The group that it asked for, by attribute: of its main person, or of the first who is named in a group.
        others: The same for each further person.
    """

    def __init__(self, backend: Backend, stored: subjects.Subject) -> None:
        super().__init__(backend, stored)
        self._row = row = stored.image
        self.sent, self.revised, self.refusal = row.sent, row.revised, row.refusal
        self.seed, self.asked, self.others = row.seed, row.asked, row.others

    def __repr__(self) -> str:
        return f"<Image {self.name!r}: {self.sent!r}>"

    def people(self) -> list["Person"]:
        """Return the people in it, where everyone counts: those found from left to right, and then those added."""
        return [Person(self._backend, person) for person in people.people_in(self._workspace, self._row)]

    def add_missed_person(self, box: Sequence[float]) -> "Person":
        """Add a person whom the detector missed, and return them to label. One who is there already is not added twice.

        Args:
            box: Their left, top, right and bottom, each from 0 to 1 of the image's width or height.
        """
        return Person(self._backend, people.add_missed_person(self._workspace, self._row, box))

    def details(self) -> dict[str, str]:
        """Return how it was made, as text by heading."""
        run = self._run
        details = {"Run": run.name, "Prompt": self.prompt, "Prompt sent": self.sent if self.sent != self.prompt else ""}
        details["Asked for"] = "; ".join(", ".join(own.values()) for own in (self.asked, *self.others) if own)
        details |= {"Rewritten by the service": self.revised or "", "Refused": self.refusal or ""}
        if source := run.source:
            details["Model"] = ", ".join(filter(None, [source.name, str(source.sampling or "")]))
            details["Seed"] = str(self.seed) if run.has_seeds else ""
            for name, value in self._row.steering.items():
                heading = name.capitalize()
                details[f"{heading} in its steering" if heading in details else heading] = _in_words(value)
        return {heading: text for heading, text in details.items() if text}

    def remake(self) -> PIL.Image.Image:
        """Draw it again from its prompt, seed and steering, and return that. A lost or damaged file is put back."""
        return drawing.remake(self._workspace, self._row)

    def rename(self, name: str) -> None:
        """Change the file name by which tables of labels and reports know it."""
        name = checked_name(name, "image")
        if any(other.name == name and other.id != self.id for other in self._workspace.subjects.names(self._run.id)):
            raise BadInput(f"This run already has an image named '{name}'.")
        self._workspace.images.rename(self._row, name)
        self.name = name

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        within = [subject.id for subject in self._workspace.subjects.of_image(self._row.id)]
        labels = counted(len(self._workspace.labels.human_of(within)), "label")
        return (
            f"This deletes the image {self.name}, its file, and {labels} given by people. "
            "The run's report will say that an image was deleted."
        )

    def delete(self) -> None:
        """Delete it with its file, its people and all their labels. Its run must be complete."""
        self._backend.require_idle(self._run.study_id)
        deleting.delete_image(self._workspace, self._row)


@user_errors
class Person(Subject):
    """One of the people in an image, where everyone counts.

    Attributes:
        box: Their left, top, right and bottom, each from 0 to 1. None if an earlier release added them without one.
        origin: "detected", or "added" by a rater.
    """

    def __init__(self, backend: Backend, stored: subjects.Subject) -> None:
        super().__init__(backend, stored)
        self.box, self.origin = stored.box, stored.origin

    def __repr__(self) -> str:
        return f"<Person {self.name!r}>"

    @property
    def image(self) -> Image:
        """The image that they are in."""
        if not (within := self._workspace.subjects.of_image(self._stored.image.id)):
            raise BadInput("This image has been deleted.")
        return Image(self._backend, within[0])

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        labels = counted(len(self._workspace.labels.human_of([self.id])), "label")
        text = f"This deletes the person {self.name}, and {labels} given by people."
        if self.origin == "detected":
            text += " The run's report will say so until labelling it again finds them. If this is nobody, label it so."
        return text

    def delete(self) -> None:
        """Delete them with their labels. Their image stays."""
        self._backend.require_idle(self._run.study_id)
        self._workspace.subjects.delete_person(self._stored)


def _in_words(value: object) -> str:
    """Any method's steering of an image, which is JSON."""
    if isinstance(value, dict):
        return ", ".join(f"{name} {_in_words(each)}" for name, each in value.items())
    if isinstance(value, list):
        return "; ".join(map(_in_words, value))
    return f"{value:g}" if isinstance(value, float) else str(value)
