"""The command line. Exit status 2 is bad input, and 3 an unmet --check."""

import io
import logging
import os
import sys

import typer

from evenhand.cli import images, latents, service, words
from evenhand.core.errors import plain_cause

_INTERRUPTED = 130
app = typer.Typer(
    help="Measure who a text-to-image model depicts, steer it, and check the images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in (service, words, images, latents):
    app.add_typer(module.commands)


def main(arguments: list[str] | None = None) -> None:
    for library in ("TRANSFORMERS", "DIFFUSERS"):
        os.environ.setdefault(f"{library}_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    logging.basicConfig(level=logging.ERROR, format="%(message)s")
    logging.getLogger("evenhand").setLevel(logging.WARNING)
    try:
        app(arguments)
    except SystemExit as ended:
        if ended.code == _INTERRUPTED:
            _leave_jobs()
        raise
    except Exception as error:
        if not (cause := plain_cause(error)):
            raise
        print(cause, file=sys.stderr)
        sys.exit(2)


def _leave_jobs() -> None:
    """Python would wait for a running job's thread. Jobs survive being killed, so nothing needs to."""
    from evenhand.jobs import Engine

    if Engine.current:
        print("\nStopped. `evenhand resume` goes on with any unfinished job.", file=sys.stderr, flush=True)
        os._exit(_INTERRUPTED)
