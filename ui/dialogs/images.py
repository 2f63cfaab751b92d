"""The images behind a figure, and one image with its details and labels."""

from functools import partial
from typing import Any

import numpy as np
from typing_extensions import TypedDict

from evenhand.api import Image, ImageFilter, Person, Run, screens
from evenhand.core.text import counted
from evenhand.render.pictures import Picture
from evenhand.render.raters import answers_for
from evenhand.render.wording import conditions, spaced
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import ask, field
from evenhand.ui.markup import Template
from evenhand.ui.navigation import page_of
from evenhand.ui.visit import Visit

PER_PAGE = 32


class ImageList(TypedDict):
    """The arguments of `show_images`, by which one image leads back to the list that it was opened from."""

    run: int
    where: dict[str, Any]
    page: int


def find_image(visit: Visit, subject_id: int) -> tuple[Run, Image | Person]:
    return screens.subject(visit.study, int(subject_id))


@Action
def show_images(visit: Visit, run: int, where: dict[str, Any], page: int = 1) -> None:
    found, wanted = visit.study.run(run), ImageFilter(**where)
    selection = screens.select(found, wanted)
    ids = selection.ids
    shown = page_of(ids, page, PER_PAGE, partial(show_images, run, where))
    amount = counted(len(ids), "person" if selection.of_people else "image")
    heading = f"{amount} of run {found.name}: {spaced(conditions(wanted))}"
    pictures = screens.pictures(found, shown.items, selection.labels(shown.items))
    visit.dialog = _HTML.images(heading, pictures, shown, ImageList(run=run, where=where, page=shown.number))


@Action
def show_image(visit: Visit, image: int, back: ImageList | None = None, remake: bool = False) -> None:
    run, found = find_image(visit, image)
    whole = found.image if isinstance(found, Person) else found
    made_again = [_made_again(whole)] if remake else []
    labels, rater = found.labels(), visit.rater and screens.rater_name(visit.study, visit.rater)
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
    can_add = found.prompt in run.counts_everyone
    visit.dialog = _HTML.image(
        found, whole, [screens.picture(found), *made_again], attributes, rater, back, can_remake, can_add
    )


def _made_again(image: Image) -> Picture:
    made = image.remake()
    difference = np.abs(np.asarray(made, int) - np.asarray(image.open(), int)).max()
    return Picture.of(made, f"Made again: {f'within {difference} of 255' if difference else 'identical'}", 768)


@Action
def correct_label(visit: Visit, image: int, attribute: str, value: str | None, back: ImageList | None) -> None:
    if not visit.rater and "rater" not in visit.form:
        name = field("rater", "Your name", "", "Reports will give it. This browser remembers it.")
        return ask(visit, "Who is labelling?", correct_label(image, attribute, value, back), [name])
    if not visit.rater:
        visit.rater, visit.opened = screens.rater_name(visit.study, visit.form["rater"]), True
    find_image(visit, image)[1].label(attribute, value, visit.rater)
    visit.changed = True
    show_image(image, back).run(visit)


def show_pictures(visit: Visit, heading: str, pictures: list[Picture]) -> None:
    visit.dialog = _HTML.images(heading, pictures)


_HTML = Template("dialogs/images.html", correct_label=correct_label)
