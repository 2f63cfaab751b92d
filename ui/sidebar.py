"""The sidebar: the study, the model and device, a summary of the target, and the job."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gradio as gr

from evenhand.api import BadInput, Job, JobStatus, Source, hosting, screens
from evenhand.render.wording import target_summary
from evenhand.ui import bridge
from evenhand.ui.dialogs.editing import ask_for_a_study, export_study
from evenhand.ui.dialogs.model import ask_for_model
from evenhand.ui.markup import Template
from evenhand.ui.visit import Visit
from evenhand.ui.waiting import go_on_with_job
from evenhand.ui.widgets import Updates, chooser, panel

OWN_MODEL = "your own"
_DONE_SHOWN_SECONDS = 86400
_MOST_RUNS_COMPARED_AHEAD = 6


class Sidebar:
    def __init__(self) -> None:
        self.timer = gr.Timer(0.8, active=False)
        self.study, self.model = chooser("Study", render=False), chooser("Model", render=False)
        self._summary, self._job = panel(render=False, elem_id="summary"), panel(render=False, elem_id="job")
        self._cancel, self._resume, self._dismiss = (
            gr.Button(name, size="sm", min_width=70, visible=False, render=False)
            for name in ("Cancel", "Resume", "Dismiss")
        )
        buttons = [self._cancel, self._resume, self._dismiss]
        self.outputs = [self.timer, self.study, self.model, self._summary, self._job, *buttons]

    def render(self, on: Callable[..., None]) -> None:
        """Lay it out, and wire its widgets with `Page.on`."""
        panel("<h1>Evenhand</h1>")
        self.study.render()
        panel(_HTML.study_links())
        self.model.render()
        self._summary.render()
        with gr.Column(elem_id="job-box", min_width=0):
            self._job.render()
            with gr.Row():
                for button in (self._cancel, self._resume, self._dismiss):
                    button.render()
        on([self.study.input], _choose_study, [self.study])
        on([self.model.input], _choose_model, [self.model])
        on([self._cancel.click], lambda visit: _shown_job(visit).cancel())
        on([self._resume.click], lambda visit: go_on_with_job(visit, _shown_job(visit).status))
        on([self._dismiss.click], lambda visit: _shown_job(visit).delete())

    def updates(self, visit: Visit) -> Updates:
        study, source = visit.study, visit.source
        prompts, target = study.setup.prompts, study.setup.target
        visit.seen.setup = visit.setup_digest()
        visit.seen.jobs, visit.seen.progress = self.job_marks(visit)
        summary = _HTML.sidebar(
            model=str(source.sampling or source.title).partition(", size")[0],
            remote=source.remote,
            hardware=hosting.hardware(),
            target=target_summary(target),
            own_targets=sum(prompt.target is not None for prompt in prompts),
            prompts=len(prompts),
            notes=[*visit.site.notes, *([] if _is_all_imported(visit) else source.caveats(target.names))],
            done=_steps_done(visit, bool(prompts)),
            can_set_model=not visit.site.demo,
            sign_out=visit.site.has_login and bridge.SIGN_OUT,
        )
        studies = [(name, str(study_id)) for study_id, name in screens.study_names(visit.evenhand).items()]
        return self.job_updates(visit) | {
            self.study: gr.update(choices=studies, value=str(study.id)),
            self.model: gr.update(choices=model_choices(visit), value=preset_of(visit, source)),
            self._summary: summary,
        }

    def job_updates(self, visit: Visit) -> Updates:
        jobs = visit.evenhand.jobs()
        job, active = _job_to_show(jobs, visit.study.id), sum(each.active for each in jobs)
        visit.seen.job, line = job.id if job else None, ""
        if job:
            elsewhere = job.study_id != visit.study.id and screens.study_names(visit.evenhand).get(job.study_id or 0)
            line = _HTML.job(job, elsewhere, max(0, active - 1))
        stopped = bool(job and job.stopped)
        # A job can end in the middle of a request. The timer goes on until the screen was drawn after that.
        unseen = visit.seen.jobs or visit.tab.view.following
        return {
            self.timer: gr.Timer(active=bool(active or unseen) or any(j.state == "interrupted" for j in jobs[:1])),
            self._job: line,
            self._cancel: gr.Button(visible=bool(active)),
            self._resume: gr.Button(_way_to_go_on(visit, job) if job else "Resume", visible=stopped),
            self._dismiss: gr.Button(visible=stopped),
        }

    @staticmethod
    def job_marks(visit: Visit) -> tuple[list[str], list[tuple[str, int]]]:
        """The ids of the active jobs, and how far each is."""
        active = [job for job in visit.evenhand.jobs() if job.active]
        return [job.id for job in active], [(job.message, job.done) for job in active]

    @staticmethod
    def warm_up(visit: Visit) -> None:
        """Judge the chosen run and compare the study's runs in the background, so that large ones are ready."""

        def read() -> None:
            with suppress(BadInput):
                if run:
                    run.report(visit.targets_for(run))
                    run.report_beside(None, visit.targets_for(run))
                if 2 <= len(study.runs()) <= _MOST_RUNS_COMPARED_AHEAD:
                    study.rank(study.setup.targets, fidelity=False)

        study, run = visit.study, visit.run
        threading.Thread(target=read, daemon=True).start()


