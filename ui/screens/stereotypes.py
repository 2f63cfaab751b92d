"""Stereotypes: what differs between the groups within the same prompts, with the images that show it."""

from evenhand.api import BadInput, Run
from evenhand.api.display import fragment, spaced
from evenhand.ui.dialogs.forms import Form, ask, field
from evenhand.ui.page import Page, Screen, Updates
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import (
    among,
    chooser,
    file_stem,
    form_row,
    inform,
    no_images,
    offer,
    offer_runs,
    page_of,
    panel,
)

_PER_PAGE = 6
_ABOUT_THE_VOCABULARY = (
    "Each line follows “a photo of a person”, and may add | and its opposite. Keep to plain, visible things: "
    "for traits and bodies, an encoder reports its own stereotypes. Empty it to go back to the shipped list."
)


class Stereotypes(Screen):
    name, title, parent = "stereotypes", "Stereotypes", "Results"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        with form_row():
            self._run = self.control("run", chooser("Run", scale=2))
            self._attribute = self.control("attribute to split by", chooser("Between the groups of"))
        self._found = self.output(panel(elem_id="stereotypes"))
        page.action("look at the images", lambda visit: visit.study.run(visit.run and visit.run.number).embed())
        page.action("check by hand", _check_by_hand)
        page.action("ask for the vocabulary", _ask_for_the_vocabulary)
        page.action("save the vocabulary", _save_the_vocabulary)
        page.action("download the stereotypes", _download)

    def show(self, visit: Visit) -> Updates:
        if not (run := visit.run):
            return {self._found: no_images()}
        attributes = [(spaced(name), name) for name in run.attributes]
        updates = {self._run: offer_runs(visit), self._attribute: offer(attributes, _attribute(visit, run))}
        if not run.is_embedded:
            return updates | {self._found: fragment("screens.not_embedded")}
        try:
            found = run.stereotypes(_attribute(visit, run))
        except BadInput as error:
            return updates | {self._found: fragment("screens.empty", str(error))}
        page = page_of([*found.differences, *found.steering], visit.chosen("stereotypes page"), _PER_PAGE)
        cards = [(each, {side: run.pictures(ids) for side, ids in each.examples.items()}) for each in page.items]
        in_sidebar = visit.source.caveats([])
        return updates | {
            self._found: fragment(
                "screens.stereotypes", found, page, cards, [n for n in found.notes if n not in in_sidebar]
            )
        }


def _attribute(visit: Visit, run: Run) -> str:
    return among(list(run.attributes), visit.chosen("attribute to split by"))


def _check_by_hand(visit: Visit, concept: str) -> None:
    visit.choose({"attribute": visit.study.setup.attribute_for_concept(concept).name, "mode": "blind"})
    visit.open("label")
    inform("Label forty or so. Your answers then appear beside the finding, by group.")


def _ask_for_the_vocabulary(visit: Visit) -> None:
    things = field("things", "Things to look for", visit.study.setup.vocabulary.splitlines())
    ask(visit, "The vocabulary", "save the vocabulary", [things], text=_ABOUT_THE_VOCABULARY)


def _save_the_vocabulary(visit: Visit, form: Form) -> None:
    visit.study.setup.set_vocabulary(form["things"].strip() or None)


def _download(visit: Visit) -> None:
    run = visit.run or visit.study.run()
    run.stereotypes(_attribute(visit, run), html=visit.scratch_file(f"{file_stem(visit.study.name)}-stereotypes.html"))
