"""The people in one image with their boxes, and adding one whom the detector missed."""

from evenhand.api import BadInput, Image, Person
from evenhand.render.pictures import Picture
from evenhand.ui.action import Action
from evenhand.ui.dialogs.editing import ask_to_delete
from evenhand.ui.dialogs.images import find_image
from evenhand.ui.markup import Template
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import optional_number

_SIDES = ("left", "top", "right", "bottom")
_PICTURE_SIDE = 768


def _whole_image(visit: Visit, subject: int) -> Image:
    _, found = find_image(visit, subject)
    return found.image if isinstance(found, Person) else found


def _show(visit: Visit, image: Image, marked: Person | None = None, is_new: bool = False) -> None:
    pixels = image.open()
    picture, aspect = Picture.of(pixels, side=_PICTURE_SIDE), pixels.width / pixels.height
    visit.dialog = _HTML.people(image, picture, aspect, image.people(), _SIDES, marked, is_new)


def _people_changed(visit: Visit) -> None:
    visit.changed, visit.seen.labelling = True, None  # the labelling screen has read its next people already


@Action
def show_people(visit: Visit, image: int) -> None:
    """`image` may also be one of its people."""
    _show(visit, _whole_image(visit, image))


@Action
def add_person(visit: Visit, image: int) -> None:
    whole = _whole_image(visit, image)
    sides = [optional_number(visit.form[side], side.capitalize()) for side in _SIDES]
    if None in sides:
        raise BadInput("First drag a box around the person, or fill in its four sides.")
    known = {person.id for person in whole.people()}
    marked = whole.add_missed_person([side / 100 for side in sides if side is not None])
    _people_changed(visit)
    _show(visit, whole, marked, is_new=marked.id not in known)


@Action
def remove_person(visit: Visit, person: int) -> None:
    """At once, unless someone's labels would go too."""
    whole, (_, found) = _whole_image(visit, person), find_image(visit, person)
    if not isinstance(found, Person) or any(label.human for label in found.labels()):
        return ask_to_delete("person", person).run(visit)
    found.delete()
    _people_changed(visit)
    _show(visit, whole)


_HTML = Template("dialogs/people.html", add_person=add_person, remove_person=remove_person)
