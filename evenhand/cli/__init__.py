"""The command line. Exit status 1 is a fault of ours, 2 bad input, and 3 an unmet check."""

import io
import logging
import os
import sys
from collections.abc import Callable
from importlib import metadata
from typing import Annotated

import typer

from evenhand.api import InternalError, NeedsLabels, hosting, plain_cause
from evenhand.cli import (
    comparing,
    dossier,
    editing,
    images,
    importing,
    latents,
    live,
    prompts,
    raters,
    reproducing,
    service,
    stereotypes,
    targets,
    training,
    tuning,
    weak_spots,
)
from evenhand.gateway import command as serving

_INTERRUPTED = 130
# Every command by its name, under the headings of `evenhand --help` and in their order.
_COMMANDS: dict[str, dict[str, Callable[..., None] | typer.Typer]] = {
    "Start here": {
        "serve": service.serve,
        "example": importing.example,
        "audit": images.audit,
        "report": images.report,
        "compare": images.compare,
        "recipe": prompts.recipe,
    },
    "Evidence for others": {
        "dossier": dossier.dossier,
        "verify": dossier.verify,
    },
    "A fix on real traffic": {
        "gateway": serving.gateway,
        "rollout": serving.rollout,
        "live": live.live,
    },
    "Images and labels from elsewhere": {
        "import": importing.import_images,
        "import-dataset": importing.import_dataset,
        "label": images.label,
        "import-labels": importing.import_labels,
        "invite": raters.invite,
        "raters": raters.raters,
    },
    "More findings": {
        "draw-more": images.draw_more,
        "rank": comparing.rank,
        "diff": comparing.diff,
        "stereotypes": stereotypes.stereotypes,
        "weak-spots": weak_spots.weak_spots,
        "set": comparing.prompt_pool,
        "explain": latents.explain,
        "reproduce": reproducing.reproduce,
    },
    "Targets and prompts": {
        "targets": targets.targets,
        "attribute": targets.attribute,
        "prompt-set": prompts.prompt_set,
        "rewrite": prompts.rewrite,
        "override": prompts.override,
    },
    "Training": {
        "direction": latents.direction,
        "tune": tuning.tune,
        "draft": tuning.draft,
        "pairs": tuning.pairs,
        "train": training.train,
    },
    "Your workspace": {
        "studies": service.studies,
        "library": service.library,
        "rename": editing.rename,
        "delete": editing.delete,
        "export": service.export,
        "export-dataset": importing.export_dataset,
        "restore": service.restore,
        "remake": service.remake,
    },
    "Jobs and this computer": {
        "jobs": service.jobs,
        "cancel": service.cancel,
        "resume": service.resume,
        "worker": service.worker,
        "choices": service.list_choices,
        "doctor": service.doctor,
    },
}
app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for heading, commands in _COMMANDS.items():
    for name, command in commands.items():
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=heading)
        else:
            app.command(name, rich_help_panel=heading)(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"evenhand {next((found.version for found in metadata.distributions(name='evenhand')), 'from source')}")
        raise typer.Exit


@app.callback()
def _evenhand(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Measure who a text-to-image model depicts, steer it, and check the images."""


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    logging.basicConfig(level=logging.ERROR, format="%(message)s")
    logging.getLogger("evenhand").setLevel(logging.WARNING)
    try:
        app(arguments)
    except SystemExit as ended:
        if ended.code == _INTERRUPTED and hosting.has_run_jobs():
            # Python would wait for a running job's thread. Jobs survive being killed, so nothing needs to.
            print("\nStopped. `evenhand resume` goes on with any unfinished job.", file=sys.stderr, flush=True)
            os._exit(_INTERRUPTED)
        raise
    except InternalError as error:
        print(error, file=sys.stderr)
        sys.exit(1)
    except NeedsLabels as error:
        print(error, "`evenhand serve` opens the dashboard, and `evenhand resume` goes on.", file=sys.stderr)
        sys.exit(2)
    except Exception as error:
        if not (cause := plain_cause(error)):
            raise
        print(cause, file=sys.stderr)
        sys.exit(2)
