"""Stereotypes: what differs between the groups within the same prompts, with the images that show it."""

from evenhand.api import BadInput, Run, screens
from evenhand.render.wording import spaced
from evenhand.ui.action import Action
from evenhand.ui.dialogs.forms import ask, field
from evenhand.ui.markup import PARTS, Template
from evenhand.ui.navigation import chosen_page
from evenhand.ui.page import Page, Screen
from evenhand.ui.state import Choices
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import (
    Updates,
    among,
    chooser,
    form_row,
    inform,
    no_images,
    offer,
    offer_runs,
    panel,
)

_PER_PAGE = 6
_ABOUT_THE_VOCABULARY = (
    "Each line follows “a photo of a person”, and may add | and its opposite. Things under “# Hair and face”, or "
    "under a heading that ends like “that marks gender”, are set apart as looks. Keep to plain, visible things: "
    "for traits and bodies, an encoder reports its own stereotypes. Empty it to go back to the shipped list."
)


class Stereotypes(Screen):
    name, title, parent = "stereotypes", "Stereotypes", "Results"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        with form_row():
            self._run = self.control(Choices.run, chooser("Run", scale=2))
            self._attribute = self.control(Choices.attribute_to_split_by, chooser("Between the groups of"))
        self._found = self.output(panel(elem_id="stereotypes"))

    def show(self, visit: Visit) -> Updates:
        if not (run := visit.run):
            return {self._found: no_images()}
        attributes = [(spaced(name), name) for name in run.attributes]
        updates = {self._run: offer_runs(visit), self._attribute: offer(attributes, _attribute(visit, run))}
        if not screens.is_embedded(run):
            return updates | {self._found: _HTML.not_embedded()}
        try:
            found = run.stereotypes(_attribute(visit, run))
        except BadInput as error:
            return updates | {self._found: PARTS.empty(str(error))}
        page = chosen_page(visit, [*found.differences, *found.steering], Choices.stereotypes_page, _PER_PAGE)
        cards = [
            (each, {side: screens.pictures(run, ids) for side, ids in each.examples.items()}) for each in page.items
        ]
        in_sidebar = visit.source.caveats([])
        return updates | {
            self._found: _HTML.stereotypes(found, page, cards, [n for n in found.notes if n not in in_sidebar])
        }


def _attribute(visit: Visit, run: Run) -> str:
    return among(list(run.attributes), visit.choices.attribute_to_split_by)


@Action
def embed_images(visit: Visit) -> None:
    screens.embed(visit.required_run)


@Action
def check_by_hand(visit: Visit, concept: str) -> None:
    visit.choices.attribute = visit.study.setup.attribute_for_concept(concept).name
    visit.choices.mode = "blind"
    visit.open("label")
    inform("Label forty or so. Your answers then appear beside the finding, by group.")


@Action
def ask_for_vocabulary(visit: Visit) -> None:
    things = field("things", "Things to look for", visit.study.setup.vocabulary.splitlines())
    ask(visit, "The vocabulary", save_vocabulary(), [things], text=_ABOUT_THE_VOCABULARY)


@Action
def save_vocabulary(visit: Visit) -> None:
    visit.study.setup.set_vocabulary(visit.form["things"].strip() or None)


@Action
def download_stereotypes(visit: Visit) -> None:
    run = visit.required_run
    run.stereotypes(_attribute(visit, run), html=visit.study_file("-stereotypes.html"))


_HTML = Template(
    "screens/stereotypes.html",
    embed_images=embed_images,
    ask_for_vocabulary=ask_for_vocabulary,
    download_stereotypes=download_stereotypes,
)
