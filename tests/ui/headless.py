"""Drive the dashboard's screens and actions with no server and no browser."""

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

    def __init__(self, evenhand, study, rater="me"):
        self.site, self.tab, self.rater = OwnMachine(evenhand), BrowserTab(StudyView(study.id)), rater

    def visit(self):
        """A new request."""
        return Visit(self.site, "secret", self.tab, self.rater)

    def do(self, call, **form):
        """Make a call as a click or a form does, and return its visit."""
        visit = self.visit()
        visit.form = form
        call.run(visit)
        return visit

    def see(self, screen):
        """Open a screen, and return its HTML."""
        shown = page().screens[screen].draw(self.visit(), "opened").values()
        return BeautifulSoup("".join(part for part in shown if isinstance(part, str)), "html.parser")


@cache
def page():
    """Screens keep nothing of a workspace, so all tests can share them."""
    with TemporaryDirectory() as home:
        return build(OwnMachine(Inline(home)))
