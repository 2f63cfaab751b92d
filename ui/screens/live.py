"""Live: what a gateway does to real traffic, and a correction of its recipe. It reads a path, so the demo lacks it."""

import shutil

import gradio as gr

from evenhand.api import BadInput, LiveReport
from evenhand.render.wording import spaced
from evenhand.ui.action import Action
from evenhand.ui.charts.live import shares_over_time
from evenhand.ui.dialogs.forms import ask, confirm, field
from evenhand.ui.markup import Template
from evenhand.ui.page import Page, Screen
from evenhand.ui.state import Choices
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import Updates, among, chart, chooser, form_row, offer, panel, plotted

_SECONDS_BETWEEN_LOOKS = 30
_PERIODS = [("All time", 0), ("Today", 1), ("The last 7 days", 7), ("The last 30 days", 30)]
_ABOUT_THE_LOG = (
    "The file that evenhand gateway was given with --log, as a path on the computer that runs this dashboard. Its "
    "sample is copied into this study, and each copy is deleted when the gateway's own is."
)


class Live(Screen):
    name, title = "live", "Live"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        with form_row() as self._controls:
            self._recipe = self.control(Choices.live_recipe, chooser("Recipe", scale=3))
            self._days = self.control(Choices.live_days, chooser("Period", scale=2))
            self._attribute = self.control(Choices.live_attribute, chooser("Attribute", scale=2))
        self.output(self._controls)
        self._finding = self.output(panel(elem_id="live-finding"))
        self._chart = self.output(chart(elem_id="live-chart"))
        self._details = self.output(panel(elem_id="live-details"))
        self._timer = self.output(gr.Timer(_SECONDS_BETWEEN_LOOKS, active=False))
        page.on([self._timer.tick], self._look_again, outputs=[self._timer], trigger_mode="once")

    def show(self, visit: Visit) -> Updates:
        log = visit.study.live.log
        updates: Updates = {self._timer: gr.Timer(active=bool(log))}
        if not (report := _report(visit)):
            nothing = {self._controls: gr.Row(visible=False), self._chart: plotted(None), self._details: ""}
            return updates | nothing | {self._finding: _HTML.no_traffic(log)}
        attribute = among(list(report.attributes), visit.choices.live_attribute)
        recipes = [("The one in place", ""), *((str(each), each.id) for each in reversed(report.recipes))]
        return updates | {
            self._controls: gr.Row(visible=True),
            self._recipe: offer(recipes, visit.choices.live_recipe),
            self._days: offer(_PERIODS, visit.choices.live_days),
            self._attribute: offer([(spaced(name), name) for name in report.attributes], attribute),
            self._finding: _HTML.finding(report, attribute),
            self._chart: plotted(shares_over_time(report, attribute) if attribute else None),
            self._details: _HTML.details(report, attribute, log),
        }

    def _look_again(self, visit: Visit) -> Updates:
        """Take in what is new for as long as this screen is open. A job that was cancelled or failed ends that."""
        if visit.tab.screen != self.name:
            return {self._timer: gr.Timer(active=False)}
        own = [job for job in visit.evenhand.jobs() if (job.kind, job.study_id) == ("live", visit.study.id)]
        if all(job.state == "done" for job in own) and visit.study.live.has_news:
            visit.study.live.take_in()
        return {}


def _report(visit: Visit) -> LiveReport | None:
    """None if the study has no traffic. A recipe that it no longer knows gives way to the one in place."""
    live, days = visit.study.live, _days(visit)
    if not (known := live.recipes()):
        return None
    return live.report(next((each.id for each in known if each.id == visit.choices.live_recipe), None), days)


def _days(visit: Visit) -> int | None:
    return among([days for _, days in _PERIODS], visit.choices.live_days) or None


@Action
def ask_for_the_log(visit: Visit) -> None:
    log = field("log", "The gateway's log", str(visit.study.live.log or ""))
    ask(visit, "Watch a gateway", watch(), [log], "Take it in", _ABOUT_THE_LOG)


@Action
def watch(visit: Visit) -> None:
    if not (log := visit.form["log"].strip().strip('"')):
        raise BadInput("Type the path of the gateway's log.")
    visit.study.live.take_in(log)


@Action
def take_in_now(visit: Visit) -> None:
    visit.study.live.take_in()


@Action
def open_sample(visit: Visit, run: int) -> None:
    visit.choices.run = visit.study.run(run).number
    visit.open("results")


@Action
def give_blind_labels(visit: Visit, run: int, attribute: str) -> None:
    visit.choices.run, visit.choices.attribute, visit.choices.mode = visit.study.run(run).number, attribute, "blind"
    visit.seen.labelling = None
    visit.open("label")


@Action
def make_corrected_recipe(visit: Visit, recipe: str) -> None:
    folder = visit.scratch_file("corrected")
    correction = visit.study.live.correct(folder, recipe, _days(visit))
    visit.download = archive = folder.with_name(f"recipe-{correction.recipe}.zip")
    shutil.make_archive(str(archive.with_suffix("")), "zip", folder.parent, folder.rename(archive.with_suffix("")).name)
    visit.dialog = _HTML.corrected(correction, archive.name)


@Action
def ask_to_delete_traffic(visit: Visit) -> None:
    confirm(visit, "Delete the live traffic?", visit.study.live.what_goes(), delete_traffic(), "Delete")


@Action
def delete_traffic(visit: Visit) -> None:
    visit.study.live.delete()


_HTML = Template(
    "screens/live.html",
    ask_for_the_log=ask_for_the_log,
    take_in_now=take_in_now,
    open_sample=open_sample,
    give_blind_labels=give_blind_labels,
    make_corrected_recipe=make_corrected_recipe,
    ask_to_delete_traffic=ask_to_delete_traffic,
)
