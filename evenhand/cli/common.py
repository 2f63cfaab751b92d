"""Options that several commands share, and how results are printed."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer
from pydantic_core import to_jsonable_python
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from evenhand.api import Evenhand
from evenhand.core.labellers.base import LABELLERS
from evenhand.reporting.wording import Table, progress_text
from evenhand.storage.database import Row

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
ModelsName = Annotated[str | None, typer.Option("--models", help="turbo, sd15, sdxl, practice, a Hub id or a folder.")]
Adapter = Annotated[Path | None, typer.Option(help="An adapter folder made by `evenhand tune`.")]
Seed = Annotated[int, typer.Option(min=0)]
RunNumber = Annotated[int | None, typer.Option("--run", help="A run's number, as `evenhand studies` lists it.")]
LabellerName = Annotated[str, typer.Option(help=f"One of: {', '.join(LABELLERS)}.")]
Encoder = Annotated[str | None, typer.Option(help="The labeller's image encoder, such as facebook/dinov2-small.")]
Tolerance = Annotated[float, typer.Option(min=0.1, max=99, help="In points.")]
Check = Annotated[bool, typer.Option("--check", help="Exit with 3 unless prompts were judged, and all are on target.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]


def session() -> Evenhand:
    return Evenhand(watch=_show_progress)


def _show_progress(job: Row) -> None:
    if sys.stderr.isatty():
        print(f"\x1b[2K{progress_text(job)[:110]}", end="\r", file=sys.stderr, flush=True)


def prompt_targets(file: Path | None) -> dict[str, list[str]]:
    """A prompt may have several rows, which combine as repeated --target options do."""
    from evenhand.core.tables import read_records

    targets: dict[str, list[str]] = {}
    for _, row in read_records(file, ["prompt", "target"]) if file else ():
        if row["target"]:
            targets.setdefault(row["prompt"], []).append(row["target"])
    return targets


def print_json(value: Any) -> None:
    print(json.dumps(to_jsonable_python(value), allow_nan=False))


def say(lines: Iterable[str]) -> None:
    """Notes go to standard error, so that standard output can be piped."""
    for line in lines:
        print(("\x1b[2K" if sys.stderr.isatty() else "") + line, file=sys.stderr)


def print_table(table: Table) -> None:
    shown = RichTable(
        title=Text(table.title) if table.title else None, caption=Text(table.caption) if table.caption else None
    )
    for name in table.header:
        shown.add_column(Text(name), overflow="fold")
    for row in table.rows:
        shown.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 160).print(shown)
