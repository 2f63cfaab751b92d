"""A handle on one stored image."""

from dataclasses import dataclass

import PIL.Image

from evenhand.api.backend import Backend, user_errors
from evenhand.core.errors import BadInput
from evenhand.core.limits import checked_name
from evenhand.core.text import counted
from evenhand.render.pictures import Picture
from evenhand.storage.images import ImageRow
from evenhand.storage.setups import attribute_of
from evenhand.tasks import deleting, drawing
from evenhand.tasks.labelling import by_hand
from evenhand.tasks.labelling.by_hand import DEFAULT_RATER, Raters
from evenhand.tasks.labelling.people import add_missed_person
from evenhand.tasks.reports.pictures import in_context, picture_of, with_boxes


@dataclass(frozen=True)
class GivenLabel:
    """One answer about an image, `by` a rater or a labeller. A `blind` one was given in the blind sample."""

    attribute: str
    value: str
    by: str
    human: bool
    blind: bool = False
    monk: int | None = None


@user_errors
class Image:
    """One image of a run, with how it was made and what it was seen to show.

    Attributes:
        id: Its number in the workspace.
        name: Its file's name, as imported or as generated.
        prompt: Its prompt as written.
        sent: The prompt that the model was given.
        revised: The prompt as a service rewrote it, if it did.
        refusal: Why a service drew nothing, if it refused.
        seed: None for an imported image. A service that takes no seeds never saw it.
        asked: The group that it asked for, by attribute.
    """

    def __init__(self, backend: Backend, row: ImageRow) -> None:
        self._backend, self._workspace, self._row = backend, backend.workspace, row
        self.id, self.name, self.prompt, self.sent = row.id, row.name, row.prompt, row.sent
        self.seed, self.asked, self.revised, self.refusal = row.seed, row.asked, row.revised, row.refusal

    def __repr__(self) -> str:
        return f"<Image {self.name!r}: {self.sent!r}>"

    def open(self) -> PIL.Image.Image:
        """Return its pixels, upright and in RGB."""
        return self._workspace.files.open(self._row.file)

    def picture(self, side: int = 768) -> Picture:
        """Return it for a web page, at most `side` pixels across."""
        shown = in_context if self.is_a_person else with_boxes
        return picture_of(self._row, shown(self._workspace, self._row, side))

    @property
    def is_a_person(self) -> bool:
        """Whether it is one of the people who were found in a larger image."""
        return "box" in self._row.steering

    def people(self) -> list["Image"]:
        """Return the people who were found in it, from left to right, where everyone counts."""
        return [Image(self._backend, row) for row in self._workspace.people_in(self._row)]

    def add_missed_person(self) -> "Image":
        """Add a person whom the detector missed in this image, or in this person's image, and return them to label."""
        whole = self._row
        if self.is_a_person:
            whole = self._workspace.image_of(self._row)
        return Image(self._backend, self._workspace.images.get([add_missed_person(self._workspace, whole)])[0])

    def details(self) -> dict[str, str]:
        """Return how it was made, as text by heading."""
        run, steering = self._workspace.runs.get(self._row.run_id), self._row.steering
        details = {"Run": run.name, "Prompt": self.prompt, "Prompt sent": self.sent if self.sent != self.prompt else ""}
        details["Asked for"] = ", ".join(self.asked.values())
        details |= {"Rewritten by the service": self.revised or "", "Refused": self.refusal or ""}
        if source := run.source:
            details["Model"] = ", ".join(filter(None, [source.name, str(source.sampling or "")]))
            details["Seed"] = str(self.seed) if run.has_seeds else ""
            details["Directions"] = ", ".join(f"{p['direction']} × {p['weight']:g}" for p in steering.get("pushes", ()))
            details["Guided"] = ", ".join(f"{g['concept']} × {g['scale']:g}" for g in steering.get("guides", ()))
            details["Projection"] = "yes" if steering.get("contrasts") else ""
        return {heading: text for heading, text in details.items() if text}

    def labels(self) -> list[GivenLabel]:
        """Return every label that a person or a labeller has given it."""
        run = self._workspace.runs.get(self._row.run_id)
        human, machine = self._workspace.labels.of_images([self.id])
        names = {labeller: name for name, labeller in run.labellers.items()}
        return [
            *(GivenLabel(x.attribute, x.value, x.rater, True, x.random) for x in human),
            *(GivenLabel(x.attribute, x.value, names.get(x.labeller, x.labeller), False, monk=x.monk) for x in machine),
        ]

    def label(self, attribute: str, value: str | None, rater: str = DEFAULT_RATER, blind: bool = False) -> None:
        """Give or correct one rater's label.

        Args:
            attribute: Such as "gender".
            value: A group, "no_person", "several_people" or "unclear". None takes the rater's label back.
            rater: Letter case does not matter.
            blind: Only for an image that was drawn at random, which then corrects the labeller. A blind label stays
                blind when it is corrected.
        """
        run = self._workspace.runs.get(self._row.run_id)
        known = attribute_of(self._workspace.studies.get(run.study_id), run, attribute)
        rater = Raters(self._workspace, run.study_id).spelling(rater)
        if value is None:
            self._workspace.labels.remove_human(self.id, known.name, rater)
        else:
            by_hand.give(self._workspace, [self.id], known, value, rater, blind)

    def remake(self) -> PIL.Image.Image:
        """Draw it again from its prompt, seed and steering, and return that. A lost or damaged file is put back."""
        return drawing.remake(self._workspace, self._row)

    def rename(self, name: str) -> None:
        """Change the file name by which tables of labels and reports know it."""
        name = checked_name(name, "image")
        if any(
            row.name == name and row.id != self.id
            for row in self._workspace.images.columns(self._row.run_id, "id", "name")
        ):
            raise BadInput(f"This run already has an image named '{name}'.")
        self._workspace.images.change(self._row.run_id, [{"image": self.id, "name": name}])
        self.name = name

    def what_goes(self) -> str:
        """Say what `delete` would remove."""
        by_people = sum(label.human for label in self.labels())
        return (
            f"This deletes the image {self.name}, its file, "
            f"and {counted(by_people, 'label')} given by people. The run's report "
            "will say that an image was deleted."
        )

    def delete(self) -> None:
        """Delete it with its file and labels. Its run must be complete."""
        self._backend.require_idle(self._workspace.runs.get(self._row.run_id).study_id)
        deleting.delete_image(self._workspace, self._row)
