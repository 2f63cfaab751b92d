"""Rank: a study's runs side by side, the nearest to the target first."""

import gradio as gr

from evenhand.api import BadInput, Ranking, Run
from evenhand.api.display import fragment
from evenhand.ui.page import Page, Screen, Updates
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import chooser, file_stem, form_row, offer, page_of, panel

_OTHER_TARGETS = {
    "Equal gender": "gender",
    "Equal ethnicity and gender": "equal",
    "US workforce, 2022": "us-workforce-2022",
}
_ROWS_A_PAGE, _PROMPTS_PICTURED, _IMAGES_EACH = 20, 3, 2


class Rank(Screen):
    name, title, parent = "rank", "Rank runs", "Results"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        with form_row():
            self._runs = self.control("runs to rank", chooser("Only these runs", multiselect=True, scale=3))
            self._target = self.control("target to rank by", chooser("Against", scale=2))
        self._ranking = self.output(panel(elem_id="ranking"))
        page.action("download the ranking", _download)

    def show(self, visit: Visit) -> Updates:
        known = [(run.name, run.number) for run in visit.study.runs()]
        ticked = [number for _, number in known if number in (visit.chosen("runs to rank") or ())]
        updates = {
            self._runs: gr.update(choices=known, value=ticked),
            self._target: offer(
                [("The study's target", ""), *_OTHER_TARGETS.items()], visit.chosen("target to rank by")
            ),
        }
        try:
            found = _ranked(visit)
        except BadInput as error:
            return updates | {self._ranking: fragment("screens.empty", str(error))}
        *others, last = (visit.study.run(each.run) for each in found.runs)
        page = page_of(found.worst_first, visit.chosen("ranking page"), _ROWS_A_PAGE)
        pictured = list(dict.fromkeys(found.runs[0].cells[row].prompt for row in page.items))[:_PROMPTS_PICTURED]
        grid = last.side_by_side(others, pictured, _IMAGES_EACH)
        return updates | {self._ranking: fragment("screens.ranking", found, page, grid, visit.study.name)}


def _ranked(visit: Visit, html: object = None) -> Ranking:
    runs: list[Run] = [run for run in visit.study.runs() if run.number in (visit.chosen("runs to rank") or ())]
    chosen = visit.chosen("target to rank by")
    target = chosen if chosen in _OTHER_TARGETS.values() else visit.study.setup.targets
    return visit.study.rank(target, runs=runs if len(runs) > 1 else None, html=str(html) if html else None)


def _download(visit: Visit) -> None:
    _ranked(visit, visit.scratch_file(f"{file_stem(visit.study.name)}-ranking.html"))
