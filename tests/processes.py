"""Commands and dashboards in processes of their own. Each forks from one that has done the slow imports."""

import multiprocessing
import os
import signal
import sys
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import httpx

from evenhand import cli
from tests.browser import free_port
from tests.thrift import be_thrifty

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(
    [
        "evenhand.jobs.worker",
        "evenhand.cli",
        "evenhand.ui.launch",
        "evenhand.core.sources.diffusers.generator",
        "evenhand.core.methods.tuned.tuning",
        "diffusers.pipelines.stable_diffusion.pipeline_stable_diffusion",
        "transformers.models.llama.modeling_llama",
        "open_clip",
    ]
)


def _command(environment, arguments):
    be_thrifty()
    os.environ.clear()
    os.environ.update(environment)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell has it ignored
    sys.stdout = sys.stderr
    cli.main(arguments)


def start(home, *arguments, **environment):
    environment = os.environ | environment | {"EVENHAND_HOME": str(home)}
    process = _forks.Process(target=_command, args=(environment, list(map(str, arguments))), daemon=True)
    process.start()
    return process


@contextmanager
def dashboard(home, port=None, **environment):
    """`evenhand serve`. It cannot be given a variable that is read on import: `tests.browser.serving` is for those."""
    port = port or free_port()
    process = start(home, "serve", "--port", port, GRADIO_TEMP_DIR=str(home / "gradio"), **environment)
    url = f"http://127.0.0.1:{port}"

    def has_started():
        assert process.is_alive(), "The server did not start."
        with suppress(httpx.TransportError):
            return httpx.get(url, verify=False, timeout=60)

    try:
        until(has_started)
        yield SimpleNamespace(url=url, pid=process.pid, process=process)
    finally:
        kill(process)


def in_a_fork(function, *arguments):
    """Run a function of a test module in a process of its own, and return its exit status."""
    process = _forks.Process(target=function, args=arguments, daemon=True)
    process.start()
    process.join(120)
    return process.exitcode


def kill(process):
    process.kill()
    process.join()


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.02)
    return found
