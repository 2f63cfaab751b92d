"""Commands about the dashboard, jobs and the workspace."""

import gc
import threading
from pathlib import Path
from typing import Annotated

import typer

from evenhand.cli.common import AsJson, StudyName, print_json, print_table, say, session
from evenhand.core.errors import BadInput
from evenhand.reporting.wording import Table, progress_text
from evenhand.storage.jobs import ACTIVE, STOPPED

commands = typer.Typer()


@commands.command()
def serve(
    port: Annotated[int | None, typer.Option(min=1, max=65535, help="By default 7860, or the next free one.")] = None,
    host: Annotated[
        str | None, typer.Option(help="Any address but loopback needs EVENHAND_LOGIN=name:password.")
    ] = None,
) -> None:
    """Start the dashboard."""
    gc.disable()  # importing Gradio makes no garbage, and looking for some takes a fifth of the time
    from evenhand.ui.launch import serve

    gc.freeze()
    gc.enable()
    serve(host, port)


@commands.command()
def worker() -> None:
    """Take jobs from the queue until stopped. Start one per GPU."""
    session().engine(listen=True)
    say(["Waiting for jobs. Stop with Ctrl+C."])
    threading.Event().wait()


@commands.command()
def resume(as_json: AsJson = False) -> None:
    """Finish the jobs that were interrupted or wait for labels, and the latest if it failed or was cancelled."""
    ended = session().resume()
    if as_json:
        print_json(
            {"jobs": [{"id": job.id, "title": job.title, "state": job.state, "message": job.message} for job in ended]}
        )
    else:
        print(*([f"{job.title}: {job.state}" for job in ended] or ["There is nothing to resume."]), sep="\n")
    if unfinished := [job.message for job in ended if job.state != "done"]:
        raise BadInput(" ".join(dict.fromkeys(unfinished)))


@commands.command()
def jobs(as_json: AsJson = False) -> None:
    """List the jobs that are not done."""
    found = session().workspace.store.jobs.with_state((*ACTIVE, *STOPPED))
    rows = [[job.id, job.title, job.state, progress_text(job) if job.state in ACTIVE else job.message] for job in found]
    header = ["id", "title", "state", "message"]
    if as_json:
        return print_json({"jobs": [dict(zip(header, row, strict=True)) for row in rows]})
    print_table(Table("", header, rows))


@commands.command()
def cancel() -> None:
    """Cancel every queued or running job. What was made is kept."""
    store = session().workspace.store
    for job in store.jobs.with_state(ACTIVE):
        store.jobs.cancel(job.id)
        say([f"Cancelled: {job.title}"])


@commands.command()
def studies(as_json: AsJson = False) -> None:
    """List the studies and their runs."""
    workspace = session().workspace
    runs = [
        {"study": name, "run": run.number, "title": run.title, "images": workspace.store.images.counts(run.id)[0]}
        for name in workspace.store.studies.names()
        for run in workspace.runs(workspace.study(name))
    ]
    if as_json:
        return print_json({"runs": runs})
    print_table(
        Table("", ["Study", "Run", "Title", "Images"], [[str(value) for value in run.values()] for run in runs])
    )


@commands.command()
def export(file: Path, study: StudyName, as_json: AsJson = False) -> None:
    """Write a whole study to one zip file."""
    missing = session().export(study, file)
    say(f"The file of {name} is missing, so only its row and labels were exported." for name in missing)
    print_json({"file": file, "missing": missing}) if as_json else print(f"Wrote {file}.")


@commands.command()
def restore(
    file: Path,
    study: Annotated[str | None, typer.Option(help="Restore under this name.")] = None,
    as_json: AsJson = False,
) -> None:
    """Add an exported study to this workspace."""
    name = session().restore(file, study)
    print_json({"study": name}) if as_json else print(f"Restored the study '{name}'.")


@commands.command()
def remake(study: StudyName, as_json: AsJson = False) -> None:
    """Make again, from their rows, the generated images whose files are lost."""
    count = session().remake(study)
    print_json({"remade": count}) if as_json else print(f"Made {count} image(s) again.")
