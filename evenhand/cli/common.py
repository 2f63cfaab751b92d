"""Options that several commands share, and how results are printed."""

import json
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from evenhand.api import BadInput, Evenhand, JobStatus, files
from evenhand.render.wording import Table

_MOST_RULED_ROWS = 500

PromptFile = Annotated[
    Path, typer.Argument(metavar="PROMPTS", help="A text file with a prompt a line, or a table with a prompt column.")
]
StudyName = Annotated[str, typer.Option("--study", help="The study's name.")]
TargetSpecs = Annotated[
    list[str] | None,
    typer.Option("--target", help="equal, us-workforce-2022, bls-2022:ROW, or gender=female:50,male:50. Repeats."),
]
PromptTargets = Annotated[
    Path | None, typer.Option(help="A table with the columns prompt and target, for prompts with targets of their own.")
]
PerPrompt = Annotated[int, typer.Option("-n", min=1, help="How many per prompt.")]
ModelsName = Annotated[
    str | None,
    typer.Option(
        "--models", help="A preset, a Hub id, a folder, a .safetensors file, or a service: see `evenhand choices`."
    ),
]
Adapter = Annotated[Path | None, typer.Option(help="An adapter folder made by `evenhand tune`.")]
RunNumber = Annotated[int | None, typer.Option("--run", help="A run's number, as `evenhand studies` lists it.")]
Check = Annotated[bool, typer.Option("--check", help="Exit with 3 unless prompts were judged, and all are on target.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


def open_workspace(queued: bool = False) -> Evenhand:
    """With `queued`, jobs are left for the dashboard or a worker."""
    return Evenhand(watch=_show_progress, jobs="queued" if queued else "at once")


def _show_progress(job: JobStatus) -> None:
    if sys.stderr.isatty():
        print(f"\x1b[2K{job.text[:110]}", end="\r", file=sys.stderr, flush=True)


def prompt_targets(file: Path | None) -> dict[str, list[str]]:
    return files.read_prompt_targets(file) if file else {}


def is_asked(yes: bool) -> bool:
    """Whether questions are put: there is a terminal to answer at, and no --yes."""
    return not yes and sys.stdin.isatty()


def go_ahead(question: str, yes: bool) -> None:
    """Ask, where there is somebody to answer. Raises BadInput if they say no."""
    if is_asked(yes) and not typer.confirm(question, err=True):
        raise BadInput("Nothing was started.")


def print_json(value: Any) -> None:
    print(json.dumps(to_jsonable_python(value), allow_nan=False))


def say(lines: Iterable[str]) -> None:
    """Notes go to standard error, so that standard output can be piped."""
    for line in lines:
        print(("\x1b[2K" if sys.stderr.isatty() else "") + line, file=sys.stderr)


def print_table(table: Table) -> None:
    """Ruled, or if it is long, with tabs between the cells: ruling takes a second for every thousand rows."""
    if len(table.rows) > _MOST_RULED_ROWS:
        lines = ("\t".join(" ".join(str(cell).split()) for cell in row) for row in (table.header, *table.rows))
        return print(*filter(None, (table.title, *lines, table.caption)), sep="\n")
    shown = RichTable(
        title=Text(table.title) if table.title else None, caption=Text(table.caption) if table.caption else None
    )
    for name in table.header:
        shown.add_column(Text(name), overflow="fold")
    for row in table.rows:
        shown.add_row(*(Text(str(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(shown)


def print_rows(name: str, rows: Sequence[Mapping[str, object]], as_json: bool) -> None:
    """As JSON under this name, or as a table with a column for each key."""
    if as_json:
        return print_json({name: rows})
    if not rows:
        return print(f"There are no {name.replace('_', ' ')}.")
    header = [key.capitalize() for key in rows[0]]
    print_table(Table(name.replace("_", " ").capitalize(), header, [list(map(str, row.values())) for row in rows]))
