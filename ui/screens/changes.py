"""Changes: did bias get worse between two runs?"""

from evenhand.api import BadInput, Diff, Run
from evenhand.api.display import fragment
from evenhand.ui.page import Page, Screen, Updates
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import among, chooser, count, file_stem, form_row, offer, panel, whole_number

_MARGIN = "Margin, in points"
Runs = dict[str, tuple[str, Run]]  # by key, each with its title


class Changes(Screen):
    name, title, parent = "changes", "Did it get worse?", "Results"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        with form_row():
            self._sides = [self.control(side.lower(), chooser(side, scale=3)) for side in ("Before", "After")]
            self.control("margin", count(_MARGIN, 2))
        self._found = self.output(panel(elem_id="changes"))
        page.action("download the changes", _download)

    def show(self, visit: Visit) -> Updates:
        runs = _runs(visit)
        titles = [(title, key) for key, (title, _) in runs.items()]
        updates = {side: offer(titles, key) for side, key in zip(self._sides, _chosen(visit, runs), strict=True)}
        try:
            return updates | {self._found: fragment("screens.changes", _diff(visit, runs))}
        except BadInput as error:
            return updates | {self._found: fragment("screens.empty", str(error))}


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
    after = among(keys, visit.chosen("after"))
    return among([key for key in keys if key != after], visit.chosen("before")), after


def _diff(visit: Visit, runs: Runs) -> Diff:
    before, after = _chosen(visit, runs)
    if not before or not visit.study.runs():
        raise BadInput("This compares two runs, such as last week's and this week's. Draw or import another.")
    margin = whole_number(visit.chosen("margin", 2), _MARGIN, least=0) / 100
    return visit.evenhand.diff(runs[before][1], runs[after][1], visit.study.setup.targets, margin=margin)


def _download(visit: Visit) -> None:
    summary = _diff(visit, _runs(visit)).to_markdown()
    visit.scratch_file(f"{file_stem(visit.study.name)}-changes.md").write_text(summary, encoding="utf-8")
