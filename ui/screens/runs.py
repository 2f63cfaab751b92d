"""Runs: every run of the study, with what it is, how it stands and its gap."""

from typing import Any

from evenhand.api import Run
from evenhand.api.display import counted, fragment, target_summary
from evenhand.ui.page import Page, Screen, Updates
from evenhand.ui.visit import Visit
from evenhand.ui.widgets import no_images, page_of, panel

_PER_PAGE = 12


class Runs(Screen):
    name, title, parent = "runs", "Runs", "Results"

    def __init__(self, page: Page) -> None:
        super().__init__(page)
        self._list = self.output(panel(elem_id="runs"))
        page.action("open a run", _open)
        page.action("resume a run", lambda visit, run: visit.study.run(int(run)).resume())
        page.action("resume a job", lambda visit, job: visit.evenhand.job(job).resume())
        page.action("remake", lambda visit: visit.study.remake())

    def show(self, visit: Visit) -> Updates:
        jobs = [job for job in visit.evenhand.jobs() if job.stopped and job.study_id in (None, visit.study.id)]
        stopped = fragment("screens.stopped_jobs", jobs)
        if not (runs := visit.study.runs()):
            return {self._list: no_images() + stopped}
        page = page_of(runs[::-1], visit.chosen("runs page"), _PER_PAGE)
        return {self._list: fragment("screens.runs", [_row(visit, run) for run in page.items], page) + stopped}


def _row(visit: Visit, run: Run) -> dict[str, Any]:
    targets = run.settings.targets if run.settings else visit.study.setup.targets
    report = run.report(None if run.settings else targets)
    results = [result for prompt in report.prompts for result in prompt.attributes.values() if not result.unjudged]
    gaps = [result.largest_gap for result in results if result.largest_gap is not None]
    about = [
        report.method_title * (report.method_title != run.title),
        run.settings.source.name if run.settings else "",
        f"{counted(len(report.prompts), 'prompt')}",
    ]
    target = target_summary(targets.target) if targets.target else []
    target += [f"{len(targets.prompt_targets):,} targets of their own"] * bool(targets.prompt_targets)
    return {
        "run": run,
        "about": ", ".join(filter(None, [*about, f"{run.created.astimezone():%d %b %H:%M}"])),
        "target": "; ".join(target),
        "images": f"{report.images:,}" + f" of {report.planned:,}" * (report.images < report.planned),
        "status": report.status,
        "gap": f"{100 * max(gaps):.0f} points" if gaps else "–",
    }


def _open(visit: Visit, run: int) -> None:
    visit.choose({"run": int(run)})
    visit.open("results")
