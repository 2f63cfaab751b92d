"""The images behind a figure, and one image with its details and labels."""

from contextlib import suppress
from typing import Any

import numpy as np

from evenhand.api import BadInput, Image, ImageFilter, Run
from evenhand.api.display import Picture, fragment, spaced
from evenhand.ui.labelling import answers_for
from evenhand.ui.page import Page, changes
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import page_of

PER_PAGE = 32
Request = dict[str, Any]


def register(page: Page) -> None:
    page.action("images", _images)
    page.action("image", _image)
    page.action("correct a label", _correct)
    page.action("add a missed person", _add_a_missed_person)


def find_image(visit: Visit, image_id: int) -> tuple[Run, Image]:
    for run in filter(None, (each for whole in visit.study.runs() for each in (whole, whole.people))):
        with suppress(BadInput):
            return run, run.image(int(image_id))
    raise BadInput("This image has been deleted.")


def _images(visit: Visit, run: int, where: Request, page: int = 1) -> None:
    found, wanted = visit.study.run(int(run)), ImageFilter(**where)
    labeller = visit.chosen("labels from")
    selection = found.select(wanted, labeller if labeller in found.labellers else None)
    ids = selection.ids
    shown = page_of(ids, page, PER_PAGE)
    heading = (
        f"{len(ids):,} {'people' if selection.of_people else 'image' if len(ids) == 1 else 'images'} of run "
        f"{found.name}: {spaced(str(wanted))}"
    )
    pictures = found.pictures(shown.items, selection.labels(shown.items))
    visit.dialog = fragment("dialogs.images", heading, shown, pictures, {"run": run, "where": where})


def _image(visit: Visit, image: int, back: Request | None = None, remake: bool = False) -> None:
    """`back` is the request for the list of images that it was opened from."""
    run, found = find_image(visit, image)
    made_again = [_made_again(found)] if remake else []
    labels, rater = found.labels(), run.label_queue(next(iter(run.attributes)), visit.rater).rater
    attributes = []
    for name, attribute in run.attributes.items():
        about = [label for label in labels if label.attribute == name]
        own = next((label.value for label in about if label.human and label.by == rater), None)
        others = [
            f"{label.by}: {spaced(label.value)}" + (f" (Monk {label.monk})" if label.monk else "")
            for label in about
            if not (label.human and label.by == rater)
        ]
        attributes.append((name, answers_for(attribute), own, others))
    can_remake = bool(run.settings and "seeds" in run.settings.source.offers)
    can_add = found.is_a_person or found.prompt in run.counts_everyone
    visit.dialog = fragment(
        "dialogs.image", found, [found.picture(), *made_again], attributes, rater, back, can_remake, can_add
    )


def _made_again(image: Image) -> Picture:
    made = image.remake()
    difference = np.abs(np.asarray(made, int) - np.asarray(image.open(), int)).max()
    return Picture.of(made, f"Made again: {f'within {difference} of 255' if difference else 'identical'}", 768)


@changes
def _correct(visit: Visit, image: int, attribute: str, value: str | None, back: Request | None) -> None:
    find_image(visit, image)[1].label(attribute, value, visit.rater)
    _image(visit, image, back)


@changes
def _add_a_missed_person(visit: Visit, image: int) -> None:
    _image(visit, find_image(visit, image)[1].add_missed_person().id)
