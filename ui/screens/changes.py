"""Changes: did bias get worse between two runs?"""

from evenhand.api import BadInput, Diff, Run
from evenhand.ui.action import Action
from evenhand.ui.markup import PARTS, Template
from evenhand.ui.page import Page, Screen
from evenhand.ui.state import Choices
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import Updates, among, chooser, count, form_row, offer, panel, whole_number

_MARGIN = "Margin, in points"
Runs = dict[str, tuple[str, Run]]  # by key, each with its title


class Changes(Screen):
    name, title, parent = "changes", "Did it get worse?", "Results"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        with form_row():
            self._sides = [
                self.control(Choices.before, chooser("Before", scale=3)),
                self.control(Choices.after, chooser("After", scale=3)),
            ]
            self.control(Choices.margin, count(_MARGIN))
        self._found = self.output(panel(elem_id="changes"))

    def show(self, visit: Visit) -> Updates:
        runs = _runs(visit)
        titles = [(title, key) for key, (title, _) in runs.items()]
        updates = {side: offer(titles, key) for side, key in zip(self._sides, _chosen(visit, runs), strict=True)}
        try:
            return updates | {self._found: _HTML.changes(_diff(visit, runs))}
        except BadInput as error:
            return updates | {self._found: PARTS.empty(str(error))}


def _runs(visit: Visit) -> Runs:
    """This study's runs, the latest first, and then those of the other studies."""
    studies = sorted(visit.evenhand.studies(), key=lambda study: study.id != visit.study.id)
    return {
        f"{study.id}:{run.number}": (run.name if study.id == visit.study.id else f"{study.name}: {run.name}", run)
        for study in studies
        for run in reversed(study.runs())
    }


def _chosen(visit: Visit, runs: Runs) -> tuple[str, str]:
    keys = list(runs)
    after = among(keys, visit.choices.after)
    return among([key for key in keys if key != after], visit.choices.before), after


def _diff(visit: Visit, runs: Runs) -> Diff:
    before, after = _chosen(visit, runs)
    if not before or not visit.study.runs():
        raise BadInput("This compares two runs, such as last week's and this week's. Draw or import another.")
    margin = None if visit.choices.margin is None else whole_number(visit.choices.margin, _MARGIN, least=0) / 100
    return visit.evenhand.diff(runs[before][1], runs[after][1], visit.study.setup.targets, margin=margin)


@Action
def download_changes(visit: Visit) -> None:
    summary = _diff(visit, _runs(visit)).to_markdown()
    visit.study_file("-changes.md").write_text(summary, encoding="utf-8")


_HTML = Template("screens/changes.html", download_changes=download_changes)
