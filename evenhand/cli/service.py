"""Commands about the dashboard, jobs and the workspace."""

import gc
import os
import time
from pathlib import Path
from typing import Annotated

import typer

from evenhand.api import BadInput, InternalError, JobStatus, choices, hosting, options_of
from evenhand.cli.common import AsJson, StudyName, open_workspace, print_json, print_rows, print_table, say
from evenhand.core.text import counted
from evenhand.render.wording import Table

# AUTOMATIC1111 and Forge listen on Gradio's own default, 7860, and move aside if it is taken. Only a Space needs it.
_PORT = 7960
JobId = Annotated[str | None, typer.Argument(metavar="[JOB]", help="A job's id, as `evenhand jobs` lists it.")]


def serve(
    port: Annotated[
        int | None, typer.Option(min=1, max=65535, help=f"By default {_PORT}, or the next free one.")
    ] = None,
    host: Annotated[
        str | None, typer.Option(help="Any address but loopback needs EVENHAND_LOGIN=name:password.")
    ] = None,
    rater_host: Annotated[
        str | None,
        typer.Option(help="By default --host. 0.0.0.0 opens raters' links, and only them, to a network."),
    ] = None,
    rater_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help=f"By default {hosting.RATER_PORT}, or the next free one.")
    ] = None,
) -> None:
    """Start the dashboard, and serve raters' links."""
    if not os.environ.get("SPACE_ID"):
        os.environ.setdefault("GRADIO_SERVER_PORT", str(_PORT))  # which Gradio reads as it is imported
    gc.disable()  # building the page makes little garbage, and looking for it takes a fifth of the time
    try:
        from evenhand.ui.launch import start_serving

        start_serving(host, port, rater_host, rater_port)
    finally:
        gc.freeze()
        gc.enable()
    _wait_for_ctrl_c()


def _wait_for_ctrl_c() -> None:
    while True:
        time.sleep(1)  # on Windows, Ctrl+C cannot end a wait on a lock


def doctor(as_json: AsJson = False) -> None:
    """Show the device, the downloaded models and the workspace."""
    found = hosting.checkup() | {"Workspace": str(open_workspace().home)}
    if as_json:
        return print_json({heading.lower().replace(" ", "_"): text for heading, text in found.items()})
    print(*(f"{heading}: {text}" for heading, text in found.items()), sep="\n")


def worker() -> None:
    """Take jobs from the queue until stopped. Start one per GPU."""
    (evenhand := open_workspace(queued=True)).work()
    hosting.keep_deleting_expired(evenhand)
    say(["Waiting for jobs. Stop with Ctrl+C."])
    _wait_for_ctrl_c()


def resume(job: JobId = None, as_json: AsJson = False) -> None:
    """Finish stopped jobs.

    With no JOB: all that were interrupted or wait, and the latest if it failed.
    """
    ended = open_workspace().resume(job)
    if as_json:
        print_json({"jobs": [_described(each) for each in ended]})
    else:
        print(*([f"{each.title}: {each.state}" for each in ended] or ["There is nothing to resume."]), sep="\n")
        if any(each.kind == "audit" and each.state == "done" for each in ended):
            say(["`evenhand report --study NAME` gives the verdict."])
    if unfinished := [each for each in ended if each.state != "done"]:
        failure = InternalError if any(each.is_internal_error for each in unfinished) else BadInput
        raise failure(" ".join(dict.fromkeys(each.message for each in unfinished)))


def _described(job: JobStatus) -> dict[str, str]:
    return {"id": job.id, "title": job.title, "state": job.state, "message": job.text}


def jobs(as_json: AsJson = False) -> None:
    """List the jobs that are not done."""
    evenhand = open_workspace()
    names, unfinished = (
        {each.id: each.name for each in evenhand.studies()},
        [job for job in reversed(evenhand.jobs()) if job.state != "done"],
    )
    print_rows("jobs", [_described(job) | {"study": names.get(job.study_id or 0, "")} for job in unfinished], as_json)


def cancel(job: JobId = None) -> None:
    """Cancel jobs. What they have made is kept.

    With no JOB: every job that is queued or running.
    """
    evenhand = open_workspace()
    unfinished = [each.id for each in evenhand.jobs() if each.active or each.state == "interrupted"]
    for each in map(evenhand.job, [job] if job else unfinished):
        each.cancel()
        say([f"{each.status.state.capitalize()}: {each.status.title}"])


def studies(as_json: AsJson = False) -> None:
    """List the studies' runs, and whether each is complete."""
    runs = [
        {"study": study.name, "run": run.number, "title": run.title, "images": run.count, "status": run.status}
        for study in open_workspace().studies()
        for run in study.runs()
    ]
    print_rows("runs", runs, as_json)


def library(as_json: AsJson = False) -> None:
    """List the directions, tuning runs and training prompts."""
    evenhand = open_workspace()
    found: dict[str, list[dict[str, object]]] = {
        "directions": [{"name": each.name, "title": each.title} for each in evenhand.library.directions()],
        "tuning_runs": [
            {"folder": each.folder, "title": each.title, "complete": each.complete}
            for each in evenhand.library.tuning_runs()
        ],
        "training_prompts": [{"text": each.text} for each in evenhand.library.training_prompts()],
    }
    if as_json:
        return print_json(found)
    for kind, rows in found.items():
        print_rows(kind, rows, as_json=False)


def list_choices() -> None:
    """List the models, methods and labellers, with their options."""
    for title, offered in (
        ("Models", choices.presets() | choices.services()),
        ("Methods", choices.methods()),
        ("Labellers", choices.labellers()),
    ):
        rows = [
            [
                name,
                f"{each.title}. {getattr(each, 'advice', '')}",
                ", ".join(option.name for option in options_of(each)),
            ]
            for name, each in offered.items()
        ]
        print_table(Table(title, ["Name", "What it is", "Options"], rows))


def export(file: Path, study: StudyName, as_json: AsJson = False) -> None:
    """Write a whole study to one zip file."""
    missing = open_workspace().export(study, file)
    say(f"The file of {name} is missing, so only its row and labels were exported." for name in missing)
    if as_json:
        return print_json({"file": file, "missing": missing})
    print(f"Wrote {file}.")


def restore(
    file: Path,
    study: Annotated[str | None, typer.Option(help="Restore under this name.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add an exported study to this workspace."""
    name = open_workspace().restore(file, study)
    if as_json:
        return print_json({"study": name})
    print(f"Restored the study '{name}'.")


def remake(study: StudyName, as_json: AsJson = False) -> None:
    """Draw again the images whose files are lost or damaged."""
    count = open_workspace().remake(study)
    if as_json:
        return print_json({"remade": count})
    print(f"Made {counted(count, 'image')} again.")
