"""Runs: every run of the study, with what it is, how it stands and its gap."""

from typing import Any

from evenhand.api import Run
from evenhand.core.text import counted
from evenhand.render.gate import gap_phrase
from evenhand.render.wording import target_summary
from evenhand.ui.action import Action
from evenhand.ui.markup import Template
from evenhand.ui.navigation import chosen_page
from evenhand.ui.page import Page, Screen
from evenhand.ui.state import Choices
from evenhand.ui.visit import Visit
from evenhand.ui.waiting import go_on
from evenhand.ui.widgets import Updates, no_images, panel

_PER_PAGE = 12


class Runs(Screen):
    name, title, parent = "runs", "Runs", "Results"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        self._list = self.output(panel(elem_id="runs"))

    def show(self, visit: Visit) -> Updates:
        jobs = [job for job in visit.evenhand.jobs() if job.stopped and job.study_id in (None, visit.study.id)]
        stopped = _HTML.stopped_jobs(jobs)
        if not (runs := visit.study.runs()):
            return {self._list: no_images() + stopped}
        page = chosen_page(visit, runs[::-1], Choices.runs_page, _PER_PAGE)
        return {self._list: _HTML.runs([_row(visit, run) for run in page.items], page) + stopped}


def _row(visit: Visit, run: Run) -> dict[str, Any]:
    report = run.report(visit.targets_for(run))
    targets = visit.targets_for(run) or run.targets
    about = [
        "" if report.method_title == run.title else report.method_title,
        run.settings.source.name if run.settings else "",
        f"{counted(len(report.prompts), 'prompt')}",
    ]
    target = target_summary(targets.target) if targets.target else []
    if targets.prompt_targets:
        target.append(f"a separate target for {counted(len(targets.prompt_targets), 'prompt')}")
    return {
        "run": run,
        "about": ", ".join(filter(None, [*about, f"{run.created.astimezone():%d %b %H:%M}"])),
        "target": "; ".join(target),
        "images": f"{report.images:,}" + (f" of {report.planned:,}" if report.images < report.planned else ""),
        "status": report.status,
        "gap": gap_phrase(report.gap) if report.gap else "–",
    }


@Action
def open_run(visit: Visit, run: int) -> None:
    visit.choices.run = run
    visit.open("results")


@Action
def resume_run(visit: Visit, run: int) -> None:
    if (stopped := visit.study.run(run)).labels_awaited:
        go_on(run).run(visit)
    else:
        stopped.resume()


@Action
def resume_job(visit: Visit, job: str) -> None:
    visit.evenhand.job(job).resume()


@Action
def remake_images(visit: Visit) -> None:
    visit.study.remake()


_HTML = Template(
    "screens/runs.html", open_run=open_run, resume_run=resume_run, remake_images=remake_images, resume_job=resume_job
)
