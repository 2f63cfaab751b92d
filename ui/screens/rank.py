"""Rank: a study's runs side by side, the nearest to the target first."""

from pathlib import Path

import gradio as gr

from evenhand.api import BadInput, Ranking, Run, screens
from evenhand.ui.action import Action
from evenhand.ui.markup import PARTS, Template
from evenhand.ui.navigation import chosen_page
from evenhand.ui.page import Page, Screen
from evenhand.ui.state import Choices
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import Updates, chooser, form_row, offer, panel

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
            self._runs = self.control(Choices.runs_to_rank, chooser("Only these runs", multiselect=True, scale=3))
            self._target = self.control(Choices.target_to_rank_by, chooser("Against", scale=2))
        self._ranking = self.output(panel(elem_id="ranking"))

    def show(self, visit: Visit) -> Updates:
        known = [(run.name, run.number) for run in visit.study.runs()]
        ticked = [number for _, number in known if number in (visit.choices.runs_to_rank or ())]
        updates = {
            self._runs: gr.update(choices=known, value=ticked),
            self._target: offer([("The study's target", ""), *_OTHER_TARGETS.items()], visit.choices.target_to_rank_by),
        }
        try:
            found = _ranked(visit)
        except BadInput as error:
            return updates | {self._ranking: PARTS.empty(str(error))}
        *others, last = (visit.study.run(each.run) for each in found.runs)
        page = chosen_page(visit, found.worst_first, Choices.ranking_page, _ROWS_A_PAGE)
        pictured = list(dict.fromkeys(found.runs[0].cells[row].prompt for row in page.items))[:_PROMPTS_PICTURED]
        grid = screens.side_by_side([*others, last], pictured, _IMAGES_EACH)
        return updates | {self._ranking: _HTML.ranking(found, page, grid, visit.study.name)}


def _ranked(visit: Visit, html: Path | None = None) -> Ranking:
    runs: list[Run] = [run for run in visit.study.runs() if run.number in (visit.choices.runs_to_rank or ())]
    chosen = visit.choices.target_to_rank_by
    target = chosen if chosen in _OTHER_TARGETS.values() else visit.study.setup.targets
    return visit.study.rank(target, runs=runs if len(runs) > 1 else None, html=html)


@Action
def download_ranking(visit: Visit) -> None:
    _ranked(visit, visit.study_file("-ranking.html"))


_HTML = Template("screens/rank.html", download_ranking=download_ranking)
