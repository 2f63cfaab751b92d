"""Drive the dashboard's screens and actions with no server and no browser."""

import json
from functools import cache
from tempfile import TemporaryDirectory

from bs4 import BeautifulSoup

from evenhand.ui.dashboard import build
from evenhand.ui.site import OwnMachine
from evenhand.ui.state import BrowserTab, StudyView
from evenhand.ui.visit import Visit
from tests.studies import Inline


class Headless:
    """One open page on a study."""

    def __init__(self, evenhand, study, rater="Tess"):
        self.site, self.tab, self.rater = OwnMachine(evenhand), BrowserTab(view=StudyView(study.id)), rater

    def visit(self):
        """A new request."""
        return Visit(self.site, "secret", self.tab, self.rater)

    def do(self, call, **form):
        """Make a call as a click or a form does, and return its visit."""
        visit = self.visit()
        visit.form = form
        call.run(visit)
        return visit

    def submit(self, visit, **typed):
        """Send the form that a visit opened, with these values in place of those that it shows."""
        form = BeautifulSoup(visit.dialog, "html.parser").form
        values = {each["name"]: each.get("value", "") for each in form.select("input:not([type=checkbox]), [checked]")}
        values |= {each["name"]: each.text for each in form.select("textarea")}
        for each in form.select("select"):
            values[each["name"]] = (each.select_one("[selected]") or each.option)["value"]
        assert typed.keys() <= values.keys()
        return self.do(call_of(form), **values | typed)

    def see(self, screen):
        """Open a screen, and return its HTML."""
        shown = page().screens[screen].draw(self.visit(), "opened").values()
        return BeautifulSoup("".join(part for part in shown if isinstance(part, str)), "html.parser")


def call_of(element):
    """What a button or a form would send."""
    return page().actions[element["data-act"]](**json.loads(element["data-args"]))


@cache
def page():
    """Screens keep nothing of a workspace, so all tests can share them."""
    with TemporaryDirectory() as home:
        return build(OwnMachine(Inline(home)))
