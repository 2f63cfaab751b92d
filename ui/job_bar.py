"""The header's line about the job that runs, or that stopped last."""

import time
from typing import Any

import gradio as gr

from evenhand.markup import fragment
from evenhand.reporting.wording import progress_text
from evenhand.storage.database import Row
from evenhand.storage.jobs import ACTIVE, STOPPED
from evenhand.ui.site import Visit

_RECENT_SECONDS = 86400


class JobBar:
    def __init__(self) -> None:
        self.timer, self.seen = gr.Timer(0.8, active=False), gr.State(("", ""))
        self._text = gr.HTML(render=False, scale=1, elem_id="job")
        self.cancel, self.resume, self.dismiss = (
            gr.Button(name, size="sm", scale=0, min_width=90, visible=False, render=False)
            for name in ("Cancel", "Resume", "Dismiss")
        )
        self.outputs = [self.timer, self.seen, self._text, self.cancel, self.resume, self.dismiss]

    def render(self) -> None:
        with gr.Row(elem_id="job-bar"):
            for component in self.outputs[2:]:
                component.render()

    def updates(self, visit: Visit) -> dict[Any, Any]:
        active = visit.workspace.store.jobs.with_state(ACTIVE)
        job = _shown(visit)
        stopped = bool(job and job.state in STOPPED)
        if (
            job is None
            or job.state == "dismissed"
            or (job.state == "done" and time.time() > job.created + _RECENT_SECONDS)
        ):
            line = ""
        elif job.state in ACTIVE:
            waiting = f" ({len(active) - 1} more waiting)" if len(active) > 1 else ""
            line = fragment("job", job, progress_text(job) + waiting, "running")
        else:
            line = fragment("job", job, job.message or "Done.", job.state)
        return {
            self.timer: gr.Timer(active=bool(active)),
            self.seen: (" ".join(job.id for job in active), f"{job.message} {job.done}" if job else ""),
            self._text: line,
            self.cancel: gr.Button(visible=bool(active)),
            self.resume: gr.Button(visible=stopped),
            self.dismiss: gr.Button(visible=stopped),
        }

    @staticmethod
    def cancel_job(visit: Visit) -> None:
        if job := _shown(visit):
            visit.workspace.store.jobs.cancel(job.id)

    @staticmethod
    def resume_job(visit: Visit) -> None:
        if job := _shown(visit):
            visit.site.resume(visit.workspace, job.id)

    @staticmethod
    def dismiss_job(visit: Visit) -> None:
        if job := _shown(visit):
            visit.workspace.store.jobs.dismiss(job.id)


def _shown(visit: Visit) -> Row | None:
    """A job that waits for labels stays in sight while other jobs, such as labelling, come and go."""
    jobs = visit.workspace.store.jobs
    latest = jobs.latest()
    failed = [latest] if latest and latest.state == "failed" else []
    return next(
        iter([*jobs.with_state(["running"]), *jobs.with_state(["queued"]), *failed, *jobs.with_state(["waiting"])]),
        latest,
    )