def preset_of(visit: Visit, source: Source) -> str:
    presets = visit.site.presets.items()
    return next((name for name, p in presets if (p.identity, p.clip) == (source.identity, source.clip)), OWN_MODEL)


def model_choices(visit: Visit) -> list[tuple[str, str]]:
    """Each preset with what it would download, and the study's own model if that is none of them."""
    choices = []
    for name, preset in visit.site.presets.items():
        gigabytes = sum(needed.gigabytes or 0 for needed in preset.downloads())
        choices.append((f"{name} ({gigabytes:g} GB)" if gigabytes else name, name))
    if preset_of(visit, visit.source) == OWN_MODEL:
        choices.append((f"{visit.source.name} (your settings)", OWN_MODEL))
    return choices


def _choose_study(visit: Visit, study_id: str) -> None:
    if str(study_id).isdigit() and int(study_id) != visit.tab.view.study_id:
        visit.switch_to(int(study_id))


def _choose_model(visit: Visit, name: str) -> None:
    if name in visit.site.presets:
        visit.require_seen_setup()
        visit.study.setup.set_source(visit.site.presets[name])


def _is_all_imported(visit: Visit) -> bool:
    """Whether the study has images and its model drew none, so that a caveat about that model would mislead."""
    runs = visit.study.runs()
    return bool(runs) and not any(run.settings for run in runs)


def _steps_done(visit: Visit, has_prompts: bool) -> list[str]:
    complete = [run for run in visit.study.runs() if run.status == "complete"]
    labelled = bool(complete and (complete[-1].labellers or any(rater.labels for rater in visit.study.raters())))
    done = {
        "targets": has_prompts or visit.choices.target_was_set,
        "prompts": has_prompts,
        "generate": complete,
        "label": labelled,
        "results": labelled,
        "fine-tune": visit.study.setup.adapter,
    }
    return [step for step, is_done in done.items() if is_done]


def _job_to_show(jobs: list[JobStatus], study_id: int) -> JobStatus | None:
    """The one that runs. Otherwise one that waits for labels stays in sight, unless the latest has failed.

    Of those that wait, this study's come first.
    """
    oldest_first, latest = jobs[::-1], jobs[:1]
    candidates = [
        *(job for state in ("running", "queued") for job in oldest_first if job.state == state),
        *(job for job in latest if job.state == "failed"),
        *(job for job in oldest_first if job.state == "waiting" and job.study_id == study_id),
        *(job for job in oldest_first if job.state == "waiting"),
        *(job for job in latest if job.stopped or time.time() < job.created + _DONE_SHOWN_SECONDS),
    ]
    return next(iter(candidates), None)


def _way_to_go_on(visit: Visit, job: JobStatus) -> str:
    if (run := screens.waiting_run(visit.evenhand, job)) and run.labels_awaited:
        return "Give the labels"
    return "Retry that model" if job.lacks_a_model else "Resume"


def _shown_job(visit: Visit) -> Job[Any]:
    """The job that this page was showing, which a button must act on even if another has begun since."""
    if not (job_id := visit.seen.job):
        raise BadInput("That job is no longer listed.")
    return visit.evenhand.job(job_id)


_HTML = Template(
    "sidebar.html", ask_for_model=ask_for_model, ask_for_a_study=ask_for_a_study, export_study=export_study
)
