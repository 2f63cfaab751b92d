"""The commands that serve a recipe. They are all of the command line that the light install has."""

import json
import logging
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from evenhand.core.errors import BadInput, plain_cause
from evenhand.gateway.options import Options
from evenhand.gateway.rollout import roll_out

_logger = logging.getLogger(__name__)


def gateway(
    folder: Annotated[Path, typer.Argument(metavar="RECIPE", help="A recipe's folder or zip. Changes are followed.")],
    upstream: Annotated[
        str,
        typer.Option(
            metavar="URL", envvar="EVENHAND_UPSTREAM", help="The address that your client uses now, ending in /v1."
        ),
    ],
    port: Annotated[int, typer.Option(help="With 0, any free one.")] = Options.port,
    host: Annotated[str, typer.Option(help="The address to listen on.")] = Options.host,
    shadow: Annotated[bool, typer.Option("--shadow", help="Log what it would do, and change nothing.")] = False,
    rollout: Annotated[
        float, typer.Option(metavar="PERCENT", help="Steer this percentage of requests. The rest are a baseline.")
    ] = Options.rollout,
    recipe: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=RECIPE", help="Another recipe, chosen by the header X-Evenhand-Recipe. Repeats."),
    ] = None,
    log: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Add a line for each request, with no prompt and no image.")
    ] = None,
    sample: Annotated[
        float, typer.Option(metavar="PERCENT", help="Keep the prompts and images of this percentage of requests.")
    ] = Options.sample,
    keep_days: Annotated[float | None, typer.Option(help="How long the sample is kept.")] = None,
    steer_streams: Annotated[
        bool, typer.Option("--steer-streams", help="Also steer a streamed request for one image.")
    ] = False,
    timeout: Annotated[float, typer.Option(help="Seconds to wait for the upstream.")] = Options.timeout,
    read_timeout: Annotated[
        float, typer.Option(help="Seconds to wait for a prompt's plan, before it goes on as written.")
    ] = Options.read_timeout,
    max_megabytes: Annotated[
        float | None, typer.Option(help="The largest request. By default 2 for a generation, and 64 for any other.")
    ] = None,
) -> None:
    """Put a recipe in front of an image service that speaks OpenAI's API."""
    from evenhand.gateway.server import Gateway  # the other commands start faster without the server's libraries

    logging.getLogger("evenhand.gateway").setLevel(logging.INFO)
    _allow_many_connections()
    server = Gateway(
        folder,
        upstream,
        port=port,
        host=host,
        recipes=_by_name(recipe or []),
        shadow=shadow,
        rollout=rollout,
        log=log,
        sample=sample,
        keep_days=keep_days,
        steer_streams=steer_streams,
        timeout=timeout,
        read_timeout=read_timeout,
        max_megabytes=max_megabytes,
    )
    _stop_gently_on_signals()
    with server, suppress(KeyboardInterrupt):
        if shadow:
            _logger.info("In shadow, no request is changed.")
        _logger.info("Give your client the address %s. Stop with Ctrl+C.", server.url)
        _wait_for_a_signal()


def _stop_gently_on_signals() -> None:
    """Make each a KeyboardInterrupt. Away from a terminal, SIGHUP asks for a reload, and that needs no asking."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, signal.default_int_handler if sys.stderr.isatty() else signal.SIG_IGN)


def _wait_for_a_signal() -> None:
    try:
        while True:
            time.sleep(1)  # on Windows, Ctrl+C cannot end a wait on a lock
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _logger.info("Finishing the requests in flight. Ctrl+C stops at once.")


def _allow_many_connections() -> None:
    """A request holds a connection for each of its parts, and many systems allow 256 or 1,024 until asked for more."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(
            resource.RLIMIT_NOFILE, (max(soft, 10_240 if hard == resource.RLIM_INFINITY else hard), hard)
        )


def _by_name(pairs: list[str]) -> dict[str, str]:
    folders: dict[str, str] = {}
    for pair in pairs:
        name, _, folder = pair.partition("=")
        if not folder:
            raise BadInput(f"Give --recipe a name and a folder, as in eu=fair-eu, and not '{pair}'.")
        if name in folders:
            raise BadInput(f"There is already a recipe named '{name}'.")
        folders[name] = folder
    return folders


def rollout(
    folder: Annotated[Path, typer.Argument(help="The recipe's folder that the gateway was started with.")],
    percent: Annotated[
        float | None, typer.Option(help="Steer this percentage of requests. 0 takes the fix away.")
    ] = None,
    recipe: Annotated[Path | None, typer.Option(help="Put this recipe in place of the folder's.")] = None,
    back: Annotated[bool, typer.Option("--back", help="Put back the recipe that the latest swap replaced.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")] = False,
) -> None:
    """Change what a running gateway serves, with no request lost.

    With no option, show what the folder holds.
    """
    now = roll_out(folder, recipe, percent, back)
    if as_json:
        return print(json.dumps(now._asdict()))
    share = "" if now.percent is None else f", rolled out to {now.percent:g}%"
    print(f"{folder} holds recipe {now.recipe}{share}.")
    if now.earlier:
        print(f"--back returns to {now.earlier[0]}.")


def main() -> None:
    """Run one of these commands, without importing the rest of Evenhand."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.command()(gateway)
    app.command()(rollout)
    logging.basicConfig(level=logging.ERROR, format="%(message)s")
    try:
        app()
    except Exception as error:
        if not (cause := plain_cause(error)):
            raise
        print(cause, file=sys.stderr)
        sys.exit(2)
