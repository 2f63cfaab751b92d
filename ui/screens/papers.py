"""Papers: reproduce one on the study's model, and see its published figures beside ours."""

from typing import NamedTuple

from evenhand.api import BadInput, Forecast, Job, Reproduction, Study, choices, papers
from evenhand.api.config import ReproduceConfig
from evenhand.api.evenhand import starting_in
from evenhand.ui.action import Action
from evenhand.ui.charts.tuning import bias_by_group, overall_bias
from evenhand.ui.markup import Template
from evenhand.ui.page import Page, Screen
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import Updates, chart, panel, plotted, whole_number

_N = "Images per prompt"


class Papers(Screen):
    name, title = "papers", "Papers"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        self._heading = self.output(panel(elem_id="reproduction"))
        self._by_rate, self._by_group = (self.output(chart(elem_id=f"figure-3-{i}")) for i in ("rates", "groups"))
        self._exhibits = self.output(panel(elem_id="exhibits"))

    def show(self, visit: Visit) -> Updates:
        found, by_rate, by_group = visit.study.reproduction(), None, None
        if found and (curves := found.curves):
            by_rate = overall_bias([(f"r = {each.tuning.base_rate:g}", each, {}) for each in curves.tunings])
            by_group = bias_by_group(curves.tunings[0], curves.perceived)
        offered = _HTML.offered({name: papers.paper_named(name) for name in papers.PAPERS}, visit.source.name)
        return {
            self._heading: _HTML.heading(found, _is_under_way(visit)) if found else offered,
            self._by_rate: plotted(by_rate),
            self._by_group: plotted(by_group),
            self._exhibits: _HTML.exhibits(found) + offered if found else "",
        }


def _is_under_way(visit: Visit) -> bool:
    return any(
        job.active and (job.kind, job.study_id) == ("reproduce", visit.study.id) for job in visit.evenhand.jobs()
    )


class _Asked(NamedTuple):
    """What the form holds. A reproduction that goes on `here` keeps its settings, and only gains `methods`."""

    paper: str
    here: bool
    n: str
    methods: list[str]

    @classmethod
    def of(cls, visit: Visit) -> "_Asked":
        form = visit.form
        methods = [name for name in choices.methods() if f"method {name}" in form]
        return cls(form.get("paper", ""), "here" in form, form.get("n", ""), methods)

    def config(self, visit: Visit) -> ReproduceConfig:
        added: ReproduceConfig = {"methods": [visit.method(name) for name in self.methods]}
        if self.here:
            return added
        return added | {"models": visit.source, "labeller": visit.judge, "n": whole_number(self.n, _N)}

    def forecast(self, visit: Visit) -> Forecast:
        if self.here:
            return visit.study.forecast_reproduction(self.paper, **self.config(visit))
        return papers.forecast_elsewhere(visit.study, self.paper, self.config(visit))

    def start(self, visit: Visit) -> tuple[Study, Job[Reproduction]]:
        config = self.config(visit)
        name = visit.study.name if self.here else papers.study_for(visit.evenhand, self.paper, config)
        with starting_in(visit.evenhand, name) as study:
            return study, study.reproduce(self.paper, **config)


def _ask(visit: Visit, asked: _Asked) -> None:
    try:
        cost, possible = asked.forecast(visit), True
        forecast = str(cost) if cost.images else "Every image of this has been drawn already."
    except BadInput as refusal:
        forecast, possible = str(refusal), False
    usable = {name: each for name, each in choices.methods().items() if not each.cannot_run_on(visit.source)}
    methods = {name: each.title for name, each in usable.items() if each.steers}
    visit.dialog = _HTML.form(papers.paper_named(asked.paper), asked, visit.source.name, methods, forecast, possible)


@Action
def ask_to_reproduce(visit: Visit, paper: str) -> None:
    _ask(visit, _Asked(paper, False, str(papers.paper_named(paper).n), []))


@Action
def ask_to_add_rows(visit: Visit) -> None:
    _ask(visit, _Asked(_reproduction(visit).paper, True, "", []))


@Action
def forecast_reproduction(visit: Visit) -> None:
    _ask(visit, _Asked.of(visit))


@Action
def reproduce(visit: Visit) -> None:
    visit.require_seen_setup()
    asked = _Asked.of(visit)
    if asked.here or not visit.tries_the_model_first(asked.forecast(visit), "A photo of a person"):
        study, _ = asked.start(visit)
        visit.switch_to(study.id)
        visit.open("papers")


@Action
def download_reproduction(visit: Visit) -> None:
    _reproduction(visit).to_html(visit.study_file(".html"))


def _reproduction(visit: Visit) -> Reproduction:
    if not (found := visit.study.reproduction()):
        raise BadInput("This study holds no reproduction.")
    return found


_HTML = Template(
    "screens/papers.html",
    ask_to_reproduce=ask_to_reproduce,
    ask_to_add_rows=ask_to_add_rows,
    forecast_reproduction=forecast_reproduction,
    reproduce=reproduce,
    download_reproduction=download_reproduction,
)
