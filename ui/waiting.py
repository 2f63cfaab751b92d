"""The way from a run that waits for blind labels to the Label screen, and back to the run."""

from evenhand.api import JobStatus, screens
from evenhand.ui.action import Action
from evenhand.ui.visit import Visit


@Action
def go_on(visit: Visit, run: int) -> None:
    """Open the blind sample that a stopped run waits for. If it waits for none, resume it."""
    stopped = visit.study.run(run)
    if awaited := stopped.labels_awaited:
        visit.choices.attribute, visit.choices.mode = next(iter(awaited)), "blind"
        visit.seen.labelling = None
        visit.open("label")
    elif (job := stopped.resume()).status.kind == "compare":
        visit.choices.compared = "methods"
        visit.follow(job, "compare", "compare")
    else:
        visit.follow(job, "generate")
    visit.choices.run = run


def go_on_with_job(visit: Visit, job: JobStatus) -> None:
    """Resume a job, unless one of its runs still waits for labels."""
    if not (run := screens.waiting_run(visit.evenhand, job)):
        visit.evenhand.job(job.id).resume()
        return
    if job.study_id != visit.study.id:
        visit.switch_to(job.study_id)
    go_on(run.number).run(visit)
